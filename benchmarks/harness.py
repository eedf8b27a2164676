"""What the suites share: settings, rows of results, and ways to measure."""

import math
import multiprocessing
import os
import resource
import statistics
import time
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("UNDERGRAPH_DATA", ROOT.parent / "shared" / "data"))
"""The folder of public data sets, which is not part of the repository."""


class Skipped(Exception):
    """A part cannot run here; the message says why."""


@dataclass(frozen=True)
class Settings:
    seed: int
    quick: bool
    write: bool = False
    """Whether the figures go into the manual, so that a part should redraw its picture."""

    def rng(self, *case: object) -> np.random.Generator:
        """An independent stream for each case."""
        return np.random.default_rng([self.seed, zlib.crc32(repr(case).encode())])

    def pick(self, full: T, quick: T) -> T:
        return quick if self.quick else full


@dataclass(frozen=True)
class Row:
    case: str
    measured: str
    target: str = ""
    met: bool | None = None
    peers: str = ""


def data_folder(name: str) -> Path:
    if not (DATA / name).is_dir():
        raise Skipped(f"the data set {name} is absent; set UNDERGRAPH_DATA to the folder that holds it")
    return DATA / name


def share_row(case: str, successes: Sequence[bool], target: float) -> Row:
    """A share meets its target when it is no more than two standard errors below."""
    runs, share = len(successes), float(np.mean(successes))
    slack = 2 * math.sqrt(target * (1 - target) / runs)
    return Row(case, f"{share:.1%} of {runs} runs", f"{target:.0%}", share >= target - slack)


def errors_row(case: str, counts: Sequence[float], target: float) -> Row:
    """A mean count meets its target when it is no more than two standard errors above."""
    mean = float(np.mean(counts))
    error = statistics.stdev(map(float, counts)) / math.sqrt(len(counts)) if len(counts) > 1 else 0.0
    return Row(case, f"{mean:.1f} ± {error:.1f} errors", f"at most {target:g}", mean <= target + 2 * error)


def timed(call: Callable[[], T], repeats: int = 1) -> tuple[T, float]:
    """The call's result, and its median wall time in seconds. Warm it up first."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return result, statistics.median(times)


def seconds(value: float) -> str:
    return f"{value * 1000:.3g} ms" if value < 0.9995 else f"{value:.3g} s"


def in_fresh_process(function: Callable[..., T], *arguments: Any) -> tuple[T, float]:
    """A module-level function's result from a new process, and that process's peak memory in GB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(with_peak_memory, function, arguments).result()


def with_peak_memory(function: Callable[..., T], arguments: tuple[Any, ...]) -> tuple[T, float]:
    result = function(*arguments)
    status = Path("/proc/self/status")  # Unlike getrusage, this does not inherit the parent's peak.
    if status.exists():
        return result, int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9
    return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9
