"""The `moec` command, as far as it needs no llama.cpp."""

import shutil
import subprocess

from moec_testing import settings
from moec_testing.testcase import ToolTest, each

MOEC = settings.tool("moec")
LIBRARIES = MOEC.parents[1] / "lib"
SHOW_LIBRARIES = ["sh", "-c", "cat /proc/$$/maps"]


class FrontDoor(ToolTest):
    @each(["bench", "compile", "import", "inspect", "opt", "ref", "tune"])
    def test_a_command_is_the_tool_of_its_name(self, name):
        self.assertEqual(
            self.tool("moec", name, "--help"), self.tool(f"moe-{name}", "--help")
        )

    @each(
        {
            "nothing": ([], "give a command"),
            "unknown": (["walk"], "unknown command 'walk'"),
            "no program": (["run"], "give a program first"),
            "a flag first": (["check", "-m", "model.gguf"], "give a program first"),
            "missing": (["run", "no-such-program"], "cannot run no-such-program"),
        }
    )
    def test_refusal(self, case):
        arguments, message = case
        self.assert_refuses(message, "moec", *arguments)

    def test_run_passes_arguments_and_the_status_on(self):
        script = 'printf "<%s>" "$@"; exit 7'
        done = self._launch(
            [MOEC, "run", "sh", "-c", script, "sh", "a b", "--help", ""]
        )
        self.assertEqual(
            (done.returncode, done.stdout, done.stderr), (7, "<a b><--help><>", "")
        )

    def test_run_keeps_what_is_preloaded(self):
        self.environment["LD_PRELOAD"] = str(LIBRARIES / "libmoert.so")
        loaded = self.tool("moec", "run", *SHOW_LIBRARIES)
        self.assertIn("libmoert.so", loaded)
        self.assertIn("libggml-moec.so", loaded)

    def install(self, name):
        for source in (MOEC, LIBRARIES / "libggml-moec.so"):
            (self.folder / name / source.parent.name).mkdir(parents=True)
            shutil.copy(source, self.folder / name / source.parent.name)
        return self.folder / name / "bin/moec"

    def test_an_installation_with_a_space_and_a_link_to_it(self):
        (self.folder / "link").symlink_to(self.install("my tools"))
        done = self._launch([self.folder / "link", "run", *SHOW_LIBRARIES])
        self.assertIn("my tools/lib/libggml-moec.so", done.stdout)

    def test_an_installation_that_cannot_be_preloaded(self):
        done = self._launch([self.install("a:b"), "run", "true"])
        self.assertEqual(done.returncode, 1)
        self.assertIn("move moec", done.stderr)

    def test_check_of_a_program_without_llama_cpp(self):
        done = self._launch([MOEC, "check", "true"])
        self.assertEqual(done.returncode, 1)
        self.assertIn("loaded no model", done.stdout)

    def test_check_names_a_static_program(self):
        source = self.folder / "static.c"
        source.write_text("int main(void) { return 0; }")
        subprocess.run(["cc", "-static", source], cwd=self.folder, check=True)
        done = self._launch([MOEC, "check", "./a.out"])
        self.assertEqual(done.returncode, 1)
        self.assertIn("./a.out is static", done.stdout)
