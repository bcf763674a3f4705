"""Random weights as checkpoints store them, and the values that they stand for.

The values are computed from the unpacked codes, so they share nothing with the
readers under test.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .safetensors_writer import Stored, store_floats

Array = NDArray[Any]
Shape = tuple[int, ...]
Made = tuple[dict[str, Stored], Array]


class Storage(Protocol):
    def config(self) -> dict[str, Any]:
        """The `quantization_config`."""

    def make(self, name: str, shape: Shape, rng: np.random.Generator) -> Made:
        """`name` is the float tensor's. Rows have a norm near 1."""


def _spread(groups: Array, group: tuple[int, int], shape: Shape) -> Array:
    """Gives each element its group's value."""
    spread = groups.repeat(group[0], axis=-2).repeat(group[1], axis=-1)
    return spread[..., : shape[-2], : shape[-1]]


def _random_scales(
    shape: Shape, group: tuple[int, int], code_rms: float, rng: np.random.Generator
) -> Array:
    counts = (*shape[:-2], -(-shape[-2] // group[0]), -(-shape[-1] // group[1]))
    scales: Array = 2 ** rng.uniform(-1.5, 1.5, counts) / code_rms / shape[-1] ** 0.5
    return scales


def _pack_words(codes: Array, order: Shape = tuple(range(8))) -> Array:
    """Packs the last axis. Field i of a word is element `order[i]` of its own."""
    fields = codes.reshape(*codes.shape[:-1], -1, len(order))[..., order]
    shifts = np.arange(0, 32, 32 // len(order), dtype=np.uint32)
    words: Array = (fields.astype(np.uint32) << shifts).sum(-1)
    return words.astype(np.uint32).view(np.int32)


def _random_fp4(shape: Shape, rng: np.random.Generator) -> tuple[Array, Array]:
    """Gives the bytes, and the levels."""
    magnitudes = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    codes = rng.integers(0, 16, shape, np.uint8)
    pairs = codes[..., 0::2] | codes[..., 1::2] << 4
    return pairs, np.concatenate([magnitudes, -magnitudes])[codes]


@dataclass(frozen=True)
class Floats:
    dtype: str = "BF16"

    def config(self) -> dict[str, Any]:
        return {}

    def make(self, name: str, shape: Shape, rng: np.random.Generator) -> Made:
        values = rng.standard_normal(shape, np.float32) / shape[-1] ** 0.5
        stored, rounded = store_floats(values, self.dtype)
        return {name: stored}, rounded


@dataclass(frozen=True)
class Fp8:
    block: tuple[int, int] | None = (128, 128)
    """None for one scale for a whole matrix."""
    scales: str = "F32"

    def config(self) -> dict[str, Any]:
        return {"quant_method": "fp8", "weight_block_size": self.block}

    def make(self, name: str, shape: Shape, rng: np.random.Generator) -> Made:
        negative = rng.integers(0, 2, shape)
        exponent, fraction = np.divmod(rng.integers(0, 127, shape), 8)
        levels = np.where(exponent, (8 + fraction) * 2.0**exponent, 2 * fraction) / 1024
        codes = (negative << 7 | exponent << 3 | fraction).astype(np.uint8)
        block = self.block or (shape[-2], shape[-1])
        stored, scales = store_floats(
            _random_scales(shape, block, 100, rng), self.scales
        )
        tensors = {name: Stored("F8_E4M3", codes)}
        if self.block:
            tensors[f"{name}_scale_inv"] = stored
        else:
            tensors[f"{name}_scale"] = Stored(stored.dtype, stored.array.reshape(()))
        return tensors, (1 - 2 * negative) * levels * _spread(scales, block, shape)


@dataclass(frozen=True)
class Mxfp4:
    def config(self) -> dict[str, Any]:
        return {"quant_method": "mxfp4"}

    def make(self, name: str, shape: Shape, rng: np.random.Generator) -> Made:
        pairs, levels = _random_fp4(shape, rng)
        stored, scales = store_floats(_random_scales(shape, (1, 32), 3, rng), "F8_E8M0")
        tensors = {
            f"{name}_blocks": Stored("U8", pairs.reshape(*shape[:-1], -1, 16)),
            f"{name}_scales": Stored("U8", stored.array),
        }
        return tensors, levels * _spread(scales, (1, 32), shape)


@dataclass(frozen=True)
class Fp4AsFp8:
    """The MXFP4 of DeepSeek-V4, whose config speaks only of FP8."""

    scales: str = ".scale"
    """Or "_scale_inv", as transformers saves them."""

    def config(self) -> dict[str, Any]:
        return Fp8().config() | {"scale_fmt": "ue8m0"}

    def make(self, name: str, shape: Shape, rng: np.random.Generator) -> Made:
        tensors, values = Mxfp4().make(name, shape, rng)
        codes, scales = tensors.values()
        stem = name.removesuffix(".weight") if self.scales == ".scale" else name
        return {
            name: Stored("I8", codes.array.reshape(*shape[:-1], -1).view(np.int8)),
            stem + self.scales: Stored("F8_E8M0", scales.array),
        }, values


@dataclass(frozen=True)
class Int4:
    layout: str = "gptq"
    """Or "gptq_v2", or "awq"."""
    group: int = 128
    scales: str = "F16"
    symmetric_zero: int | None = None
    """What a symmetric GPTQ file stores for its zero points, which are all 8."""

    def config(self) -> dict[str, Any]:
        common = {"bits": 4, "group_size": self.group}
        if self.layout == "awq":
            return {"quant_method": "awq", "version": "GEMM", **common}
        common["sym"] = self.symmetric_zero is not None
        return {"quant_method": "gptq", "checkpoint_format": self.layout, **common}

    def make(self, name: str, shape: Shape, rng: np.random.Generator) -> Made:
        group = (1, shape[-1] if self.group < 0 else self.group)
        stored, scales = store_floats(_random_scales(shape, group, 7, rng), self.scales)
        codes = rng.integers(0, 16, shape)
        zeros = rng.integers(0, 16, scales.shape)
        tensors = {"scales": Stored(stored.dtype, stored.array.T)}
        if self.layout == "awq":
            order = (0, 2, 4, 6, 1, 3, 5, 7)
            tensors["qweight"] = Stored("I32", _pack_words(codes.T, order))
            tensors["qzeros"] = Stored("I32", _pack_words(zeros.T, order))
        else:
            words = _pack_words(zeros.T)
            if self.symmetric_zero is not None:
                zeros = np.full_like(zeros, 8)
                words = _pack_words(np.full_like(zeros.T, self.symmetric_zero))
            elif self.layout == "gptq":
                # As GPTQModel does it, so a zero borrows from the next nibble.
                words = words - np.int32(0x11111111)
            indices = np.arange(shape[-1], dtype=np.int32) // group[1]
            tensors["qweight"] = Stored("I32", _pack_words(codes).T)
            tensors["qzeros"] = Stored("I32", words)
            tensors["g_idx"] = Stored("I32", indices)
        module = name.removesuffix("weight")
        values = (codes - _spread(zeros, group, shape)) * _spread(scales, group, shape)
        return {module + leaf: tensor for leaf, tensor in tensors.items()}, values


def _compressed_tensors(form: str, **weights: Any) -> dict[str, Any]:
    return {
        "quant_method": "compressed-tensors",
        "format": form,
        "config_groups": {"group_0": {"targets": ["Linear"], "weights": weights}},
    }


@dataclass(frozen=True)
class RowFp8:
    """The FP8 of compressed-tensors, with a scale for each row."""

    def config(self) -> dict[str, Any]:
        return _compressed_tensors(
            "float-quantized", type="float", num_bits=8, strategy="channel"
        )

    def make(self, name: str, shape: Shape, rng: np.random.Generator) -> Made:
        tensors, values = Fp8((1, shape[-1]), "BF16").make(name, shape, rng)
        return {n.removesuffix("_inv"): t for n, t in tensors.items()}, values


@dataclass(frozen=True)
class PackedInt4:
    """The int4 of compressed-tensors."""

    group: int = 128
    symmetric: bool = True

    def config(self) -> dict[str, Any]:
        return _compressed_tensors(
            "pack-quantized",
            type="int",
            num_bits=4,
            strategy="group",
            group_size=self.group,
            symmetric=self.symmetric,
        )

    def make(self, name: str, shape: Shape, rng: np.random.Generator) -> Made:
        group = (1, self.group)
        stored, scales = store_floats(_random_scales(shape, group, 7, rng), "BF16")
        codes = rng.integers(-8, 8, shape)
        tensors = {
            f"{name}_packed": Stored("I32", _pack_words(codes + 8)),
            f"{name}_scale": stored,
            f"{name}_shape": Stored("I64", np.array(shape, np.int64)),
        }
        if not self.symmetric:
            zeros = rng.integers(-8, 8, scales.shape)
            tensors[f"{name}_zero_point"] = Stored("I32", _pack_words(zeros.T + 8).T)
            codes = codes - _spread(zeros, group, shape)
        return tensors, codes * _spread(scales, group, shape)


@dataclass(frozen=True)
class ActOrder:
    """Scatters the groups of GPTQ's or compressed-tensors' packed integers."""

    words: "Int4 | PackedInt4 | Int8"
    by_input: bool = True
    """Gate and up have one order, as a quantiser gives them."""

    def config(self) -> dict[str, Any]:
        config = self.words.config()
        if config["quant_method"] == "gptq":
            return config | {"desc_act": True}
        config["config_groups"]["group_0"]["weights"]["actorder"] = "group"
        return config

    def make(self, name: str, shape: Shape, rng: np.random.Generator) -> Made:
        tensors, values = self.words.make(name, shape, rng)
        # A quantiser leaves an expert that it never saw used in order.
        if ".experts.1." in name:
            return tensors, values
        seed = name.replace("gate_proj", "up_proj") if self.by_input else name
        order = np.random.default_rng(list(seed.encode())).permutation(shape[-1])
        module = name.removesuffix("weight")
        is_gptq = module + "qweight" in tensors
        key = module + ("qweight" if is_gptq else "weight_packed")
        words = tensors[key].array.T if is_gptq else tensors[key].array
        bits = 32 * words.shape[-1] // shape[-1]
        shifts = np.arange(0, 32, bits, dtype=np.uint32)
        codes = words.astype(np.uint32)[..., None] >> shifts & (2**bits - 1)
        codes = codes.reshape(shape)[:, order].reshape(codes.shape)
        words = (codes << shifts).sum(-1, dtype=np.uint32).view(np.int32)
        tensors[key] = Stored("I32", words.T if is_gptq else words)
        groups = Stored(
            "I32", (order // (self.words.group or shape[-1])).astype(np.int32)
        )
        tensors[module + ("g_idx" if is_gptq else "weight_g_idx")] = groups
        return tensors, values[:, order]


@dataclass(frozen=True)
class AutoRound:
    packing: str
    words: Int4

    def config(self) -> dict[str, Any]:
        return {
            "quant_method": "auto-round",
            "packing_format": self.packing,
            "bits": 4,
            "group_size": self.words.group,
            "sym": self.words.symmetric_zero is not None,
            "act_data_type": "float",
            "extra_config": {"mlp.gate": {"bits": 16, "data_type": "float"}},
        }

    def make(self, name: str, shape: Shape, rng: np.random.Generator) -> Made:
        return self.words.make(name, shape, rng)


@dataclass(frozen=True)
class Int8:
    """Symmetric."""

    layout: str = "int-quantized"
    """Or "pack-quantized", or "gptq"."""
    group: int | None = None

    def config(self) -> dict[str, Any]:
        if self.layout == "gptq":
            size = self.group or -1
            return {"quant_method": "gptq", "bits": 8, "group_size": size, "sym": True}
        return _compressed_tensors(
            self.layout,
            type="int",
            num_bits=8,
            strategy="group" if self.group else "channel",
            group_size=self.group,
        )

    def make(self, name: str, shape: Shape, rng: np.random.Generator) -> Made:
        group = (1, self.group or shape[-1])
        stored, scales = store_floats(_random_scales(shape, group, 70, rng), "F16")
        codes = rng.integers(-128, 128, shape, np.int8)
        words = _pack_words(codes.astype(int) + 128, (0, 1, 2, 3))
        if self.layout == "gptq":
            zeros = _pack_words(np.full(scales.T.shape, 127), (0, 1, 2, 3))
            tensors = {
                "qweight": Stored("I32", words.T),
                "qzeros": Stored("I32", zeros),
                "scales": Stored("F16", stored.array.T),
            }
        elif self.layout == "pack-quantized":
            tensors = {"weight_packed": Stored("I32", words), "weight_scale": stored}
        else:
            tensors = {"weight": Stored("I8", codes), "weight_scale": stored}
        module = name.removesuffix("weight")
        named = {module + leaf: tensor for leaf, tensor in tensors.items()}
        return named, codes * _spread(scales, group, shape)


@dataclass(frozen=True)
class Mx:
    """The MXFP4 or MXFP8 of compressed-tensors."""

    bits: int

    def config(self) -> dict[str, Any]:
        form = "mxfp4-pack-quantized" if self.bits == 4 else "mxfp8-quantized"
        return _compressed_tensors(
            form, type="float", num_bits=self.bits, strategy="group", group_size=32
        )

    def make(self, name: str, shape: Shape, rng: np.random.Generator) -> Made:
        source = Mxfp4() if self.bits == 4 else Fp8((1, 32), "F8_E8M0")
        tensors, values = source.make(name, shape, rng)
        codes, scales = tensors.values()
        return {
            name + ("_packed" if self.bits == 4 else ""): Stored(
                codes.dtype, codes.array.reshape(shape[0], -1)
            ),
            f"{name}_scale": Stored("U8", scales.array),
        }, values


@dataclass(frozen=True)
class Nvfp4:
    is_modelopt: bool = True

    def config(self) -> dict[str, Any]:
        if self.is_modelopt:
            return {"quant_method": "modelopt", "quant_algo": "NVFP4"}
        return _compressed_tensors(
            "nvfp4-pack-quantized",
            type="float",
            num_bits=4,
            strategy="tensor_group",
            group_size=16,
        )

    def make(self, name: str, shape: Shape, rng: np.random.Generator) -> Made:
        pairs, levels = _random_fp4(shape, rng)
        codes = rng.integers(96, 127, (shape[0], shape[1] // 16), np.uint8)
        scales = (8 + codes % 8) * 2.0 ** (codes // 8) / 1024
        factor = np.float32(rng.uniform(1, 4) / 1000 / shape[1] ** 0.5)
        tensors = {f"{name}_scale": Stored("F8_E4M3", codes)}
        if self.is_modelopt:
            tensors[name] = Stored("U8", pairs)
            tensors[f"{name}_scale_2"] = Stored("F32", np.array(factor))
        else:
            tensors[f"{name}_packed"] = Stored("U8", pairs)
            tensors[f"{name}_global_scale"] = Stored("F32", np.array([1 / factor]))
        return tensors, levels * _spread(scales, (1, 16), shape) * factor


@dataclass(frozen=True)
class Mixed:
    """A module has the first storage whose key its name holds."""

    storages: dict[str, Storage]

    def config(self) -> dict[str, Any]:
        configs = {key: storage.config() for key, storage in self.storages.items()}
        rest = configs[""]
        if "config_groups" in rest:
            groups = {k: c["config_groups"]["group_0"] for k, c in configs.items()}
            return rest | {"format": "mixed-precision", "config_groups": groups}
        own = ("bits", "group_size")
        changes = {f"+:.*{k}": {o: c[o] for o in own} for k, c in configs.items() if k}
        return rest | {"dynamic": changes}

    def make(self, name: str, shape: Shape, rng: np.random.Generator) -> Made:
        storage = next(s for key, s in self.storages.items() if key in name)
        return storage.make(name, shape, rng)
