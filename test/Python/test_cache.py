"""The cache of compiled layers."""

from support import MODEL, PackageTest

PROGRAM = """if True:
    import sys, pathlib
    from moec._cache import compile_cached
    ir = pathlib.Path(sys.argv[1]).read_text()
    print("serves", compile_cached(ir, "cpu", int(sys.argv[2])).max_tokens)"""


class Cache(PackageTest):
    def setUp(self):
        super().setUp()
        self.cache, self.ir = self.folder / "cache", self.folder / "layer.mlir"
        model = MODEL.write(self.new_path(".gguf"))
        self.tool("moe-import", model, "--layer=1", "--routing=external", "-o", self.ir)

    def start(self, tokens=3):
        return self.start_python(
            "-c", PROGRAM, self.ir, tokens, MOE_CACHE=str(self.cache)
        )

    def test_racing_processes_leave_one_entry(self):
        for process in [self.start(), self.start()]:
            self.assertIn("serves 3", self.finish(process))
        (entry,) = self.cache.iterdir()
        written = entry.stat()
        self.assertIn("serves 3", self.finish(self.start()))
        self.assertEqual(entry.stat().st_mtime_ns, written.st_mtime_ns)

        entry.write_bytes(entry.read_bytes()[:100])
        self.assertIn("serves 3", self.finish(self.start()))
        self.assertEqual(entry.stat().st_size, written.st_size)

        self.assertIn("serves 4", self.finish(self.start(4)))
        self.assertEqual(len(list(self.cache.iterdir())), 2)

    def test_unusable_folder(self):
        self.cache.touch()
        self.assertRegex(self.finish(self.start()), "(?s)keeps no cache.*serves 3")
