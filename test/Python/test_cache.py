"""The cache of compiled layers."""

import os
import stat

from support import MODEL, PackageTest

from moec_testing import settings
from moec_testing.testcase import each

PROGRAM = """if True:
    import sys, pathlib
    from moec._cache import compile_cached
    sys.addaudithook(lambda event, _: event == "subprocess.Popen" and print("compiles"))
    ir = pathlib.Path(sys.argv[1]).read_text()
    print("serves", compile_cached(ir, "cpu", int(sys.argv[2])).max_tokens)"""


class Cache(PackageTest):
    def setUp(self):
        super().setUp()
        self.cache, self.ir = self.folder / "cache", self.folder / "layer.mlir"
        model = MODEL.write(self.new_path(".gguf"))
        self.tool("moe-import", model, "--layer=1", "--routing=external", "-o", self.ir)

    def start(self, tokens=3, **environment):
        return self.start_python(
            "-c", PROGRAM, self.ir, tokens, MOE_CACHE=str(self.cache), **environment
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

    def fill(self, tokens=3):
        """Returns the entry."""
        before = set(self.cache.glob("*"))
        self.assertIn(f"serves {tokens}", self.finish(self.start(tokens)))
        (entry,) = set(self.cache.glob("*")) - before
        return entry

    def test_entry_of_another_graph(self):
        entry, other = self.fill(3), self.fill(4)
        entry.write_bytes(other.read_bytes())
        self.assertIn("serves 3", self.finish(self.start()))

    def test_entry_of_another_compiler(self):
        entry = self.fill()
        tools = self.folder / "other/bin"
        tools.mkdir(parents=True)
        (tools.parent / "lib").symlink_to(settings.tool("").parent / "lib")
        compiler = tools / "moe-compile"
        compiler.write_text(f'#!/bin/sh\nexec "{settings.tool("moe-compile")}" "$@"')
        compiler.chmod(0o700)
        self.finish(self.start(MOE_TOOLS=str(tools)))
        self.assertEqual(len(set(self.cache.iterdir()) - {entry}), 1)

    def test_private_whatever_the_umask(self):
        self.addCleanup(os.umask, os.umask(0))
        entry = self.fill()
        self.assertEqual(stat.S_IMODE(self.cache.stat().st_mode), 0o700)
        self.assertEqual(stat.S_IMODE(entry.stat().st_mode), 0o644)

    def test_read_only(self):
        self.fill().chmod(0o444)
        self.cache.chmod(0o555)
        self.addCleanup(self.cache.chmod, 0o700)
        self.assertEqual(self.finish(self.start()), "serves 3\n")

    @each(["folder's mode", "entry's mode", "folder's owner", "entry's owner"])
    def test_what_another_user_could_write(self, case):
        entry = self.fill()
        path = self.cache if "folder" in case else entry
        if "mode" in case:
            path.chmod(0o775)
        elif os.geteuid():
            self.skipTest("only root can give a file away")
        else:
            os.chown(path, 12345, -1)
        output = self.finish(self.start())
        self.assertRegex(output, "(?s)compiles.*serves 3")
        self.assertEqual("another user can write" in output, "folder" in case)

    def test_unusable_folder(self):
        self.cache.touch()
        self.assertRegex(self.finish(self.start()), "(?s)keeps no cache.*serves 3")
