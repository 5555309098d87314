"""Draws speedup.svg from the measurements beside this script, and prints the summary.

Usage: python3 docs/gpu/chart.py
"""

import csv
import json
import math
from pathlib import Path
from statistics import geometric_mean

HERE = Path(__file__).resolve().parent
KINDS = {"share": "Shares", "combine": "Combining", "scheme": "Scheme operations", "ntt": "NTTs"}
COLOURS = ["#0072b2", "#56b4e9", "#009e73", "#e69f00", "#d55e00", "#cc79a7"]
SETS = ["S", "M1", "M2", "L1", "C15", "C16"]
TICKS = [0.5, 1, 2, 4, 8, 16]
WIDTH, LEFT, RIGHT, LINE = 760, 190, 730, 19

Ratios = dict[str, dict[str, dict[str, float]]]  # by kind, operation and set


def read_ratios() -> tuple[str, Ratios]:
    report = json.loads((HERE / "witan-h100.json").read_text())
    ours = {(r["set"], r["operation"], r["parties"]): r["median_us"] for r in report["rows"]}
    ratios: Ratios = {kind: {} for kind in KINDS}
    with (HERE / "heongpu-h100.tsv").open() as file:
        for row in csv.DictReader(file, delimiter="\t"):
            if row["kind"] not in KINDS:
                continue
            parties = int(row["parties"])
            label = row["operation"].removesuffix("_share").removesuffix("_combine")
            if parties > 1:
                label += f", {parties} parties"
            ratio = float(row["median_us"]) / ours[row["set"], row["operation"], parties]
            ratios[row["kind"]].setdefault(label, {})[row["set"]] = ratio
    return report["device"], ratios


def x_of(ratio: float) -> float:
    return LEFT + (RIGHT - LEFT) * math.log(ratio / TICKS[0], TICKS[-1] / TICKS[0])


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y + 4:.0f}" {style}>{words}</text>'


def dot(x: float, y: float, name: str) -> str:
    colour = COLOURS[SETS.index(name)] if name in SETS else "#555"
    return f'<circle cx="{x:.1f}" cy="{y:.0f}" r="4.5" fill="{colour}" fill-opacity="0.85"/>'


def draw(device: str, ratios: Ratios) -> str:
    parts = [text(10, 16, f"Speed-up over HEonGPU on one {device}", 'font-size="15" font-weight="bold"')]
    for i, name in enumerate([*SETS, "N13 to N16"]):
        parts += [dot(LEFT + 64 * i, 42, name), text(LEFT + 64 * i + 9, 42, name)]
    y = top = 56
    for kind, operations in ratios.items():
        every = [ratio for sets in operations.values() for ratio in sets.values()]
        mean = geometric_mean(every)
        print(f"{KINDS[kind]}: {len(every)} rows, geometric mean {mean:.2f}, from {min(every):.2f} to {max(every):.2f}")
        y += LINE + 6
        parts.append(text(10, y, f"{KINDS[kind]}: {mean:.1f}×", 'font-weight="bold"'))
        for label, sets in operations.items():
            y += LINE
            parts.append(text(22, y, label))
            parts += [dot(x_of(ratio), y, name) for name, ratio in sets.items()]
    y += LINE
    grid = []
    for tick in TICKS:
        colour = "#333" if tick == 1 else "#ddd"
        grid.append(f'<path d="M{x_of(tick):.1f} {top}V{y}" stroke="{colour}"/>')
        grid.append(text(x_of(tick), y + 12, f"{tick}×", 'text-anchor="middle"'))
    size = f'width="{WIDTH}" height="{y + 30}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *grid, *parts, "</svg>\n"])


if __name__ == "__main__":
    (HERE / "speedup.svg").write_text(draw(*read_ratios()))
