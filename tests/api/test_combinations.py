"""Options of `fit` that must work together."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import undergraph as ug
from undergraph.simulate import compare

HIDDEN = ug.simulate.filtered("markov", "chain", n_nodes=6, n_samples=800)
BATCH = np.repeat(range(4), 200)
SHIFTS = np.random.default_rng(0).standard_normal((4, 6))[BATCH]


def pairs(result):
    return set(map(frozenset, zip(result.edges["source"], result.edges["target"], strict=True)))


@pytest.mark.parametrize("option", ["segments", "covariates"])
def test_counts_keep_their_rows_labels_when_empty_rows_go(option):
    counts = np.exp(7 + 0.3 * HIDDEN.samples + SHIFTS).round()
    counts[5:150:2] = 0
    result = ug.fit(counts, counts=True, **{option: np.array(list("abcd"))[BATCH]})
    assert compare(result, HIDDEN).errors == 0


def test_sparse_counts_may_be_wider_than_tall():
    counts = np.random.default_rng(0).poisson(2.0, (40, 60))
    counts[:, 1] += 5 * counts[:, 0]
    assert pairs(ug.fit(sp.csr_array(counts), counts=True)) == {frozenset((0, 1))}


def test_the_commutator_centres_each_segment():
    plain, shifted = (ug.fit(HIDDEN.samples + size * SHIFTS, method="backward", segments=BATCH) for size in (0, 5))
    pd.testing.assert_frame_equal(plain.edges, shifted.edges)


@pytest.mark.parametrize(
    "given", [nx.Graph([(0, 5)]), pd.DataFrame({"weight": [0.5], "source": [0], "target": [5]}), pd.DataFrame([[0, 5]])]
)
def test_pairs_may_be_a_graph_or_a_frame(given):
    assert frozenset((0, 5)) in pairs(ug.fit(HIDDEN.samples, required=given))


@pytest.mark.parametrize("given", [3, True, [([0], 1)]])
def test_what_is_no_list_of_pairs_is_refused(given):
    with pytest.raises(ug.InputError, match="forbidden"):
        ug.fit(HIDDEN.samples, forbidden=given)


def test_stability_outlives_a_required_column_that_a_subsample_makes_constant():
    rare = np.zeros(800)
    rare[:3] = 1, 2, 3
    edges = ug.fit(np.column_stack([HIDDEN.samples, rare]), required=[(0, 6)], stability=8).edges
    assert 0 < edges.loc[edges["target"] == 6, "frequency"].item() < 1


def test_a_polars_frame_of_pairs_is_read_by_rows():
    given = pytest.importorskip("polars").DataFrame({"a": [0, 1], "b": [5, 4]})
    assert {frozenset((0, 5)), frozenset((1, 4))} <= pairs(ug.fit(HIDDEN.samples, required=given))
