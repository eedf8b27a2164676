import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal

from undergraph import InputError
from undergraph.tables import as_table
from undergraph.tables.columns import dense
from undergraph.tables.lazy import is_lazy

N = 84
RNG = np.random.default_rng(3)
FRAME = pd.DataFrame(RNG.standard_normal((N, 2)), columns=["a", "b"])


def with_column(cells, **options):
    return as_table(FRAME.assign(q=np.resize(np.array(cells, object), N)), **{"nominal": True} | options)


@pytest.mark.parametrize(
    "scale",
    [
        "Strongly disagree/Disagree/Somewhat disagree/Neither agree nor disagree/Somewhat agree/Agree/Strongly Agree",
        "DISAGREE STRONGLY/DISAGREE/NEUTRAL/AGREE",
        "Very dissatisfied/Dissatisfied/Satisfied/Very satisfied",
        "Extremely unlikely/Unlikely/Likely",
        "Not at all important/Not very important/Slightly important/Moderately important/Very important",
        "Very difficult/Somewhat difficult/Somewhat easy",
        "Not interested/Interested/Very interested",
        "never/rarely/sometimes/often/always",
        "Poor/Fair/Good/Very good/Excellent",
        "Low/Medium/High/Very_High",
        "None/Mild/Severe",
        "low/high",
    ],
)
def test_worded_scales_are_ordinal(scale):
    levels = scale.split("/")
    table = with_column([*levels[::-1], "Don’t know", "N/A"], nominal=False)
    assert table.kinds[2] == "ordinal" and table.levels == {"q": tuple(levels)}
    assert_array_equal(table.values[: len(levels) + 2, 2], [*range(len(levels))[::-1], np.nan, np.nan])


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["5 - Excellent", "3", "1 - Poor", "99 - Refused"], [5, 3, 1, np.nan]),
        (["1=Never", "3=Often", "2=Now and then"], [1, 3, 2]),
        (["0", "3+", 2], [0, 3, 2]),
        (["41.5", "Prefer not to say", "18"], [41.5, np.nan, 18]),
        (["yes", "no", "don't know"], [1, 0, np.nan]),
    ],
)
def test_numbered_answers_are_numbers(cells, numbers):
    assert_array_equal(with_column(cells).values[: len(cells), 2], numbers)


@pytest.mark.parametrize(
    "levels",
    [
        ["1. White", "2. Black", "3. Asian"],
        ["-", "A", "C"],
        ["AA", "Aa", "aa"],
        ["Agree", "Likely", "None"],
    ],
)
def test_other_labels_are_nominal(levels):
    table = with_column([*levels[::-1], "NA"][: 3 if "-" in levels else 4])
    assert table.kinds[2] == "nominal" and table.levels == {"q": tuple(levels)}
    assert_array_equal(table.values[:3, 2], [2, 1, 0])
    assert with_column(levels, nominal=False).names == ("a", "b")


def test_two_labels_are_zero_and_one():
    table = with_column(["male", "Female", "female ", None])
    assert table.kinds[2] == "ordinal" and table.levels == {"q": ("Female", "male")}
    assert_array_equal(table.values[:4, 2], [1, 0, 0, np.nan])


def test_a_word_among_few_numbers_is_a_level_only_if_common():
    assert with_column(["1", "2", "X"]).levels == {"q": ("1", "2", "X")}
    with pytest.raises(InputError, match="'thre' in row 40"):
        with_column([1, 2, 3, 4] * 10 + ["thre"] + [5] * 43)


def test_identifiers_and_free_text_are_no_nodes():
    rng = np.random.default_rng(0)
    rows = np.arange(N)
    frame = FRAME.assign(
        remark=[f"remark {row % 60}" for row in rows], user_id=list("xyz") * 28, subject=list("pqrs") * 21, same="EN"
    )
    table = as_table(frame.assign(site=rng.integers(1, 5, N)), nominal=True)
    assert table.names == ("a", "b", "site") and table.levels == {"site": (1, 2, 3, 4)}


def test_seasons_called_date_are_labels():
    assert (
        as_table(FRAME.assign(Date=["May1_Jun9", "Jun10_Jul4", "Jul5_Sep1"] * 28), nominal=True).kinds[2] == "nominal"
    )


def test_kinds_of_numbers():
    rng = np.random.default_rng(0)
    frame = FRAME.assign(visits=rng.poisson(9, N), rating=rng.integers(1, 6, N), height=rng.integers(150, 200, N))
    assert as_table(frame).kinds == ("continuous", "continuous", "count", "ordinal", "continuous")
    assert as_table(sp.csr_array(frame[["a", "visits"]].to_numpy())).kinds == ("continuous", "count")
    assert as_table(FRAME).kinds is None


def test_kinds_can_be_declared():
    frame = FRAME.assign(size=list("LSM") * 28, code=[30, 10, 20] * 28, id=np.arange(N))
    table = as_table(frame, kinds={"size": list("SML"), "code": "nominal", "a": "count"}, nominal=True)
    assert table.kinds == ("count", "continuous", "ordinal", "nominal")
    assert_array_equal(table.values[:3, 2:], [[2, 2], [0, 0], [1, 1]])
    assert as_table(frame.drop(columns=["a", "b"]), kinds="nominal", nominal=True).kinds == ("nominal", "nominal")
    for kinds, message in (
        ({"size": list("SM")}, "'L', which is not among"),
        ({"size": "ordinal"}, "levels in order"),
        ({"size": "words"}, "A kind is one of"),
        ({"code": "nominal"}, "needs numbers"),
    ):
        with pytest.raises(InputError, match=message):
            as_table(frame, kinds=kinds)


def test_missing_codes_blank_nodes_only():
    frame = FRAME.assign(t=np.arange(N), x=["1.5", "offline", "2.0"] * 28, y=[2.0, -999, 4] * 28, z=list("uvw") * 28)
    table = as_table(frame, missing=["Offline", 2, "-999"], nominal=True)
    assert_array_equal(table.values[:3, 2:].T, [[1.5, np.nan, np.nan], [np.nan, np.nan, 4], [0, 1, 2]])
    assert_array_equal(table.ticks, np.arange(N))
    assert_array_equal(
        as_table(frame, missing={"x": "offline", "y": 2}).values[:3, 2:].T[:, ::2], [[1.5, 2], [np.nan, 4]]
    )


def test_missing_codes_in_every_container(tmp_path):
    rng = np.random.default_rng(0)
    values = rng.integers(0, 4, (N, 3)) * 3
    np.save(tmp_path / "values.npy", values)
    stored, floats = np.load(tmp_path / "values.npy", mmap_mode="r"), values.astype(np.float32)
    for data in (floats, sp.csr_array(values), stored):
        assert_array_equal(dense(as_table(data, missing=9).values[:, 1:]), np.where(values == 9, np.nan, values)[:, 1:])
    assert is_lazy(as_table(stored, missing=9).values) and not np.isnan(floats).any()
