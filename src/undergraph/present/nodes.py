"""Which nodes matter: each one's degree, strength, predictability and community."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy.sparse as sp

from undergraph.arrays import Floats, Ints
from undergraph.errors import InputError
from undergraph.present.model import model_covariance
from undergraph.present.names import edge_ends
from undergraph.record import Record, Result

_FIGURES = {"degree": np.inf, "strength": np.inf, "predictability": 1.0}
"""The figures that get intervals, each with its greatest possible value."""
_DENSE_NODES = 2000
"""Where the fit measured no predictability, it comes from the model's dense covariance, up to this size."""
_LOUVAIN_EDGES, _LOUVAIN_RUNS = 2000, 10
"""Louvain's answer depends on the order of its visits, so small graphs get several runs: this many edges in all."""


def node_table(result: Record, *, with_communities: bool = True) -> pd.DataFrame:
    columns = {"kind": result.kinds or "continuous", **node_figures(result)}
    if with_communities:
        columns["community"] = communities(result)
    return pd.DataFrame(columns | result.node_columns, pd.Index(result.nodes, name="node", tupleize_cols=False))


def link_sizes(result: Record) -> sp.csr_array:
    """The sizes of the edges from each node to each other, added over lags. Symmetric unless the graph is directed."""
    ends, n_nodes = edge_ends(result), len(result.nodes)
    apart = ends[:, 0] != ends[:, 1]
    sizes = sp.csr_array((result.edges["weight"].abs().to_numpy(float)[apart], tuple(ends[apart].T)), (n_nodes,) * 2)
    return sizes if result.directed else sizes + sizes.T


def node_figures(result: Record) -> dict[str, Floats]:
    """The number of neighbours, the sum of the edges' sizes, and the share of variance that the neighbours explain."""
    sizes = link_sizes(result)
    either_way = sizes + sizes.T if result.directed else sizes
    figures = {"degree": (either_way > 0).sum(axis=1)}
    if result.directed:
        figures |= {"in_degree": (sizes > 0).sum(axis=0), "out_degree": (sizes > 0).sum(axis=1)}
    explained = result.node_columns.get("predictability")
    if explained is None:
        explained = _model_predictability(result, either_way)
    return figures | {"strength": either_way.sum(axis=1), "predictability": explained}


def _model_predictability(result: Record, sizes: sp.csr_array) -> Floats:
    """R squared of each node on its neighbours, common factors aside. NaN without a model of the covariance."""
    explained = np.full(len(result.nodes), np.nan)
    if len(explained) > _DENSE_NODES:
        return explained
    try:
        covariance = model_covariance(replace(result, factor_loadings=None))
    except InputError:
        return explained
    for node, near in enumerate(np.split(sizes.indices, sizes.indptr[1:-1])):
        shared = covariance[node, near]
        fitted = shared @ np.linalg.solve(covariance[np.ix_(near, near)], shared)
        explained[node] = fitted / covariance[node, node] if len(near) else 0.0
    return explained


def communities(result: Record) -> Ints:
    """Each node's community by Louvain's method, numbered from 0 by falling size. A lone node has one of its own.

    Only the sizes of the weights count: a sign says which way a column was coded, not where it belongs.
    """
    import networkx as nx

    sizes = link_sizes(result)
    sizes = sp.triu(sizes + sizes.T).tocoo()
    graph = nx.Graph()
    graph.add_weighted_edges_from(zip(*(part.tolist() for part in (*sizes.coords, sizes.data)), strict=True))
    first_member = np.arange(len(result.nodes))
    if sizes.nnz:
        n_runs = min(1 + _LOUVAIN_EDGES // sizes.nnz, _LOUVAIN_RUNS)
        partitions = [nx.community.louvain_communities(graph, seed=seed) for seed in range(n_runs)]
        for members in max(partitions, key=lambda parts: nx.community.modularity(graph, parts)):
            first_member[list(members)] = min(members)
    _, community, counts = np.unique(first_member, return_inverse=True, return_counts=True)
    return np.argsort(np.argsort(-counts, kind="stable"))[community]


def with_intervals(result: Result, subsamples: Sequence[dict[str, Floats]]) -> Result:
    """Add 95% intervals from the `node_figures` of fits to halves of the rows.

    Halves drawn without replacement vary as much as the whole table would in a new study. They also find fewer
    edges, so their quantiles are moved to put their median on the result's own figure.
    """
    own, columns = node_figures(result), {}
    for name, greatest in _FIGURES.items():
        low, middle, high = np.quantile([figures[name] for figures in subsamples], [0.025, 0.5, 0.975], axis=0)
        for end, quantile in (("low", low), ("high", high)):
            columns[f"{name}_{end}"] = np.clip(own[name] + quantile - middle, 0, greatest)
    return replace(result, node_columns=result.node_columns | columns)
