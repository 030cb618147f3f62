"""A study's history, importance and slice plots."""

import math
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

from facefit.ops.search import Space, show
from facefit.ops.study import Trial, best_trial
from facefit.ops.study_job import PLOTS
from facefit.ops.study_summary import projected

_DPI, _NME = 130, "Validation NME (%)"


def draw_plots(space: Space, trials: list[Trial], importance: dict[str, float], folder: Path) -> None:
    for name, figure in zip(
        PLOTS, (_history(trials), _importance(importance), _slices(space, trials)), strict=True
    ):
        figure.savefig(folder / name)


def _history(trials: list[Trial]) -> Figure:
    figure = Figure((6.4, 4.2), _DPI, layout="constrained")
    axes = figure.subplots()
    complete = {trial.number: trial.value for trial in trials if trial.value is not None}
    lowest = list(accumulate(complete.values(), min))
    axes.step([*complete, trials[-1].number], [*lowest, lowest[-1]], "C2", where="post", label="best so far")
    _scatter(axes, trials, lambda trial: trial.number)
    axes.set(xlabel="Trial", ylabel=_NME)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside upper center", ncols=3, fontsize="small", frameon=False)
    return figure


def _importance(shares: dict[str, float]) -> Figure:
    figure = Figure((6.4, 1.4 + 0.4 * len(shares)), _DPI, layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(list(shares), list(shares.values())), fmt="{:.0%}", padding=3)
    axes.set(xlim=(0, 1.1), xlabel="Share of the variation in validation NME (fANOVA)")
    axes.invert_yaxis()
    if not shares:
        axes.set_axis_off()
        axes.text(0.5, 0.5, "Too few trials to tell what matters", ha="center", transform=axes.transAxes)
    return figure


def _slices(space: Space, trials: list[Trial]) -> Figure:
    columns = min(3, len(space))
    rows = math.ceil(len(space) / columns)
    figure = Figure((max(6.4, 3.4 * columns), 0.5 + 3.2 * rows), _DPI, layout="constrained")
    for place, (key, dimension) in enumerate(space.items()):
        axes = figure.add_subplot(rows, columns, place + 1)
        values = [trial.params[key] for trial in trials]
        if isinstance(dimension, list) or None in values:
            order = sorted(values) if all(isinstance(v, int | float) for v in values) else values
            labels = list(dict.fromkeys(map(show, order)))
            values = [labels.index(show(value)) for value in values]
            axes.set_xticks(range(len(labels)), labels, parse_math=False)
        elif dimension.log and min(values) > 0:
            axes.set_xscale("log", base=2 if dimension.high < 100 * dimension.low else 10)
            axes.xaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())
        position = {trial.number: value for trial, value in zip(trials, values, strict=True)}
        _scatter(axes, trials, lambda trial, position=position: position[trial.number])
        axes.set(xlabel=key, ylabel=_NME if place % columns == 0 else "")
    handles = figure.axes[0].get_legend_handles_labels()
    figure.legend(*handles, loc="outside upper center", ncols=5, fontsize="small", frameon=False)
    return figure


def _scatter(axes: Axes, trials: list[Trial], x: Callable[..., float]) -> None:
    values, best = projected(trials), best_trial(trials)
    ring = {"facecolors": "none", "s": 170}
    kinds: list[tuple[str, list[Trial], dict[str, Any]]] = [
        ("complete", [t for t in trials if t.state == "complete"], {"color": "C0"}),
        ("pruned (projected)", [t for t in trials if t.state == "pruned"], {"color": "0.65", "marker": "v"}),
        ("starting values", trials[:1], ring | {"edgecolors": "C1", "marker": "s"}),
        ("best", [best] if best else [], ring | {"edgecolors": "C2"}),
    ]
    for label, members, style in kinds:
        if points := [(x(trial), values[trial.number]) for trial in members if trial.number in values]:
            across, up = zip(*points, strict=True)
            axes.scatter(across, up, label=label, zorder=3, **style)
    if failed := [x(trial) for trial in trials if trial.state == "failed"]:
        top = axes.get_xaxis_transform()
        axes.plot(failed, [1] * len(failed), "C3x", label="failed", transform=top, clip_on=False)
    axes.margins(0.07)
    axes.grid(alpha=0.3)
