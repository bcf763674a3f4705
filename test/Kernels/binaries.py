"""Reads kernels out of a cubin or an AMD code object."""

import re
import shutil
import struct
import subprocess
import unittest
from collections import Counter
from dataclasses import dataclass


@dataclass
class Kernel:
    """What the binary says of a kernel."""

    parameters: list[tuple[int, int]]
    """The offset and size of each one that the caller passes."""
    most_threads: int
    warp_size: int
    registers: int
    static_shared_bytes: int
    scratch_bytes: int
    instructions: Counter[str]

    def count(self, pattern):
        found = self.instructions.items()
        return sum(times for name, times in found if re.fullmatch(pattern, name))


def _output_of(tool, *arguments):
    path = shutil.which(f"{tool}-22") or shutil.which(tool)
    if not path:
        raise unittest.SkipTest(f"{tool} is not on PATH")
    command = [path, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def _sections(heading, text):
    """The text under each heading, by the heading's one group."""
    _, *parts = re.split(heading, text, flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


def _number(label, text):
    return int(re.search(rf"{label}\s*(\w+)", text)[1], 0)


def read_cubin(path):
    usage = _sections(r"^ Function (\w+):", _output_of("cuobjdump", "-res-usage", path))
    facts = _sections(r"^\.(nv\.[\w.]+)$", _output_of("cuobjdump", "-elf", path))
    code = _sections(r"^\.text\.(\w+):", _output_of("nvdisasm", "-c", "-ndf", path))
    parameter = r"Offset\s*: (0x\w+)\s+Size\s*: (0x\w+)"
    opcode = r"/\*[0-9a-f]{4,}\*/\s+(?:@!?U?P\w+\s+)?([A-Z][\w.]*)"
    kernels = {}
    for name, used in usage.items():
        info = facts[f"nv.info.{name}"]
        places = re.findall(parameter, info)
        kernels[name] = Kernel(
            parameters=sorted((int(at, 0), int(size, 0)) for at, size in places),
            most_threads=_number(r"EIATTR_MAX_THREADS\s+Format:\s+\w+\s+Value:", info),
            warp_size=32,
            registers=_number("REG:", used),
            static_shared_bytes=_number("SHARED:", used),
            scratch_bytes=_number("STACK:", used) + _number("LOCAL:", used),
            instructions=Counter(re.findall(opcode, code[name])),
        )
    return kernels


def read_code_object(path):
    notes = _output_of("llvm-readelf", "--notes", path)
    code = _sections(r"^\w+ <(\w+)>:", _output_of("llvm-objdump", "-d", path))
    parameter = r"\.offset: +(\d+)\s+\.size: +(\d+)\s+\.value_kind: +(?!hidden| )"
    kernels = {}
    for entry in re.split(r"^  - (?=\.)", notes, flags=re.MULTILINE)[1:]:
        name = re.search(r"\.symbol: +(\w+)\.kd", entry)[1]
        places = re.findall(parameter, entry)
        kernels[name] = Kernel(
            parameters=[(int(at), int(size)) for at, size in places],
            most_threads=_number(r"\.max_flat_workgroup_size:", entry),
            warp_size=_number(r"\.wavefront_size:", entry),
            registers=_number(r"\.vgpr_count:", entry),
            static_shared_bytes=_number(r"\.group_segment_fixed_size:", entry),
            scratch_bytes=_number(r"\.private_segment_fixed_size:", entry),
            # RDNA 3 pairs two instructions on a line.
            instructions=Counter(re.findall(r"(?:\n\t|:: )(\w+)", code[name])),
        )
    return kernels


def read_descriptors(path):
    """The settings that AMD's hardware reads at a launch, for each kernel."""
    contents = path.read_bytes()
    symbols = re.findall(r"(\w+) R (\w+)\.kd", _output_of("llvm-nm", "-D", path))
    descriptors = {}
    for address, name in symbols:
        # The first segment is loaded at zero, so addresses in it are offsets.
        rsrc1, properties = struct.unpack_from("<48xI4xH", contents, int(address, 16))
        descriptors[name] = {
            "float_denorm_mode_32": rsrc1 >> 16 & 3,
            "float_denorm_mode_16_64": rsrc1 >> 18 & 3,
            "wavefront_size32": properties >> 10 & 1,
            "uses_dynamic_stack": properties >> 11 & 1,
        }
    return descriptors
