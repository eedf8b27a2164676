import numpy as np
import pandas as pd
import pytest

import undergraph as ug

CYCLE = {(state, (state + 1) % 5) for state in range(5)}


@pytest.fixture(scope="module")
def clicks():
    """Six users who each go round five pages, at irregular times."""
    rng = np.random.default_rng(0)
    pages = np.concatenate([(start + np.arange(50)) % 5 for start in rng.integers(5, size=6)])
    seconds = rng.exponential(60, (6, 50)).cumsum(axis=1).ravel()
    stamps = pd.Timestamp("2024-03-01") + pd.to_timedelta(seconds.round(3), "s")
    return pd.DataFrame({"user": np.repeat(list("abcdef"), 50), "timestamp": stamps, "page": pages})


def arrows(result):
    return {(int(source), int(target)) for source, target in zip(result.edges.source, result.edges.target, strict=True)}


def test_a_log_in_any_order_gives_the_same_arrows(clicks, tmp_path):
    newest_first = clicks.sort_values("timestamp", ascending=False)
    newest_first.to_csv(tmp_path / "log.csv", index=False)
    shuffled = clicks.sample(frac=1, random_state=0)
    for result in (
        ug.fit_chain(newest_first),
        ug.fit_chain(tmp_path / "log.csv"),
        ug.fit_chain(shuffled.set_index(["user", "timestamp"]).page),
        ug.fit_chain(shuffled.page.tolist(), segments=shuffled.user.to_numpy(), time=shuffled.timestamp.to_numpy()),
    ):
        assert arrows(result) == CYCLE
    assert arrows(ug.fit_chain(newest_first, time=True)) == {(target, source) for source, target in CYCLE}


def test_an_array_of_walk_and_state_is_not_many_walks(clicks):
    rows = np.column_stack([np.repeat(np.arange(10, 16), 50), clicks.page])
    assert arrows(ug.fit_chain(rows)) == CYCLE
    pairs = np.column_stack([clicks.page, (clicks.page + 1) % 5])
    assert arrows(ug.fit_chain(pairs[np.argsort(pairs[:, 0])])) == CYCLE


def test_minus_one_is_no_state_only_where_it_interrupts_the_others():
    rng = np.random.default_rng(0)
    ring = np.cumsum(rng.choice([-1, 1], 1000)) % 6
    broken = np.where(rng.random(1000) < 0.05, -1, ring)
    assert ug.fit_chain(broken).nodes == tuple(range(6))
    assert ug.fit_chain(np.where(broken < 0, 99, broken), missing=99).nodes == tuple(range(6))
    assert ug.fit_chain(broken, missing=False).nodes[0] == -1
    assert ug.fit_chain(ring - 1).nodes[0] == -1
    assert ug.fit_chain(ring % 3 - 1).nodes == (-1, 0, 1)
