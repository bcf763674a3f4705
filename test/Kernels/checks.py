"""Compiles for a target, and holds the binary to that target's card."""

import re
import shutil
from dataclasses import dataclass
from math import ceil
from pathlib import Path

import binaries
import comgr
from cards import AMD, CARDS, NVIDIA

from moec_testing.testcase import ToolTest


@dataclass
class Launch:
    """What the artifact tells the runtime of a kernel."""

    operands: int
    threads: int
    shared_bytes: int
    starts_early: int
    mapped: list[int]
    """The operands that are tensor maps."""


@dataclass
class Built:
    target: str
    code: Path
    warnings: str
    launches: dict[str, Launch]
    kernels: dict[str, binaries.Kernel]


class BinaryTest(ToolTest):
    def build(self, target, model, *flags):
        if target in NVIDIA and not shutil.which("ptxas"):
            self.skipTest("ptxas is not on PATH")
        artifact, code = self.new_path(".moe"), self.new_path(".bin")
        warnings = self.diagnostics(
            "moe-compile", model, "--target", target, *flags, "-o", artifact
        )
        rows = map(
            str.split, self.tool("moe-test-extract", artifact, code).splitlines()
        )
        numbers = {name: list(map(int, words)) for name, *words in rows}
        launches = {name: Launch(*n[:4], n[4:]) for name, n in numbers.items()}
        read = binaries.read_code_object if target in AMD else binaries.read_cubin
        return Built(target, code, warnings, launches, read(code))

    def check_kernels(self, built):
        self.assertEqual(built.kernels.keys(), built.launches.keys())
        card = CARDS[built.target]
        for name, kernel in built.kernels.items():
            self.check_launch(name, kernel, built.launches[name], card)
            self.check_limits(name, kernel, built.launches[name], card)
        self.assertEqual(built.warnings, "")
        if built.target in AMD:
            self.check_descriptors(built)
            self.check_with_comgr(built)

    def check_launch(self, name, kernel, launch, card):
        sizes = [128 if i in launch.mapped else 8 for i in range(launch.operands)]
        self.assertEqual([size for _, size in kernel.parameters], [*sizes, 4], name)
        if not launch.mapped:
            offsets = [offset for offset, _ in kernel.parameters]
            self.assertEqual(offsets, [8 * i for i in range(len(offsets))], name)
        self.assertEqual(kernel.most_threads, launch.threads, name)
        self.assertEqual(kernel.warp_size, card.warp_size, name)
        self.assertEqual(launch.threads % card.warp_size, 0, name)
        # ACQBULK is griddepcontrol.wait.
        self.assertEqual(bool(kernel.count("ACQBULK")), card.dependent_launch, name)
        self.assertEqual(bool(launch.starts_early), card.dependent_launch, name)

    def check_limits(self, name, kernel, launch, card):
        self.assertEqual(kernel.scratch_bytes, 0, f"{name} spills")
        self.assertLessEqual(launch.threads, 1024, name)
        # From Hopper on, a cubin counts the driver's own 1 KiB, which is extra.
        own = max(0, kernel.static_shared_bytes - 1024 * card.dependent_launch)
        self.assertLessEqual(own + launch.shared_bytes, card.shared_bytes, name)
        self.assertLessEqual(kernel.registers, card.registers, name)
        allotted = ceil(kernel.registers / card.register_step) * card.register_step
        warps = ceil(launch.threads / card.warp_size / 4)
        self.assertLessEqual(
            warps * card.warp_size * allotted, card.register_file, name
        )
        # A flat access is one whose address space LLVM has lost.
        self.assertEqual(kernel.count("flat_.*"), 0, name)

    def check_descriptors(self, built):
        descriptors = binaries.read_descriptors(built.code)
        self.assertEqual(descriptors.keys(), built.launches.keys())
        expected = {
            # Decoding counts on subnormals, which mode 3 keeps.
            "float_denorm_mode_32": 3,
            "float_denorm_mode_16_64": 3,
            "wavefront_size32": CARDS[built.target].warp_size == 32,
            "uses_dynamic_stack": 0,
        }
        for name, fields in descriptors.items():
            self.assertEqual(fields, expected, name)

    def check_with_comgr(self, built):
        # No suffix: it loads with xnack and sramecc on or off.
        isa = f"amdgcn-amd-amdhsa--{built.target}"
        contents = built.code.read_bytes()
        with comgr.open_code_object(contents) as code:
            knows_target = isa in code.known_isas()
            if not (knows_target and code.reads_version_5()):
                self.assertRaisesRegex(comgr.RefusedError, "isa_name", code.isa)
                # If the rest passes, the version alone was the reason.
                contents = comgr.as_version_4(contents)
        with comgr.open_code_object(contents) as code:
            self.assertEqual(code.version(), ["1", "2"], "not code object version 5")
            self.assertCountEqual(code.kernels(), built.launches)
            if not knows_target:
                self.assertRaisesRegex(comgr.RefusedError, "isa_name", code.isa)
                return
            self.assertEqual(code.isa(), isa)
            for name in built.launches:
                self.assertIn("s_endpgm", code.disassemble(name), name)

    def check_instructions(self, built, weights):
        card = CARDS[built.target]

        def expect(kind, opcode):
            found = {n: k for n, k in built.kernels.items() if re.search(kind, n)}
            self.assertTrue(found, f"there is no {kind} kernel")
            for name, kernel in found.items():
                self.assertTrue(kernel.count(opcode), f"{name} has no {opcode}")

        matvec, gemm = card.products(weights)
        expect("matvec", matvec)
        expect("gemm", gemm + ("|IMMA.168.*" if card.fast_integers else ""))
        expect("matvec|gemm|exact_product|sum_rows", card.wide_load)
        if card.async_copy:
            expect("gemm", r"LDGSTS\..*128.*|UTMALDG.2D")
