"""Draw the README's chart from the speed table in the docs: python -m benchmarks.chart"""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
SERIES = {
    "NumPy CG on the linear system": "#8c8c8c",
    "solvephase, tuned": "#2a6fb0",
    "DeepInverse, tuned": "#d9822b",
}

table = (DOCS / "benchmarks.md").read_text("utf-8").split("\n## Speed")[1].split("\n#")[0]
figure = Figure((8, 4.2), layout="constrained")
axes, labels = figure.add_subplot(xscale="log", xlabel="their time over phaseless's"), []
for line in table.splitlines():
    cells = [cell.strip() for cell in line.split("|")[1:-1]]
    if len(cells) == 7 and "×" in cells[6]:
        linear = re.match(r"([\d.]+) × NumPy", cells[4])
        peers = [float(peer[:-2]) if "×" in peer else None for peer in cells[6].split(", ")]
        peers += [None] * (2 - len(peers))
        for ratio, (name, colour) in zip(
            [linear and 1 / float(linear[1]), *peers], SERIES.items(), strict=True
        ):
            axes.plot(
                ratio or [],
                [len(labels)] * bool(ratio),
                "o",
                color=colour,
                label=name * (not labels),
            )
        labels.append(cells[0])
axes.axvline(1, color="black", linewidth=1)
axes.set_yticks(range(len(labels)), labels)
axes.set_xticks([1, 2, 5, 10, 20, 50], ["1", "2", "5", "10", "20", "50"])
axes.invert_yaxis()
axes.grid(alpha=0.3)
figure.legend(loc="outside upper center", ncols=3, frameon=False)
figure.savefig(DOCS / "images" / "speed.png", dpi=90)
