"""Artifacts are compiled once, by one process, and damage heals."""

import fcntl
import json
import os
import re
import shlex
import stat
import struct
import subprocess
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from llama_case import DRIVER, ON_GPU, PLUGIN, LlamaTest, tiny

from moec_testing.testcase import ToolTest, each

TUNING = Path(__file__).parents[1] / "Tuning/Inputs"
STRANGER = 54_321
FAILURES = {
    "silent": ("exit 3", "exited with status 3; the command was"),
    "killed": ("kill -KILL $$", "stopped by signal 9"),
    "wordy": ("echo warning: a; echo error: b; exit 1", "status 1: error: b;"),
}


class Cache(LlamaTest):
    def setUp(self):
        super().setUp()
        self.model = self.write(tiny("llama"))
        self.cache = self.folder / "new" / "cache"

    def run_model(self, **variables):
        return self.plugged(self.model, MOE_CACHE=str(self.cache), **variables)

    def test_two_processes_compile_once_and_damage_is_repaired(self):
        with ThreadPoolExecutor() as pool:
            runs = list(pool.map(lambda _: self.run_model(), range(2)))
        self.assertEqual(sum(run.log.count("moec: compiling") for run in runs), 1)
        suffixes = sorted(path.suffix for path in self.cache.iterdir())
        self.assertEqual(suffixes, [".json", ".lock", ".moe"])

        [artifact] = self.cache.glob("*.moe")
        artifact.write_bytes(artifact.read_bytes()[:-100])
        runs.append(self.run_model())
        self.assertIn("moec: compiling", runs[-1].log)
        for run in runs:
            self.assertIn("took layers 0-1", run.log)
            self.assert_same_bits(run.logits, runs[0].logits)

    def leave(self, reason, **variables):
        variables = {"MOE_CACHE": str(self.cache)} | variables
        return self.assert_is_stock(self.model, reason, **variables)

    def assert_taken_without_compiler(self):
        run = self.run_model(MOE_COMPILER="missing")
        self.assertIn("took layers 0-1", run.log)

    def logged_arguments(self):
        run = self.leave("no program 'missing'", MOE_COMPILER="missing")
        return shlex.split(re.search("or run: moe-compile (.*)", run.log)[1])

    def test_compiling_ahead_of_time_for_a_machine_with_no_compiler(self):
        self.cache = "-c it's $HOME"
        table = self.new_path(".json")
        table.write_text((TUNING / "version-1.json").read_text())
        self.tool("moe-compile", *self.logged_arguments(), "--tuning", table)
        self.cache = (self.folder / self.cache).rename(self.folder / "copy")
        for path in [*self.cache.iterdir(), self.cache]:
            path.chmod(0o555)
        before = self._list_files()
        self.assert_taken_without_compiler()
        after = self._list_files()
        self.assertEqual({path: after[path] for path in before}, before)

    def test_an_artifact_of_another_graph_is_compiled_again(self):
        expected = self.run_model().logits
        [artifact] = self.cache.glob("*.moe")
        self.plugged(self.model, ["experts-used=4", "open"], MOE_CACHE=str(self.cache))
        [other] = set(self.cache.glob("*.moe")) - {artifact}
        other.replace(artifact)
        run = self.leave("no program", MOE_COMPILER="missing")
        self.assertIn("made for another graph", run.log)
        self.assert_same_bits(self.run_model().logits, expected)

    def test_an_artifact_for_shorter_batches_is_not_used(self):
        arguments = self.logged_arguments()
        arguments[arguments.index("--max-tokens") + 1] = "64"
        self.tool("moe-compile", *arguments)
        run = self.leave("no program", MOE_COMPILER="missing")
        self.assertRegex(run.log, "not using a cached artifact: .*--max-tokens")

    def test_another_build_of_the_same_version_is_not_used(self):
        self.run_model()
        [artifact] = self.cache.glob("*.moe")
        data = artifact.read_bytes()
        payload = re.sub(rb"(moec [\d.]+ \()\w{12}", rb"\1anotherbuild", data[24:])
        checksum = struct.pack("<I", zlib.crc32(payload))
        artifact.write_bytes(data[:12] + checksum + data[16:24] + payload)
        (self.folder / "old.moe").write_bytes(artifact.read_bytes())

        compiler = self.write_compiler('cp old.moe "$7"')
        run = self.leave(r"made by moec \S+ \(anotherbuild", MOE_COMPILER=compiler)
        self.assertIn("not using a cached artifact", run.log)
        self.assertIn("took layers 0-1", self.run_model().log)

    def test_what_others_could_have_changed_is_not_loaded(self):
        self.addCleanup(os.umask, os.umask(0))
        self.run_model()
        [artifact] = self.cache.glob("*.moe")
        modes = {artifact: 0o644, self.cache: 0o700, self.cache.parent: 0o700}
        for path, mode in modes.items():
            self.assertEqual(stat.S_IMODE(path.stat().st_mode), mode)
            path.chmod(mode | stat.S_IWOTH)
            run = self.leave("", MOE_COMPILER="missing")
            self.assertIn(f"every user may write to {path}", run.log)
            path.chmod(mode)
        self.cache.parent.chmod(0o1777)
        self.assert_taken_without_compiler()

    def test_what_others_own_is_not_loaded(self):
        if os.geteuid() != 0:
            self.skipTest("only root can give a file to another user")
        self.run_model()
        [artifact] = self.cache.glob("*.moe")
        for path in (artifact, self.cache, self.cache.parent):
            os.chown(path, STRANGER, -1)
            run = self.leave("", MOE_COMPILER="missing")
            self.assertIn(f"{path} belongs to another user", run.log)
            os.chown(path, 0, -1)
        self.cache.chmod(0o770)
        self.assert_taken_without_compiler()
        os.chown(self.cache, -1, STRANGER)
        self.leave("a group of users may write")

    def test_a_compiler_that_others_could_have_changed_is_not_run(self):
        compiler = self.write_compiler("touch ran")
        Path(compiler).chmod(0o777)
        self.leave("every user may write", MOE_COMPILER=compiler)
        Path(compiler).chmod(0o755)
        self.leave("current folder", MOE_COMPILER=Path(compiler).name, PATH=":/bin")
        self.assertFalse((self.folder / "ran").exists())

    @each(FAILURES)
    def test_a_compiler_that_fails(self, case):
        script, reason = case
        run = self.leave(reason, MOE_COMPILER=self.write_compiler(script))
        self.assertEqual(run.log.count("moec: compiling"), 1)

    def test_a_process_says_what_it_waits_for(self):
        self.logged_arguments()
        [lock] = self.cache.glob("*.lock")
        place = ["gpu-layers=99"] * ON_GPU
        command = [DRIVER, self.model, "out", *place, "open"]
        variables = {"LD_PRELOAD": str(PLUGIN), "MOE_CACHE": str(self.cache)}
        variables |= {"MOE_COMPILER": "missing"}
        with lock.open() as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            with subprocess.Popen(
                command,
                cwd=self.folder,
                env=os.environ | self.environment | variables,
                stderr=subprocess.PIPE,
                text=True,
            ) as process:
                # If it waits in silence, the test fails and does not hang.
                timer = threading.Timer(60, process.kill)
                timer.start()
                line = next((line for line in process.stderr if "waiting" in line), "")
                timer.cancel()
                held.close()
                process.stderr.read()
        self.assertIn(f"waiting for the process that holds {lock}", line)
        self.assertEqual(process.returncode, 0)

    def test_a_cache_that_cannot_be_written(self):
        self.cache = self.model / "cache"
        self.leave("set MOE_CACHE")


