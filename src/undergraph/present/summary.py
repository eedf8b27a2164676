"""A result in plain words, for the terminal, the notebook and the report alike."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from undergraph.arrays import pair_keys
from undergraph.present.edges import edge_set, views, whole
from undergraph.present.names import edge_ends, ends_of, label_text, one_line
from undergraph.record import Comparison, Record
from undergraph.wording import counted, list_names, p_value_text

_LISTED = 6
_WIDTH = 100


class Finding(NamedTuple):
    topic: str
    text: str
    warning: bool = False


def headline(result: Record | Comparison) -> str:
    nodes = counted(len(result.nodes), "node")
    if isinstance(result, Comparison):
        parts = counted(len(result), "group" if result.changes is None else "window")
        return f"{counted(len(result.differences), 'difference')} between {parts}, among {nodes}"
    edges = counted(len(result.edges), "directed edge" if result.directed else "edge")
    if result.instantaneous is not None:
        edges += f" and {counted(len(result.instantaneous.edges), 'same-row edge')}"
    return f"{edges} among {nodes}"


def findings(result: Record | Comparison) -> list[Finding]:
    """Everything worth saying about a result, most important first."""
    own = (
        [*_comparison(result)]
        if isinstance(result, Comparison)
        else [*_edges(result), *_lags(result), *_levels(result)]
    )
    graph, parts = whole(result), (_model, _filter, _fit, _process, _oracle, _preparation, _method)
    found = [*_data(graph), *_kinds(graph), *own, *(finding for part in parts for finding in part(graph))]
    notices = dict.fromkeys((*graph.diagnostics.notices, *getattr(result, "notices", ())))
    found += [Finding("Notice", notice, True) for notice in notices]
    return [finding._replace(text=one_line(finding.text)) for finding in found]


def summary_text(result: Record | Comparison) -> str:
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


def _kinds(result: Record) -> Iterator[Finding]:
    by_kind = defaultdict(list)
    for name, kind in zip(result.nodes, result.kinds or (), strict=False):
        by_kind[kind].append(name)
    for kind, names in sorted(by_kind.items()):
        yield Finding("Kinds", f"All {kind}." if len(by_kind) == 1 else f"{len(names):,} {kind}: {_listed(names)}.")


def _comparison(result: Comparison) -> Iterator[Finding]:
    sizes = [f"{label_text(label)} ({counted(len(own.edges), 'edge')})" for label, own in result.items()]
    yield Finding("Groups" if result.changes is None else "Windows", f"{list_names(sizes, _LISTED, str)}.")
    verdict = "The networks differ" if result.p_value < 0.05 else "The data do not show that the networks differ"
    yield Finding("Test", f"{verdict} ({p_value_text(result.p_value)}).")
    if result.changes is not None:
        changes = [
            f"{label_text(change.at)} ({p_value_text(change.p_value)})" for change in result.changes.itertuples()
        ]
        yield Finding("Changes", f"At {list_names(changes, _LISTED, str)}." if changes else "None was found.")
    for row in result.differences.head(_LISTED).itertuples():
        word = "in" if result.changes is None else "from"
        sides = (row.weight_a, row.group_a), (row.weight_b, row.group_b)
        weights = ", ".join(f"{weight:z.2f} {word} {label_text(group)}" for weight, group in sides)
        yield Finding("Differ", f"{_pair(row)}: {weights} (probability {row.probability:.2f}).")
    if len(result.differences) > _LISTED:
        yield Finding("Differ", f"{len(result.differences) - _LISTED:,} more are in the table of differences.")


def _pair(row: Any) -> str:
    return f"{one_line(row.source, 40)} and {one_line(row.target, 40)}"


def _edges(result: Record) -> Iterator[Finding]:
    edges = edge_set(result)
    if len(edges.pairs):
        weight, unsigned = edges.weight[edges.signed], (~edges.signed).sum()
        signs = f"{(weight > 0).sum():,} positive, {(weight < 0).sum():,} negative"
        sentences = [signs + (f", {unsigned:,} without a sign (at nominal columns)." if unsigned else ".")]
        if (probability := edges.figures.get("probability")) is not None:
            false = (1 - probability).sum()
            outlook = f"; expect {f'about {false:,.0f}' if false >= 0.95 else 'fewer than 1'} false"
            sure = f"{(probability >= 0.95).sum():,} with a probability of 95% or more"
            sentences.append(f"{sure}{'' if _misfit_ignored(result) else outlook}.")
        linked = np.unique(views(result)[0].pairs)
        if alone := len(result.nodes) - len(linked):
            sentences.append(f"{counted(alone, 'node')} without an edge.")
        yield Finding("Edges", " ".join(sentences))
    if result.self_loops:
        largest = sorted(result.self_loops.items(), key=lambda loop: -abs(loop[1]))
        loops = _listed([f"{name} ({value:.3g})" for name, value in largest])
        yield Finding("Own past" if "lag" in result.edges else "Self-loops", f"{loops}.")


def _lags(result: Record) -> Iterator[Finding]:
    if "lag" in result.edges and len(result.edges):
        counts = [f"{count:,} at lag {lag}" for lag, count in result.edges["lag"].value_counts().sort_index().items()]
        pairs = edge_ends(result)
        mutual = len(np.intersect1d(pair_keys(pairs), pair_keys(pairs[:, ::-1]))) // 2
        both_ways = f" {counted(mutual, 'pair')} linked in both directions." if mutual else ""
        yield Finding("Lags", f"{list_names(counts, _LISTED, str)}.{both_ways}")
    if result.instantaneous is not None:
        edges = counted(len(result.instantaneous.edges), "undirected edge")
        yield Finding("Same row", f"{edges} among the shocks, which are what the past does not explain.")


def level_notes(result: Record) -> dict[tuple[int, ...], str]:
    """For each pair of positions with a nominal node, the levels that go together most."""
    if result.level_effects is None:
        return {}
    rows = result.level_effects.sort_values("effect", key=abs, ascending=False, kind="stable")
    has_number = rows["source_level"].isna() | rows["target_level"].isna()
    rows = rows[has_number | (rows["effect"] > 0)].drop_duplicates(["source", "target"])

    def side(name: Any, level: Any, effect: float) -> str:
        if pd.isna(level):
            return f"{'high' if effect > 0 else 'low'} {one_line(name, 40)}"
        return f"{one_line(name, 40)} = {one_line(level, 40)}"

    notes = (
        f"{side(row.source, row.source_level, row.effect)} goes with {side(row.target, row.target_level, row.effect)}"
        for row in rows.itertuples()
    )
    return dict(zip(map(tuple, np.sort(ends_of(result.nodes, rows)).tolist()), notes, strict=True))


def _levels(result: Record) -> Iterator[Finding]:
    if notes := level_notes(result):
        strongest = (notes[pair] for pair in map(tuple, np.sort(edge_ends(result)).tolist()) if pair in notes)
        yield from (Finding("Levels", f"{note}.") for note in islice(strongest, _LISTED // 2))


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."


def _model(result: Record) -> Iterator[Finding]:
    if result.model is not None:
        yield Finding("Model", _sentence(result.model.name))
        yield from (Finding("Model", _sentence(f"not {name}: {reason}")) for name, reason in result.model.rivals)


def _filter(result: Record) -> Iterator[Finding]:
    """The model's own lines say all there is of a Markov filter that was weighed against rivals."""
    if (found := result.filter) is None or (found.family == "markov" and result.model and result.model.rivals):
        return
    text = _sentence(found.name)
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


def _misfit_ignored(result: Record) -> bool:
    """Whether the data reject the model, and yet the probabilities take it as exact."""
    fit = result.diagnostics.goodness_of_fit
    return fit is not None and not fit.fits and (result.model is None or result.model.exact)


def _fit(result: Record) -> Iterator[Finding]:
    """A result has a goodness of fit only if the test could have failed."""
    fit, misfit = result.diagnostics.goodness_of_fit, ""
    if fit is not None:
        misfit = f": its misfit is {fit.ratio:,.2f} times what sampling noise would give ({p_value_text(fit.p_value)})"
    model = "The model of the numeric columns" if fit and "nominal" in (result.kinds or ()) else "The model"
    if result.model is not None and not result.model.exact:
        yield Finding("Fit", f"{model} is an approximation{misfit}. The probabilities allow for its error.")
    elif _misfit_ignored(result):
        yield Finding("Fit", f"{model} does not fit{misfit}. Read the graph as an approximation.", True)
    elif fit is not None:
        yield Finding("Fit", f"{model} fits{misfit}.")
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
    if route := result.diagnostics.route:
        yield Finding("Method", _sentence(route))
