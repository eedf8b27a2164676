import gzip
import io
import zipfile
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.io import mmwrite

from undergraph import InputError
from undergraph.tables import as_table, formats, layout, read_table, text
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
    "spaces in a text": FRAME.assign(note="a long remark on the state of the river").to_csv(index=False),
    "a huge cell": FRAME.assign(note=["x" * 200_000, *map("y{}".format, range(29))]).to_csv(index=False),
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


@pytest.mark.parametrize("name", ["counts.mtx", "counts.mm", "counts.mtx.gz"])
def test_matrix_market_is_a_sparse_table(tmp_path, name):
    counts = np.random.default_rng(0).poisson(0.5, (20, 4))
    with (gzip.open if name.endswith("gz") else open)(tmp_path / name, "wb") as stream:
        mmwrite(stream, sp.coo_array(counts.T))
    assert (read_table(tmp_path / name, transpose=True).block.toarray() == counts).all()


@pytest.mark.parametrize("part_bytes", [1, 70])
def test_a_file_that_threads_share(part_bytes, saved, monkeypatch):
    monkeypatch.setattr(text, "_PART_BYTES", part_bytes)
    monkeypatch.setattr(layout, "_MOST_ROWS", 0)
    assert_array_equal(as_table(saved(CLEAN + "Source: a, b, c, d, e\nEnd")).values, VALUES)
    with pytest.raises(InputError, match="Row 25 has 5 cells"):
        as_table(saved(with_row("1,2,3,4,5", at=25)))


def test_text_that_is_not_ascii_may_come_late(saved, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK_BYTES", 64)
    content = "a,b\r\n" + "1.5,x\r\n" * 90 + "2.5,éé\r\n" * 40
    for encoding in ("utf-8", "cp1252", "utf-16"):
        columns = read_table(saved(content.encode(encoding)))
        assert columns.others[1].tolist() == ["x"] * 90 + ["éé"] * 40
        assert any("1252" in notice for notice in columns.notices) == (encoding == "cp1252")


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("Price,Close,Close,Volume,Volume\nTicker,A,B,A,B\nDate,,,,", ("Date", "Close A", "Close B", "Volume A")),
        (",air,,water,\nday,t,p,t,p", ("day", "air t", "air p", "water t")),
    ],
)
def test_a_header_of_two_rows(header, names, saved):
    columns = read_table(saved(header + "\n" + DATED.to_csv(header=False)))
    assert columns.names[:4] == names
    assert_array_equal(columns.block, VALUES)


def test_a_series_matrix_with_probes_that_start_with_digits(saved):
    probes = FRAME.set_axis([f"{number}_at" for number in range(1000, 1004)], axis=1).rename("GSM{}".format)
    about = "".join(f"!Sample_{name}" + f'\t"{value}"' * 30 + "\n" for name, value in (("kind", "RNA"), ("taxon", 96)))
    table = probes.T.to_csv(sep="\t", index_label="ID_REF")
    columns = read_table(saved(f"{about}!table_begin\n{table}!table_end\n"), transpose=True)
    assert columns.names == tuple(probes)
    assert_array_equal(columns.block, VALUES)


WORDS = pd.DataFrame(np.random.default_rng(0).choice(["None", "mild", "-"], (30, 3)), columns=["q1", "q2", "q3"])


@pytest.mark.parametrize("top", ["", "q1,q2,q3\n", "A survey\n\nq1,q2,q3\n", "q1,q2,q3\nHead?,Back?,Knee?\n"])
def test_a_table_of_words_keeps_every_answer(top, saved):
    columns = read_table(saved(top + WORDS.to_csv(index=False, header=False)))
    assert columns.names == (tuple(WORDS) if top else (0, 1, 2))
    assert_array_equal(pd.DataFrame(columns.others), WORDS)


@pytest.mark.parametrize("row", [0, 29])
def test_a_stray_word_in_the_only_numeric_column_is_no_note(row, saved):
    content = WORDS.replace("-", "bad").assign(dose=np.where(np.arange(30) == row, "#REF!", VALUES[:, 0].astype(str)))
    with pytest.raises(InputError, match=f"'#REF!' in row {row + 2}"):
        as_table(saved(content.to_csv(index=False)))


