"""Other tools, run on the same array as their own documentation advises, each in a process of its own.

=====================  ======================================================================
``huge``               R: ``huge.select(huge(scale(x)))$refit``
``huge.npn``           the same after ``huge.npn``, its rank transform
``GeneNet``            R: ``extract.network(network.test.edges(ggm.estimate.pcor(x)))``
``GraphicalLassoCV``   scikit-learn, on standardised columns
``correlation``        correlations that pass a Bonferroni test at 5%: a floor, not a rival
=====================  ======================================================================
"""

import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import ndtri

from benchmarks.harness import ROOT, Skipped, seconds, timed, with_peak_memory
from undergraph.arrays import Floats, Pairs, symmetric_matrix
from undergraph.simulate import compare

R_PEERS = ("huge", "huge.npn", "GeneNet")
PEERS = (*R_PEERS, "GraphicalLassoCV", "correlation")
_MISSING_PACKAGE = 3
_START_UP_SECONDS = 120


@dataclass(frozen=True)
class PeerResult:
    name: str
    adjacency: sp.csr_array | None
    """Ones at the edges; None if the peer failed or ran out of time."""
    seconds: float
    """Wall time of the fit alone, without start-up or reading; for an unfinished fit, the time it was given."""
    peak_gb: float = 0.0
    """The whole process's peak memory."""
    failure: str = ""

    def describe(self, truth: Any = None) -> str:
        if self.adjacency is None:
            return f"{self.name}: {self.failure}"
        found = f"{self.adjacency.nnz // 2} edges" if truth is None else f"F1 {compare(self.adjacency, truth).f1:.3f}"
        return f"{self.name}: {found}, {seconds(self.seconds)}, {self.peak_gb:.2f} GB"


def run_peer(name: str, samples: Any, *, time_limit: float = 60.0, n_edges: int | None = None) -> PeerResult:
    """Run one of `PEERS` on rows of samples. Raises `Skipped` if it is not installed.

    With `n_edges`, the peer is asked for a graph of that size, or the nearest that its penalty gives.
    """
    if name not in PEERS or (n_edges and name == "GraphicalLassoCV"):
        raise ValueError(f"Choose a peer from {PEERS}; GraphicalLassoCV takes no number of edges.")
    program = [sys.executable, "-m", "benchmarks.peers"]
    if name in R_PEERS:
        if not (rscript := shutil.which("Rscript")):
            raise Skipped(f"{name} needs R, and Rscript is not on PATH")
        program = [rscript, str(Path(__file__).with_suffix(".R"))]
    values = np.ascontiguousarray(samples, float)
    with tempfile.TemporaryDirectory() as directory:
        folder = Path(directory)
        values.tofile(folder / "samples")
        status = _run([*program, name, directory, *map(str, values.shape), str(n_edges or 0)], folder, time_limit)
        if status is None:
            return PeerResult(name, None, time_limit, failure=f"unfinished in {time_limit:g} s")
        if status == _MISSING_PACKAGE:
            raise Skipped(f"{name} is not installed in R; conda-forge has r-huge and r-genenet")
        if status != 0:
            lines = (folder / "log").read_text(errors="replace").splitlines()
            cause = next((line for line in reversed(lines) if "Error" in line), f"exit status {status}")
            return PeerResult(name, None, 0.0, failure=f"failed ({cause.strip()[:100]})")
        result = np.fromfile(folder / "result")
    pairs = result[2:].astype(np.int64).reshape(-1, 2)
    return PeerResult(name, symmetric_matrix(values.shape[1], pairs, np.ones(len(pairs))), result[0], result[1])


def run_peers(
    names: Iterable[str], samples: Any, truth: Any = None, *, time_limit: float = 60.0
) -> tuple[dict[str, PeerResult], str]:
    """The results of those peers that are installed, and a text for a row's `peers` that covers them all."""
    results, texts = {}, []
    for name in names:
        try:
            results[name] = run_peer(name, samples, time_limit=time_limit)
            texts.append(results[name].describe(truth))
        except Skipped as reason:
            texts.append(f"skipped: {reason}")
    return results, "; ".join(texts)


def _run(command: list[str], folder: Path, time_limit: float) -> int | None:
    """The exit status, or None if the fit outlasted its limit."""
    with (folder / "log").open("w") as log, subprocess.Popen(command, cwd=ROOT, stdout=log, stderr=log) as process:
        try:
            deadline = time.monotonic() + _START_UP_SECONDS
            while process.poll() is None and not (folder / "started").exists() and time.monotonic() < deadline:
                time.sleep(0.02)
            return process.wait(time_limit)
        except subprocess.TimeoutExpired:
            return None
        finally:
            process.kill()


def _graphical_lasso(samples: Floats, n_edges: int) -> Pairs:
    from sklearn.covariance import GraphicalLassoCV

    model = GraphicalLassoCV().fit((samples - samples.mean(axis=0)) / samples.std(axis=0))
    return np.argwhere(np.triu(np.abs(model.precision_) > 1e-8, 1))


def _thresholded_correlation(samples: Floats, n_edges: int) -> Pairs:
    n_samples, n_nodes = samples.shape
    sizes = np.triu(np.abs(np.corrcoef(samples.T)), 1)
    if n_edges:
        return np.argwhere(sizes >= np.partition(sizes, -n_edges, axis=None)[-n_edges])
    return np.argwhere(sizes > np.tanh(-ndtri(0.05 / (n_nodes * (n_nodes - 1))) / np.sqrt(n_samples - 3)))


def _serve(name: str, directory: str, n_rows: str, n_columns: str, n_edges: str) -> None:
    """The child process of a Python peer. It leaves the same files as ``peers.R``."""
    warnings.simplefilter("ignore")
    fit: Callable[[Floats, int], Pairs] = _graphical_lasso if name == "GraphicalLassoCV" else _thresholded_correlation
    fit(np.random.default_rng(0).standard_normal((50, 3)), 0)
    folder = Path(directory)
    samples = np.fromfile(folder / "samples").reshape(int(n_rows), int(n_columns))
    (folder / "started").touch()
    (pairs, elapsed), peak = with_peak_memory(timed, (lambda: fit(samples, int(n_edges)),))
    np.concatenate([[elapsed, peak], pairs.ravel()]).tofile(folder / "result")


if __name__ == "__main__":
    _serve(*sys.argv[1:])
