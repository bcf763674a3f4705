"""Draws speed-ups as SVG: a panel for each shape, a line for each type and routing."""

import math
from collections.abc import Iterator
from html import escape

from bench.kernels.results import Cell

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#56b4e9", "#009e73", "#cc79a7", "#d55e00", "#e69f00", "#555")
_LEFT, _TOP, _GAP = 44, 70, 22
_PANEL_WIDTH, _PANEL_HEIGHT = 190, 260


def _text(x: float, y: float, words: object, anchor: str = "middle") -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"'
    return f"<text {place}>{escape(str(words))}</text>"


def _line(points: list[tuple[float, float]], colour: str, extra: str = "") -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{path}" fill="none" stroke="{colour}" {extra}/>'


class _Axes:
    """Both are logarithmic, and all panels share them."""

    def __init__(self, cells: list[Cell]) -> None:
        powers = [math.log2(cell.speed_up) for cell in cells if cell.speed_up]
        self.lowest = math.floor(min([-1, *powers]))
        self.highest = math.ceil(max([1, *powers]))
        self.tokens = sorted({cell.tokens for cell in cells})

    def x(self, tokens: int) -> float:
        share = math.log(tokens) / math.log(max(self.tokens[-1], 2))
        return 6 + (_PANEL_WIDTH - 12) * share

    def y(self, speed_up: float) -> float:
        share = (self.highest - math.log2(speed_up)) / (self.highest - self.lowest)
        return _PANEL_HEIGHT * share


def _panel(cells: list[Cell], axes: _Axes, colours: dict[str, str]) -> Iterator[str]:
    yield _text(_PANEL_WIDTH / 2, -8, cells[0].shape)
    for power in range(axes.lowest, axes.highest + 1):
        y = axes.y(2**power)
        yield _line([(0, y), (_PANEL_WIDTH, y)], "#ddd" if power else "#000")
    for tokens in axes.tokens:
        label = tokens if tokens % 1024 else f"{tokens // 1024}k"
        yield _text(axes.x(tokens), _PANEL_HEIGHT + 14, label)
    for weights, routing in sorted({(cell.weights, cell.routing) for cell in cells}):
        points = sorted(
            (axes.x(cell.tokens), axes.y(cell.speed_up))
            for cell in cells
            if (cell.weights, cell.routing) == (weights, routing) and cell.speed_up
        )
        style = 'stroke-dasharray="3 3"' if routing == "skewed" else 'stroke-width="2"'
        yield _line(points, colours[weights], style)
        for x, y in points:
            yield f'<circle cx="{x:.1f}" cy="{y:.1f}" r="2" fill="{colours[weights]}"/>'


def draw(cells: list[Cell], machine: str) -> str:
    axes = _Axes(cells)
    shapes = sorted({cell.shape for cell in cells})
    types = sorted({cell.weights for cell in cells})
    colours = {name: _COLOURS[i % len(_COLOURS)] for i, name in enumerate(types)}
    width = _LEFT + max(len(shapes), 4) * (_PANEL_WIDTH + _GAP)
    height = _TOP + _PANEL_HEIGHT + 46
    title = "Speed-up over the best peer, by token count. Dashed lines: skewed routing."
    marks = [
        _text(_LEFT, 18, title, "start"),
        _text(_LEFT, height - 8, machine, "start"),
    ]
    for i, (name, colour) in enumerate(colours.items()):
        x = _LEFT + 100 * i
        marks.append(_line([(x, 35), (x + 18, 35)], colour, 'stroke-width="3"'))
        marks.append(_text(x + 22, 39, name, "start"))
    for power in range(axes.lowest, axes.highest + 1):
        y = _TOP + axes.y(2**power) + 4
        marks.append(_text(_LEFT - 6, y, f"{2**power:g}x", "end"))
    for i, shape in enumerate(shapes):
        left = _LEFT + i * (_PANEL_WIDTH + _GAP)
        panel = _panel([cell for cell in cells if cell.shape == shape], axes, colours)
        marks += [f'<g transform="translate({left} {_TOP})">', *panel, "</g>"]
    start = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
        'font-family="sans-serif" font-size="11">'
    )
    paper = f'<rect width="{width}" height="{height}" fill="#fff"/>'
    return "\n".join([start, paper, *marks, "</svg>", ""])
