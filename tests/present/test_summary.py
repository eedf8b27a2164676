from dataclasses import replace

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse as sp

import undergraph as ug
from undergraph.problem import GoodnessOfFit

NAMES = tuple("abcdef")


def words(result):
    return " ".join(result.summary().split())


def test_summary_gives_counts_filter_and_fit(make_result):
    text = words(make_result(NAMES))
    for phrase in ("4 edges among 6 nodes", "500 rows", "6 columns", "size 321", "Diffusion", "The model fits"):
        assert phrase in text
    assert "The data reject the Markov model" in text


def test_summary_says_what_went_wrong(make_result):
    kept = ug.Filter("markov", markov_p_value=0.3, markov_rejected=False)
    members = {"n_queries": 7, "certified": False, "gap_law": np.array([0, 0.5, 0.5])}
    result = make_result(NAMES, filter=kept, goodness_of_fit=GoodnessOfFit(3, 0), converged=False, members=members)
    for phrase in ("do not reject", "does not fit", "did not converge", "7 asked", "Not certified", "1.50 steps"):
        assert phrase in words(result)


def test_long_lists_are_cut_short(make_result):
    aside = {f"c{i}": "constant" for i in range(500)} | {f"d{i}": f"a copy of e{i}" for i in range(500)}
    diagnostics = ug.Diagnostics(set_aside=aside, steps=("Ranked.",), n_factors=2, notices=("Mind this.",))
    result = make_result(NAMES, diagnostics=diagnostics)
    for phrase in ("c5 and 494 more: constant", "495 more columns", "Ranked.", "2 common factors", "Mind this."):
        assert phrase in words(result)
    assert len(result.summary().splitlines()) < 20


def test_names_cannot_act_on_a_terminal_or_a_notebook(make_result, odd):
    result = make_result(odd.nodes, diagnostics=ug.Diagnostics(set_aside={"\x1b[2J<b>": "text"}))
    assert r"\x1b[2J<b>" in result.summary()
    assert not any(tag in result._repr_html_() for tag in ("<b>", "<img", "</script>"))
    assert "&lt;img" in result._repr_html_()
    assert repr(result) == "<Recovery: 8 edges among 10 nodes; filter: diffusion (shape 0.02)>"


@pytest.mark.parametrize("operator", ["adjacency", "laplacian"])
def test_covariance_follows_the_model(make_result, operator):
    loadings = np.arange(12.0).reshape(6, 2)
    result = make_result(NAMES, filter=ug.Filter("power", (0.0,), operator), members={"factor_loadings": loadings})
    matrix = result.adjacency.toarray()
    matrix -= np.diag(abs(matrix).sum(axis=1)) * (operator == "laplacian")
    expected = np.diag(result.scale) @ scipy.linalg.expm(matrix) @ np.diag(result.scale) + loadings @ loadings.T
    np.testing.assert_allclose(result.covariance(), expected)


def test_covariance_inverts_a_precision_around_a_constant_column(make_result):
    precision = sp.csr_array([[2e12, -1.0, 0], [-1.0, 2e-12, 0], [0, 0, 0]])
    expected = np.array([[2e-12, 1, 0], [1, 2e12, 0], [0, 0, 0]]) / 3
    np.testing.assert_allclose(replace(make_result(NAMES[:3]), precision=precision).covariance(), expected)


def test_covariance_is_refused_when_too_large_or_undefined(make_result):
    with pytest.raises(ug.InputError, match="limit is 10,000"):
        make_result(range(10_001)).covariance()
    with pytest.raises(ug.InputError, match="does not model a covariance"):
        make_result(NAMES, scale=None).covariance()


def test_the_model_is_named_with_its_rivals(make_result):
    model = ug.Model("partial correlations", rivals=(("a common factor", "it gains too little"),))
    text = words(make_result(NAMES, model=model, filter=ug.Filter()))
    assert "Model: Partial correlations. Not a common factor: it gains too little." in text


@pytest.mark.parametrize(
    ("fit", "exact", "said", "unsaid"),
    [
        (None, True, "false", "Fit:"),
        (GoodnessOfFit(1.1, 0.3), False, "approximation", "The model fits"),
        (GoodnessOfFit(9, 0), False, "allow for its error", "does not fit"),
        (GoodnessOfFit(9, 0), True, "does not fit", "expect"),
    ],
)
def test_only_an_exact_model_that_passed_a_test_is_said_to_fit(make_result, fit, exact, said, unsaid):
    text = words(make_result(NAMES, goodness_of_fit=fit, model=ug.Model("a model", exact=exact)))
    assert said in text
    assert unsaid not in text


def test_summary_gives_kinds_and_levels(mixed):
    for phrase in (
        "1 count: age. 2 nominal: sex, fate.",
        "0 positive, 1 negative, 2 without a sign",
        "sex = female goes with fate = =saved. sex = male goes with low fare.",
    ):
        assert phrase in words(mixed)


def test_summary_gives_lags(lagged):
    for phrase in ("4 directed edges and 1 same-row edge", "2 at lag 1, 1 at lag 2", "1 pair linked in both"):
        assert phrase in words(lagged)


def test_summary_gives_differences_and_changes(groups, windows):
    assert repr(groups) == "<Recoveries: 2 differences between 3 groups, among 5 nodes>"
    for phrase in ("networks differ (p = 1e-05)", "a and b: 0.40 in =well, 0.00 in <i>ill", "Mind this."):
        assert phrase in words(groups)
    assert "<i>" not in groups._repr_html_()
    assert "Changes: At 2020-07-19" in words(windows)
    assert "do not show" in words(replace(groups, p_value=0.4))
