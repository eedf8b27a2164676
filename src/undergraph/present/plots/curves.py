"""The filter, the backward path, and the weights that differ between groups."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from undergraph.filters import Filter, operator_matrix, spectral_range
from undergraph.present.edges import edge_set
from undergraph.present.names import label_text, one_line, short_labels
from undergraph.present.plots.style import literal_legend, literal_text, plain_axes, set_heading
from undergraph.present.scene import COLOURS, INK, MUTED, NEGATIVE, POSITIVE
from undergraph.record import Comparison, Record
from undergraph.wording import counted


def draw_filter(ax: Axes, result: Record) -> None:
    """The estimate against the Markov curve, with the data's value at each eigenvalue where the route gives it."""
    found = result.filter
    assert found is not None
    t = np.linspace(*_eigenvalue_range(result, found), 400)
    shown = [found(t)]
    if result.spectrum is not None:
        size = float(np.clip(600 / result.spectrum.shape[1], 4, 22))
        ax.scatter(
            result.spectrum[0], result.spectrum[1], size, color=INK, alpha=0.55, linewidths=0, label="data", zorder=3
        )
        shown.append(result.spectrum[1])
    ax.plot(t, shown[0], color=POSITIVE, linewidth=2, label="estimated filter")

    values = np.concatenate(shown)
    values = values[np.isfinite(values)]
    if len(values) and values.min() > 0 and values.max() > 8 * values.min():
        ax.set_yscale("log")
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if values.max() < 1000 * values.min() else (1,)))
        ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        ax.yaxis.set_minor_formatter(NullFormatter())
    ax.set_ylim(ax.get_ylim())  # The Markov curve may run off to infinity.
    if found.family not in ("polynomial", "tabulated") and result.gap_law is None:
        ax.plot(t, Filter()(t), color=NEGATIVE, linestyle="--", linewidth=1.5, label="Markov: 1 / (1 - t)")
    plain_axes(ax, "eigenvalue t of the graph", "f(t)")
    ax.legend(frameon=False, fontsize=9)
    set_heading(ax, "Filter", [f"{found.name[0].upper()}{found.name[1:]}"])


def _eigenvalue_range(result: Record, found: Filter) -> tuple[float, float]:
    if result.spectrum is not None:
        values = result.spectrum[0]
    elif found.knots:
        values = np.array(found.knots)
    elif result.directed or result.gap_law is not None:
        values = np.array([-1.0, 1.0])
    else:
        values = np.array(spectral_range(operator_matrix(result.adjacency, found.operator), tolerance=1e-2))
    return (values.min(), values.max()) if np.ptp(values) > 0 else (values[0] - 0.5, values[0] + 0.5)


def draw_path(ax: Axes, path: dict[str, Any]) -> None:
    n_edges, chosen = path["n_edges"], path["chosen"]
    curves = {"cost": (POSITIVE, "cost")}
    if "whole_cost" in path:
        curves = {"cost": (MUTED, "on the winning subsample"), "whole_cost": (POSITIVE, "on all the data")}
    for key, (colour, label) in curves.items():
        cost = np.array(path[key], float)
        floor = cost[cost > 0].min(initial=1.0)
        ax.plot(n_edges, np.maximum(cost, floor), ".-", color=colour, markersize=4, linewidth=1, label=label)
    if path.get("threshold"):
        ax.axhline(path["threshold"], color=NEGATIVE, linestyle="--", linewidth=1.2, label="threshold")
    ax.axvline(n_edges[chosen], color=INK, linestyle=":", label=f"chosen: {counted(n_edges[chosen], 'edge')}")
    ax.set_yscale("log")
    ax.invert_xaxis()
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    plain_axes(ax, "edges left", "squared norm of the commutator")
    ax.legend(frameon=False, fontsize=9)
    set_heading(ax, "Backward path", ["The cost jumps when a true edge is removed."])


def draw_weights(ax: Axes, result: Comparison) -> None:
    """The surest differing pairs, through all the groups or windows."""
    pairs = pd.DataFrame(edge_set(result).pairs).drop_duplicates().to_numpy()[: len(COLOURS)]
    weights = np.array([[own.adjacency[tuple(pair)] for pair in pairs] for own in result.values()])
    ax.axhline(0, color=MUTED, linewidth=0.5)
    ax.set_prop_cycle(color=COLOURS)
    lines = ax.plot(weights, marker="o", markersize=3, linewidth=1.3)
    if result.changes is not None:
        middles = [np.mean(window.diagnostics.details["rows"]) for window in result.values()]
        for change in result.changes.itertuples():
            place = float(np.interp(change.row, middles, range(len(result))))
            ax.axvline(place, color=INK, linestyle=":")
            ax.text(place, 0.99, f" {label_text(change.at)}", transform=ax.get_xaxis_transform(), va="top", fontsize=8)
    ticks = range(0, len(result), 1 + len(result) // 12)
    labels = short_labels([label_text(label) for label in result], 20)
    ax.set_xticks(ticks, [labels[tick] for tick in ticks], rotation=30, ha="right", **literal_text())
    plain_axes(ax, "group" if result.changes is None else "first row of the window", "weight; 0 without an edge")
    names = short_labels([one_line(name) for name in result.nodes], 20)
    literal_legend(ax, lines, [f"{names[a]} – {names[b]}" for a, b in pairs], loc="upper left", bbox_to_anchor=(1, 1))
    set_heading(ax, "Weights that differ")
