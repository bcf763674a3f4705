# shellcheck shell=bash
# What the scripts share: strict mode, the checkout's root and a Python.

set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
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

# Prints the path of the first interpreter that has numpy.
find_python() {
  local candidate
  for candidate in python3 /usr/bin/python3; do
    "$candidate" -c 'import numpy, sys; print(sys.executable)' 2>/dev/null && return
  done
  die "no python3 has numpy; run scripts/install-packages"
}
