"""What the suites share: settings, rows of results, and ways to measure."""

import math
import multiprocessing
import os
import platform
import resource
import statistics
import time
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any, TypeVar

import llvmlite.binding
import numba
import numpy as np
from scipy import stats

T = TypeVar("T")

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("UNDERGRAPH_DATA", ROOT.parent / "shared" / "data"))
"""The folder of public data sets, which is not part of the repository."""
CONFIDENCE = 0.95
"""Of each end of an interval, since a verdict rests on one end."""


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


class Verdict(Enum):
    MET = "met"
    MISSED = "**missed**"
    UNDECIDED = "undecided"

    def __bool__(self) -> bool:
        return self is Verdict.MET


@dataclass(frozen=True)
class Row:
    case: str
    measured: str
    target: str = ""
    met: Verdict | bool | None = None
    """A bool for a figure without noise, and None where there is no target."""
    peers: str = ""
    behind: bool = False
    """Whether a peer did better, whatever the target."""

    @property
    def judgement(self) -> str:
        met = self.met
        if met is not None and not isinstance(met, Verdict):
            met = Verdict.MET if met else Verdict.MISSED
        words = [] if met is None else [met.value]
        return ", ".join([*words, "**behind a peer**"] if self.behind else words)


def data_folder(name: str) -> Path:
    if not (DATA / name).is_dir():
        raise Skipped(f"the data set {name} is absent; set UNDERGRAPH_DATA to the folder that holds it")
    return DATA / name


def verdict(low: float, high: float, at_least: float = -math.inf, at_most: float = math.inf) -> Verdict:
    """Met if the whole interval is within the target, missed if none of it is, and undecided otherwise."""
    if at_least <= low and high <= at_most:
        return Verdict.MET
    return Verdict.MISSED if high < at_least or low > at_most else Verdict.UNDECIDED


def share_interval(successes: Sequence[bool]) -> tuple[float, float]:
    """Wilson's interval, which keeps a width when every run succeeds: 25 such runs show 90%, and 52 show 95%."""
    interval = stats.binomtest(int(np.sum(successes)), len(successes)).proportion_ci(2 * CONFIDENCE - 1, "wilson")
    return interval.low, interval.high


def mean_interval(values: Sequence[float]) -> tuple[float, float]:
    """Student's interval. If all n runs agree, a share of 3 / n of further runs may still differ, taken as by 1."""
    runs, mean = len(values), float(np.mean(values))
    if np.ptp(values) > 0:
        margin = float(stats.t.ppf(CONFIDENCE, runs - 1) * stats.sem(values))
    else:
        margin = -math.log(1 - CONFIDENCE) / runs
    return mean - margin, mean + margin


def share_row(case: str, successes: Sequence[bool], target: float) -> Row:
    """A share against its least value. A target of 100% speaks of the runs made, since no interval can show it."""
    met = all(successes) if target == 1 else verdict(*share_interval(successes), at_least=target)
    return Row(case, f"{np.mean(successes):.1%} of {len(successes)} runs", f"{target:.0%}", met)


def errors_row(case: str, counts: Sequence[float], target: float) -> Row:
    """A mean count against its greatest value. A target of 0 speaks of the runs made."""
    error = stats.sem(counts) if len(counts) > 1 else 0.0
    met = not any(counts) if target == 0 else verdict(*mean_interval(counts), at_most=target)
    return Row(case, f"{np.mean(counts):.1f} ± {error:.1f} errors", f"at most {target:g}", met)


def instruction_set() -> str:
    """The widest vectors that the kernels are compiled for, to be named beside a large timing."""
    features = numba.config.CPU_FEATURES
    if features is None:
        features = llvmlite.binding.get_host_cpu_features().flatten()
    names = {"+avx512vpopcntdq": "AVX-512 with VPOPCNTDQ", "+avx512f": "AVX-512", "+avx2": "AVX2", "+neon": "NEON"}
    return next((name for flag, name in names.items() if flag in features.split(",")), platform.machine())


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
