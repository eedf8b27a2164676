"""A table with nominal columns.

The block search finds the edges that touch a nominal node. Those among the numbers come from the usual fit, given
the nominal columns that are linked to some number, so an unrelated category changes none of them.
"""

from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from undergraph.api.assemble import assemble
from undergraph.api.class_scales import scales_for_classes
from undergraph.api.options import restricted
from undergraph.api.request import Request, allowed_joins, beyond_joins, some_rows
from undergraph.api.subjects import by_subjects
from undergraph.arrays import Floats, Ints, Pairs, locate, pairs_from_keys, undirected_keys
from undergraph.errors import InputError, spell
from undergraph.limits import NUMBERS_AT_ONCE
from undergraph.memory import free_memory
from undergraph.mixed import Links, among, has_two_values, pooled_levels, wanders
from undergraph.model import Model
from undergraph.prepare import Rows, prepare_rows
from undergraph.prepare.copies import copied_rows
from undergraph.prepare.rows import COPIED
from undergraph.prepare.shares import stand_in
from undergraph.present.names import edge_ends
from undergraph.present.nodes import node_figures
from undergraph.problem import GraphEstimate, Options, PairEvidence
from undergraph.result import Diagnostics, Recovery
from undergraph.selection import cut
from undergraph.tables import Table
from undergraph.tables.columns import dense
from undergraph.tables.lazy import take_columns
from undergraph.wording import counted, gigabytes, list_names

MAX_NOMINAL, MAX_LEVELS = 3000, 12_000
"""The most nominal columns, and levels in all. Time and memory grow with the squares of both."""
RARE = "(rare levels)"
_BESIDE = "; each category is a block of indicators"
_FIGURES = ["weight", "std_error", "probability"]


def fit_mixed(request: Request, table: Table, options: Options) -> Recovery:
    """The graph of a table with a nominal column."""
    nominal = np.flatnonzero(np.array(table.kinds or ()) == "nominal")
    numeric = np.delete(np.arange(len(table.names)), nominal)
    _check_size(table, nominal)
    table, steps = _without_copies(table, nominal, numeric) if request.transform else (table, ())
    stored = _stored_recipe(request.like, nominal)
    codes = dense(take_columns(table.values, nominal))
    names = tuple(table.names[at] for at in numeric)
    numbers = replace(table, values=take_columns(table.values, numeric), names=names, kinds=None, levels={})
    scores = _scores(request, numbers, codes, options) if names else None
    rows, values = _aligned(numbers, scores)
    classes = np.array([pooled_levels(column[rows]) for column in codes.T])
    varies = classes.max(axis=1) > 0
    active = numeric if scores is None else numeric[scores.active]
    in_time = table.in_time
    if in_time is None:
        wandering = table.subjects is None and 2 * sum(map(wanders, classes)) > len(table.names)
        in_time = bool(scores and scores.in_time) or wandering
    joins = [] if scores is None else allowed_joins(scores.recipe, among(options, numeric))
    joins = [(numeric[column], numeric[twin], sign) for column, twin, sign in joins]
    restricted(beyond_joins(options, joins), table.names, np.union1d(nominal[varies], active))

    centred = scores is None or scores.recipe.own_means
    links = Links(
        nominal[varies], classes[varies], active, values, options,
        segments=table.segments[rows] if table.segments is not None and centred else None,
        covariates=None if table.covariates is None else table.covariates[rows], in_time=in_time and request.transform,
    )  # fmt: skip
    given = np.intersect1d(stored["given"], links.nominal).astype(int) if stored else links.conditions()
    inner, loadings = None, None
    known = Diagnostics(n_effective=links.n_samples, set_aside=table.set_aside, notices=table.notices)
    if scores is not None and links.is_complete:
        known = replace(known, steps=scores.steps, set_aside=known.set_aside | scores.set_aside)
    elif scores is not None:
        numbers = _given(numbers, codes[:, np.isin(nominal, given)], scores.in_time)
        inner = _for_numbers(request, names, "numbers").fit_table(numbers, replace(among(options, numeric), fdr=None))
        links.add_rest(given, numeric[edge_ends(inner)])
        known, joins = inner.diagnostics, []
        if len(given):
            links.add_stranded(given, numeric[edge_ends(inner)])
            listed = list_names([table.names[at] for at in given])
            step = f"Judged the links among numbers given {listed}, with the levels as covariates."
            known = replace(known, steps=(step, *known.steps))
        if inner.factor_loadings is not None:
            loadings = np.zeros((len(table.names), inner.factor_loadings.shape[1]))
            loadings[numeric] = inner.factor_loadings

    linked = {table.names[at] for edge in links.effects for at in edge}
    aside = {name: why for name, why in known.set_aside.items() if name not in linked}
    aside |= {table.names[at]: "constant, or its labels do not recur" for at in nominal[~varies]}
    recipe = {"nominal": nominal.tolist(), "given": given.tolist()}
    recipe |= {"scores": scores and scores.recipe.to_json(), "numbers": inner and inner.recipe}
    estimate, steps = _estimate(links, inner, numeric, len(table.names)), steps + known.steps
    if request.transform and not in_time:
        estimate, judged = by_subjects(estimate, table, np.arange(len(table.names)), len(rows), options.required)
        steps += judged
    result = assemble(
        table.names, cut(estimate, options.fdr),
        replace(known, n_rows=len(rows), set_aside=aside, steps=steps), joins=joins, kinds=table.kinds,
        recipe=recipe, factor_loadings=loadings,
    )  # fmt: skip
    return replace(result, level_effects=_level_effects(result, table, links, codes[rows].T[varies]))


