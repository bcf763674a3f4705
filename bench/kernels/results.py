"""What a run finds, as a table and as JSON."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

HEADER = (
    "shape           type      tokens routing   moec us   peer us peer"
    "           speed-up x floor   error peer err    MiB"
)


def show(value: float | None, style: str = ".1f") -> str:
    return "-" if value is None else format(value, style)


@dataclass
class Side:
    """A side with a `failure` has no time that counts."""

    us: float | None = None
    error: float | None = None
    workspace_bytes: int | None = None
    note: str = ""
    failure: str = ""


@dataclass
class Cell:
    preset: str
    shape: str
    weights: str
    tokens: int
    routing: str
    floor_us: float | None
    sides: dict[str, Side]
    error_limit: float = 3e-2
    """moec's."""

    @property
    def name(self) -> str:
        return f"{self.shape} {self.weights} {self.tokens} {self.routing}"

    @property
    def moec(self) -> Side:
        return self.sides["moec"]

    def time(self, name: str) -> float | None:
        side = self.sides.get(name)
        return side.us if side and not side.failure else None

    @property
    def peers(self) -> list[str]:
        """Those with a time that counts."""
        return [name for name in self.sides if name != "moec" and self.time(name)]

    @property
    def best_peer(self) -> str | None:
        return min(self.peers, key=lambda name: self.time(name) or 0, default=None)

    def speed_up_over(self, peers: Iterable[str]) -> float | None:
        ours = self.time("moec")
        theirs = min(filter(None, map(self.time, peers)), default=None)
        return theirs / ours if ours and theirs else None

    @property
    def speed_up(self) -> float | None:
        return self.speed_up_over(self.peers)

    @property
    def over_floor(self) -> float | None:
        ours = self.time("moec")
        return ours / self.floor_us if ours and self.floor_us else None

    def __str__(self) -> str:
        moec, peer = self.moec, self.sides.get(self.best_peer or "", Side())
        size = moec.workspace_bytes
        return (
            f"{self.shape:15} {self.weights:9}{self.tokens:7} {self.routing:7}"
            f"{show(moec.us):>10}{show(peer.us):>10} {self.best_peer or '-':14}"
            f"{show(self.speed_up, '.2f'):>9}{show(self.over_floor, '.2f'):>8}"
            f"{show(moec.error, '.1e'):>8}{show(peer.error, '.1e'):>9}"
            f"{show(None if size is None else size / 2**20):>7}"
        ) + "".join(f"  no {name}" for name, s in self.sides.items() if s.failure)


@dataclass
class Part:
    """A time, or a ratio, of something else than the routed experts."""

    name: str
    value: float | None = None
    unit: str = "us"
    at_least: float | None = None
    at_most: float | None = None
    detail: str = ""
    failure: str = ""

    @property
    def verdict(self) -> str:
        if self.failure:
            return "FAILED"
        if self.value is not None and self.at_least is not None:
            met, target = self.value >= self.at_least, f"{self.at_least} or more"
        elif self.value is not None and self.at_most is not None:
            met, target = self.value <= self.at_most, f"{self.at_most} or less"
        else:
            return ""
        return f"{'met' if met else 'MISSED'}: {target}"

    @property
    def amount(self) -> str:
        style = {"x": ".2f", "": "g"}.get(self.unit, ".1f")
        return f"{show(self.value, style)} {self.unit}".strip()

    def __str__(self) -> str:
        words = (f"{self.name}:", self.amount, self.verdict, self.detail, self.failure)
        return "  ".join(filter(None, words))


@dataclass
class Report:
    machine: str = ""
    commands: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    cells: list[Cell] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)

    def failures(self) -> list[str]:
        """One line for each side and cause."""
        causes = defaultdict(list)
        for cell in self.cells:
            for name, side in cell.sides.items():
                if side.failure:
                    cause = (
                        "WRONG" if side.failure.startswith("WRONG") else side.failure
                    )
                    causes[name, cell.weights, cause].append(cell.name)
        return [
            f"{name} in {len(cells)} cells, first {cells[0]}: {cause}"
            for (name, _, cause), cells in causes.items()
        ] + [f"{part.name}: {part.failure}" for part in self.parts if part.failure]

    def write(self, path: Path) -> None:
        partial = path.with_name(f"{path.name}.partial")
        partial.write_text(json.dumps(asdict(self), indent=1) + "\n")
        partial.replace(path)

    @staticmethod
    def read(path: Path) -> "Report":
        try:
            fields = json.loads(path.read_text())
            for cell in fields["cells"]:
                cell["sides"] = {n: Side(**side) for n, side in cell["sides"].items()}
            fields["cells"] = [Cell(**cell) for cell in fields["cells"]]
            fields["parts"] = [Part(**part) for part in fields["parts"]]
            return Report(**fields)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} was not written by compare.py --json") from error

    @staticmethod
    def merge(reports: list["Report"]) -> "Report":
        """A later report's cell replaces an earlier one's."""
        cells = {(c.preset, c.name): c for report in reports for c in report.cells}
        parts = {part.name: part for report in reports for part in report.parts}
        return Report(
            "; ".join(dict.fromkeys(report.machine for report in reports)),
            [command for report in reports for command in report.commands],
            list(dict.fromkeys(note for report in reports for note in report.notes)),
            list(cells.values()),
            list(parts.values()),
        )
