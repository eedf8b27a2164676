import threading

import pytest
from threadpoolctl import threadpool_info

from undergraph.parallel import Shared, blas_threads, map_tasks, spans
from undergraph.problem import Options


@pytest.mark.parametrize("length", [0, 1, 7, 8, 9, 100])
def test_spans_cover_the_range_evenly(length):
    parts = [range(length)[part] for part in spans(length, 8)]
    assert [index for part in parts for index in part] == list(range(length))
    assert all(max(map(len, parts)) - 1 <= len(part) <= 8 for part in parts)


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_results_and_progress_come_in_order(n_jobs):
    seen = []
    options = Options(n_jobs=n_jobs, progress=lambda *report: seen.append(report))
    assert list(map_tasks(pow, [(Shared(2), k) for k in range(20)], options, stage="Powers")) == [
        2**k for k in range(20)
    ]
    assert seen == [("Powers", done, 20) for done in range(1, 21)]


def test_tasks_run_at_the_same_time():
    meeting = threading.Barrier(3, timeout=20)
    assert sorted(map_tasks(meeting.wait, [()] * 3, Options(n_jobs=3))) == [0, 1, 2]


def test_an_interrupt_stops_the_tasks_and_restores_blas():
    def interrupt(stage, done, total):
        raise KeyboardInterrupt

    started = []
    with blas_threads(2):
        before = threadpool_info()
        with pytest.raises(KeyboardInterrupt):
            list(map_tasks(started.append, [(1,)] * 1000, Options(n_jobs=2, progress=interrupt), stage="Counting"))
        assert threadpool_info() == before
    assert len(started) <= 5
    assert not any(thread.name.startswith("undergraph") for thread in threading.enumerate())
