"""Charts of errors. They use Matplotlib's objects and not pyplot, so they need no display."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from facefit.evaluation import metrics

_SIZE, _DPI = (5.6, 4.4), 130
_NUMBERED_POINTS = 110


def plot_ced(
    errors: np.ndarray, subsets: Mapping[str, np.ndarray], baseline: np.ndarray, normaliser: str, path: Path
) -> None:
    """The cumulative error distribution of the model, of each subset, and of the mean shape."""
    figure = Figure(_SIZE, _DPI, layout="constrained")
    axes = figure.subplots()
    curves: list[tuple[str, np.ndarray, dict]] = [
        ("all faces", errors, {"color": "black", "linewidth": 2.2}),
        *((name[:30], part, {"linewidth": 1.2}) for name, part in list(subsets.items())[:10]),
        ("mean shape", baseline, {"color": "grey", "linestyle": "--"}),
    ]
    # The usual range, unless most faces would be off the chart or squeezed against its edge.
    typical, worst = np.percentile(metrics.scorable(errors), [75, 100])
    limit = max(metrics.FAILURE_THRESHOLD, 1.5 * typical) if worst > 3 else 4.0
    for name, values, style in curves:
        steps = np.sort(metrics.scorable(values))
        x, y = np.r_[0, steps, max(limit, steps[-1])], np.r_[np.linspace(0, 100, len(steps) + 1), 100]
        axes.step(x, y, where="post", label=f"{steps.mean():.2f}  {name}", **style)
    axes.set(xlim=(0, limit), ylim=(0, 101), xlabel=f"Error of a face (%, {normaliser})")
    axes.set_ylabel("Faces at or below that error (%)")
    axes.grid(alpha=0.3)
    for text in axes.legend(title="NME", fontsize="small").get_texts():
        text.set_parse_math(False)  # A subset's name may hold dollar signs.
    figure.savefig(path)


def plot_point_errors(shape: np.ndarray, errors: np.ndarray, normaliser: str, path: Path) -> None:
    """Each point's mean error, (N,), as a colour on the mean face, (N, 2)."""
    figure = Figure(_SIZE, _DPI, layout="constrained")
    axes = figure.subplots()
    size = np.clip(7000 / len(shape), 14, 160)
    known = ~np.isnan(errors)
    axes.scatter(shape[~known, 0], shape[~known, 1], s=size, facecolors="none", edgecolors="grey")
    dots = axes.scatter(
        shape[known, 0],
        shape[known, 1],
        s=size,
        c=errors[known],
        cmap="YlOrRd",
        edgecolors="0.4",
        linewidths=0.4,
    )
    if len(shape) <= _NUMBERED_POINTS:
        middle = np.nanmin(errors) + 0.6 * np.ptp(errors[known])
        for index, (x, y) in enumerate(shape):
            colour = "white" if errors[index] > middle else "black"
            axes.text(x, y, str(index), fontsize=5, color=colour, ha="center", va="center_baseline")
    axes.set_aspect("equal")
    axes.invert_yaxis()
    axes.set_axis_off()
    figure.colorbar(dots, label=f"Mean error of a point (%, {normaliser})", shrink=0.85)
    figure.savefig(path)