ROWS = {"type": "f32", "extents": [8, -1, 1, 1], "strides": [4, 32, 0, 0]}
INPUT = ROWS | {"op": "none", "contiguous": True}
NODE = INPUT | {"op": "sqr", "parameters": [0] * 4, "sources": [0]}


class GraphFiles(ToolTest):
    def save_graph(self, text):
        path = self.new_path(".ggml.json")
        path.write_text(text)
        return path

    def test_a_graph_is_read(self):
        path = self.save_graph(json.dumps([INPUT, NODE]))
        x = self.normal(5, 8)
        y = self.evaluate("moe-ref", [path], {"tensor 0": x}, ["tensor 1"])
        self.assert_close(y["tensor 1"], x * x, 1e-6)

    def test_errors(self):
        texts = {
            message: json.dumps([INPUT, NODE | change])
            for message, change in {
                "does not precede": {"sources": [1]},
                "is a leaf": {"sources": []},
                "unknown type": {"type": "q9"},
                "not positive": {"extents": [0, -1, 1, 1]},
                "out of range": {"extents": [2**62, -1, 1, 1]},
                'tensor 1 has a wrong "strides"': {"strides": [4]},
                "opaque": {"op": "rope"},
            }.items()
        }
        texts |= {"computes nothing": "[]", "list": "{}", "nested": "[" * 99_999}
        flags = ["--target=cpu", "-o", "a.moe"]
        for message, text in texts.items():
            self.assert_refuses(message, "moe-compile", self.save_graph(text), *flags)
