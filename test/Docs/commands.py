"""Which of the docs' commands cannot run in a test, and how the others are adapted."""

import os
import re
import shlex
import shutil
from pathlib import Path

from moec_testing import settings

LLAMA_PROGRAMS = Path(os.environ.get("MOE_GGML_LIBRARY", "lib/")).parent.parent / "bin"

# By the name of the program.
SKIPPED = {
    r"scripts/test-gpu|moec-pack/\S+|tar xf moec-pack": "it needs a GPU machine",
    r"scripts/\S+|cmake|ctest|ninja|pytest|lit \S*build/": "it builds or tests moec",
    r"(python3? -m )?pip|micromamba|apt(-get)?|sudo": "it installs packages",
    r"curl|wget|git|hf|docker": "it needs the network",
    r"\S*/?llama-(cli|run)": "it waits for a person to type",
    r"vllm": "the wheel of vLLM has no kernels for a CPU",
    r"bench/engines/vllm_layer\.py": "it needs vLLM on a GPU machine",
}
# The words that stand for a value. Every optional part of a synopsis is given.
PLACEHOLDERS = {
    "MODEL": "model.gguf",
    "L": "3",
    "T": "4",
    "N": "2",
    "KIND": "cpu",
    "SIZE": "0",
    "NAME": "cpu",
    "TARGET": "cpu",
}


def _runs(program, command):
    return re.search(rf"(^|[;&|] *)(\w+=\S* +)*({program})(?![\w-])", command, re.M)


def _check_options(command):
    """The script is there, and has each option."""
    script, *words = shlex.split(command.replace("\\\n", ""), comments=True)
    own = words[: words.index("--")] if "--" in words else words
    options = [word.partition("=")[0] for word in own if word.startswith("--")]
    checks = (f"grep -qwe {option} .help" for option in options)
    return " && ".join([f"{script} --help >.help", *checks])


def _why_not(command):
    for program, reason in SKIPPED.items():
        if _runs(program, command):
            return reason
    for tool in ("moe-capture", "moe-example-ggml"):
        if _runs(tool, command) and not settings.tool(tool).exists():
            return f"{tool} is not built"
    llama = _runs(r"(?:moec \w+ )?(llama-[\w-]+)", command)
    if llama and not shutil.which(llama[4], path=LLAMA_PROGRAMS):
        return "this llama.cpp has no programs"
    return None


def adapt(command):
    """What to run for a command, and why that is not the command itself."""
    if reason := _why_not(command):
        return "", reason
    if command.startswith("bench/"):
        return _check_options(
            command
        ), "a benchmark is long; only its options are checked"
    command = re.sub(r"\[(--[^][]*)\]", r"\1", command)
    command = re.sub(
        rf"(?<=[ =])({'|'.join(PLACEHOLDERS)})(?=\s)",
        lambda word: PLACEHOLDERS[word[0]],
        command,
    )
    if "--target" not in command:
        command = command.replace("moe-tune ", "moe-tune --target cpu --tokens 1 ")
    return command, ""


def adapt_python(program):
    given = "import numpy, torch\nx = torch.tensor(numpy.load('x.npy')).bfloat16()\n"
    return given + re.sub(r'"cuda(:\d)?"', '"cpu"', program)
