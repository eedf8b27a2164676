"""The wide route on a real cluster: two worker processes on loopback."""

import os
import signal

import numpy as np
import pytest

from tests.wide.planted import correlation_of
from undergraph.parallel import Shared, map_tasks
from undergraph.problem import Options
from undergraph.simulate import markov
from undergraph.wide import bits, partners, regressions, screen
from undergraph.wide.markov import fit_markov

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    shape = {"n_workers": 2, "threads_per_worker": 1, "processes": True, "silence_logs": 50}
    cluster = distributed.LocalCluster(host="127.0.0.1", dashboard_address=None, **shape)
    with cluster, distributed.Client(cluster, set_as_default=False) as connected:
        yield connected


@pytest.fixture
def correlation(monkeypatch):
    """A small problem, cut into as many tasks as a large one."""
    monkeypatch.setattr(partners, "tile_side", lambda width: 200)
    monkeypatch.setattr(bits, "_BITS_PER_TASK", 2**26)
    monkeypatch.setattr(regressions, "_OPERATIONS_PER_TASK", 1)
    monkeypatch.setattr(regressions, "_TASKS_FOR_CLUSTER", 3)
    return correlation_of(markov.race("grid", n_nodes=1600, n_samples=600).samples)


def assert_same(remote, local):
    assert len(local.pairs) > 2500
    assert remote.details == local.details
    for member in ("pairs", "weight", "std_error", "probability"):
        np.testing.assert_array_equal(getattr(remote, member), getattr(local, member))


@pytest.mark.parametrize(("exact_operations", "task"), [(np.inf, "factor_tile"), (0, "bit_tile")])
def test_cluster_gives_the_local_graph(client, correlation, monkeypatch, exact_operations, task):
    monkeypatch.setattr(screen, "_EXACT_OPERATIONS", exact_operations)
    submitted, submit = set(), client.submit

    def record(function, *arguments, **options):
        submitted.add(function.__name__.strip("_"))
        return submit(function, *arguments, **options)

    monkeypatch.setattr(client, "submit", record)
    assert_same(fit_markov(correlation, Options(client=client)), fit_markov(correlation, Options()))
    assert submitted == {task, "examined"}


def test_a_tasks_error_reaches_the_caller(client):
    with pytest.raises(ZeroDivisionError):
        list(map_tasks(divmod, [(1, 1), (1, 0)], Options(client=client)))


def test_lost_shared_data_are_sent_again(client):
    shared = Shared(np.arange(5))
    shared.on(client).cancel()
    assert list(map_tasks(np.sum, [(shared,)] * 3, Options(client=client))) == [10] * 3


def test_graph_survives_a_worker_killed_in_the_screen(client, correlation):
    victims = [min(client.run(os.getpid).values())]

    def kill_once(stage, done, total):
        if stage == partners.STAGE and done == 3 and victims:
            os.kill(victims.pop(), signal.SIGKILL)

    assert_same(fit_markov(correlation, Options(client=client, progress=kill_once)), fit_markov(correlation, Options()))
    assert not victims
