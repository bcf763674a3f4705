# shellcheck shell=bash
# What the scripts share: strict mode, the checkout's root and a Python.

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
test_tools=$root/build-ci
toolchain=$root/build-toolchain
preset=default
llvm_config=llvm-config-22
export PYTHONPATH=$root/python:$root/test/Support${PYTHONPATH:+:$PYTHONPATH}

die() {
  echo "$(basename "$0"): error: $*" >&2
  exit 1
}

# Prints the comment at the top of the script, if the argument asks for it.
help_if_asked() {
  if [[ ${1:-} == -h || ${1:-} == --help ]]; then
    sed -n '2,/^$/s/^# \?//p' "$0"
    exit 0
  fi
}

# Builds with a folder that scripts/install-toolchain has filled.
use_toolchain() {
  export MOE_TOOLCHAIN=$1 PATH=$1/bin:$1/libexec/llvm:$PATH
  # shellcheck disable=SC2034
  preset=portable llvm_config=llvm-config
}
[[ ! -d $toolchain/notices ]] || use_toolchain "$toolchain"

# Lets this process find what scripts/install-test-tools has installed.
use_test_tools() {
  local nvidia=nvidia/cu13/bin rocm=$test_tools/rocm/lib
  PATH=$test_tools/python/bin:$test_tools/ptxas/$nvidia:$test_tools/cuda/$nvidia:$PATH
  PATH+=:${CUDA_HOME:-/usr/local/cuda}/bin
  if [[ -d $rocm ]]; then
    export MOE_HIP_FOLDER=${MOE_HIP_FOLDER:-$rocm}
    export MOE_COMGR_LIBRARY=${MOE_COMGR_LIBRARY:-$rocm/libamd_comgr.so.2}
  fi
  [[ ! -d $test_tools/vllm ]] || export MOE_VLLM_FOLDER=${MOE_VLLM_FOLDER:-$test_tools/vllm}
  [[ ! -d $test_tools/mesa ]] || export MOE_MESA_FOLDER=${MOE_MESA_FOLDER:-$test_tools/mesa}
  [[ ! -d $test_tools/vulkan ]] ||
    export MOE_VULKAN_FOLDER=${MOE_VULKAN_FOLDER:-$test_tools/vulkan}
}

# Prints the value of a variable in the CMake cache of build/.
cmake_value() {
  [[ ! -f $root/build/CMakeCache.txt ]] ||
    sed -n "s/^$1:[A-Z]*=//p" "$root/build/CMakeCache.txt"
}

# Prints the path of the first interpreter that has numpy.
find_python() {
  local candidate
  for candidate in python3 /usr/bin/python3; do
    "$candidate" -c 'import numpy, sys; print(sys.executable)' 2>/dev/null && return
  done
  die "no python3 has numpy; run scripts/install-packages"
}
