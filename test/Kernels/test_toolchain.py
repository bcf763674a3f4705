"""Which ptxas, linker and driver library are used, and what happens without."""

import os
import re
import shutil
import subprocess

from moec_testing import settings
from moec_testing.graph import Graph, T
from moec_testing.testcase import ToolTest, each

# Like the real one, it refuses an unknown GPU even with --version.
OLD_PTXAS = """#!/bin/sh
case "$*" in {unknown}) exit 255 ;; *--version) exit 0 ;; esac
echo "asked to assemble"; exit 255
"""
CUDA_11_8 = "*sm_90a*|*sm_100*|*sm_120*"
CUDA_12_4 = "*sm_100*|*sm_120*"


class Toolchain(ToolTest):
    def setUp(self):
        super().setUp()
        g = Graph()
        g.outputs = {"y": g.unary("relu", g.input("x", (T, 8)))}
        self.source, self.artifact = self.save_ir(g.text()), self.new_path(".moe")

    def command(self, target):
        return "moe-compile", self.source, f"--target={target}", "-o", self.artifact

    def code(self):
        path = self.new_path(".bin")
        self.tool("moe-test-extract", self.artifact, path)
        return path.read_bytes()

    def install(self, folder, name, text):
        path = self.folder / folder / name
        path.parent.mkdir(0o755, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
        return path

    def use_old_ptxas(self, unknown):
        path = self.install("bin", "ptxas", OLD_PTXAS.format(unknown=unknown))
        self.environment["MOE_PTXAS"] = str(path)

    @each(
        {
            "sm_75": (CUDA_11_8, "sm_75", "8.0"),
            "sm_90a": (CUDA_11_8, "sm_90a", "8.0"),
            "sm_100": (CUDA_12_4, "sm_100", "8.6"),
            "sm_120": (CUDA_12_4, "sm_120", "8.7"),
        }
    )
    def test_an_old_ptxas_gives_ptx(self, case):
        unknown, target, version = case
        self.use_old_ptxas(unknown)
        warning = self.diagnostics(*self.command(target))
        self.assertIn(f"ptxas is too old for {target}", warning)
        self.assertIn(f".version {version}\n.target {target}\n", self.code().decode())

    def test_other_failures_of_ptxas_are_errors(self):
        self.use_old_ptxas(CUDA_12_4)
        self.assert_refuses("asked to assemble", *self.command("sm_86"))
        self.environment["MOE_PTXAS"] = str(self.folder / "missing")
        self.assert_refuses("missing", *self.command("sm_86"))

    def test_ptx_is_kept_beside_the_cubin(self):
        if not shutil.which("ptxas"):
            self.skipTest("ptxas is not on PATH")
        self.tool(*self.command("sm_86"))
        cubin, kept = self.new_path(".bin"), self.new_path(".ptx")
        self.tool("moe-test-extract", self.artifact, cubin, kept)
        self.assertEqual(cubin.read_bytes()[:4], b"\x7fELF")
        self.environment["MOE_PTXAS"] = ""
        self.tool(*self.command("sm_86"))
        self.assertEqual(kept.read_bytes(), self.code())

    @each({"current": (".", 0o700), "shared": ("tmp", 0o1777)})
    def test_tools_in_an_open_folder_are_passed_over(self, case):
        folder, mode = case
        for name in ("ld.lld-22", "ld.lld", "ld", "ptxas"):
            self.install(folder, name, "#!/bin/sh\n: > ran\n").parent.chmod(mode)
        self.environment["PATH"] = f"{folder}:{os.environ['PATH']}"
        for target in ("cpu", "gfx1100", "sm_86"):
            self.tool(*self.command(target))
        self.environment["PATH"] = folder
        reason = "is not run: .*(in the current folder|every user may write)"
        if not settings.tool("../libexec/moec").exists():
            self.assert_refuses(reason, *self.command("cpu"))
        self.assertFalse((self.folder / "ran").exists())

    @each({"sm_86": "libcuda.so.1", "gfx1100": "libamdhip64.so.7"})
    def test_a_driver_in_an_open_folder_is_passed_over(self, library):
        drivers = settings.tool("moe-run").parents[1] / "executor"
        if not (drivers / library).exists():
            self.skipTest(f"the executor's {library} is not built")
        target = "sm_86" if "cuda" in library else "gfx1100"
        # The loader would stop at these, so the default target would be the CPU.
        self.install(".", library, "not a library")
        self.install("tmp", library, "not a library").parent.chmod(0o1777)
        self.environment |= {
            "LD_LIBRARY_PATH": f":{self.folder}/tmp:{drivers}",
            "MOE_EXECUTOR": target,
        }
        self.tool("moe-compile", self.source, "-o", self.artifact)
        self.assertIn(target, self.tool("moe-inspect", self.artifact))

    def test_no_tool_looks_for_libraries_in_the_current_folder(self):
        reader = shutil.which("llvm-readelf-22") or "readelf"
        for tool in ("moe-compile", "moe-opt", "moe-run"):
            command = [reader, "--dynamic", settings.tool(tool)]
            entries = subprocess.check_output(command, text=True)
            for path in re.findall(r"PATH\).*\[(.*)\]", entries):
                for folder in path.split(":"):
                    self.assertRegex(folder, r"^(/|\$ORIGIN)", tool)
