import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from undergraph import InputError
from undergraph.tables import as_table
from undergraph.tables.columns import dense
from undergraph.tables.lazy import LazyView, is_lazy

VALUES = np.random.default_rng(0).standard_normal((40, 4))
NAMES = ("a", "b", "c", "d")
FRAME = pd.DataFrame(VALUES, columns=list(NAMES))


@pytest.mark.parametrize(
    "data",
    [FRAME, FRAME.to_dict("list"), FRAME.to_dict("records"), FRAME.to_records(index=False), FRAME.astype(object)],
)
def test_named_containers(data):
    table = as_table(data)
    assert table.names == NAMES
    assert_array_equal(table.values, VALUES)


@pytest.mark.parametrize("data", [VALUES, VALUES.tolist(), sp.coo_matrix(VALUES), VALUES.astype(str)])
def test_unnamed_containers(data):
    table = as_table(data)
    assert table.names == (0, 1, 2, 3)
    assert_array_equal(dense(table.values), VALUES)


def test_polars_and_anndata():
    polars, anndata = pytest.importorskip("polars"), pytest.importorskip("anndata")
    frame = polars.DataFrame({"site": ["x", "y"] * 20, **FRAME.to_dict("list"), "wet": [True, None] * 20})
    table = as_table(frame)
    assert (table.names, table.set_aside) == ((*NAMES, "wet"), {"site": "text"})
    assert_array_equal(table.values[:2, 4], [1, np.nan])
    assert_array_equal(as_table(frame.select(NAMES).lazy()).values, VALUES)
    cells = as_table(anndata.AnnData(sp.csr_matrix(VALUES), var=pd.DataFrame(index=list(NAMES))))
    assert cells.names == NAMES and sp.issparse(cells.values)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_clean_data_are_not_copied(dtype):
    values = VALUES.astype(dtype)
    for data in (values, pd.DataFrame(values, columns=list(NAMES), copy=False)):
        assert np.shares_memory(as_table(data).values, values)
    assert np.shares_memory(as_table(values, drop=0).values, values)


def test_float32_stays_unless_a_whole_number_needs_more():
    frame = FRAME.astype(np.float32)
    assert as_table(frame.assign(id=range(40), sex=["f", "m"] * 20), nominal=True).values.dtype == np.float32
    assert as_table(frame.assign(big=10**9 + np.arange(40) % 7 * 3 % 5)).values[1, 4] == 10**9 + 3


def stored(kind, folder):
    if kind == "memmap":
        np.save(folder / "values.npy", VALUES)
        return np.load(folder / "values.npy", mmap_mode="r")
    if kind == "zarr":
        return pytest.importorskip("zarr").create_array({}, data=VALUES, chunks=(40, 2))
    return pytest.importorskip("dask.array").from_array(VALUES, chunks=(40, 2))


@pytest.mark.parametrize("kind", ["memmap", "zarr", "dask"])
def test_lazy_arrays_stay_lazy(kind, tmp_path):
    data = stored(kind, tmp_path)
    assert as_table(data).values is data
    table = as_table(data, covariates=1)
    assert is_lazy(table.values) and table.names == (0, 2, 3)
    assert_array_equal(np.asarray(table.values[5:9, 1:]), VALUES[5:9, 2:])
    assert_array_equal(table.covariates[:, 0], VALUES[:, 1])


@pytest.mark.parametrize("rows", [slice(1, 3), np.array([0, 2]), 1])
@pytest.mark.parametrize("columns", [slice(None), slice(1, 2), np.array([2, 0])])
def test_a_lazy_view_indexes_like_its_array(rows, columns):
    chosen = np.array([0, 2, 3])
    for view, array in ((LazyView(VALUES, chosen), VALUES), (LazyView(VALUES, chosen, transposed=True), VALUES.T)):
        assert_array_equal(view[rows, columns], array[:, chosen][:, columns][rows])


