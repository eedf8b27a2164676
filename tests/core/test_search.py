"""The support search on a linear regression, where every answer has a closed form."""

from dataclasses import dataclass

import numpy as np
from numpy.testing import assert_allclose

from undergraph.problem import Options
from undergraph.search import PairSpace, penalised_deviance, profile_out, search, standard_errors
from undergraph.search.stepwise import Tableau, propose


@dataclass(frozen=True)
class Regression:
    design: np.ndarray
    response: np.ndarray
    support: np.ndarray

    @property
    def weights(self):
        weights = np.zeros(len(self.support))
        weights[self.support] = np.linalg.lstsq(self.design[:, self.support], self.response)[0]
        return weights

    @property
    def residual(self):
        return self.response - self.design @ self.weights

    @property
    def deviance(self):
        return self.residual @ self.residual

    def scores(self):
        return self.design.T @ self.residual

    def quadratic(self, chosen):
        return self.design[:, chosen].T @ self.design[:, chosen], self.scores()[chosen]

    def refit(self, support, weights):
        return Regression(self.design, self.response, support)


def planted(seed):
    rng = np.random.default_rng(seed)
    design = rng.standard_normal((200, 28)) + 0.5 * rng.standard_normal((200, 1))
    truth = (rng.random(28) < 0.3) * 0.6
    return Regression(design, design @ truth + rng.standard_normal(200), rng.random(28) < 0.3), truth


def toggled(fit, pair):
    return fit.refit(fit.support ^ (np.arange(28) == pair), None)


def test_conditional_estimates_match_refits():
    fit, _ = planted(0)
    tableau = Tableau.around(fit, 28, free_scale=True)
    for pair, estimate, std_error in zip(tableau.chosen, *tableau.conditional(), strict=True):
        other = toggled(fit, pair)
        assert_allclose(estimate, fit.weights[pair] + other.weights[pair], atol=1e-6)
        assert_allclose((estimate / std_error) ** 2, abs(fit.deviance - other.deviance), atol=1e-5)
    kept = fit.design[:, fit.support]
    assert_allclose(standard_errors(fit), np.sqrt(np.diag(np.linalg.inv(kept.T @ kept))), rtol=1e-6)


def test_sweeps_end_at_the_least_squares_weights():
    fit, _ = planted(1)
    tableau = Tableau.around(fit, 28, free_scale=True)
    proposal = propose(tableau, np.empty((0, 3)), np.full(29, -5.0), np.zeros(28), np.zeros(28, bool), False, 100)
    moved = fit.refit(np.isin(np.arange(28), tableau.chosen[proposal.inside]), None)
    assert proposal.n_moves > 3
    assert_allclose(proposal.weights, moved.weights[tableau.chosen], atol=1e-6)
    assert_allclose(proposal.needed_drop, 10 * (moved.support.sum() - fit.support.sum()), atol=1e-6)


def test_search_ends_where_no_single_change_helps():
    space = PairSpace.allowed_by(Options(), 8)
    for seed in range(5):
        start, truth = planted(seed)
        fit = search(start, space, 200)
        assert np.sum(fit.support != (truth != 0)) <= 1
        rivals = [penalised_deviance(toggled(fit, pair), space, 200) for pair in range(28)]
        assert penalised_deviance(fit, space, 200) < min(rivals)


def test_profiling_leaves_the_solution_unchanged():
    information, gradient = planted(2)[0].quadratic(np.arange(10))
    solution = np.linalg.solve(*profile_out(information, gradient, 4))
    assert_allclose(solution, np.linalg.solve(information, gradient)[:4], atol=1e-7)
