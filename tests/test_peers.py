import pytest

from benchmarks.harness import Skipped
from benchmarks.peers import run_peer, run_peers
from undergraph.simulate import compare, markov

CASE = markov.race("tree", n_nodes=20, n_samples=2000)


@pytest.mark.parametrize("name", ["correlation", "huge"])
def test_a_peer_finds_an_easy_graph_of_a_given_size(name):
    try:
        result = run_peer(name, CASE.samples, n_edges=19)
    except Skipped as reason:
        pytest.skip(str(reason))
    assert compare(result, CASE).errors == 0
    assert result.seconds > 0


def test_r_peers_are_skipped_with_a_reason_without_r(monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert run_peers(["huge"], CASE.samples) == ({}, "skipped: huge needs R, and Rscript is not on PATH")
