from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from undergraph import simulate
from undergraph.api.assemble import assemble
from undergraph.filters import Filter
from undergraph.model import Model
from undergraph.problem import GoodnessOfFit, GraphEstimate
from undergraph.recoveries import Recoveries
from undergraph.result import Diagnostics

ODD_NAMES = (
    "=1+1",
    "</script><img src=x onerror=alert(1)>",
    r"$\frac{a$",
    'say "hi", & go',
    "two\nlines",
    "Zürich 東京",
    "NA",
    "007",
    "_hidden",
    "alone",
)


def planted(names, *, directed=False, diagnostics=None, members=None, **findings):
    """A result on a random tree over all the nodes but the last, with no fit run."""
    rng = np.random.default_rng(0)
    pairs = np.column_stack(sp.triu(simulate.graph("tree", len(names) - 1)).nonzero()).astype(np.int64)
    if directed:
        pairs = np.vstack([pairs, pairs[:2, ::-1]])
    fields = {
        "weight": rng.uniform(0.1, 0.3, len(pairs)) * np.where(np.arange(len(pairs)) % 4, 1, -1),
        "std_error": rng.uniform(0.01, 0.03, len(pairs)),
        "probability": np.linspace(0.55, 1, len(pairs)),
        "filter": Filter("power", (0.02,), markov_p_value=1e-9, markov_rejected=True),
        "scale": rng.uniform(0.5, 2, len(names)),
        "goodness_of_fit": GoodnessOfFit(1.02, 0.4),
    }
    estimate = GraphEstimate(len(names), pairs, route="planted", directed=directed, **fields | findings)
    return assemble(names, estimate, diagnostics or Diagnostics(n_rows=500, n_effective=321.4), **members or {})


@pytest.fixture
def make_result():
    return planted


@pytest.fixture
def odd():
    return planted(ODD_NAMES)


@pytest.fixture
def lagged():
    """rain drives river at two lags, and river and dam drive each other."""
    names = ("rain", "river", "dam", "town")
    estimate = GraphEstimate(
        4,
        np.array([[0, 1], [0, 1], [1, 2], [2, 1]]),
        np.array([0.5, -0.4, 0.3, 0.2]),
        "planted",
        std_error=np.full(4, 0.03),
        probability=np.array([1, 0.99, 0.9, 0.6]),
        lag=np.array([1, 2, 1, 3]),
        directed=True,
        model=Model("an autoregression with 3 lags", "lags", lags=3),
    )
    shocks = GraphEstimate(4, np.array([[2, 3]]), np.array([0.35]), "planted", np.array([0.04]), np.array([0.97]))
    return assemble(names, estimate, Diagnostics(n_rows=500), instantaneous=assemble(names, shocks))


def with_weights(names, weights, **diagnostics):
    pairs, weight = np.array(list(weights)), np.array(list(weights.values()))
    estimate = GraphEstimate(len(names), pairs, weight, "planted", np.full(len(pairs), 0.03), np.full(len(pairs), 0.99))
    return assemble(names, estimate, Diagnostics(n_rows=300, **diagnostics))


@pytest.fixture
def mixed():
    effects = pd.DataFrame(
        [
            ("sex", "fate", "female", "lost", -0.6),
            ("sex", "fate", "female", "=saved", 0.5),
            ("sex", "fare", "male", None, -0.2),
        ],
        columns=["source", "target", "source_level", "target_level", "effect"],
    )
    result = with_weights(("sex", "fate", "fare", "age"), {(0, 1): 0.5, (0, 2): 0.2, (2, 3): -0.3})
    return replace(result, kinds=("nominal", "nominal", "continuous", "count"), level_effects=effects)


def compared(labels, changes=None):
    """From the third label on, a-b is gone and c-d is new."""
    names = tuple("abcde")
    before, after = {(0, 1): 0.4, (1, 2): 0.3, (3, 4): -0.2}, {(1, 2): 0.3, (2, 3): 0.35, (3, 4): -0.2}
    results = {
        label: with_weights(names, after if at > 1 else before, details={"rows": [100 * at, 100 * at + 100]})
        for at, label in enumerate(labels)
    }
    differences = pd.DataFrame(
        {
            "source": ["a", "c"],
            "target": ["b", "d"],
            "group_a": [labels[0]] * 2,
            "group_b": [labels[2]] * 2,
            "weight_a": [0.4, 0],
            "weight_b": [0, 0.35],
            "difference": [-0.4, 0.35],
            "std_error": 0.05,
            "probability": [1, 0.8],
        }
    )
    return Recoveries(results, with_weights(names, before | after), differences, 1e-5, changes, ("Mind this.",))


@pytest.fixture
def groups():
    return compared(["=well", ("mild", 2), "<i>ill"])


@pytest.fixture
def windows():
    days = pd.date_range("2020-01-01", periods=5, freq="100D", tz="Europe/Berlin")
    return compared(days, pd.DataFrame({"at": days[2:3], "row": [200], "p_value": [1e-5]}))
