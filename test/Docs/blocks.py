"""Turns the fenced blocks of a page into steps. docs/building.md has the rules."""

import re
import shlex
import subprocess
from dataclasses import dataclass, field

import commands
from markdown_it import MarkdownIt

SUFFIXES = {"mlir": ".mlir", "json": ".json", "python": ".py", "c": ".c", "cpp": ".cpp"}


@dataclass
class Block:
    line: int
    language: str
    text: str
    notes: dict[str, str] = field(default_factory=dict)
    """From the comments before it, such as <!-- skip: reason -->."""


@dataclass(frozen=True)
class Step:
    line: int
    command: str = ""
    skip: str = ""
    """Why the page's own command is not run. `command` may still check it in part."""


def read_blocks(page):
    blocks, notes = [], {}
    for token in MarkdownIt().parse(page):
        if token.type == "html_block":
            pattern = r"<!-- (skip|file|setup|output):? *(.*?) *-->"
            notes |= dict(re.findall(pattern, token.content, re.S))
        elif token.type == "fence":
            language = token.info.partition(" ")[0]
            blocks.append(Block(token.map[0] + 1, language, token.content, notes))
            notes = {}
    return blocks


def _is_complete(command):
    done = subprocess.run(["bash", "-n"], input=command, capture_output=True, text=True)
    return not command.endswith("\\\n") and not done.stderr


def _split_commands(block):
    """Each command and its line. An indented line continues the one before."""
    found = []
    for number, line in enumerate(block.text.splitlines(True), block.line + 1):
        if found and not _is_complete(found[-1][1]):
            found[-1][1] += line
        elif found and line.startswith(" "):
            found[-1][1] = found[-1][1].rstrip() + line
        elif line.strip() and not line.startswith("#"):
            found.append([number, line])
    return found


def _save(name, text):
    return f'mkdir -p "$(dirname {name})" && printf %s {shlex.quote(text)} >{name}'


def _check_output(block):
    lines = [line.strip() for line in block.text.splitlines()]
    parts = [part.strip() for line in lines for part in line.split("...")]
    checks = "".join(f"CHECK{{LITERAL}}: {part}\n" for part in parts if part)
    return f"{_save('.checks', checks)} && FileCheck .checks <.shown"


def _name_of(block, following):
    """The name in its note, or else the first input of its kind in the next block."""
    suffix = SUFFIXES.get(block.language, ".txt")
    script = following.text if following and following.language == "sh" else ""
    inputs = re.findall(rf"(?<!-o)(?<!>) ([\w/-]+\{suffix})\b", script)
    return block.notes.get("file") or next(iter(inputs), f"block{block.line}{suffix}")


def _check_file(block, name):
    text, language = block.text, block.language
    is_cut = re.search(r"^\s*\.\.\.|\.\.\.$", text, re.M)
    if language == "json" and not is_cut:
        return f"python3 -m json.tool {name}"
    if language == "mlir" and "// RUN:" in text:
        return f"lit --verbose {name}"
    if language == "mlir" and re.search(r"^(func\.func|module)\b", text, re.M):
        return None if is_cut else f"moe-opt {name}"
    if language in ("c", "cpp") and "main(" in text:
        compiler = "cc" if language == "c" else "c++"
        return f"{compiler} {name} $(pkg-config --cflags --libs moec) && ./a.out"
    return None


def read_steps(page):
    """A page's Python blocks are one program, which runs last."""
    blocks, steps, program = read_blocks(page), [], []
    for block, following in zip(blocks, [*blocks[1:], None], strict=False):
        if "setup" in block.notes:
            steps.append(Step(block.line, block.notes["setup"]))
        if "skip" in block.notes:
            steps.append(Step(block.line, skip=block.notes["skip"]))
        elif "output" in block.notes:
            steps.append(Step(block.line, _check_output(block)))
        elif block.language in ("sh", "bash"):
            steps.append(Step(block.line, ": >.shown"))
            for line, command in _split_commands(block):
                steps.append(Step(line, *commands.adapt(command)))
        elif block.language == "python" and "file" not in block.notes:
            program.append(block)
        elif block.language not in ("", "text") or "file" in block.notes:
            name = _name_of(block, following)
            steps.append(Step(block.line, _save(name, block.text)))
            if check := _check_file(block, name):
                steps.append(Step(block.line, check))
            elif "file" not in block.notes:
                steps.append(Step(block.line, skip="it is an excerpt, not a program"))
    if program:
        text = commands.adapt_python("".join(block.text for block in program))
        run = f"{_save('page.py', text)} && python3 page.py"
        steps.append(Step(program[0].line, run))
    return steps
