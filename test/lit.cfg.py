# lit defines `config` before it runs this file.
# ruff: noqa: F821

import os
import shutil
from pathlib import Path

import lit.formats

source = Path(config.moe_source_dir)
build = Path(config.moe_binary_dir)

config.name = "moec"
config.test_format = lit.formats.ShTest(execute_external=False)
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = str(source / "test")
config.test_exec_root = str(build / "test")

path = [str(build / "bin"), config.llvm_tools_dir, os.environ["PATH"]]
config.environment["PATH"] = os.pathsep.join(path)
config.environment["PYTHONPATH"] = f"{source}/python:{source}/test/Support"
config.substitutions.append(("%python", config.python))

if shutil.which("ptxas", path=config.environment["PATH"]):
    config.available_features.add("ptxas")
if (build / "libexec/moec").exists():
    config.available_features.add("own-linker")
