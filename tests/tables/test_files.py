import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import mmwrite

from undergraph import InputError
from undergraph.tables import as_table, formats, read_table, text
from undergraph.tables.columns import dense
from undergraph.tables.lazy import is_lazy

NAMES = ("Größe", "Température °C", "flow", "level")
VALUES = (np.random.default_rng(0).standard_normal((30, 4)) * [1, 10, 3000, 1]).round(2)
FRAME = pd.DataFrame(VALUES, columns=list(NAMES))
DATED = FRAME.set_index(pd.date_range("2020-01-01", periods=30, name="date"))
CLEAN = FRAME.to_csv(index=False)
HEADER, BODY = CLEAN.split("\n", 1)
SUMS = ",".join(f"{total:.2f}" for total in VALUES.sum(axis=0))
GROUPED = FRAME.map("{:,.2f}".format)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


def zipped(content):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("table.csv", content)
    return stream.getvalue()


SAME = {
    "clean": CLEAN,
    **{encoding: CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")},
    "gzip": gzip.compress(CLEAN.encode()),
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "double spaced": CLEAN.replace("\n", "\r\r\n"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "spaces": FRAME.to_csv(sep=" ", index=False),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": FRAME.to_csv(decimal=",", index=False),
    "thousands commas": GROUPED.to_csv(index=False),
    "thousands points": GROUPED.to_csv(sep=";", index=False).translate(str.maketrans(",.", ".,")),
    "index": FRAME.to_csv(),
    "index of R": FRAME.to_csv(index_label=False),
    "dates": DATED.to_csv(),
    "title": "River survey, spring 2020\n\n" + CLEAN,
    "padded title": "River survey,,,\n,,,\n" + CLEAN,
    "details": "Exported by:,Gauge\nRows:,30\n\n" + CLEAN,
    "comments": "# made on 2020-01-01, at noon, by a logger\n# version 2\n" + CLEAN,
    "long preamble": "# a note on the survey\n" * 300 + CLEAN,
    "long details": "Setting: high\n" * 60 + CLEAN,
    "semicolons in a text": FRAME.assign(taxon="a;b;c;d;e;f;g").to_csv(index=False),
    "commented header": "# " + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "code fence": f"```csv\n{CLEAN}```",
    "group names": "air,,water,\n" + CLEAN,
    "repeated group names": "air,air,water,water\n" + CLEAN,
    "units": f"{HEADER}\ncm,°C,m3/s,m\n{BODY}",
    "gap below the header": f"{HEADER}\n\n{BODY}",
    "margins": ",,,,,\n" + "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "filler below": CLEAN + ",,,\n" * 300,
    "files joined end to end": CLEAN.replace(BODY.splitlines()[9], HEADER + "\n" + BODY.splitlines()[9]),
    "footer": CLEAN + "\nSource: the agency, 2020\nRows:,30\n",
    "labelled totals": DATED.to_csv() + f"Total,{SUMS}\nMean,0,1,2,3\n",
    "totals in another language": FRAME.to_csv() + f"Yhteensä,{SUMS}\n",
    "unlabelled totals": CLEAN + SUMS,
    "totals on top": f"{HEADER}\n{SUMS}\n{BODY}",
    "subtotal": DATED.to_csv().replace("2020-01-11", "Subtotal,1,2,3,4\n2020-01-11"),
    "notes with line breaks": FRAME.assign(note='a 5" pipe,\nbent').to_csv(index=False),
}


@pytest.mark.parametrize("form", SAME)
def test_a_file_gives_the_clean_result(form, saved):
    table = as_table(saved(SAME[form]))
    assert table.names == NAMES
    assert_array_equal(table.values, VALUES)


@pytest.mark.parametrize(
    "content",
    [BODY, "A title\n\n" + BODY, BODY.replace(",", ";").replace(".", ","), FRAME.to_string(header=False, index=False)],
)
def test_no_header(content, saved):
    table = as_table(saved(content))
    assert table.names == (0, 1, 2, 3) and "No header" in table.notices[0]
    assert_array_equal(table.values, VALUES)


@pytest.mark.parametrize("names", [range(4), [2001, 2002, 2003, 2004], [22016001, 29021001, 22092001, 56007001]])
@pytest.mark.parametrize("frame", [FRAME, DATED])
@pytest.mark.parametrize("index", [False, True])
def test_numbers_as_names(names, frame, index, saved):
    table = as_table(saved(frame.set_axis(names, axis=1).to_csv(index=index)))
    assert table.names == tuple(map(str, names))
    assert_array_equal(table.values, VALUES)


@pytest.mark.parametrize("width", [2, 3, 8, 60])
def test_a_first_row_of_counts_is_not_a_header(width, saved):
    rng = np.random.default_rng(width)
    for mean in (2, 10, 100) * 4:
        counts = rng.poisson(mean, (25, width))
        assert_array_equal(as_table(saved(pd.DataFrame(counts).to_csv(header=False, index=False))).values, counts)


def test_station_numbers_above_counts(saved):
    counts = pd.DataFrame(np.random.default_rng(0).poisson(500, (50, 4)), columns=["101", "317", "205", "850"])
    assert as_table(saved(counts.to_csv(index=False))).names == tuple(counts)


@pytest.mark.parametrize(
    "header", ["Report,2024\nflow,level", "Author,Me\nVersion,2\nflow,level", "flow,level\nl/s,cm"]
)
def test_a_narrow_table_below_a_title(header, saved):
    assert as_table(saved(header + "\n1.5,2\n2.5,1\n0.5,7\n")).names == ("flow", "level")


def test_the_header_can_be_named(saved):
    assert read_table(saved("7,3\n1,2\n5,4\n9,9\n"), header_row=1).names == ("7", "3")
    assert read_table(saved("0,1\n1.5,2.5\n3.5,0.5\n2.5,1.5\n"), header_row=0).n_rows == 4
    assert read_table(saved("a,b\nc,d\n1,2\n"), header_row=2).names == ("c", "d")


def test_missed_samples_stay_as_gaps_and_sparse_rows_stay_too(saved):
    values = VALUES.copy()
    values[[5, 6]] = values[0, 1:] = values[-1, :3] = np.nan
    for missing in ("", "NA"):
        table = as_table(saved(pd.DataFrame(values, columns=list(NAMES)).to_csv(index=False, na_rep=missing)))
        assert_array_equal(table.values, values)


def test_odd_cells_far_down_a_file(saved):
    values = np.tile(VALUES, (300, 1))
    frame = pd.DataFrame(values, columns=list(NAMES)).assign(note="two\nlines").astype({"flow": object})
    frame.loc[8000, "flow"] = f"({-values[8000, 2]})" if values[8000, 2] < 0 else f"${values[8000, 2]}"
    assert_array_equal(as_table(saved(frame.to_csv(index=False))).values, values)
    frame.loc[7000, "flow"] = "dry"
    with pytest.raises(InputError, match="'dry' in row 7002"):
        as_table(saved(frame.to_csv(index=False)))


def test_an_ambiguous_number_needs_the_option(saved):
    path = saved("a;b\n1.234;987\n12.500;1.002\n655;20\n")
    with pytest.raises(InputError, match=r"1\.234 may have decimals"):
        as_table(path)
    assert as_table(read_table(path, decimal=",")).values[0, 0] == 1234
    assert as_table(read_table(path, decimal=".")).values[0, 0] == 1.234


def with_row(row, at=5):
    rows = CLEAN.splitlines()
    return "\n".join([*rows[: at - 1], row, *rows[at - 1 :]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (FRAME.to_json(), "JSON"),
        (CLEAN.replace(",", ":"), "delimiter="),
        (HEADER, "no rows of data"),
        (with_row("1,2,3"), "Row 5 has 3 cells"),
        (with_row("1,2,3,4,5"), "Row 5 has 5 cells, but the header has 4"),
        (with_row("1,2,3,4,5").split("\n", 1)[1], "Row 4 has 5 cells"),
        (with_row("1,2,dry,4", at=2), "'dry' in row 2"),
        (with_row("dry,2,3,4", at=32), "'dry' in row 32"),
        (with_row('1,"2,3,4'), "quotation mark in row 5"),
        (CLEAN.replace(".", ","), "cells, but the header has 4"),
        (gzip.compress(CLEAN.encode())[:-30], "Cannot read"),
        (bytes(range(256)) * 9, "not text"),
        (b"PK\x03\x04 and no more", "Cannot read"),
    ],
)
def test_refusals(content, message, saved):
    with pytest.raises(InputError, match=message):
        as_table(saved(content))


@pytest.mark.parametrize("name", ["table.npy", "table.npz", "table.parquet", "table.h5ad", "table.xlsx", "table.zip"])
def test_damaged_and_absent_files(name, saved, tmp_path):
    for path in (saved(b"\x01\x02\x00 damaged", name), tmp_path / f"no {name}", tmp_path):
        with pytest.raises(InputError):
            as_table(path)


def test_the_size_limit_holds_after_decompression(saved, monkeypatch):
    monkeypatch.setattr(text, "MOST_BYTES", 5000)
    for content in (CLEAN * 20, gzip.compress(CLEAN.encode() * 20)):
        with pytest.raises(InputError, match="may hold"):
            as_table(saved(content))


def test_mangled_files_raise_only_input_errors(saved):
    rng, read = np.random.default_rng(0), 0
    texts = [content for content in SAME.values() if isinstance(content, str)]
    for _ in range(150):
        characters = list("\n".join(texts[rng.integers(len(texts))].split("\n")[: rng.integers(1, 12)]))
        for place in rng.integers(len(characters), size=rng.integers(4)):
            characters[place] = rng.choice([*'",;\t\n #-x', "", "\n\n"])
        try:
            read += len(as_table(read_table(saved("".join(characters)), transpose=rng.random() < 0.2)).names) > 0
        except InputError as error:
            assert str(error).endswith(".")
    assert read > 20


def test_spreadsheets(tmp_path):
    pytest.importorskip("openpyxl")
    path = tmp_path / "book.XLSX"
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame(["A survey"]).to_excel(book, sheet_name="About", header=False, index=False)
        DATED.to_excel(book, sheet_name="Spring", startrow=2, startcol=1)
    table = as_table(path)
    assert (table.names, table.set_aside) == (NAMES, {"date": "dates"})
    assert_array_equal(table.values, VALUES)
    with pd.ExcelWriter(path, engine="openpyxl", mode="a") as book:
        (2 * FRAME).to_excel(book, sheet_name="Autumn")
    with pytest.raises(InputError, match="several sheets"):
        as_table(path)
    assert_allclose(as_table(read_table(path, sheet="Autumn")).values, 2 * VALUES)


def test_numbers_typed_as_text_beside_stored_ones(tmp_path):
    pytest.importorskip("openpyxl")
    pd.DataFrame({"a": ["1.841", "384"], "b": ["0,5", "2,25"], "c": [1.841, 2.0]}).to_excel(tmp_path / "a.xlsx")
    assert_array_equal(as_table(tmp_path / "a.xlsx", drop="column 1").values, [[1841, 0.5, 1.841], [384, 2.25, 2]])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("large", [False, True])
def test_binary_formats(large, tmp_path, monkeypatch, saved):
    zarr, anndata = pytest.importorskip("zarr"), pytest.importorskip("anndata")
    monkeypatch.setattr(formats, "_IN_MEMORY_BYTES", 0 if large else 10**6)
    np.save(tmp_path / "a.npy", VALUES)
    sp.save_npz(tmp_path / "a.npz", sp.csr_array(VALUES))
    zarr.save_array(str(tmp_path / "a.zarr"), VALUES)
    DATED.to_parquet(tmp_path / "b.parquet")
    anndata.AnnData(FRAME).write_h5ad(tmp_path / "b.h5ad")
    anndata.AnnData(sp.csr_matrix(VALUES), var=pd.DataFrame(index=list(NAMES))).write_h5ad(tmp_path / "b.sparse.h5ad")
    saved(zipped(CLEAN), "b.zip")
    for path in tmp_path.iterdir():
        table = as_table(path)
        assert table.names == (NAMES if path.name[0] == "b" else (0, 1, 2, 3))
        assert is_lazy(table.values) == (large and path.name in ("a.npy", "a.zarr", "b.h5ad"))
        assert_array_equal(dense(table.values), VALUES)
        assert_array_equal(dense(read_table(path, transpose=True).block), VALUES.T)


@pytest.mark.parametrize(
    "frame", [FRAME, DATED, FRAME.assign(site=["north", "south"] * 15), FRAME.rename("S{}".format)]
)
def test_variables_in_rows(frame, saved):
    table = as_table(read_table(saved(frame.T.to_csv()), transpose=True))
    assert table.names == NAMES
    assert_array_equal(table.values, VALUES)


@pytest.mark.parametrize("name", ["counts.mtx", "counts.mtx.gz"])
def test_matrix_market_is_a_sparse_table(tmp_path, name):
    counts = np.random.default_rng(0).poisson(0.5, (20, 4))
    with (gzip.open if name.endswith("gz") else open)(tmp_path / name, "wb") as stream:
        mmwrite(stream, sp.coo_array(counts.T))
    assert (read_table(tmp_path / name, transpose=True).block.toarray() == counts).all()
