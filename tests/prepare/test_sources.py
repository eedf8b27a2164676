"""Where the numbers come from: arrays of every kind, tiny tables, and covariance matrices."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

import undergraph as ug
from undergraph.prepare import prepare, prepare_covariance, storage
from undergraph.simulate import mess


def stored(kind, table, folder):
    if kind == "memmap":
        np.save(folder / "table.npy", table)
        return np.load(folder / "table.npy", mmap_mode="r")
    if kind == "zarr":
        array = pytest.importorskip("zarr").create_array(folder / "z", shape=table.shape, chunks=(70, 300), dtype="f8")
        array[:] = table
        return array
    if kind == "dask":
        return pytest.importorskip("dask.array").from_array(table, chunks=(170, 300))
    return sp.csr_array(table) if kind == "sparse" else np.asfortranarray(table)


@pytest.mark.parametrize("kind", ["memmap", "zarr", "dask", "sparse", "fortran"])
def test_every_source_gives_the_same_fit(chain, kind, tmp_path):
    table = chain.samples + 1e9 * (np.arange(chain.size) == 3)
    expected = ug.fit(table).adjacency.toarray()
    np.testing.assert_allclose(ug.fit(stored(kind, table, tmp_path)).adjacency.toarray(), expected, atol=1e-6)


@pytest.mark.parametrize("kind", ["memmap", "zarr", "dask"])
def test_infinity_in_a_lazy_array_is_refused_by_its_cell(chain, kind, tmp_path):
    chain.samples[321, 6] = -np.inf
    with pytest.raises(ug.InputError, match="Column 6 holds -inf in row 321"):
        ug.fit(stored(kind, chain.samples, tmp_path))


def test_the_callers_array_is_not_changed(chain):
    table = np.asfortranarray(mess.outliers(mess.prices(chain.samples, chain.rng), chain.rng), np.float32)
    before = table.copy()
    ug.fit(table)
    np.testing.assert_array_equal(table, before)


def test_the_number_of_threads_does_not_matter():
    table = mess.spoil(ug.simulate.markov.race(n_nodes=1200, n_samples=400), "heavy-rows", "autocorrelated").samples
    one, two = (prepare(table, range(1200), n_jobs=n_jobs).correlation.factor for n_jobs in (1, 2))
    np.testing.assert_array_equal(one, two)


def test_precision_is_in_the_datas_units(chain):
    units = 10 ** chain.rng.uniform(-3, 3, chain.size)
    diagonal = ug.fit(chain.samples * units).precision.diagonal() * units**2
    np.testing.assert_allclose(diagonal[1:-1], (1 + 0.36) / (1 - 0.36), rtol=0.3)


@pytest.mark.parametrize("source", [np.asarray, sp.csc_array])
def test_a_copy_that_does_not_fit_goes_to_disk(source, monkeypatch):
    table = np.random.default_rng(0).standard_normal((300, 20_000), dtype=np.float32)
    expected, given = prepare(table, range(20_000)).correlation.factor, source(table)
    monkeypatch.setattr(storage, "ALWAYS_IN_MEMORY", 2**20)
    monkeypatch.setattr(storage, "free_memory", lambda: 2**20 if source is np.asarray else 2**40)
    tracemalloc.start()
    factor = prepare(given, range(20_000)).correlation.factor
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.75 * table.nbytes
    np.testing.assert_array_equal(factor, expected)


def test_a_table_too_large_for_the_disk_is_refused_at_once():
    huge = np.broadcast_to(np.float32(1), (10**9, 10**6))
    with pytest.raises(ug.InputError, match="TMPDIR"):
        prepare(huge, range(10**6))


def test_tall_data_give_the_matrix_and_wide_data_the_factor():
    table = np.random.default_rng(0).standard_normal((1800, 600))
    tall, wide = (prepare(rows, range(600)).correlation for rows in (table, table[:100]))
    assert tall.factor.shape == (600, 600)
    assert "matrix" not in vars(wide)
    np.testing.assert_allclose(tall.matrix, np.corrcoef(table.T), atol=1e-6)
    np.testing.assert_allclose(wide.matrix, np.corrcoef(table[:100].T), atol=1e-5)


@pytest.mark.parametrize("shape", [(20, 40), (10, 2), (3, 3)])
def test_few_rows_work_and_say_how_little_they_show(shape):
    recovery = ug.fit(np.random.default_rng(0).standard_normal(shape))
    assert len(recovery.nodes) == shape[1]
    assert any(f"{shape[0]} rows can show little" in notice for notice in recovery.diagnostics.notices)


def test_two_rows_are_refused():
    with pytest.raises(ug.InputError, match="at least 3"):
        prepare(np.eye(2, 5), range(5))


def test_a_symmetric_matrix_is_not_samples_nor_the_reverse(chain):
    with pytest.raises(ug.InputError, match="fit_covariance"):
        ug.fit(np.cov(chain.samples.T))
    with pytest.raises(ug.InputError, match="samples"):
        ug.fit_covariance(chain.samples, 500)


def test_a_covariance_sets_aside_what_the_samples_would(narrow_chain):
    x = narrow_chain.samples
    table = narrow_chain.beside(np.zeros(500), -2 * x[:, 0], x[:, 1] + x[:, 5])
    recovery = ug.fit_covariance(np.cov(table.T), 500)
    assert recovery.diagnostics.set_aside == ug.fit(table).diagnostics.set_aside
    assert recovery.adjacency[0, 9] == -1
    assert len(recovery.diagnostics.set_aside) == 3
    assert narrow_chain.errors(recovery) == 0


def test_the_covariance_of_centred_rows_keeps_every_column(narrow_chain):
    x = narrow_chain.samples
    assert narrow_chain.errors(ug.fit_covariance(np.cov(x.T - x.mean(axis=1)), 500)) == 0


def test_a_negative_eigenvalue_is_refused_by_its_value():
    with pytest.raises(ug.InputError, match=r"negative eigenvalue -0\.8 "):
        ug.fit_covariance(np.array([[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]]), 100)


@pytest.mark.parametrize("digits", [2, 4])
def test_a_negative_eigenvalue_from_printing_is_repaired(digits):
    exact = np.corrcoef(np.random.default_rng(0).standard_normal((40, 20)))
    assert np.linalg.eigvalsh(exact.round(digits))[0] < -1e-5
    prepared = prepare_covariance(exact.round(digits), range(40), 20)
    assert np.linalg.eigvalsh(prepared.correlation.matrix)[0] > 0
    np.testing.assert_allclose(prepared.correlation.matrix, exact, atol=5 * 10.0**-digits)


@pytest.mark.parametrize("n_samples", [0, 2, -5, "500", None, True, float("nan"), float("inf")])
def test_n_samples_must_be_a_count(n_samples):
    with pytest.raises(ug.InputError, match="n_samples"):
        ug.fit_covariance(np.eye(3), n_samples)


def test_n_samples_equal_to_the_columns_is_questioned():
    notices = ug.fit_covariance(np.eye(8), 8).diagnostics.notices
    assert any("n_samples is 8, the same as the number of columns" in notice for notice in notices)
    assert any("No edge was found" in notice for notice in notices)


def test_n_samples_beyond_the_rank_is_refused():
    with pytest.raises(ug.InputError, match="from 20 rows"):
        ug.fit_covariance(np.cov(np.random.default_rng(0).standard_normal((40, 20))), 500)
