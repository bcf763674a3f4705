"""No tool loses, overwrites or opens up a file, whether or not it succeeds."""

import errno
import os
import signal
import stat
import struct
import subprocess

from moec_testing import settings
from moec_testing.execution import ExecutionTest
from moec_testing.models import MoeModel
from moec_testing.testcase import each

MODEL = MoeModel(hidden=64, width=32)
GRAPH = """
func.func @layer(%x: tensor<?x64xf32> {moe.name = "x"})
    -> (tensor<?x64xf32> {moe.name = "y"}, tensor<?x64xf32> {moe.name = "ids"}) {
  %y = moe.add %x, %x : tensor<?x64xf32>
  %z = moe.add %x, %y : tensor<?x64xf32>
  return %y, %z : tensor<?x64xf32>, tensor<?x64xf32>
}"""
REPLACES = "would replace the input"
SIGNALS = {"INT": signal.SIGINT, "TERM": signal.SIGTERM, "HUP": signal.SIGHUP}
LINKS = {"symbolic": os.symlink, "hard": os.link}


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


class FileTest(ExecutionTest):
    def file(self, name, text="old", permissions=0o644):
        path = self.folder / name
        path.write_text(text)
        path.chmod(permissions)
        return path

    def start(self, name, *arguments, prefix=(), **options):
        """As from a terminal: a test's own parent may ignore some signals."""
        command = ["env", "--default-signal", *prefix, settings.tool(name), *arguments]
        environment = {**os.environ, **self.environment}
        process = subprocess.Popen(command, cwd=self.folder, env=environment, **options)
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process

    def temporary_files(self):
        return [*self.folder.rglob(".moe-*"), *self.folder.rglob("moec-*")]


class Inputs(FileTest):
    def test_ir_is_rewritten_in_place(self):
        model = MoeModel(hidden=64, width=32, layers=8).write(self.new_path(".gguf"))
        ir = self.save_ir(self.tool("moe-import", model))
        self.assertGreater(ir.stat().st_size, 4 * 4096, "LLVM maps only larger files")
        fused = self.tool("moe-opt", ir, "--moe-fuse")
        self.tool("moe-opt", ir, "--moe-fuse", "-o", ir)
        self.assertEqual(ir.read_text(), fused)

    def test_a_failure_leaves_the_older_output(self):
        bad, old = self.save_ir("not IR"), self.file("old.mlir")
        for tool in ("moe-opt", "moe-import", "moe-compile"):
            self.assert_refuses("error", tool, bad, "-o", old)
        self.assert_refuses("error", "moe-opt", bad, "-o", bad)

    @each(LINKS)
    def test_a_link_to_an_input_is_refused(self, link):
        ir, x = self.save_ir(GRAPH), self.save(self.normal(1, 64))
        artifact = self.compile(ir, 1).path
        for source, command in [
            (ir, f"moe-import {ir} -o"),
            (ir, f"moe-compile {ir} -o"),
            (ir, f"moe-ref {ir} --input {x} --output"),
            (x, f"moe-ref {ir} --input {x} --output-ids"),
            (x, f"moe-run {artifact} --input {x} --output-ids"),
            (artifact, f"moe-run {artifact} --input {x} --output"),
            (artifact, f"moe-inspect {artifact} --svg"),
            (ir, f"moe-opt {ir} --mlir-generate-reproducer"),
            (ir, f"moe-opt {ir} --log-actions-to"),
        ]:
            link(source, output := self.new_path(".out"))
            self.assert_refuses(REPLACES, *command.split(), output)

    @each(LINKS)
    def test_a_link_to_any_file_of_a_model_is_refused(self, link):
        (self.folder / "checkpoint").mkdir()
        unread = self.file("checkpoint/tokenizer.json")
        link(unread, output := self.new_path(".out"))
        for tool in ("moe-import", "moe-compile"):
            self.assert_refuses(REPLACES, tool, "checkpoint", "-o", output)

    def test_passes_are_held_to_the_same(self):
        ir = self.save_ir(GRAPH)
        self.assert_refuses(REPLACES, "moe-opt", ir, f"--moe-draw=file={ir}")
        with ir.open() as source:
            process = self.start(
                "moe-opt", f"--moe-draw=file={ir}", stdin=source, stderr=subprocess.PIPE
            )
        self.assertIn(REPLACES.encode(), process.communicate()[1])
        table = self.file("table.json", '{"version": 1, "entries": []}')
        flag = f"--moe-to-plan=target=sm_80 tuning={table}"
        self.assert_refuses(REPLACES, "moe-opt", ir, flag, "-o", table)

    def test_two_outputs_are_not_one_file(self):
        ir, x = self.save_ir(GRAPH), self.save(self.normal(1, 64))
        (self.folder / "link").symlink_to("new")
        os.link(self.file("old"), self.folder / "twin")
        for a, b in [("new", "./new"), ("new", "link"), ("old", "twin")]:
            flags = [ir, "--input", x, "--output", a, "--output-ids", b]
            self.assert_refuses("two outputs", "moe-ref", *flags)
            flags = [ir, f"--moe-draw=file={a}", "-o", b]
            self.assert_refuses("two outputs", "moe-opt", *flags)


