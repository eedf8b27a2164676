import inspect
import os
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import undergraph as ug
from undergraph.cli.inputs import KINDS
from undergraph.cli.options import FIT_OPTIONS, PAPER_SETTINGS
from undergraph.commutator.settings import PaperSettings

NAMES = list("abcdef")
COVARIANCE = 0.6 ** np.abs(np.subtract.outer(range(6), range(6)))
FRAME = pd.DataFrame(np.random.default_rng(0).multivariate_normal(np.zeros(6), COVARIANCE, 600), columns=NAMES)


def chain(names):
    return {frozenset(pair) for pair in zip(map(str, names), map(str, names[1:]), strict=False)}


@pytest.fixture(autouse=True)
def inputs(command):
    FRAME.to_csv("data.csv", index=False)
    FRAME.cov().to_csv("cov.csv")
    Path("sites.csv").write_text("node,river,lat,lon\n" + "".join(f"{n},Inn,4{i},1{i}\n" for i, n in enumerate(NAMES)))


def test_edges_are_printed_and_the_summary_goes_to_standard_error(command):
    outcome = command("fit data.csv")
    assert outcome.pairs == chain(NAMES) and "Found 5 edges among 6 nodes" in outcome.err
    assert command("fit data.csv --quiet") == command("-q fit data.csv") == (0, outcome.out, "")


def test_an_empty_row_changes_no_edge(command):
    lines = Path("data.csv").read_text().splitlines(keepends=True)
    Path("spaced.csv").write_text("".join([*lines[:9], ",,,,,\n", *lines[9:]]))
    assert command("fit spaced.csv").pairs == chain(NAMES)


def test_several_outputs_with_node_tables(command):
    outcome = command(
        "fit data.csv -o edges.csv -o result.json -o graph.graphml --positions sites.csv --groups sites.csv"
    )
    assert (outcome.status, outcome.out) == (0, "")
    assert Path("edges.csv").read_text() == command("fit data.csv").out
    assert ug.load("result.json").nodes == tuple(NAMES)
    assert "Inn" in Path("graph.graphml").read_text()


def test_columns_and_pairs_by_name(command):
    assert command("fit data.csv --drop a,B --drop f").pairs == chain("cde")
    Path("pairs.csv").write_text("a,b\n")
    found = command("fit data.csv --forbidden pairs.csv --forbidden c,d --required a,f").pairs
    assert frozenset("af") in found and not found & {frozenset("ab"), frozenset("cd")}
    np.save("wide.npy", FRAME.to_numpy().T)
    assert command("fit wide.npy --transpose --drop 0 --forbidden 1,5").pairs == chain(range(1, 6))


def test_matrices_and_oracles(command):
    assert command("fit cov.csv --as covariance --n-samples 600").pairs == chain(NAMES)
    pd.DataFrame(COVARIANCE, NAMES, NAMES).to_csv("exact.csv")
    np.save("exact.npy", COVARIANCE)
    Path("model.py").write_text("def covariance(i, j):\n    return 0.6 ** abs(i - j)\n")
    assert command("fit exact.csv --as oracle").pairs == chain(NAMES)
    assert command("fit exact.npy --as oracle --method tree --no-certify").pairs == chain(range(6))
    assert command("fit model.py:covariance --as oracle --n-nodes 9 --cache answers").pairs == chain(range(9))

    truth = ug.simulate.fifteen(1)
    np.savetxt("filtered.txt", truth.covariance)
    np.savetxt("errors.txt", np.full((15, 15), 1e-3))
    edges = {frozenset(map(str, pair)) for pair in np.argwhere(truth.adjacency.toarray())}
    for errors in ("", "--std-error 1e-3", "--std-error errors.txt"):
        assert command(f"fit filtered.txt --as matrix {errors}").pairs == edges


