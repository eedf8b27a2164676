import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import undergraph as ug
from undergraph.cli.simulate import MODELS


def test_the_demo_beats_a_markov_fit(command):
    outcome = command("demo --nodes 20 -o result.json")
    ours, markov = ([*map(int, counts)] for counts in re.findall(r" (\d+) +(\d+) +(\d+)\n", outcome.out))
    assert sum(ours[1:]) <= 2 and sum(markov[1:]) >= 10
    assert len(ug.load("result.json").edges) == ours[0] + ours[1]


def test_identify(command):
    Path("path.csv").write_text("source,target\na,b\nb,c\nc,d\n")
    assert command("identify path.csv").out.startswith("Not identifiable")
    assert command("identify path.csv --forbidden a,d").out.startswith("Identifiable")


@pytest.mark.parametrize("model", [*MODELS, "markov --family hubs", "chain --gaps 3"])
def test_every_model_writes_samples_and_edges(command, model):
    assert command(f"simulate {model} --samples 50 -o data.npy --edges edges.csv").status == 0
    samples = np.load("data.npy")
    assert command(f"simulate {model} --samples 50 -o data.tsv").status == 0
    np.testing.assert_allclose(pd.read_csv("data.tsv", sep="\t"), samples.reshape(50, -1), rtol=1e-6, atol=1e-6)
    assert pd.read_csv("edges.csv").weight.abs().min() > 0


def test_simulate_repeats_the_library(command):
    assert command("simulate sar --seed 3").out == command("simulate sar --seed 3").out != command("simulate sar").out
    command("simulate sar --graph grid --nodes 9 --seed 3 -o data.csv --edges edges.csv")
    truth = ug.simulate.filtered("sar", "grid", n_nodes=9, rng=3)
    np.testing.assert_allclose(pd.read_csv("data.csv"), truth.samples, rtol=1e-7)
    for source, target, weight in pd.read_csv("edges.csv").itertuples(index=False):
        assert weight == pytest.approx(truth.adjacency[int(source[1:]), int(target[1:])])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("simulate hot", "Choose from"),
        ("simulate heat --gaps 2", "--gaps does not apply"),
        ("simulate fifteen --nodes 9", "--nodes does not apply"),
        ("simulate --nodes 100000000 --samples 100000", "GB of memory"),
        ("simulate --samples 0", "at least 1"),
        ("simulate --seed -1", "--seed must"),
        ("simulate -o a.csv --edges a.csv", "twice"),
        ("simulate --graph star -o a.csv", "Unknown graph"),
        ("demo -o a.doc", "Cannot tell a format"),
        ("fitt", "invalid choice"),
    ],
)
def test_refusals(command, line, message):
    status, out, err = command(line)
    assert (status, out) == (2, "") and message in err
    assert not list(Path().iterdir())


def test_the_help_names_every_model_and_graph(command):
    words = set(re.findall(r"[\w-]+", command("simulate --help").out))
    assert words >= {*MODELS, *ug.simulate.GRAPHS, *ug.simulate.markov.FAMILIES}


def test_version_overview_and_completion(command):
    assert command("--version").out == f"undergraph {ug.__version__}\n"
    assert command("") == command("--help")
    for shell in ("bash", "zsh", "tcsh"):
        assert "n-samples" in command(f"completion {shell}").out
