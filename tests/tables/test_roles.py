import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from undergraph import InputError
from undergraph.tables import as_table

RNG = np.random.default_rng(1)
ROWS = np.arange(60)
FRAME = pd.DataFrame(RNG.standard_normal((60, 3)), columns=["a", "b", "c"])
DAYS = pd.date_range("2020-01-01", periods=60)
COUNTS = RNG.poisson(6, 60)


@pytest.mark.parametrize(
    ("name", "column", "reason"),
    [
        ("when", DAYS, "dates"),
        ("when", DAYS.strftime("%d.%m.%Y"), "dates"),
        ("when", DAYS.strftime("%d %b %Y"), "dates"),
        ("Date", RNG.permutation(DAYS.strftime("%Y%m%d").astype(int)), "dates"),
        ("Year", RNG.integers(1990, 2000, 60), "dates"),
        ("month", ROWS % 12 + 1, "dates"),
        ("Time (s)", np.cumsum(RNG.exponential(size=60)), "a time index"),
        ("t", np.round(ROWS / 256, 5), "a time index"),
        ("hour", ROWS % 24, "a time index"),
        ("anything", ROWS * 0.1 + 5, "a time index"),
        ("column 1", np.sort(RNG.permutation(200)[:60]), "row numbers"),
        ("anything", ROWS + 1, "row numbers"),
        ("Unnamed: 0", RNG.permutation(200)[:60], "row numbers"),
        ("patientID", RNG.integers(1000, 9999, 60), "identifiers"),
        ("subject", ROWS // 10, "identifiers"),
        ("subject", [*map(str, range(59)), "58a"], "text"),
        ("site", ["north", "south"] * 30, "text"),
        ("code", [f"S{row}" for row in ROWS], "text"),
        ("kind", pd.Categorical(COUNTS), "categories"),
    ],
)
def test_bookkeeping_is_set_aside(name, column, reason):
    table = as_table(FRAME.assign(**{name: column}))
    assert (table.names, table.set_aside) == (("a", "b", "c"), {name: reason})
    if name != "Time (s)":  # Irregular numbers are a clock only in their order.
        assert as_table(FRAME.assign(**{name: column}).sample(frac=1, random_state=0)).set_aside == {name: reason}


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("time", RNG.exponential(size=60)),
        ("reaction time", np.sort(RNG.exponential(size=60))),
        ("T", np.sort(RNG.normal(20, 5, 60))),
        ("NO", COUNTS),
        ("ID1", COUNTS),
        ("Id", RNG.normal(size=60)),
        ("uv index", COUNTS),
        ("day", COUNTS + 1),
        ("run", COUNTS),
        ("step", 1000 * COUNTS + ROWS),
        ("cases", np.cumsum(COUNTS + 1)),
        ("N", np.cumsum(COUNTS + 1)),
        ("rank", RNG.permutation(60)),
        ("treated", ROWS // 30),
        ("patient", ROWS // 30),
        ("dose", ROWS % 20),
        ("constant", np.ones(60)),
    ],
)
def test_measurements_stay(name, column):
    assert as_table(FRAME.assign(**{name: column})).set_aside == {}


def test_wide_counts_lose_no_column():
    assert as_table(np.random.default_rng(0).poisson(2, (12, 50_000))).set_aside == {}


@pytest.mark.parametrize(
    ("name", "aside"),
    [("danube", ["year"]), ("irish-wind", ["year", "month", "day"]), ("eeg", ["segment", "time"]), ("molene", ["time"]),
     ("sp500", []), ("sachs", []), ("chickenpox", []), ("marks", [])],
)  # fmt: skip
def test_public_tables(public_data, name, aside):
    (path,) = public_data(name).glob("data.csv*")
    table, expected = as_table(path), pd.read_csv(path).drop(columns=aside)
    assert list(table.set_aside) == aside and table.names == tuple(expected.columns)
    np.testing.assert_allclose(table.values, expected)


def test_keep_and_drop_override():
    frame = FRAME.assign(dose=ROWS, sex=["f", "m"] * 30, when=DAYS)
    table = as_table(frame, keep=["dose", "sex", "when"], drop="a")
    assert table.names == ("b", "c", "dose", "sex", "when")
    assert_array_equal(table.values[:2, 2:], [[0, 0, 0], [1, 1, 86400]])
    with pytest.raises(InputError, match=r"drop='z' names no column\. The columns are 'a'"):
        as_table(frame, drop="z")
    with pytest.raises(InputError, match="also dropped"):
        as_table(frame, keep="a", drop="a")


def test_a_restarting_clock_makes_segments():
    frame = FRAME.assign(subject=np.repeat(["x", "y"], 30), trial=ROWS // 10 % 3, time=ROWS % 10)
    table = as_table(frame)
    assert_array_equal(table.segments, ROWS // 10)
    assert "6 separate recordings" in table.notices[0]
    assert as_table(frame.assign(time=ROWS)).segments is None
    assert as_table(FRAME.assign(year=2000 + ROWS // 12, month=ROWS % 12 + 1)).segments is None


def test_segments_by_name_or_by_value():
    frame = FRAME.assign(who=np.repeat(["y", "x", "z"], 20))
    merged = frame.assign(who=frame.who.where(ROWS % 20 == 0))
    for data, segments in (
        (frame, "who"),
        (frame, ["who"]),
        (merged, "who"),
        (FRAME, frame.who),
        (FRAME, [*frame.who]),
    ):
        table = as_table(data, segments=segments)
        assert table.names == ("a", "b", "c")
        assert_array_equal(table.segments, ROWS // 20)
    with pytest.raises(InputError, match="59 rows, but the data have 60"):
        as_table(FRAME, segments=ROWS[1:])


def test_covariates_by_name_or_by_value():
    frame = FRAME.assign(age=COUNTS, batch=["p", "q", "r"] * 20)
    expected = np.column_stack([COUNTS, ROWS % 3 == 1, ROWS % 3 == 2])
    for data, covariates in ((frame, ["age", "batch"]), (FRAME, frame[["age", "batch"]]), (FRAME, expected)):
        table = as_table(data, covariates=covariates)
        assert table.names == ("a", "b", "c")
        assert_array_equal(table.covariates, expected)
    with pytest.raises(InputError, match="no finite value in row 3"):
        as_table(FRAME, covariates=np.where(ROWS == 3, np.nan, COUNTS))
    with pytest.raises(InputError, match="60 different labels"):
        as_table(FRAME, covariates=[f"S{row}" for row in ROWS])


def test_a_series_in_another_order_is_matched_by_its_index():
    rng, labels = np.random.default_rng(0), [f"s{row}" for row in range(30)]
    frame = pd.DataFrame(rng.standard_normal((30, 3)), columns=list("abc"), index=labels)
    age, shuffled = pd.Series(rng.standard_normal(30), labels), frame.sort_values("a")
    assert as_table(shuffled, covariates=age).covariates[:, 0].tolist() == age[shuffled.index].tolist()
    assert as_table(shuffled, covariates=age.set_axis(range(100, 130))).covariates[:, 0].tolist() == age.tolist()
    table = as_table(shuffled, segments=frame["b"] > 0)
    assert_array_equal(np.diff(table.segments) != 0, np.diff(table.values[:, 1] > 0))
    numbered = frame.reset_index(drop=True).sort_values("a")
    assert as_table(numbered, covariates=age.to_numpy()).covariates[:, 0].tolist() == age.tolist()
    with pytest.raises(InputError, match="in two ways"):
        as_table(numbered, covariates=age.reset_index(drop=True))


@pytest.mark.parametrize("name", ["ts", "t", "stamp_ms", "epoch"])
def test_an_irregular_unix_clock_is_set_aside(name):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((30, 3)), columns=list("abc"))
    assert as_table(frame.assign(**{name: 1.7e9 + rng.exponential(1, 30).cumsum()})).set_aside == {name: "dates"}
    assert not as_table(frame.assign(**{name: rng.standard_normal(30)})).set_aside


def test_roles_may_name_a_level_of_the_index():
    frame = FRAME.set_axis(pd.MultiIndex.from_product([["x", "y"], range(30)], names=["subject", "t"]))
    table = as_table(frame, segments="subject", covariates=["t"])
    assert_array_equal(table.segments, ROWS // 30)
    assert_array_equal(table.covariates[:, 0], ROWS % 30)


def test_roles_may_name_annotations_of_cells():
    cells = pd.DataFrame({"batch": pd.Categorical(ROWS // 30)}, index=ROWS.astype(str))
    table = as_table(pytest.importorskip("anndata").AnnData(FRAME.to_numpy(), obs=cells), covariates="batch")
    assert_array_equal(table.covariates[:, 0], ROWS // 30)


def test_a_polars_enum_is_ordered():
    pl = pytest.importorskip("polars")
    answers = pl.Series(["low", "high", None, "mid"], dtype=pl.Enum(["low", "mid", "high"]))
    assert_array_equal(as_table(pl.DataFrame({"a": answers, "b": [3.0, 1, 4, 1]})).values[:, 0], [0, 2, np.nan, 1])


def test_row_names_under_a_blank_header_are_no_node_wherever_they_stand(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(40, 3)), columns=list("abc"))
    table[""] = np.sort(rng.choice(200, 40, replace=False))
    table.to_csv(tmp_path / "rows.csv", index=False)
    assert as_table(tmp_path / "rows.csv").names == ("a", "b", "c")
