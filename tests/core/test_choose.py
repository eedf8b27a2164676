"""The comparison of models, on made-up candidates."""

import math
from dataclasses import replace

import numpy as np
import pytest

from undergraph.choose import MARGIN, Candidate, choose
from undergraph.problem import GoodnessOfFit
from undergraph.selection import edge_price

MARKOV = Candidate("Markov", 100.0, n_edges=30, n_pairs=190)
CLEAR = replace(MARKOV, name="filter", deviance=0.0, n_parameters=1)


def test_the_cost_is_an_extended_bic():
    literal = 2 * math.log(math.comb(190, 30)) + (30 + 1) * 0.8 * math.log(1000)
    assert CLEAR.cost(1000) == pytest.approx(literal)


@pytest.mark.parametrize(("lead", "wins"), [(-1, False), (MARGIN - 0.1, False), (MARGIN + 0.1, True)])
def test_a_rival_must_win_by_the_margin(lead, wins):
    rival = replace(MARKOV, name="rival", deviance=100 - lead)
    winner, losers = choose(MARKOV, [rival], 1000)
    assert (winner is rival) == wins
    assert [name for name, _ in losers] == ["Markov" if wins else "rival"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"goodness_of_fit": GoodnessOfFit(2.0, 1e-9)}, "lack of fit"),
        ({"goodness_of_fit": GoodnessOfFit(1.1, 1e-9), "tolerance": 1.05}, "lack of fit"),
        ({"n_edges": 150, "deviance": -1e6}, "too dense"),
        ({"abandoned": "given up"}, "given up"),
        ({"replaced_price": 100.0}, "higher by"),
    ],
)
def test_a_cheaper_rival_can_still_lose(change, words):
    assert choose(MARKOV, [CLEAR], 1000).winner is CLEAR
    winner, ((_, reason),) = choose(MARKOV, [replace(CLEAR, **change)], 1000)
    assert winner is MARKOV
    assert words in reason


def test_edges_that_resemble_each_other_cost_less():
    rng, chain = np.random.default_rng(0), np.column_stack([np.arange(39), np.arange(1, 40)])
    alike, varied = rng.normal(0.4, 0.01, 39), rng.uniform(0.1, 0.7, 39) * rng.choice([-1, 1], 39)
    prices = [edge_price(40, chain, weights, np.full(39, 0.01), 780, 10_000) for weights in (alike, varied)]
    assert 4 * 39 <= prices[0] < prices[1] - 39
