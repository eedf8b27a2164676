"""The eigenspace paper's Figures 3 to 6 on the stand-in Fifteen, and the phase transition of its Theorem 4."""

from pathlib import Path

import networkx as nx
import numpy as np
from matplotlib.figure import Figure

import undergraph as ug
from benchmarks.harness import Settings
from undergraph import commutator as cm
from undergraph.commutator.bagging import stopped_paths, winning_path
from undergraph.commutator.rank import commutant
from undergraph.problem import Options

_BLUE, _ORANGE, _GREY = "#2a6fb0", "#d9731a", "#666666"
_TRUE_EDGES = 25


def gaussian_rows(covariance: np.ndarray, n_samples: int, rng: np.random.Generator) -> np.ndarray:
    return rng.standard_normal((n_samples, len(covariance))) @ np.linalg.cholesky(covariance).T


def gaussian_estimate(covariance: np.ndarray, n_samples: int, rng: np.random.Generator) -> cm.MatrixEstimate:
    """A sample covariance drawn without its rows, by Bartlett's decomposition."""
    size = len(covariance)
    diagonal = np.sqrt(rng.chisquare(n_samples - np.arange(size)))
    root = np.linalg.cholesky(covariance) @ (np.tril(rng.standard_normal((size, size)), -1) + np.diag(diagonal))
    return cm.covariance_estimate(root @ root.T / n_samples, n_samples)


def margin(hidden: ug.simulate.Simulation) -> float:
    """How firmly its eigenspaces fix W: zero when a second matrix with a zero diagonal shares them."""
    values, vectors = np.linalg.eigh(hidden.adjacency.toarray())
    return float(np.linalg.svd(vectors**2, compute_uv=False)[-2]) if np.diff(values).min() > 1e-3 else 0.0


def typical_fifteen(rng: np.random.Generator) -> ug.simulate.Simulation:
    """Of 15 graphs, the one at the upper quartile of `margin`. The paper, too, keeps to one graph."""
    return sorted((ug.simulate.fifteen(1, rng=rng) for _ in range(15)), key=margin)[11]


def _panels(count: int, title: str, **shared: bool) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(max(3 * count, 6), 3), layout="constrained")
    figure.suptitle(title, fontsize=11)
    axes = figure.subplots(1, count, squeeze=False, **shared)[0]
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _save(figure: Figure, path: Path) -> None:
    figure.savefig(path, dpi=80)


def tau_convergence(hidden: ug.simulate.Simulation, settings: Settings, path: Path) -> dict[int, float]:
    """Figure 3. Returns the deviation of tau at each sample size."""
    rng, runs, deviations = settings.rng("figure 3"), settings.pick(1000, 30), {}
    pair = tuple(np.argwhere(np.triu(hidden.adjacency.toarray() == 0, 1))[0])
    figure, axes = _panels(
        4, f"Figure 3: tau at one absent edge, with nothing else forbidden ({runs} runs)", sharey=True
    )
    grid = np.linspace(-4, 4, 200)
    for panel, n_samples in zip(axes, (1000, 10_000, 100_000, 10_000_000), strict=True):
        tau = [cm.tau_statistics(gaussian_estimate(hidden.covariance, n_samples, rng)).tau[pair] for _ in range(runs)]
        deviations[n_samples] = float(np.std(tau))
        panel.hist(tau, bins=np.linspace(-4, 4, 33), density=True, color=_BLUE, alpha=0.7)
        panel.plot(grid, np.exp(-(grid**2) / 2) / np.sqrt(2 * np.pi), color="black", label="standard normal")
        panel.set(title=f"n = {n_samples:,}", xlabel="tau")
    axes[0].set_ylabel("density")
    axes[-1].legend(frameon=False, fontsize=8, loc="upper right")
    _save(figure, path)
    return deviations


def commutator_paths(hidden: ug.simulate.Simulation, settings: Settings, path: Path) -> None:
    """Figure 4. As in the paper, a draw whose path passes through the true graph is preferred."""
    rng, truth = settings.rng("figure 4"), hidden.adjacency.toarray() != 0
    figure, axes = _panels(3, "Figure 4: the squared commutator along the backward path", sharey=True)
    for panel, n_samples in zip(axes, (500, 2000, 50_000), strict=True):
        for _ in range(settings.pick(30, 1)):
            found = cm.backward_path(gaussian_estimate(hidden.covariance, n_samples, rng))
            if on_path := np.array_equal(found.support(len(found.cost) - _TRUE_EDGES), truth):
                break
        panel.semilogy(found.sizes, found.cost, ".-", color=_BLUE, markersize=3)
        panel.axvline(_TRUE_EDGES, color=_GREY, linestyle=":", label="the true 25 edges")
        panel.axhline(found.reference_cost / np.sqrt(n_samples), color=_ORANGE, label="c1 / sqrt(n)")
        printed = found.reference_cost * np.log(n_samples) / n_samples
        panel.axhline(printed, color=_ORANGE, linestyle="--", label="c1 log(n) / n")
        panel.set(title=f"n = {n_samples:,}" + ("" if on_path else " (truth missed)"), xlabel="edges left")
        panel.invert_xaxis()
    axes[0].legend(frameon=False, fontsize=8, loc="upper left")
    _save(figure, path)


