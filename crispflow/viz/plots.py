"""Plots of scores. Each takes scores by title and returns a figure; none touches pyplot's global state."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from crispflow.eval import BoundaryScore, CrispnessScore, HumanScore, ProposalScore
from crispflow.io.files import PathLike, atomic, require_suffix

PLOT_SUFFIXES = (".png", ".pdf", ".svg")
_HUMAN = {"color": "green", "marker": "o"}


def plot_precision_recall(scores: Mapping[str, BoundaryScore], human: HumanScore | None = None) -> Figure:
    """Precision against recall over lines of equal F, with each ODS point and the annotators' own."""
    figure, axes = new_axes("recall", "precision")
    draw_iso_f(axes)
    lines = {}
    if human is not None:
        point = next(iter(human.curves.values())).best
        lines[f"[{point.f:.3f}] human"] = axes.plot(point.recall, point.precision, linestyle="", **_HUMAN)[0]
    for title, score in sorted(scores.items(), key=lambda entry: -entry[1].ods):
        _, recall, precision, f = np.array(score.curve.points).T
        line = lines[f"[{score.ods:.3f}] {title}"] = axes.plot(recall[f > 0], precision[f > 0])[0]
        axes.plot(score.curve.best.recall, score.curve.best.precision, ".", color=line.get_color())
    add_legend(axes, lines, "lower left")
    return figure


def plot_tolerance(scores: Mapping[str, CrispnessScore], human: HumanScore | None = None) -> Figure:
    """ODS against the matching tolerance: the crisper a detector, the less it falls to the left."""
    figure, axes = new_axes("tolerance, as a share of the diagonal", "ODS")
    lines, ticks = {}, set()
    if human is not None:
        figures = [curve.best.f for curve in human.curves.values()]
        lines["human"] = axes.plot(list(human.curves), figures, linestyle="--", **_HUMAN)[0]
    for title, score in scores.items():
        ticks |= set(score.by_tolerance)
        lines[title] = axes.plot(list(score.by_tolerance), [s.ods for s in score.by_tolerance.values()], "o-")[0]
    axes.set_xticks(sorted(ticks))
    axes.grid(color="0.9")
    add_legend(axes, lines, "lower right")
    return figure


def plot_proposals(scores: Mapping[str, ProposalScore], figure_name: str = "ji") -> Figure:
    """A figure of `ProposalScore.at` against the mean number of proposals really used."""
    figure, axes = new_axes("proposals an image", "Jaccard over objects" if figure_name == "ji" else figure_name)
    lines = {
        title: axes.plot([row["mean_count"] for row in score.curve], [row[figure_name] for row in score.curve])[0]
        for title, score in scores.items()
    }
    axes.set(xscale="log", ylim=(0, 1))
    axes.grid(color="0.9")
    add_legend(axes, lines, "lower right")
    return figure


def plot_training(losses: Sequence[float], scores: Mapping[int, float]) -> Figure:
    """A run's loss, as a mean over 50 steps, and its validation scores by step."""
    figure, axes = new_axes("step", "loss")
    window = min(50, len(losses))
    axes.plot(np.arange(window, len(losses) + 1), np.convolve(losses, np.ones(window) / window, "valid"))
    if scores:
        right = axes.twinx()
        right.plot(list(scores), list(scores.values()), "o-", color="C1")
        right.set_ylabel("validation score", color="C1")
    return figure


def save_plot(path: PathLike, figure: Figure) -> None:
    """Write a figure atomically as ``.png``, ``.pdf`` or ``.svg``."""
    require_suffix(path, PLOT_SUFFIXES, "a plot")
    with atomic(path) as partial:
        figure.savefig(partial, dpi=130)


def new_axes(x_title: str, y_title: str) -> tuple[Figure, Any]:
    """A square figure and its axes."""
    figure = Figure(figsize=(5, 5), layout="constrained")
    axes = figure.add_subplot()
    axes.set_xlabel(x_title, parse_math=False)
    axes.set_ylabel(y_title, parse_math=False)
    return figure, axes


def draw_iso_f(axes: Any) -> None:
    """Set up the axes as the unit square of recall and precision, with iso-F curves."""
    for f in np.arange(1, 10) / 10:
        recall = np.linspace(f / (2 - f), 1, 100)
        axes.plot(recall, f * recall / (2 * recall - f), color="0.85", linewidth=0.8, zorder=0)
        axes.annotate(f"F={f:.1f}", (0.99, f / (2 - f)), color="0.6", fontsize=7, ha="right", va="bottom")
    axes.set(xlim=(0, 1), ylim=(0, 1), aspect="equal")


def add_legend(axes: Any, lines: Mapping[str, Any], place: str) -> None:
    """A legend of ``lines`` by title."""
    # Titles are users' text: a dollar sign must not start a formula, nor an underscore hide the entry.
    legend = axes.legend(lines.values(), [f" {title}" for title in lines], loc=place)
    # Or a long title would squeeze the axes to nothing.
    legend.set_in_layout(False)
    for text in legend.get_texts():
        text.set_parse_math(False)
