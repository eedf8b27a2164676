import numpy as np
from numpy.testing import assert_allclose
from scipy.stats import norm

from undergraph.selection import EdgePrior, learn_prior, select


def test_probability_is_bayes_rule():
    prior = EdgePrior(np.log(0.1 / 0.9), np.array([[0.7, 0.3, 0.01], [0.3, -0.2, 0.04]]))
    estimate, error = np.linspace(-0.5, 0.5, 11), np.linspace(0.05, 0.2, 11)
    slab = sum(share * norm.pdf(estimate, mean, np.sqrt(variance + error**2)) for share, mean, variance in prior.slab)
    assert_allclose(prior.probability(estimate, error), 0.1 * slab / (0.1 * slab + 0.9 * norm.pdf(estimate, 0, error)))


def test_learnt_probabilities_are_calibrated_for_weights_of_two_sizes():
    rng = np.random.default_rng(0)
    is_edge = rng.random(100_000) < 0.02
    estimate = is_edge * rng.choice([4.0, -4.0, 15.0], len(is_edge)) + rng.standard_normal(len(is_edge))
    error = np.ones(len(estimate))
    probability = learn_prior(estimate, error, len(estimate), 1000).probability(estimate, error)
    doubtful = (probability > 0.2) & (probability < 0.95)
    assert abs(probability[doubtful].mean() - is_edge[doubtful].mean()) < 0.08
    assert (~is_edge[select(probability, 0.01)]).mean() < 0.02


def test_noise_teaches_nothing():
    estimate = np.random.default_rng(1).standard_normal(5000)
    assert learn_prior(estimate, np.ones(5000), 5000, 1000).probability(estimate, np.ones(5000)).max() < 0.5


def test_fdr_cut_keeps_the_largest_set_within_the_rate():
    probability = np.array([0.6, 0.99, 0.4, 0.9, 1.0])
    assert select(probability).tolist() == [True, True, False, True, True]
    assert select(probability, 0.05).tolist() == [False, True, False, True, True]
    assert select(probability, 0.9).tolist() == select(probability).tolist()
