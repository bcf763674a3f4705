"""Schedules that are legal, but that the cost model never chooses."""

import re
from dataclasses import replace

from moec_testing import settings
from moec_testing.execution import ExecutionTest
from moec_testing.models import MoeModel
from moec_testing.testcase import each

MODEL = MoeModel(hidden=1280, width=384, experts=5, used=3, weights="q4_0")
TOKENS = 37

MATVEC = "#moe.matvec<slices = 1, batch = 1>"
REROUTING = "#moe.matvec<slices = 3, batch = 1, reroutes = true>"
SUMMING = "#moe.matvec<slices = 2, batch = 2, reroutes = true, sums_slots = true>"
LOW = "#moe.multistage_gemm<tile_height = 16, stages = 2>"
TALL = "#moe.multistage_gemm<tile_height = 32, stages = 2>"
THIRDS = "#moe.warpgroup_gemm<tile_height = 16, split_k = 3, split_jobs = 5>"
CLUSTERS = "#moe.warpgroup_gemm<tile_height = 16, cluster_blocks = 2>"
PAIRED = "#moe.warpgroup_gemm<tile_height = 32, resident_blocks = 2>"
LOW_TARGETS = "gfx906|gfx103.|vulkan(-dot.*|-fma.*|-m8.*)?"
ROUTER = "#moe.fma_product<tokens = 2, rows = 4, warps = 3>"


class EditedSchedules(ExecutionTest):
    def check(self, kernels, layout=None, weights=MODEL.weights):
        """`kernels` are the router's, the first matmul's and the second's."""
        model = replace(MODEL, weights=weights).write(self.new_path(".gguf"))
        flags = [f"--target={settings.target()}", f"--max-tokens={TOKENS}"]
        text = self.tool("moe-compile", model, *flags, "--emit=scheduled")
        text = re.sub(r", moe.variant_ends = array<[^>]*>", "", text)
        pending = list(kernels)
        text = re.sub(
            r"#moe.schedule<[^}]*",
            lambda _: f"#moe.schedule<up_to {TOKENS}: {pending.pop(0)}>",
            text,
        )
        self.assertFalse(pending)
        if layout:
            text = re.sub(*layout, text)
        compiled = self.compile(text, TOKENS, weights=model)
        compiled.check({"x": self.normal(TOKENS, MODEL.hidden)}, [1, 2])

    def need_hopper_for(self, kernels):
        if settings.target() != "sm_90a":
            self.skipTest("only sm_90a has these kernels")
        if settings.uses_executor() and CLUSTERS in kernels:
            self.skipTest("the executor has no clusters")

    @each(
        {
            "matvecs that reroute": (REROUTING, SUMMING),
            "matvec then gemm": (REROUTING, LOW),
            "gemm then matvec": (TALL, MATVEC),
            "gemm then sum": (LOW, SUMMING),
            "two heights": (LOW, TALL),
        }
    )
    def test_any_gpu(self, kernels):
        if settings.target().startswith("cpu"):
            self.skipTest("the CPU has other kernels")
        if settings.target() in ("vulkan", "vulkan-dot8"):
            kernels = [k.replace("height = 16", "height = 8") for k in kernels]
        has_low_tiles = re.fullmatch(LOW_TARGETS, settings.target())
        if TALL in kernels and has_low_tiles:
            self.skipTest("this target's registers hold no taller tile")
        self.check([ROUTER, *kernels], (", results = permuted", ""))

    @each(
        {
            "three parts": (THIRDS, THIRDS),
            "clusters then parts": (CLUSTERS, THIRDS),
            "two blocks on a multiprocessor": (PAIRED, PAIRED),
            "matvec then parts": (MATVEC, THIRDS),
            "multistage then parts": (TALL, THIRDS),
        }
    )
    def test_hopper(self, kernels):
        self.need_hopper_for(kernels)
        self.check([ROUTER, *kernels])

    @each(
        {
            "clusters then parts": (CLUSTERS, THIRDS),
            "multistage then parts": (TALL, THIRDS),
        }
    )
    def test_hopper_in_place(self, kernels):
        self.need_hopper_for(kernels)
        self.check([ROUTER, *kernels], weights="bf16")

    @each({"parts": (THIRDS, THIRDS), "clusters then parts": (CLUSTERS, THIRDS)})
    def test_hopper_on_columns(self, kernels):
        self.need_hopper_for(kernels)
        declare = r'(moe.weight "[^"]*_exps.weight")', r"\1 column_major"
        self.check([ROUTER, *kernels], declare, weights="bf16")

    @each({"packed": None, "in place": (r"#moe.strips<[^>]*>", "#moe.file_layout")})
    def test_cpu(self, layout):
        if not settings.target().startswith("cpu"):
            self.skipTest("a GPU has other kernels")
        self.check([f"#moe.cpu_product<blocks = {n}>" for n in (7, 1, 1000)], layout)
