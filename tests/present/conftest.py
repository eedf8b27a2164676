import numpy as np
import pytest
import scipy.sparse as sp

from undergraph import simulate
from undergraph.api.assemble import assemble
from undergraph.filters import Filter
from undergraph.model import Model
from undergraph.problem import GoodnessOfFit, GraphEstimate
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