def test_a_spreadsheet_keeps_its_durations_and_errors(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in [("stay", "cost"), *((timedelta(hours=hours), hours / 4) for hours in (30, 2, 7))]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert_array_equal(as_table(tmp_path / "a.xlsx").values, [[108_000, 7.5], [7200, 0.5], [25_200, 1.75]])
    book.active["B3"] = "#DIV/0!"
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(InputError, match="'#DIV/0!' in row 3"):
        as_table(tmp_path / "a.xlsx")


def test_an_alignment_is_a_table_of_nominal_columns(saved):
    columns = read_table(saved(gzip.compress(b">one gene\r\nAC\r\n-u\r\n\r\n>two\r\nAG.U\r\n"), "a.fa.gz"))
    assert columns.names == ("1", "2", "3", "4") and list(columns.row_labels) == ["one gene", "two"]
    assert pd.DataFrame(columns.others).astype(str).sum(axis=1).tolist() == ["AC-U", "AG-U"]
    with pytest.raises(InputError, match="'two' has 3 positions"):
        read_table(saved(">one\nACGU\n>two\nACG\n"))


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("genes", ["genes.tsv", "GSM1_features.tsv"])
def test_a_10x_folder_names_its_genes(genes, transpose, tmp_path, saved):
    counts = np.random.default_rng(0).poisson(0.5, (20, 3))
    mmwrite(tmp_path / "matrix.mtx", sp.coo_array(counts.T))
    saved(
        gzip.compress(b"E1\tACTB\tGene Expression\nE2\tNA\tGene Expression\nE3\tACTB\tGene Expression\n"), genes + ".gz"
    )
    columns = read_table(tmp_path, transpose=transpose)
    assert columns.names == ("ACTB", "NA", "ACTB (2)")
    assert_array_equal(columns.block.toarray(), counts)


def test_a_parquet_data_set(tmp_path):
    pytest.importorskip("pyarrow")
    FRAME[:9].to_parquet(tmp_path / "part.0.parquet")
    FRAME[9:].to_parquet(tmp_path / "part.1.parquet")
    assert_array_equal(as_table(tmp_path).values, VALUES)


def test_value_labels_and_missing_codes_of_spss_and_stata(tmp_path):
    pyreadstat = pytest.importorskip("pyreadstat")
    frame = pd.DataFrame({"town": [2, 1, 3, 1], "grade": [1, 9, 3, 2], "mood": [1, 4, 7, 9]}, dtype=float)
    labels = {
        "town": {1: "Ulm", 2: "Bonn", 3: "Kiel"},
        "grade": {1: "C", 2: "B", 3: "A"},
        "mood": {1: "low", 7: "high"},
    }
    about = {"missing_ranges": {"grade": [9], "mood": [9]}, "variable_measure": {"grade": "ordinal"}}
    pyreadstat.write_sav(frame, str(tmp_path / "a.sav"), variable_value_labels=labels, **about)
    columns = read_table(tmp_path / "a.sav")
    assert columns.column(0).tolist() == ["Bonn", "Ulm", "Kiel", "Ulm"] and not columns.column(0).cat.ordered
    assert columns.column(1).cat.codes.tolist() == [0, -1, 2, 1] and columns.column(1).cat.ordered
    assert_array_equal(columns.column(2), [1, 4, 7, np.nan])
    frame.astype(int).to_stata(tmp_path / "a.dta", write_index=False, value_labels={"town": labels["town"]})
    assert read_table(tmp_path / "a.dta").column(0).tolist() == ["Bonn", "Ulm", "Kiel", "Ulm"]


@pytest.mark.parametrize("footer", ["", "!table_end\n"])
def test_numbered_genes_are_no_sample(footer, saved):
    counts = pd.DataFrame(np.random.default_rng(0).poisson(9, (60, 5)), 7001 + np.arange(60) ** 2).add_prefix("S")
    columns = read_table(saved(counts.to_csv(index_label="Entrez") + footer), transpose=True)
    assert columns.names[:2] == ("7001", "7002")
    assert_array_equal(columns.block, counts.T)


def test_wide_rows_that_start_with_empty_cells_are_data(saved):
    values = np.tile(VALUES, 20)
    values[[0, -1], :70] = np.nan
    assert_array_equal(read_table(saved(pd.DataFrame(values).add_prefix("x").to_csv(index=False))).block, values)


def test_a_first_row_with_worded_answers_is_not_the_header(saved):
    assert read_table(saved("a,b,c\n5 - Good,3,2\n\n" + "1,2,3\n2,2,1\n5 - Good,1,4\n" * 5)).names == ("a", "b", "c")
    assert read_table(saved("day,site,flow\n1 May,Inn,dry\n" + "2 May,Inn,1.5\n" * 5)).names == ("day", "site", "flow")


def test_labels_in_another_spelling_are_the_same_label(saved):
    long = DATED.set_axis(["north", "south", "east", "west"], axis=1).melt(var_name="sensor", ignore_index=False)
    long.iloc[[5, 40], 0] = ["NORTH", "south."]
    table = as_table(saved(long.to_csv()))
    assert table.names == ("east", "north", "south", "west")
    assert_array_equal(table.values, VALUES[:, [2, 0, 1, 3]])
