"""Each target's limits and instructions, from the vendors' manuals.

This table is apart from the compiler's on purpose: it is what checks that one.
"""

import re
from dataclasses import dataclass

K = 1024


@dataclass(frozen=True)
class Card:
    warp_size: int
    shared_bytes: int
    """For one block."""
    registers: int
    """For one thread."""
    register_file: int
    """The registers in one of a multiprocessor's four schedulers or SIMDs."""
    register_step: int
    """A thread's registers are allotted in multiples of this."""
    matvec: str
    """A pattern of the opcode that multiplies; so are the next two."""
    gemm: str
    wide_load: str
    async_copy: bool = False
    dependent_launch: bool = False
    fast_integers: bool = False

    def products(self, weights):
        """The patterns of the matvec and the GEMM, for a type of weights."""
        matvec, gemm = self.matvec, self.gemm
        if weights in ("f16", "f32"):
            matvec, gemm = (each.removesuffix(".BF16") for each in (matvec, gemm))
        is_in_place = "HGMMA" in gemm and weights in ("bf16", "f16")
        if weights == "f32" and "HGMMA" in gemm:
            gemm = matvec
        if weights == "f32" or is_in_place:
            matvec = "FFMA|v_(pk_|dual_)?fmac?_f32(_e32|_e64)?"
        return matvec, gemm

    @property
    def multiplies_bf16(self):
        return bool(re.search("BF16|wmma|mfma", self.gemm))


def _nvidia(shared_kib, matvec="HMMA.16816.F32.BF16", gemm=None, **features):
    wide = r"(LDG|LDGSTS)\..*128.*|UBLKCP.*|UTMALDG.*"
    return Card(
        32, shared_kib * K, 255, 16 * K, 8, matvec, gemm or matvec, wide, **features
    )


def _amd(warp_size, registers, per_lane, step, gemm, matvec=None):
    wide = "global_load_(dwordx4|b128)"
    return Card(
        warp_size,
        64 * K,
        registers,
        per_lane * warp_size,
        step,
        matvec or gemm,
        gemm,
        wide,
    )


_AMPERE = {"async_copy": True}
_HOPPER = {"async_copy": True, "dependent_launch": True}
_DOT = r"v_(dual_)?dot2(c|acc)?_f32_f16(_e32|_dpp)?"
_MFMA = "v_mfma_f32_16x16x16_?b?f16(_1k)?"
_WMMA = "v_wmma_f32_16x16x16_b?f16"
_RDNA3 = _WMMA, f"{_DOT}|{_WMMA}"

NVIDIA = {
    "sm_75": _nvidia(64, "HMMA.1688.F32"),
    "sm_80": _nvidia(163, **_AMPERE),
    "sm_86": _nvidia(99, fast_integers=True, **_AMPERE),
    "sm_89": _nvidia(99, fast_integers=True, **_AMPERE),
    "sm_90": _nvidia(227, **_HOPPER),
    "sm_90a": _nvidia(227, gemm=r"HGMMA.64x\d+x16.F32.BF16", **_HOPPER),
    "sm_100": _nvidia(227, **_HOPPER),
    "sm_120": _nvidia(99, fast_integers=True, **_HOPPER),
}
AMD = {
    "gfx906": _amd(64, 256, 256, 4, _DOT),
    "gfx90a": _amd(64, 512, 512, 8, _MFMA),
    "gfx942": _amd(64, 512, 512, 8, _MFMA),
    **dict.fromkeys(["gfx1030", "gfx1031", "gfx1032"], _amd(32, 256, 1024, 16, _DOT)),
    **dict.fromkeys(
        ["gfx1100", "gfx1101", "gfx1151"], _amd(32, 256, 1536, 24, *_RDNA3)
    ),
    **dict.fromkeys(
        ["gfx1102", "gfx1103", "gfx1150"], _amd(32, 256, 1024, 16, *_RDNA3)
    ),
    **dict.fromkeys(["gfx1200", "gfx1201"], _amd(32, 256, 1536, 24, _WMMA)),
}
CARDS = NVIDIA | AMD
