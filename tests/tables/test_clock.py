import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from undergraph import InputError
from undergraph.tables import as_table
from undergraph.tables.clock import order_rows

N = 120
RNG = np.random.default_rng(2)
ROWS = np.arange(N)
FRAME = pd.DataFrame(RNG.standard_normal((N, 3)), columns=["a", "b", "c"])
DAYS = pd.date_range("1999-11-20", periods=N)
HOURS = pd.date_range("2021-12-30", periods=N, freq="h")
MONTHS = pd.date_range("1995-01-01", periods=N, freq="MS")
PANEL = FRAME.assign(date=DAYS[ROWS % 30], who=np.repeat(list("pqrs"), 30))


def stored(frame):
    return frame, frame.iloc[::-1], frame.sample(frac=1, random_state=0)


DAY_SPELLINGS = ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%y", "%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%Y/%m/%d"]
CLOCKS = [
    *({"when": DAYS.strftime(layout)} for layout in [*DAY_SPELLINGS, "%d%b%Y", "%a, %d %b %Y"]),
    *({"when": HOURS.strftime(layout)} for layout in ["%FT%TZ", "%m/%d/%Y %I:%M %p", "%Y/%m/%d %I:%M:%S %p GMT+1"]),
    *({"when": MONTHS.strftime(layout)} for layout in ["%Y-%m", "%b %Y", "%b-%y", "%m/%Y", "%YM%m", "%d/%m/%Y"]),
    {"when": DAYS},
    {"when": DAYS.date},
    {"when": pd.date_range("2021-10-29", periods=N, freq="h", tz="Europe/Paris")},
    {"when": pd.date_range("2021-10-29", periods=N, freq="h", tz="Europe/Paris").astype(str)},
    {"when": pd.bdate_range("2020-01-01", periods=N)},
    {"when": pd.period_range("1990", periods=N, freq="Q")},
    {"when": pd.period_range("1990", periods=N, freq="Q").astype(str)},
    {"when": pd.date_range("2019-01-07", periods=N, freq="7D").strftime("%G-W%V")},
    {"when": HOURS + pd.to_timedelta(RNG.uniform(-40, 40, N), "s")},
    {"date": DAYS.strftime("%Y%m%d").astype(int)},
    {"date": HOURS.strftime("%d/%m/%Y"), "time": HOURS.strftime("%H:%M")},
    {"date": HOURS.normalize(), "hour": HOURS.hour},
    {"year": DAYS.year, "month": DAYS.month, "day": DAYS.day},
    {"year": MONTHS.year % 100, "month": MONTHS.month},
    {"year": 1990 + ROWS // 4, "quarter": ROWS % 4 + 1},
    {"year": MONTHS.year, "month": MONTHS.strftime("%B")},
    {"year": 1900 + ROWS},
    {"t": ROWS / 256},
    {"time": pd.to_timedelta(ROWS, "s")},
    {"ts": 1.7e9 + 60 * ROWS + RNG.integers(-3, 4, N)},
]


@pytest.mark.parametrize("clock", CLOCKS, ids=lambda clock: " ".join(str(cells[50]) for cells in clock.values()))
def test_a_clock_orders_the_rows(clock):
    for frame in stored(FRAME.assign(**clock)):
        table = as_table(frame, nominal=True)
        assert_array_equal(table.values, FRAME)
        assert table.in_time and table.segments is None
        assert_array_equal(table.ticks, ROWS)


@pytest.mark.parametrize("index", [DAYS, DAYS.to_period(), DAYS.strftime("%F"), pd.Index(ROWS, name="time")])
def test_an_index_is_a_clock(index):
    for frame in stored(FRAME.set_axis(index)):
        table = as_table(frame, covariates=frame["a"].to_numpy(), by=frame["b"] > 0)
        assert_array_equal(table.values, FRAME)
        assert_array_equal(table.covariates[:, 0], FRAME["a"])
        assert_array_equal(table.groups, FRAME["b"] > 0)


def test_gaps_show_in_the_ticks():
    rng = np.random.default_rng(0)
    present = np.delete(ROWS, [7, 50, 51, 52])
    table = as_table(FRAME.assign(when=HOURS + pd.to_timedelta(rng.uniform(-9, 9, N), "s")).iloc[present])
    assert_array_equal(table.ticks, present)
    ticks = as_table(FRAME.assign(ts=1.7e9 + 10 * ROWS + rng.uniform(-2, 2, N)).iloc[present]).ticks
    assert_array_equal(np.diff(ticks) > 1, np.diff(present) > 1)


def test_the_option_names_or_denies_a_clock():
    rng = np.random.default_rng(0)
    frame = FRAME.assign(x=np.cumsum(rng.exponential(size=N)), when=DAYS[::-1]).iloc[::-1]
    for time in ("x", frame["x"].to_numpy()):
        table = as_table(frame, time=time)
        assert table.in_time and table.ticks is None
        assert_array_equal(table.values[:, :3], FRAME)
    for time in (True, False):
        table = as_table(frame.iloc[::-1], time=time)
        assert table.in_time is time and table.ticks is None
        assert_array_equal(table.values[:, :3], FRAME)
    assert_array_equal(as_table(FRAME.assign(p=ROWS // 5, q=ROWS % 5).iloc[::-1], time=["p", "q"]).values, FRAME)
    with pytest.raises(InputError, match="a date or a number"):
        as_table(FRAME.assign(x="soon"), time="x")
    with pytest.raises(InputError, match="share their time"):
        as_table(FRAME.assign(x=rng.integers(0, 4, N)), time="x")


def test_an_ambiguous_spelling_is_not_guessed():
    days = pd.DatetimeIndex([f"2020-{month}-{day}" for month in range(1, 11) for day in range(1, 13)])
    frame = FRAME.assign(when=days.strftime("%d/%m/%Y"))
    table = as_table(frame.iloc[::-1])
    assert_array_equal(table.values, FRAME)
    assert "01 January 2020 to 12 October 2020" in table.notices[0]
    with pytest.raises(InputError, match="day or with the month first"):
        as_table(stored(frame)[2])
    assert as_table(stored(frame)[2], time=False).in_time is False


def test_dates_that_cannot_be_read_are_reported():
    table = as_table(FRAME.assign(Datum=[f"1. März {1900 + row}" for row in ROWS]))
    assert table.in_time is None and "could not be read" in table.notices[0]


def test_a_date_of_birth_makes_no_series():
    rng = np.random.default_rng(0)
    frame = FRAME.assign(born=DAYS[0] + pd.to_timedelta(rng.integers(0, 900, N), "D"), town=rng.choice(list("xyz"), N))
    first, *others = (as_table(rows, nominal=True) for rows in stored(frame))
    for table in others:
        assert_array_equal(table.values, first.values)
        assert table.in_time is table.ticks is table.segments is None and "town" in table.names


def test_a_year_of_survey_is_no_clock():
    rng = np.random.default_rng(0)
    frame = FRAME.assign(year=rng.integers(2001, 2005, N), id=ROWS, town=rng.choice(list("xyz"), N))
    table = as_table(frame)
    assert_array_equal(table.values, FRAME)
    assert table.in_time is table.segments is None


def test_a_time_of_day_runs_past_midnight():
    frame = FRAME.assign(when=pd.date_range("2020-01-01 23:00", periods=N, freq="min").strftime("%H:%M"))
    for rows in stored(frame)[:2]:
        assert_array_equal(as_table(rows).values, FRAME)


def test_a_row_without_a_time_stands_apart():
    table = as_table(FRAME.assign(when=DAYS.where(ROWS != 5)))
    assert_array_equal(table.values[-1], FRAME.iloc[5])
    assert_array_equal(np.flatnonzero(np.diff(table.ticks) > 1), [4, N - 2])


@pytest.mark.parametrize(
    "frame",
    [
        PANEL,
        PANEL.set_index(["who", "date"]),
        FRAME.assign(year=1990 + ROWS % 30, firm=ROWS // 30),
        FRAME.assign(time=ROWS % 30, subject=ROWS // 30),
        FRAME.assign(t=ROWS % 30, subject=np.repeat(["x", "y"], 60), trial=ROWS // 30 % 2),
        PANEL.assign(date=PANEL.date + pd.to_timedelta(RNG.uniform(0, 99, N), "s")),
        FRAME.assign(date=DAYS + pd.to_timedelta(ROWS // 30 * 9, "D"), patient_id=ROWS // 30),
    ],
)
def test_subjects_are_found_in_any_order(frame):
    for rows in stored(frame):
        table = as_table(rows, nominal=True)
        assert_array_equal(table.values, FRAME)
        assert_array_equal(table.segments, ROWS // 30)
        assert table.in_time and "4 separate recordings" in table.notices[0]


def test_a_clock_that_starts_again_needs_no_label():
    assert_array_equal(as_table(PANEL.drop(columns="who")).segments, ROWS // 30)


def test_the_factors_of_an_experiment_are_no_subjects():
    frame = FRAME.assign(time=ROWS % 4, dose=np.repeat(list("pqrstu"), 20), diet=np.array(list("vwxyz"))[ROWS // 4 % 5])
    assert as_table(frame, nominal=True).set_aside == {}


def test_recordings_in_a_list_or_a_cube(tmp_path):
    parts = [FRAME.iloc[start : start + 30] for start in range(0, N, 30)]
    paths = [tmp_path / f"{number}.csv" for number in range(4)]
    for part, path in zip(parts, paths, strict=True):
        part.assign(date=DAYS[:30]).reset_index(drop=True).iloc[::-1].to_csv(path)
    turned = [parts[0], *(part[["c", "a", "b"]] for part in parts[1:])]
    cube = FRAME.to_numpy().reshape(4, 30, 3)
    for data in (
        turned,
        dict(enumerate(parts)),
        pd.concat(dict(enumerate(map(pd.DataFrame, cube)))),
        list(cube),
        cube,
        paths,
    ):
        table = as_table(data)
        np.testing.assert_allclose(table.values, FRAME)
        assert_array_equal(table.segments, ROWS // 30)
    with pytest.raises(InputError, match=r"Recordings 1 and 2 .* only one has 'c'"):
        as_table([FRAME, FRAME[["a", "b"]]])


@pytest.mark.parametrize("jitter", [0, 4])
def test_long_format_is_pivoted(jitter):
    rng = np.random.default_rng(0)
    long = FRAME.assign(when=HOURS).melt("when", var_name="what", value_name="x").drop(index=5)
    long["when"] += pd.to_timedelta(rng.uniform(-jitter, jitter, len(long)), "s")
    expected = FRAME.assign(a=FRAME.a.where(ROWS != 5))
    for rows in (*stored(long), long.rename(columns={"x": "value"}).assign(unit=long.what + " per cent")):
        table = as_table(rows, nominal=True)
        assert table.names == ("a", "b", "c") and table.segments is None
        assert_array_equal(table.values, expected)
        assert_array_equal(table.ticks, ROWS)


def test_long_format_with_subjects():
    long = PANEL.melt(["date", "who"])
    for options in ({}, {"segments": "who"}, {"time": "date"}):
        table = as_table(long.iloc[::-1] if not options else long, **options)
        assert_array_equal(table.values, FRAME)
        assert_array_equal(table.segments, ROWS // 30)


def test_a_lazy_array_is_ordered_unread(tmp_path):
    np.save(tmp_path / "rows.npy", FRAME.to_numpy()[::-1])
    table = as_table(np.load(tmp_path / "rows.npy", mmap_mode="r"), time=DAYS[::-1])
    assert not isinstance(table.values, np.ndarray)
    assert_array_equal(table.values[3:9, 1:], FRAME.iloc[3:9, 1:])


def test_clicks_in_one_second_keep_their_order():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"user": np.repeat(["u", "v"], 60), "ts": 1.7e9 + np.cumsum(rng.choice([0, 1, 7, 30], N))})
    order = order_rows(log.iloc[::-1])
    assert_array_equal(order.rows, ROWS[::-1])
    assert_array_equal(order.segments, ROWS // 60)