@pytest.mark.parametrize("kind", ["chain", "var", "ou", "seasonal-var"])
def test_a_simulated_process_is_recovered(command, kind):
    assert command(f"simulate {kind} --graph tree --nodes 6 --samples 8000 -o seen.csv --edges true.csv").status == 0
    true = pd.read_csv("true.csv", dtype=str)
    assert command(f"fit seen.csv --as {kind}").pairs == set(map(frozenset, zip(true.source, true.target, strict=True)))


def test_a_scheduler_gives_the_local_result(command):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        1, processes=False, host="127.0.0.1", protocol="tcp", dashboard_address=None
    ) as cluster:
        assert command(f"fit data.csv --scheduler {cluster.scheduler_address}").pairs == chain(NAMES)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv", "No such file"),
        ("fit data.csv -o data.csv", "overwrite an input"),
        ("fit data.csv -o link.csv", "overwrite an input"),
        ("fit data.csv -o a.html -o sites.csv --positions sites.csv", "overwrite an input"),
        ("fit cov.csv --as oracle --cache cov.csv", "overwrite an input"),
        ("fit data.csv -o a.csv -o ./a.csv", "twice"),
        ("fit absent.csv -o edges.txt", "Cannot tell a format"),
        ("fit absent.csv -o nowhere/edges.csv", "does not exist"),
        ("fit data.csv --n-samples 5", "--n-samples does not apply to --as samples"),
        ("fit data.csv --no-directed", "--no-directed does not apply"),
        ("fit cov.csv --as oracle --fdr 0.1", "--fdr does not apply to --as oracle"),
        ("fit data.csv --n-paths 3", "--method auto has no option --n-paths"),
        ("fit data.csv --fdr 5", "--fdr must lie between"),
        ("fit data.csv --fdr much", "invalid float"),
        ("fit data.csv --tranpose", "did you mean --transpose?"),
        ("fit data.csv --drop z", "--drop z names no column"),
        ("fit data.csv --forbidden a", "two names"),
        ("fit data.csv --required a,z", "--required names 'z'"),
        ("fit data.csv --sheet x", "--sheet x does not apply to text"),
        ("fit data.csv --encoding klingon", "with --encoding"),
        ("fit data.csv --positions sites.csv", "-o report.html"),
        ("fit data.csv --positions cov.txt -o a.html", "In the file of --positions"),
        ("fit cov.csv", "--as covariance"),
        ("fit cov.csv --as covariance", "needs --n-samples"),
        ("fit data.csv --as covariance --n-samples 9", "use --as samples"),
        ("fit data.csv --as chain", "with --state"),
    ],
)
def test_bad_input_gives_one_message_and_changes_no_file(command, line, message):
    os.link("data.csv", "link.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, out, err = command(line)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_remedy_in_a_message_works(command):
    FRAME.assign(**{"flow rate": ["dry", *FRAME.a[1:]]}).to_csv("dirty.csv", index=False)
    remedy = command("fit dirty.csv").err.partition("or pass ")[2].removesuffix(".\n")
    assert command(f"fit dirty.csv {remedy}").pairs == chain(NAMES)


def test_outputs_are_written_together_or_not_at_all(command, monkeypatch):
    save = ug.Recovery.save

    def interrupted(result, path, **options):
        save(result, path, **options)
        if path.suffix == ".json":
            raise KeyboardInterrupt

    monkeypatch.setattr(ug.Recovery, "save", interrupted)
    before = set(Path().iterdir())
    with pytest.raises(KeyboardInterrupt):
        command("fit data.csv -o a.csv -o b.json")
    assert set(Path().iterdir()) == before


def test_every_option_of_the_library_has_a_flag():
    flagged = {option.name for option in FIT_OPTIONS} | {"progress", "process", "names", "paper_options"}
    for kind in KINDS.values():
        assert set(list(inspect.signature(getattr(ug, kind.call)).parameters)[1:]) <= flagged
    assert {option.name for option in PAPER_SETTINGS} == {field.name for field in fields(PaperSettings)}