class Outputs(FileTest):
    @each({"private": 0o600, "shared": 0o666, "program": 0o750})
    def test_replacing_keeps_the_mode(self, permissions):
        ir = self.save_ir(GRAPH)
        for flag in ("-o=out", "--moe-draw=file=out"):
            output = self.file("out", permissions=permissions)
            self.tool("moe-opt", ir, flag)
            self.assertEqual(mode(output), permissions)
            self.assertIn("add", output.read_text())

    def test_replacing_keeps_the_access_list(self):
        # Linux's form of user::rw- user:12345:r-- group::--- mask::r-- other::---
        entries = [(1, 6, -1), (2, 4, 12345), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
        acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *e) for e in entries)
        output = self.file("out")
        try:
            os.setxattr(output, "system.posix_acl_access", acl)
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.EINVAL):
                raise
            self.skipTest("this file system takes no such access list")
        self.tool("moe-import", self.save_ir(GRAPH), "-o", output)
        self.assertEqual(os.getxattr(output, "system.posix_acl_access"), acl)

    def test_links_are_followed(self):
        (self.folder / "sub").mkdir()
        (self.folder / "first").symlink_to("sub/second")
        (self.folder / "sub/second").symlink_to("target")
        for text in ("", GRAPH):
            self.tool("moe-opt", self.save_ir(text), "-o", "first")
            written = (self.folder / "sub/target").read_text()
            self.assertEqual("moe.add" in written, bool(text))
        (self.folder / "loop").symlink_to("loop")
        self.assert_refuses("cannot write 'loop'", "moe-opt", "-o", "loop")

    def test_a_write_that_fails_midway_loses_nothing(self):
        ir, output = self.save_ir(GRAPH), self.file("out")
        limit = ["prlimit", "--fsize=100"]
        process = self.start(
            "moe-opt", ir, "-o", output, prefix=limit, stderr=subprocess.PIPE
        )
        self.assertIn(b"cannot write", process.communicate()[1])
        self.assertEqual((process.returncode, output.read_text()), (1, "old"))
        self.assertEqual(self.temporary_files(), [])


class Interrupts(FileTest):
    @each({**SIGNALS, "PIPE": signal.SIGPIPE})
    def test_while_writing(self, number):
        # y fills the pipe, so the tool waits with the other output staged.
        x = self.save(self.normal(8192, 64))
        output = self.file("out", permissions=0o600)
        flags = [self.save_ir(GRAPH), "--input", x, "--output=-", "--output-ids=out"]
        process = self.start("moe-ref", *flags, stdout=subprocess.PIPE)
        process.stdout.read(1)
        self.assertEqual([mode(path) for path in self.temporary_files()], [0o600])
        if number == signal.SIGPIPE:
            process.stdout.close()
            self.assertNotEqual(process.wait(), 0)
        else:
            process.send_signal(number)
            self.assertEqual(process.wait(), -number)
        self.assertEqual((self.temporary_files(), output.read_text()), ([], "old"))

    @each(SIGNALS)
    def test_while_linking(self, number):
        linker = f"""#!/bin/sh
            echo $$ $(stat -c %a .) >../seen
            kill -{number:d} $PPID
            exec sleep 600"""
        self.file("ld.lld-22", linker, 0o755)
        self.environment = {
            "PATH": f"{self.folder}:{os.environ['PATH']}",
            "TMPDIR": str(self.folder),
        }
        flags = [self.save_ir(GRAPH), "--target=cpu", "-o=out"]
        self.assertEqual(self.start("moe-compile", *flags).wait(), -number)
        pid, permissions = (self.folder / "seen").read_text().split()
        self.assertEqual((self.temporary_files(), permissions), ([], "700"))
        self.assertRaises(ProcessLookupError, os.getpgid, int(pid))

    @each({"percent": "100%", "dash": "-x", "at": "@x"})
    def test_tmpdir_may_have_any_name(self, name):
        (self.folder / name).mkdir()
        self.environment["TMPDIR"] = name
        self.tool("moe-compile", self.save_ir(GRAPH), "--target=cpu", "-o=out")
        self.assertEqual(self.temporary_files(), [])
