# shellcheck shell=bash
# Read before the commands of a page.

# usage: step LINE COMMAND
# Keeps a block's output in .shown, and stops the page at the first failure.
step() {
  # A reader that stops early breaks the pipe, which is no failure.
  if [[ $2 =~ \|\ *(head|grep\ -[mq]) ]]; then set +o pipefail; else set -o pipefail; fi
  if ! eval "$2" >.output 2>&1 || grep -q 'cannot be preloaded' .output; then
    printf 'line %s failed: %s\n' "$1" "$2"
    tail -n 40 .output
    exit 1
  fi
  cat .output >>.shown
}

# The real server, on a socket in this folder, until it has loaded and warmed up.
llama-server() {
  local line
  # shellcheck disable=SC2086
  coproc server { exec ${front:-} llama-server "$@" --host "$PWD/server.sock" 2>&1; }
  # shellcheck disable=SC2154
  local pid=$server_PID
  while IFS= read -r line; do
    echo "$line"
    if [[ $line == *"listening on"* ]]; then
      kill -KILL "$pid"
      wait "$pid"
      rm server.sock
      return 0
    fi
  done <&"${server[0]}"
  return 1
}

moec() {
  case "$1 ${2:-}" in
    "run llama-server") front="moec run" llama-server "${@:3}" ;;
    # So small a model may well be slower.
    "check llama-server")
      { command moec "$@" --host "$PWD/server.sock" || true; } | tee .verdict
      grep -qE '^Verdict +(all is well|the plug-in is slower)' .verdict
      ;;
    *) command moec "$@" ;;
  esac
}
