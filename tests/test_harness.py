"""Noise never counts in favour of a benchmark's target."""

import pytest

from benchmarks.harness import Row, Verdict, errors_row, share_row


@pytest.mark.parametrize(
    ("successes", "runs", "target", "expected"),
    [
        (14, 16, 0.95, Verdict.UNDECIDED),
        (10, 10, 0.95, Verdict.UNDECIDED),
        (52, 52, 0.95, Verdict.MET),
        (5, 10, 0.95, Verdict.MISSED),
        (10, 10, 1.0, True),
        (9, 10, 1.0, False),
    ],
)
def test_shares(successes, runs, target, expected):
    assert share_row("", [run < successes for run in range(runs)], target).met is expected


@pytest.mark.parametrize(
    ("counts", "target", "expected"),
    [
        ([0, 1, 9], 4, Verdict.UNDECIDED),
        ([0], 2, Verdict.UNDECIDED),
        ([0, 0, 0], 2, Verdict.MET),
        ([8, 9, 10], 4, Verdict.MISSED),
        ([0, 0], 0, True),
    ],
)
def test_mean_counts(counts, target, expected):
    assert errors_row("", counts, target).met is expected


def test_a_loss_to_a_peer_shows_beside_the_verdict():
    assert Row("", "", met=True, behind=True).judgement == "met, **behind a peer**"
    assert not Verdict.UNDECIDED