def _check_size(table: Table, nominal: Ints) -> None:
    n_levels, n_rows = sum(len(table.levels[table.names[at]]) for at in nominal), table.values.shape[0]
    remedy = f"Leave some out with {spell(drop=...)}, or call those with an order ordinal with {spell(kinds=...)}."
    if len(nominal) > MAX_NOMINAL or n_levels > MAX_LEVELS:
        raise InputError(
            f"The table has {len(nominal):,} nominal columns with {n_levels:,} levels in all, and the limits are "
            f"{MAX_NOMINAL:,} and {MAX_LEVELS:,}. {remedy}"
        )
    if (needed := np.dtype(float).itemsize * n_levels * (n_rows + 2 * n_levels)) > free_memory():
        raise InputError(
            f"{n_rows:,} rows of {n_levels:,} levels need {gigabytes(needed)}, which is more than is free. {remedy}"
        )


def _without_copies(table: Table, nominal: Ints, numeric: Ints) -> tuple[Table, tuple[str, ...]]:
    cells = dense(take_columns(table.values, np.append(nominal, numeric[:NUMBERS_AT_ONCE]))).T
    if not (copied := copied_rows(cells, whole=table.covariates is None)[0]).any():
        return table, ()
    return some_rows(table, np.flatnonzero(~copied)), (f"Left out {counted(int(copied.sum()), 'row')} {COPIED}.",)


def _stored_recipe(like: Recovery | None, nominal: Ints) -> dict[str, Any]:
    if like is None:
        return {}
    if like.recipe is None or like.recipe.get("nominal") != nominal.tolist():
        raise InputError(
            f"The result in {spell('like')} has other nominal columns than the table. "
            f"Give both the same columns, and the same {spell(kinds=...)}."
        )
    return like.recipe


def _for_numbers(request: Request, names: tuple[Hashable, ...], part: str) -> Request:
    """The request for the numbers alone, which follows one `part` of the recipe of `like`."""
    if (like := request.like) is None or like.model is None or like.recipe is None:
        return request
    if like.recipe[part] is None:
        return replace(request, like=None)
    model = replace(like.model, kind="covariance", name=like.model.name.removesuffix(_BESIDE))
    return replace(request, like=replace(like, nodes=names, kinds=None, recipe=like.recipe[part], model=model))


def _scores(request: Request, numbers: Table, codes: Floats, options: Options) -> Rows:
    """The numbers by the usual recipe, with each row still beside its labels, and ranked only if that is no loss."""
    settings = _for_numbers(request, numbers.names, "scores").preparation(numbers, options)
    labels = codes if numbers.subjects is None else np.column_stack([codes, numbers.subjects])
    settings |= {"labels": labels, "changes": False, "prewhiten": False, "adjust": False, "fill": False}
    ranked = prepare_rows(numbers.values, numbers.names, **settings)
    is_settled = request.like or not ranked.recipe.ranked or ranked.recipe.shares
    if is_settled or len(numbers.names) > NUMBERS_AT_ONCE or has_two_values(ranked.values).all():
        return ranked

    def following(**decisions: Any) -> Rows:
        return prepare_rows(numbers.values, numbers.names, **settings | {"like": replace(ranked.recipe, **decisions)})

    active, plain = ranked.active, following(ranked=())
    if len(plain.active) != len(active):
        return ranked
    raw = np.where(np.isnan(plain.values), np.nan, dense(numbers.values)[ranked.source][:, active].T)
    unranked, logged = scales_for_classes(codes[ranked.source].T, raw, plain.values, ranked.values)
    if not unranked.any():
        return ranked
    chosen = active if ranked.recipe.ranked is True else np.array(ranked.recipe.ranked)
    return following(
        ranked=tuple(np.setdiff1d(chosen, active[unranked]).tolist()),
        logged=ranked.recipe.logged or tuple(active[logged].tolist()),
    )