def test_nullable_boolean_ordinal_and_masked_cells():
    frame = pd.DataFrame(
        {
            "whole": pd.array([3, None, 1], "Int64"),
            "flag": pd.array([True, False, None], "boolean"),
            "answer": pd.Categorical(["high", None, "low"], ["low", "high"], ordered=True),
            "text": ["1.5", " n/a", "-"],
            "wait": pd.to_timedelta([2, 1, None], "min"),
        }
    )
    nan = np.nan
    assert_array_equal(
        as_table(frame).values.T, [[3, nan, 1], [1, 0, nan], [1, nan, 0], [1.5, nan, nan], [120, 60, nan]]
    )
    assert_array_equal(as_table(np.ma.masked_equal([[1, 2], [3, 9]], 9)).values, [[1, 2], [3, nan]])


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234.5", "(2.5)", "3.5-", "−4"], [1234.5, -2.5, -3.5, -4]),
        (["1.234,5", "1\xa0000", "0,5", "1.000"], [1234.5, 1000, 0.5, 1000]),
        (["$1,200.50", "12%", "１２", "1.5D+02"], [1200.5, 0.12, 12, 150]),
        (["12 kg", "3.5 kg", "NA", "7kg"], [12, 3.5, np.nan, 7]),
        (["yes", "No", "YES", ""], [1, 0, 1, np.nan]),
    ],
)
def test_spellings_of_numbers(cells, numbers):
    assert_allclose(as_table({"a": cells, "b": [1.0, 4, 2, 3]}).values[:, 0], numbers)


@pytest.mark.parametrize("cell", [np.inf, "-inf", "offline", "<0.5", "#DIV/0!"])
def test_a_bad_cell_is_named_and_the_remedy_works(cell):
    frame = FRAME.astype({"c": type(cell) if isinstance(cell, float) else object})
    frame.loc[12, "c"] = cell
    with pytest.raises(InputError, match=r"Column 'c' holds .* in row 12\b.*drop='c'"):
        as_table(frame)
    assert as_table(frame, drop="c").names == ("a", "b", "d")


@pytest.mark.parametrize("container", [np.ascontiguousarray, np.asfortranarray, sp.csr_array])
def test_infinity_is_located_in_every_layout(container):
    values = VALUES.copy()
    values[7, 2] = -np.inf
    with pytest.raises(InputError, match="Column 2 holds infinity in row 7"):
        as_table(container(values))


def test_a_column_of_mostly_one_word_is_still_a_measurement():
    with pytest.raises(InputError, match="'<LOD'"):
        as_table(FRAME.assign(lead=["<LOD"] * 30 + [f"{x:.2f}" for x in VALUES[:10, 0]]))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (VALUES[:, 0], "shape"),
        (VALUES.reshape(2, 2, 10, 4), "shape"),
        (None, "single object"),
        ([[1, 2], [3]], "Row 1 has 1 cells"),
        ({"a": [1, 2], "b": [1]}, "one length"),
        (VALUES * 1j, "Complex"),
        (FRAME.iloc[:0], "empty"),
        (FRAME.assign(e=[[1]] * 40), "lists"),
        ({"name": ["x", "y"], "a": [1, 2]}, "'name' \\(text\\)"),
        ({"a": ["1,234", "2,500"], "b": [1, 2]}, "decimals or thousands"),
    ],
)
def test_refusals(data, message):
    with pytest.raises(InputError, match=message):
        as_table(data)


def test_repeated_names_are_told_apart():
    table = as_table(pd.DataFrame(VALUES, columns=["a", "a", "a (2)", "a"]))
    assert table.names == ("a", "a (3)", "a (2)", "a (4)")
    assert "renamed" in table.notices[0]


def test_arrow_batches_and_raw_counts_keep_their_names():
    arrow, anndata = pytest.importorskip("pyarrow"), pytest.importorskip("anndata")
    cells = anndata.AnnData(FRAME.set_axis(FRAME.index.astype(str)))
    cells.raw = cells
    for data in (arrow.RecordBatch.from_pandas(FRAME), cells.raw):
        assert as_table(data).names == NAMES
        assert_array_equal(as_table(data).values, VALUES)


def test_a_column_named_none_and_huge_cells():
    frame = FRAME.set_axis(pd.Index([None, "b", "time", "id"], object), axis=1)
    frame.iloc[:2] = [[1e308], [-1e308]]
    assert as_table(frame).names == (None, "b", "time", "id")
    assert as_table(frame, drop=[None]).set_aside == {None: "dropped on request"}
    with pytest.raises(InputError, match="'e' holds infinity in row 0"):
        as_table(FRAME.assign(e=pd.Series([10**400] + [1] * 39, dtype=object)))