def filter_estimates(hidden: ug.simulate.Simulation, settings: Settings, path: Path) -> None:
    """Figure 5, from the first draw in which bagging finds the graph."""
    rng = settings.rng("figure 5")
    figure, axes = _panels(2, "Figure 5: the estimate of f on the spectrum of W", sharey=True)
    for panel, n_samples in zip(axes, (1000, 10_000), strict=True):
        for _ in range(settings.pick(30, 1)):
            rows = gaussian_rows(hidden.covariance, n_samples, rng)
            bagged = ug.fit(rows, method="bagging", n_jobs=1)
            if exact := ug.simulate.compare(bagged, hidden).errors == 0:
                break
        truth = cm.filter_on_spectrum(hidden.adjacency, hidden.covariance)
        grid = np.linspace(truth[0, 0], truth[0, -1], 100)
        t = grid / 2  # A result's weights are W f'(0) / f(0), and Fifteen's f has that ratio 2.
        panel.plot(grid, (1 + 2 * t * t) * np.exp(-t) / (1 - t) ** 3, color="black", label="true f")
        panel.plot(grid, ug.fit(rows).filter(grid), color=_ORANGE, linestyle="--", label="default method")
        panel.plot(*bagged.spectrum, "o", color=_BLUE, markersize=4, label="bagging")
        panel.set(title=f"n = {n_samples:,}" + ("" if exact else " (graph missed)"), xlabel="eigenvalue of W")
    axes[0].legend(frameon=False, fontsize=8)
    _save(figure, path)


def held_out_paths(hidden: ug.simulate.Simulation, settings: Settings, path: Path) -> None:
    """Figure 6, for the subsample that bagging chooses."""
    rng = settings.rng("figure 6")
    figure, axes = _panels(2, "Figure 6: a subsample's path, against its own K and the whole sample's", sharey=True)
    for panel, n_samples in zip(axes, (2000, 10_000), strict=True):
        estimate = cm.sample_estimate(gaussian_rows(hidden.covariance, n_samples, rng))
        whole = cm.backward_path(estimate)
        paths = stopped_paths(
            estimate, whole.entries, lambda part, v=estimate.matrix: cm.backward_path(part, normalisation=v), Options()
        )
        best = winning_path(paths)
        panel.semilogy(whole.sizes, best.cost, color=_BLUE, label="subsample")
        panel.semilogy(whole.sizes, best.whole_cost, color=_ORANGE, label="whole sample")
        panel.axhline(best.whole_cost[0], color=_ORANGE, linestyle="--", linewidth=0.8, label="threshold")
        panel.axvline(_TRUE_EDGES, color=_GREY, linestyle=":", label="the true 25 edges")
        panel.set(title=f"n = {n_samples:,}", xlabel="edges left")
        panel.invert_xaxis()
    axes[0].set(ylabel="squared commutator", ylim=(1e-8, 30))
    axes[0].legend(frameon=False, fontsize=7, loc="upper left", ncols=1, labelspacing=0.2)
    _save(figure, path)


def phase_transition(settings: Settings, path: Path) -> dict[int, dict[float, float]]:
    """Theorem 4. Returns the identifiable share for each N, at each multiple of log(N) / N."""
    multiples = (0.4, 0.6, 0.7, 0.8, 0.9, 1.0, 1.1, 1.2, 1.4, 1.6)
    figure, (panel,) = _panels(1, "Theorem 4: identifiability of G(N, p)")
    shares: dict[int, dict[float, float]] = {}
    for n_nodes, colour in zip(settings.pick((25, 100, 400), (25, 100)), ("#9cc3e6", _BLUE, "#0d2f52"), strict=False):
        rng, diagonal, shares[n_nodes] = settings.rng("phase", n_nodes), np.eye(n_nodes, dtype=bool), {}
        runs = settings.pick(200 if n_nodes <= 100 else 50, 2)
        for multiple in multiples:
            chance = multiple * np.log(n_nodes) / n_nodes
            graphs = (nx.to_numpy_array(nx.fast_gnp_random_graph(n_nodes, chance, seed=rng)) != 0 for _ in range(runs))
            shares[n_nodes][multiple] = float(np.mean([commutant(graph, diagonal).is_line for graph in graphs]))
        label = f"N = {n_nodes}, {runs} graphs a point"
        panel.plot(multiples, list(shares[n_nodes].values()), "o-", color=colour, markersize=4, label=label)
    panel.axvline(1, color=_GREY, linestyle=":")
    panel.set(xlabel="p, as a multiple of log(N) / N", ylabel="share identifiable")
    panel.legend(frameon=False, fontsize=8, loc="upper left")
    _save(figure, path)
    return shares
