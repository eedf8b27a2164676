"""A result in plain words, for the terminal, the notebook and the report alike."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from undergraph.present.names import one_line
from undergraph.record import Record
from undergraph.wording import counted, list_names, p_value_text

_LISTED = 6
_WIDTH = 100


class Finding(NamedTuple):
    topic: str
    text: str
    warning: bool = False


def headline(result: Record) -> str:
    edges = counted(len(result.edges), "directed edge" if result.directed else "edge")
    return f"{edges} among {counted(len(result.nodes), 'node')}"


def findings(result: Record) -> list[Finding]:
    """Everything worth saying about a result, most important first."""
    parts = (_data, _edges, _filter, _fit, _process, _oracle, _preparation, _method)
    return [finding._replace(text=one_line(finding.text)) for part in parts for finding in part(result)]


def summary_text(result: Record) -> str:
    lines, previous = [f"Found {headline(result)}."], ""
    for topic, text, _ in findings(result):
        label = "" if topic == previous else f"{topic}:"
        lines += textwrap.wrap(
            text,
            _WIDTH,
            initial_indent=f"  {label:<12}",
            subsequent_indent=" " * 14,
            break_long_words=False,
            break_on_hyphens=False,
        )
        previous = topic
    return "\n".join(lines)


def _listed(items: Sequence[object]) -> str:
    return list_names(items, _LISTED, lambda item: one_line(item, 40))


def _data(result: Record) -> Iterator[Finding]:
    rows, worth = result.diagnostics.n_rows, result.diagnostics.n_effective
    if rows is None:
        return
    if result.transition is None and result.gap_law is None:
        text = f"{counted(rows, 'row')} (samples) of {counted(len(result.nodes), 'column')} (variables)"
    else:
        text = f"{counted(rows, 'observation')} of a process on {counted(len(result.nodes), 'node')}"
    yield Finding("Data", text + ("." if worth is None else f"; effective sample size {worth:,.0f}."))


def _edges(result: Record) -> Iterator[Finding]:
    edges = result.edges
    if len(edges):
        sentences = [f"{(edges['weight'] > 0).sum():,} positive, {(edges['weight'] < 0).sum():,} negative."]
        if "probability" in edges:
            sure, false = (edges["probability"] >= 0.95).sum(), (1 - edges["probability"]).sum()
            fit = result.diagnostics.goodness_of_fit
            if fit is None or fit.fits:
                outlook = f"expect {f'about {false:,.0f}' if false >= 0.95 else 'fewer than 1'} false"
            else:
                outlook = "these are optimistic, as the model does not fit"
            sentences.append(f"{sure:,} with a probability of 95% or more; {outlook}.")
        linked = np.union1d(*result.adjacency.nonzero())
        if alone := len(result.nodes) - len(linked):
            sentences.append(f"{counted(alone, 'node')} without an edge.")
        yield Finding("Edges", " ".join(sentences))
    if result.self_loops:
        yield Finding(
            "Self-loops", _listed([f"{name} ({value:.3g})" for name, value in result.self_loops.items()]) + "."
        )


def _filter(result: Record) -> Iterator[Finding]:
    if (found := result.filter) is None:
        return
    text = f"{found.name[0].upper()}{found.name[1:]}."
    evidence = "" if found.markov_p_value is None else f" ({p_value_text(found.markov_p_value)})"
    if found.markov_rejected and found.family == "markov":
        text += f" The data reject the Markov model{evidence}, so some edges may stand for indirect links."
    elif found.markov_rejected:
        text += f" The data reject the Markov model{evidence}, which the graphical lasso assumes."
    elif found.markov_rejected is not None:
        text += f" The data do not reject the Markov model{evidence}."
    elif found.family == "markov" and result.n_queries is None:
        text += " It was assumed, not tested against other filters."
    yield Finding("Filter", text)


def _fit(result: Record) -> Iterator[Finding]:
    if (fit := result.diagnostics.goodness_of_fit) is not None:
        misfit = f"its misfit is {fit.ratio:,.2f} times what sampling noise would give ({p_value_text(fit.p_value)})"
        if fit.fits:
            yield Finding("Fit", f"The model fits: {misfit}.")
        else:
            yield Finding("Fit", f"The model does not fit: {misfit}. Read the graph as an approximation.", True)
    if not result.diagnostics.converged:
        yield Finding("Fit", "The search did not converge, so edges and weights may be off.", True)


def _process(result: Record) -> Iterator[Finding]:
    if (law := result.gap_law) is not None:
        likeliest = np.sort(np.argsort(-law, kind="stable")[:_LISTED])
        shares = ", ".join(f"{counted(gap, 'step')} {law[gap]:.0%}" for gap in likeliest if law[gap] >= 0.005)
        mean = np.arange(len(law)) @ law
        yield Finding("Gaps", f"Observations are {mean:.2f} steps apart on average: {shares}.")
    if result.directed:
        yield Finding("Direction", "The graph is directed: each edge leads from its source to its target.")


def _oracle(result: Record) -> Iterator[Finding]:
    if result.n_queries is not None:
        entries = len(result.nodes) * (len(result.nodes) + 1) // 2
        share = 100 * result.n_queries / max(entries, 1)
        yield Finding("Queries", f"{result.n_queries:,} asked, {share:.3g}% of the {entries:,} distinct covariances.")
    if result.certified:
        yield Finding("Check", "Certified: the answer passed its check against the covariances.")
    elif result.certified is not None:
        yield Finding("Check", "Not certified: the answer was not shown to reproduce the covariances.", True)


def _preparation(result: Record) -> Iterator[Finding]:
    diagnostics = result.diagnostics
    by_reason = defaultdict(list)
    for name, reason in diagnostics.set_aside.items():
        by_reason[reason.rstrip(".")].append(name)
    reasons = list(by_reason.items())
    for reason, names in reasons[:_LISTED]:
        yield Finding("Set aside", f"{_listed(names)}: {reason}.")
    if rest := sum(len(names) for _, names in reasons[_LISTED:]):
        yield Finding("Set aside", f"{counted(rest, 'more column')}, listed in diagnostics.set_aside.")
    for step in diagnostics.steps:
        yield Finding("Prepared", step)
    if diagnostics.n_factors:
        factors = counted(diagnostics.n_factors, "common factor")
        yield Finding("Factors", f"{factors} removed; the edges are the links that remain.")


def _method(result: Record) -> Iterator[Finding]:
    if route := result.diagnostics.route.rstrip("."):
        yield Finding("Method", f"{route[0].upper()}{route[1:]}.")
    for notice in result.diagnostics.notices:
        yield Finding("Notice", notice, True)
