"""Draw docs/error-latency.svg from the table in docs/performance.md, the one place that has the figures."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

DOCS = Path(__file__).parents[1] / "docs"


def main() -> None:
    section = (DOCS / "performance.md").read_text(encoding="utf-8").split("\n## Error against latency")[1]
    table = [line for line in section.split("\n## ")[0].splitlines() if line.startswith("|")]
    figure = Figure((7, 3.8), layout="constrained")
    axes = figure.subplots()
    for line in table[2:]:
        name, nme, ms = (cell.strip(" *") for cell in line.split("|")[1:4])
        point, colour = (float(ms), float(nme)), "C0" if name.startswith("`") else "grey"
        axes.plot(*point, "o", color=colour)
        axes.annotate(name.replace("`", ""), point, (0, 7), textcoords="offset points", ha="center")
    axes.set(xscale="log", xlabel="Milliseconds a face, on one thread", ylabel="NME on 300W (%)")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.margins(0.3)
    axes.grid(alpha=0.3, which="both")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "facefit"}):
        figure.savefig(DOCS / "error-latency.svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
