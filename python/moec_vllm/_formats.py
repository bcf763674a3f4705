"""Reads a layer's parameters as each of vLLM's methods loads them."""

from collections.abc import Callable
from typing import Any

import torch

from moec._experts import matrices
from moec._experts.ir import UnsupportedError
from moec._experts.matrices import Matrices, join_nibbles, split_nibbles


class _Projection:
    """The parameters whose names start with `w13_`, or with `w2_`."""

    def __init__(self, layer: Any, prefix: str) -> None:
        self.layer, self.method, self._prefix = layer, layer.quant_method, prefix
        self.is_up = prefix == "w13_"
        self.read: list[torch.nn.Parameter] = []

    def find(self, *names: str) -> Any:
        found = (self.layer._parameters.get(self._prefix + name) for name in names)
        return next((each for each in found if each is not None), None)

    def __call__(self, *names: str) -> torch.Tensor:
        self.read.append(self.find(*names))
        return self.read[-1].data


def _floats(tensor: _Projection) -> Matrices:
    return matrices.floats(tensor("weight"))


def _fp8(tensor: _Projection) -> Matrices:
    codes, scales = tensor("weight"), tensor("weight_scale_inv", "weight_scale")
    # Tensor parallelism may have refined the checkpoint's blocks.
    block = getattr(tensor.method, "scale_block_size", None)
    block = block or getattr(tensor.layer, "weight_block_size", None)
    if not block:
        return matrices.fp8(codes, scales)
    parts = tensor.layer.moe_config.w13_num_shards if tensor.is_up else 1
    if codes.shape[1] // parts % block[0] == 0:
        return matrices.fp8(codes, scales, block[1])
    scales = scales.unflatten(1, (parts, -1)).repeat_interleave(block[0], 2)
    scales = scales[:, :, : codes.shape[1] // parts].flatten(1, 2)
    return matrices.fp8(codes, scales, block[1])


def _mxfp4(tensor: _Projection) -> Matrices:
    return matrices.mxfp4(tensor("weight_packed", "weight"), tensor("weight_scale"))


def _modelopt_nvfp4(tensor: _Projection) -> Matrices:
    parts = map(tensor, ("weight", "weight_scale", "weight_scale_2"))
    return matrices.nvfp4(*parts)


def _compressed_nvfp4(tensor: _Projection) -> Matrices:
    factors = 1 / tensor("weight_global_scale")
    return matrices.nvfp4(tensor("weight_packed"), tensor("weight_scale"), factors)


def _compressed_integers(tensor: _Projection) -> Matrices:
    zeros = None
    if not tensor.method.symmetric:
        zeros = split_nibbles(tensor("weight_zero_point").mT).mT
    codes, scales = tensor("weight_packed"), tensor("weight_scale")
    return matrices.integers(tensor.method.num_bits, codes, scales, zeros)


def _gptq(tensor: _Projection) -> Matrices:
    settings = tensor.method.quant_config
    if not settings.is_sym:
        raise UnsupportedError("its GPTQ weights are asymmetric")
    bits = settings.quant_type.size_bits
    return matrices.integers(bits, tensor("qweight").mT, tensor("scales").mT)


def _awq(tensor: _Projection) -> Matrices:
    def unpack(name: str) -> torch.Tensor:
        """A word holds the even ones of eight rows, and then the odd ones."""
        return split_nibbles(tensor(name)).unflatten(-1, (-1, 2, 4)).mT.flatten(-3).mT

    zeros = unpack("qzeros") if tensor.method.quant_config.zero_point else None
    codes = join_nibbles(unpack("qweight"))
    return matrices.integers(4, codes, tensor("scales").mT, zeros)


def _wna16(tensor: _Projection) -> Matrices:
    """What GPTQ and AWQ become where Marlin does not take their shape."""
    settings = tensor.method.quant_config
    zeros = split_nibbles(tensor("qzeros").mT).mT if settings.has_zp else None
    codes, scales = tensor("qweight"), tensor("scales")
    return matrices.integers(settings.weight_bits, codes, scales, zeros)


def _gguf(tensor: _Projection) -> Matrices:
    import gguf

    data, stated = tensor("qweight"), tensor.find("qweight_type")
    if len(set(stated.shard_weight_type.values())) > 1:
        raise UnsupportedError("its gate and up differ in type")
    if data.is_floating_point():
        return matrices.floats(data)
    kind = gguf.GGMLQuantizationType(stated.weight_type)
    size, size_in_bytes = gguf.GGML_QUANT_SIZES[kind]
    if data.shape[-1] % size_in_bytes:
        raise UnsupportedError("tensor parallelism has cut its blocks")
    return Matrices(kind.name.lower(), data.shape[-1] // size_in_bytes * size, data)


_READERS: dict[str, Callable[[_Projection], Matrices]] = {
    "UnquantizedFusedMoEMethod": _floats,
    "Fp8MoEMethod": _fp8,
    "ModelOptFp8MoEMethod": _fp8,
    "ModelOptMxFp8FusedMoE": _fp8,
    "CompressedTensorsW8A8Fp8MoEMethod": _fp8,
    "CompressedTensorsW8A8Mxfp8MoEMethod": _fp8,
    "GptOssMxfp4MoEMethod": _mxfp4,
    "Mxfp4MoEMethod": _mxfp4,
    "PackedMxfp4MoEMethod": _mxfp4,
    "CompressedTensorsW4A4Mxfp4MoEMethod": _mxfp4,
    "ModelOptNvFp4FusedMoE": _modelopt_nvfp4,
    "CompressedTensorsW4A4Nvfp4MoEMethod": _compressed_nvfp4,
    "CompressedTensorsWNA16MoEMethod": _compressed_integers,
    "AutoGPTQMoEMethod": _gptq,
    "AutoAWQMoEMethod": _awq,
    "MoeWNA16Method": _wna16,
    "GGUFMoEMethod": _gguf,
}
"""By the method's own class: a subclass may store its weights in another way."""


def matrices_of(layer: Any) -> tuple[list[Matrices], list[torch.nn.Parameter]]:
    """Gate and up, and down; and the parameters from which they come."""
    moe, method = layer.moe_config, type(layer.quant_method).__name__
    if method not in _READERS:
        raise UnsupportedError(f"moec does not read the weights of {method}")
    read = _READERS[method]
    sizes = (moe.hidden_dim, moe.intermediate_size_per_partition)
    real = (moe.hidden_dim_unpadded, moe.intermediate_size_per_partition_unpadded)
    # Only these start as zeros.
    if sizes != real and read is not _mxfp4 and not moe.tp_shard_with_padding:
        raise UnsupportedError("vLLM has padded its weights")
    found, sources = [], []
    for prefix in ("w13_", "w2_"):
        tensor = _Projection(layer, prefix)
        # GPTQ's method has biases whether or not the model does.
        has_bias = moe.has_bias or f"{prefix}bias" in layer._loaded_expert_biases
        found.append(read(tensor)._replace(bias=tensor("bias") if has_bias else None))
        sources += tensor.read
    return found, sources
