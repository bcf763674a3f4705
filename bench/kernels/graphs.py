"""The models and graphs that the benchmark compiles."""

import subprocess
from dataclasses import dataclass
from typing import BinaryIO

from bench.kernels.machine import Setup
from bench.kernels.native import BenchError
from bench.kernels.workload import FP8, Experts
from moec_testing.gguf_writer import Tensor
from moec_testing.models import MoeModel


class _Hole(Tensor):
    """Takes no disk space: compiling never reads a tensor's data."""

    def write(self, file: BinaryIO) -> None:
        file.truncate(file.seek(self.size, 1))


def run_tool(*command: object, seconds: int | None = None) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, timeout=seconds)
    if done.returncode:
        raise BenchError(done.stderr.strip()[:400] or f"{command[0]} crashed")
    return done.stdout


@dataclass(frozen=True)
class Source:
    name: str
    model: MoeModel | str
    """A model to write as a GGUF, or IR."""
    max_tokens: int
    flags: tuple[str, ...] = ()

    def compile(self, setup: Setup, flags: list[str]) -> None:
        if isinstance(self.model, str):
            path = setup.scratch / f"{self.name}.mlir"
            path.write_text(self.model)
        else:
            holes = {
                name: _Hole(tensor.format, tensor.shape, tensor.blocks)
                for name, tensor in self.model.tensors().items()
            }
            path = self.model.write(setup.scratch / f"{self.name}.gguf", holes)
        run_tool(
            *(setup.tools / "moe-compile", path, *self.flags),
            *flags,
            *(f"--max-tokens={self.max_tokens}", "-o", setup.artifact(self.name)),
        )
        path.unlink()


def routed_experts(experts: Experts) -> str:
    """What moe-import gives with external routing, in types that no GGUF has too."""
    model, form = experts.model, experts.format
    hidden, used, row = model.hidden, model.used, 4 * model.hidden
    name = "e4m3_b128" if form == FP8 else form.name
    element = f"!moe.quant<{name}>" if form.is_quantized else name
    views = "\n".join(
        f"%slot{j} = moe.view %weighted offset {j * row} strides [{used * row}, 4]"
        " : !slots -> !row"
        for j in range(used)
    )
    sums = ["%slot0", *(f"%sum{j}" for j in range(1, used))]
    adds = "\n".join(
        f"{sums[j]} = moe.add {sums[j - 1]}, %slot{j} : !row" for j in range(1, used)
    )
    if used == 1:
        sums, adds = ["%y"], "%y = moe.cont %slot0 : !row -> !row"
    return f"""
    !row = tensor<?x{hidden}xf32>
    !input = tensor<?x1x{hidden}xf32>
    !ids = tensor<?x{used}xi32>
    !weights = tensor<?x{used}xf32>
    !factors = tensor<?x{used}x1xf32>
    !inner = tensor<?x{used}x{model.width}xf32>
    !slots = tensor<?x{used}x{hidden}xf32>
    !inward = tensor<{model.experts}x{model.width}x{hidden}x{element}>
    !outward = tensor<{model.experts}x{hidden}x{model.width}x{element}>
    func.func @experts(%x: !row {{moe.name = "x"}}, %ids: !ids {{moe.name = "ids"}},
                       %weights: !weights {{moe.name = "route_weights"}})
        -> (!row {{moe.name = "y"}}) {{
      %factors = moe.reshape %weights : !weights -> !factors
      %input = moe.reshape %x : !row -> !input
      %up = moe.weight "up" : !inward
      %gate = moe.weight "gate" : !inward
      %down = moe.weight "down" : !outward
      %ups = moe.mul_mat_id %up, %input, %ids : (!inward, !input, !ids) -> !inner
      %gates = moe.mul_mat_id %gate, %input, %ids : (!inward, !input, !ids) -> !inner
      %inner = moe.glu swiglu %gates, %ups : !inner
      %slots = moe.mul_mat_id %down, %inner, %ids : (!outward, !inner, !ids) -> !slots
      %weighted = moe.mul %slots, %factors : (!slots, !factors) -> !slots
      {views}
      {adds}
      return {sums[-1]} : !row
    }}"""


def lone_sort(experts: int, used: int) -> str:
    return f"""
    !pairs = tensor<?x{used}xi32>
    !counts = tensor<{experts}xi32>
    func.func @sort(%ids: !pairs) -> (!pairs, !pairs, !counts) {{
      %groups = moe.sort %ids experts {experts} : !pairs
      %order, %position, %counts = moe.sort_tables %groups : !pairs, !pairs, !counts
      return %order, %position, %counts : !pairs, !pairs, !counts
    }}"""


def lone_reduction(used: int, width: int) -> str:
    return f"""
    !slots = tensor<?x{used}x{width}xf32>
    !factors = tensor<?x{used}xf32>
    !row = tensor<?x{width}xf32>
    func.func @reduce(%slots: !slots, %factors: !factors) -> !row {{
      %y = moe.combine %slots times(%factors) : (!slots, !factors) -> !row
      return %y : !row
    }}"""


def lone_gemm(experts: int, columns: int, depth: int) -> str:
    """Each token has a row for every expert, so all groups have T rows."""
    return f"""
    !input = tensor<?x{experts}x{depth}xf32>
    !ids = tensor<?x{experts}xi32>
    !weight = tensor<{experts}x{columns}x{depth}xbf16>
    !result = tensor<?x{experts}x{columns}xf32>
    func.func @gemm(%x: !input, %ids: !ids) -> !result {{
      %weight = moe.weight "weight" : !weight
      %y = moe.mul_mat_id %weight, %x, %ids : (!weight, !input, !ids) -> !result
      return %y : !result
    }}"""
