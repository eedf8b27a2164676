import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from undergraph import InputError
from undergraph.tables import as_matrix

NAMES = ("flow rate", "b", "c", "d", "total")
MATRIX = np.corrcoef(np.random.default_rng(0).standard_normal((5, 12))).round(3)
FRAME = pd.DataFrame(MATRIX, list(NAMES), list(NAMES))
LOWER = np.tri(5, dtype=bool)
FORMS = {
    "index": FRAME,
    "no labels": FRAME.reset_index(drop=True),
    "label column": FRAME.reset_index(),
    "row numbers": FRAME.reset_index(drop=True).reset_index(),
    "shuffled index": FRAME.iloc[[3, 1, 4, 0, 2]],
    "shuffled label column": FRAME.iloc[::-1].reset_index(),
    "lower": FRAME.where(LOWER),
    "upper": FRAME.where(LOWER.T),
    "zero triangle": FRAME.where(LOWER, 0),
    "other case": FRAME.rename(index=str.upper),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_a_matrix(form, tmp_path):
    frame = FORMS[form]
    frame.to_csv(tmp_path / "matrix.csv", index=not isinstance(frame.index, pd.RangeIndex))
    for data in (frame, tmp_path / "matrix.csv"):
        matrix, names = as_matrix(data)
        assert names == NAMES
        assert_allclose(matrix, MATRIX)


def lines(delimiter, *, header=True, labels=True, ragged=False, names=("a", "b", "c", "d", "e")):
    rows = [[names[row]] * labels + [*map(str, MATRIX[row, : row + 1 if ragged else 5])] for row in range(5)]
    return "\n".join(delimiter.join(row) for row in [[""] * labels + list(names)] * header + rows)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (lines(",", ragged=True), "abcde"),
        (lines("\t", ragged=True), "abcde"),
        (lines(" ", ragged=True, header=False, labels=False), range(5)),
        (lines(",", ragged=True, header=False), "abcde"),
        (lines(",", header=False), "abcde"),
        (lines(" ", header=False, labels=False), range(5)),
        (lines("\t")[1:], "abcde"),
        (lines(",", names="01234"), "01234"),
        (lines(",", names="01234", labels=False), "01234"),
        (lines(",", names=("17", "5", "230", "8", "41")), ("17", "5", "230", "8", "41")),
        ("Correlations\n\n" + lines(";").replace(".", ",") + "\n\nn = 12", "abcde"),
    ],
)
def test_matrices_as_text(text, names, tmp_path):
    (tmp_path / "matrix.txt").write_text(text)
    matrix, found = as_matrix(tmp_path / "matrix.txt")
    assert found == tuple(names)
    assert_allclose(matrix, MATRIX)


def test_rounding_is_averaged_and_more_is_refused():
    rounded = MATRIX.round(2)
    rounded[0, 1] = (rounded[0, 1] + 0.01).round(2)
    matrix, _ = as_matrix(rounded)
    assert matrix[0, 1] == matrix[1, 0] == pytest.approx(rounded[0, 1] - 0.005)
    rounded[0, 1] += 0.05
    with pytest.raises(InputError, match="not symmetric: row 0, column 1"):
        as_matrix(rounded)


def test_small_units_hide_no_asymmetry():
    units = np.array([1e-6, 1e-6, 1, 1e3, 1e6])
    matrix = MATRIX * np.outer(units, units)
    matrix[0, 1] *= -1
    with pytest.raises(InputError, match="not symmetric"):
        as_matrix(matrix)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (FRAME.iloc[:4], "4 rows and 5 columns"),
        (FRAME.rename(index={"b": "x"}), "no column is called 'x'"),
        (FRAME.mask(np.eye(5, dtype=bool)), "no value in row 'flow rate', column 'flow rate'"),
        (FRAME.replace(MATRIX[1, 2], np.inf), "infinity in row 'b', column 'c'"),
        (FRAME.mask(MATRIX[1, 2] == FRAME, "n.s."), "'n.s.' in row 'c'.*Correct that entry"),
        (sp.eye_array(100_000), "100,000 rows"),
    ],
)
def test_refusals(data, message):
    with pytest.raises(InputError, match=message):
        as_matrix(data)
