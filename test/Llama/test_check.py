"""What `moec check` says of a program, and its exit status."""

from llama_case import DEVICE, DRIVER, LIBRARIES, ON_GPU, LlamaTest, tiny
from server_case import SERVER, ServerTest, tiny_with_tokenizer

from moec_testing import settings
from moec_testing.testcase import each

MOEC = settings.tool("moec")
TOOK = f"Layers +{DEVICE}: took layers 0-1"
COMPARED = r"Logits +differ by [0-4]\.\d% .*Prompt +\d.*Generation +\d"


class Check(LlamaTest):
    def check(self, contents, front=(), **variables):
        place = ["gpu-layers=99"] if ON_GPU else []
        program = [DRIVER, self.write(contents), "logits", *place, "prompt=8"]
        return self._launch([MOEC, "check", *front, *program], variables)

    def assert_verdict(self, done, status, *patterns):
        self.assertRegex(done.stdout, "(?s)" + ".*".join(patterns))
        self.assertEqual(done.returncode, status, done.stdout)

    def check_saboteur(self, fault):
        """It makes one of the two runs slow or wrong."""
        preload = str(LIBRARIES / "libmoe-test-saboteur.so")
        return self.check(
            tiny_with_tokenizer(), LD_PRELOAD=preload, MOE_TEST_FAULT=fault
        )

    def test_all_is_well(self):
        done = self.check_saboteur("slow stock")
        self.assert_verdict(done, 0, "started in ggml", TOOK, COMPARED, "all is well")

    def test_slower(self):
        done = self.check_saboteur("slow plug-in")
        self.assert_verdict(done, 1, COMPARED, "Verdict +the plug-in is slower")

    def test_wrong(self):
        done = self.check_saboteur("wrong plug-in")
        self.assert_verdict(done, 1, "Verdict +the logits disagree")

    def test_a_child_process(self):
        done = self.check(tiny_with_tokenizer(), ["sh", "-c", '"$@"; exit', "sh"])
        self.assertRegex(done.stdout, f"(?s){TOOK}.*{COMPARED}")

    def test_layers_that_are_left(self):
        variables = {"MOE_COMPILER": "false", "MOE_CACHE": str(self.folder / "cache")}
        done = self.check(tiny("llama"), **variables)
        self.assert_verdict(done, 1, "left layers 0-1 to ggml: ", "takes no layer")

    def test_a_report_to_send(self):
        report = self.folder / "report.txt"
        variables = {"MOE_COMPILER": "false", "MOE_CACHE": str(self.folder / "cache")}
        front = ["--report", report]
        done = self.check(tiny("llama"), front, HOME=str(self.folder), **variables)
        self.assertIn(str(self.folder), done.stdout)
        text = report.read_text()
        self.assertRegex(text, r"(?s)^moec .*\nCPU +\w.*~/cache/.*takes no layer")
        self.assertNotIn(str(self.folder), text)
        self.assertIn("exists; name a new", self.check(tiny("llama"), front).stderr)
        self.assertEqual(report.read_text(), text)

    def test_switched_off(self):
        done = self.check(tiny("llama"), MOE_DISABLE="1")
        self.assert_verdict(done, 1, "does not start: MOE_DISABLE is set")

    def test_a_model_that_does_not_load(self):
        done = self._launch([MOEC, "check", DRIVER, "missing.gguf", "logits", "load"])
        self.assert_verdict(done, 1, "ended with status 1", "missing.gguf")


class Programs(ServerTest):
    @each(["llama-server --host server.sock", "llama-bench", "llama-simple"])
    def test_program(self, command):
        self.write_model()
        name, *flags = command.split()
        done = self._launch(
            [MOEC, "check", SERVER.with_name(name), "-m", "model.gguf", *flags]
        )
        self.assertRegex(done.stdout, f"(?s){TOOK}.*{COMPARED}")
        self.assertEqual([path.name for path in self.folder.iterdir()], ["model.gguf"])
