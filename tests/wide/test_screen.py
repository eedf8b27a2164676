import os
import subprocess
import sys

import numpy as np
import pytest

from tests.wide.planted import correlation_of, counts, pair_set
from undergraph.problem import Options
from undergraph.simulate import markov
from undergraph.wide import bits, partners, screen
from undergraph.wide.markov import fit_markov
from undergraph.wide.screen import strongest_pairs


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(partners, "tile_side", lambda width: 97)
    monkeypatch.setattr(bits, "_BITS_PER_TASK", 2**25)


@pytest.fixture
def bit_screen(monkeypatch):
    monkeypatch.setattr(screen, "_EXACT_OPERATIONS", 0)


@pytest.fixture(scope="module")
def grid():
    case = markov.race("grid", n_nodes=1600, n_samples=1000, rng=3)
    return case, correlation_of(case.samples)


@pytest.mark.parametrize(("n_nodes", "k", "floor"), [(2, 10, 0.0), (300, 1, 0.0), (300, 10, 0.0), (300, 10, 0.3)])
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_exact_screen_matches_sorting_all_correlations(small_tiles, n_nodes, k, floor, n_jobs):
    factor = correlation_of(markov.wide("tree", n_nodes=n_nodes, n_samples=60).samples).factor
    sizes = np.abs(factor @ factor.T - np.eye(n_nodes))
    np.fill_diagonal(sizes, 0)
    expected = [(i, j) for i in range(n_nodes) for j in np.argsort(-sizes[i])[:k] if sizes[i, j] > floor]
    screened = strongest_pairs(factor, Options(n_jobs=n_jobs), k=k, floor=floor)
    assert screened.recall is None
    assert screened.pairs.tolist() == sorted(map(list, pair_set(np.array(expected))))


@pytest.mark.parametrize("width", [40, 333])
def test_bit_screen_lists_exactly_the_pairs_whose_sign_score_reaches_the_cut(small_tiles, width):
    factor = correlation_of(markov.wide("tree", n_nodes=403, n_samples=width).samples).factor
    first, second = np.triu_indices(403, 1)
    codes = bits.encode(factor, np.arange(403), 0).bytes.astype(float)
    signs, large = np.where(codes > 0, 1.0, -1.0), np.abs(codes) >= bits._LARGE
    scores = (np.abs((signs * large) @ signs.T) / np.sqrt(large.sum(axis=1))[:, None])[first, second]
    np.testing.assert_allclose(bits.sign_scores(factor, first[:500], second[:500], 0), scores[:500])

    nodes, others, values = bits.bit_partners(factor, np.arange(403), Options(n_jobs=2), 2.71, 402, 0.0).found()
    assert pair_set(np.column_stack([nodes, others])) == pair_set(np.column_stack([first, second])[scores >= 2.71])
    assert np.abs(values - np.vecdot(factor[nodes], factor[others])).max() < 0.1 / np.sqrt(width)


def test_bit_screen_finds_the_graph_and_reports_its_recall(grid, bit_screen):
    case, correlation = grid
    estimate = fit_markov(correlation, Options())
    assert "sign-bit" in estimate.route
    assert counts(estimate, case).f1 > 0.995
    assert 0.985 < estimate.details["screen_recall"] <= 1


def test_reported_recall_falls_with_the_true_recall(grid, bit_screen, monkeypatch):
    case, correlation = grid
    monkeypatch.setattr(screen, "_choose_cut", lambda *arguments: 5.5)
    screened, truth = strongest_pairs(correlation.factor, Options()), pair_set(np.argwhere(case.adjacency.toarray()))
    assert screened.recall < 0.8
    assert screened.recall == pytest.approx(len(truth & pair_set(screened.pairs)) / len(truth), abs=0.05)


def test_bit_screen_ignores_column_order(grid, bit_screen, small_tiles):
    factor, order = grid[1].factor, np.random.default_rng(0).permutation(1600)
    plain, shuffled = (strongest_pairs(rows, Options(), floor=0.08) for rows in (factor, factor[order]))
    assert plain.recall is not None
    assert pair_set(plain.pairs) == pair_set(order[shuffled.pairs])


def test_exact_screen_stays_when_nearly_every_pair_passes_the_sign_test(bit_screen):
    rng = np.random.default_rng(0)
    factor = correlation_of(rng.standard_normal((200, 500)) + rng.standard_normal((200, 1))).factor
    assert strongest_pairs(factor, Options()).recall is None


def test_vector_loops_run_on_a_processor_without_extensions(tmp_path):
    script = """if True:
        import numpy as np
        from numba import njit
        from undergraph.wide.vectors import add_planes, combination_dot, row_dot, sign_after_adding

        @njit
        def run(flags, counter, planes, positions, matrix, members, weights):
            add_planes(counter, planes, positions, 0, 0, 96)
            sign_after_adding(flags, counter, -48)
            return row_dot(matrix, 0, matrix, 1), combination_dot(matrix, members, weights, (0, 1), (2, 1))

        rng = np.random.default_rng(0)
        planes, positions = rng.integers(2**64, size=(200, 8), dtype=np.uint64), rng.integers(200, size=(1, 96))
        matrix, weights = rng.integers(-99, 99, (3, 128), dtype=np.int16), np.array([[1.0, -2.0], [3.0, 0.0]])
        flags, counter, members = np.zeros(8, np.uint64), np.zeros((8, 8), np.uint64), np.int32([[0, 1], [2, 0]])
        dot, both = run(flags, counter, planes, np.uint32(positions), matrix, members, weights)
        counts = np.unpackbits(planes[positions[0]].view(np.uint8), axis=1).sum(axis=0)
        assert (np.unpackbits(flags.view(np.uint8)) == (counts < 48)).all()
        x, y, z = matrix.astype(int)
        assert dot == x @ y and both == (x - 2 * y) @ (3 * z)
    """
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    finished = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
