"""The picture beside a table of results."""

from collections.abc import Mapping

from matplotlib.figure import Figure

from benchmarks.harness import ROOT

_STYLES = [("#0072B2", "o"), ("#D55E00", "s"), ("#009E73", "^"), ("#CC79A7", "D"), ("#777777", "x")]


def dot_plot(name: str, values: Mapping[str, Mapping[str, float]], label: str, *, counts: bool = False) -> None:
    """Write docs/benchmarks/NAME.png: a line for each case of `values`, with a dot for each tool."""
    figure = Figure(figsize=(7.5, 1.2 + 0.27 * len(values)), layout="constrained")
    axes = figure.subplots()
    tools = dict.fromkeys(tool for case in values.values() for tool in case)
    for tool, (colour, marker) in zip(tools, _STYLES, strict=False):
        points = [(case[tool], row) for row, case in enumerate(values.values()) if tool in case]
        axes.scatter(*zip(*points, strict=True), color=colour, marker=marker, label=tool, zorder=2, clip_on=False)
    axes.set_xscale("symlog" if counts else "log")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_yticks(range(len(values)), list(values))
    axes.set(xlabel=label, ylim=(len(values) - 0.5, -0.5), xlim=(-0.2 if counts else None, None))
    axes.grid(color="#e5e5e5")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(tools), frameon=False)
    figure.savefig(ROOT / "docs" / "benchmarks" / f"{name}.png", dpi=100)