def _aligned(numbers: Table, scores: Rows | None) -> tuple[Ints, Floats]:
    """The rows to use, and the scores in them. A row with no number was left out of these, but its labels count."""
    usable = np.ones(numbers.values.shape[0], bool)
    if scores is not None and len(lost := np.delete(np.arange(len(usable)), scores.source)):
        usable[lost] = np.isnan(dense(numbers.values[lost, :])).all(axis=1)
    rows = np.flatnonzero(usable)
    values = np.full((0 if scores is None else len(scores.values), len(rows)), np.nan, np.float32)
    if scores is not None:
        values[:, np.searchsorted(rows, scores.source)] = scores.values
        if scores.lost is not None:  # Without a common level, shares would determine each other.
            values += stand_in(scores.lost)
    return rows, values


def _given(numbers: Table, codes: Floats, in_time: bool) -> Table:
    """The numbers, with indicators of these nominal columns among their covariates. An empty cell is a level."""
    columns = [] if numbers.covariates is None else [numbers.covariates]
    for column in codes.T:
        classes = pooled_levels(column)
        columns.append(classes[:, None] == np.unique(classes)[1:])
    covariates = np.hstack(columns, dtype=float) if columns else None
    return replace(numbers, covariates=covariates, subjects=None, in_time=numbers.in_time if in_time else False)


def _estimate(links: Links, inner: Recovery | None, numeric: Ints, n_nodes: int) -> GraphEstimate:
    """Both kinds of edge in one graph, before the cut."""
    keys, figures, explained = np.concatenate(links.keys), np.hstack(links.figures), np.zeros(n_nodes)
    route, model = "block regressions", Model("Markov" + _BESIDE, "mixed", exact=links.dispersion == 1)
    members: dict[str, Any] = {}
    if inner is not None:
        own, found = undirected_keys(*numeric[edge_ends(inner)].T), inner.edges[_FIGURES].to_numpy(float, copy=True).T
        found[2, np.isin(own, links.overruled)] = 0
        keys, figures = np.append(keys, own), np.hstack([figures, found])
        explained[numeric] = node_figures(inner)["predictability"]
        known = inner.diagnostics
        route = f"{known.route}; {route} for the categories"
        if inner.model is not None:
            model = replace(inner.model, name=inner.model.name + _BESIDE, kind="mixed")
        members = {"goodness_of_fit": known.goodness_of_fit, "converged": known.converged}
        members |= {"filter": inner.filter, "spectrum": inner.spectrum}
    nodes = np.unique(list(links.effects)).astype(int) if inner else list(links.explained)
    explained[nodes] = [links.explained[node] for node in nodes]
    keys, first = np.unique(keys, return_index=True)
    figures = figures[:, first]
    edges = figures[2] > 0.5
    return GraphEstimate(
        n_nodes, pairs_from_keys(keys[edges]), route=route, model=model, predictability=explained,
        evidence=partial(_evidence, keys, figures, numeric, inner.pair_evidence if inner else None),
        details={"dispersion": links.dispersion}, **dict(zip(_FIGURES, figures[:, edges], strict=True)), **members,
    )  # fmt: skip


def _evidence(
    keys: Ints, figures: Floats, numeric: Ints, among_numbers: PairEvidence | None, pairs: Pairs
) -> tuple[Floats, Floats, Floats]:
    found = np.full((len(figures), len(pairs)), np.nan)
    if among_numbers is not None and (both := np.isin(pairs, numeric).all(axis=1)).any():
        found[:, both] = among_numbers(np.searchsorted(numeric, pairs[both]))
    position, known = locate(keys, undirected_keys(*pairs.T))
    found[:, known] = figures[:, position[known]]
    return found[0], found[1], found[2]


def _labels(levels: tuple[Hashable, ...], codes: Floats, classes: Ints) -> list[Hashable]:
    """The label of each class."""
    class_of = np.full(len(levels), -1)
    class_of[codes[classes >= 0].astype(int)] = classes[classes >= 0]
    members = [np.flatnonzero(class_of == own) for own in range(class_of.max() + 1)]
    return [levels[own[0]] if len(own) == 1 else RARE for own in members]


def _level_effects(result: Recovery, table: Table, links: Links, codes: Floats) -> pd.DataFrame:
    """In the order of the edges, and within an edge the greatest effect first. Of two words, the higher is named."""
    levels = {at: table.levels.get(name, ()) for at, name in enumerate(table.names)}
    labels = {at: [own[1]] for at, own in levels.items() if len(own) == 2}
    for at, column, classes in zip(links.nominal, codes, links.classes, strict=True):
        labels[at] = _labels(levels[at], column, classes)
    records = []
    for source, target in edge_ends(result).tolist():
        if (effects := links.effects.get((source, target))) is not None:
            both = product(labels.get(source, [None]), labels.get(target, [None]))
            ends = result.nodes[source], result.nodes[target]
            cells = [(*ends, *pair, effect) for pair, effect in zip(both, effects.ravel().tolist(), strict=True)]
            records += sorted(cells, key=lambda cell: -abs(cell[-1]))
    frame = pd.DataFrame(records, columns=["source", "target", "source_level", "target_level", "effect"], dtype=object)
    return frame.astype({"effect": float})
