"""Real tables.

Six public tables, each given whole to the default call. The truth is the published graph where there is
one; otherwise each station is joined to its four nearest, which is only a proxy. The rules for inexact
models were chosen with these tables in view, so expect a little less on others.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import undergraph as ug
from benchmarks.harness import Row, Settings, data_folder
from benchmarks.peers import run_peers

TABLES = ("danube", "sachs", "chickenpox", "molene", "irish-wind", "eeg")


def load(name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A table, and the true adjacency matrix labelled by its columns of measurements."""
    folder = data_folder(name)
    table = pd.read_csv(next(folder.glob("data.csv*")))
    if (folder / "edges.csv").exists():
        edges = pd.read_csv(folder / "edges.csv", dtype=str)
        nodes = table.columns[table.columns.isin(edges.to_numpy().ravel())]
        links = pd.crosstab(edges.source, edges.target).reindex(index=nodes, columns=nodes, fill_value=0).to_numpy()
    else:
        places = pd.read_csv(folder / "coordinates.csv", dtype={"node": str}).set_index("node")
        nodes = table.columns[table.columns.isin(places.index) & table.notna().all()]
        if len(nodes) < len(places):  # Keep the time and the stations that are both complete and located.
            table = table[[table.columns[0], *nodes]]
        places = places.loc[nodes]
        if "lat" in places:
            points = np.column_stack([places.lat, places.lon * np.cos(np.radians(places.lat.mean()))])
        else:
            points = places[["x", "y", "z"]].to_numpy()
        distances = np.linalg.norm(points[:, None] - points, axis=2)
        links = np.isin(distances.argsort(axis=1).argsort(axis=1), range(1, 5))
    return table, pd.DataFrame((links + links.T) > 0, nodes, nodes)


def six_tables(settings: Settings) -> Iterator[Row]:
    """F1 against the known graph.

    The peer is R's huge after its own rank transform, given only the columns of measurements.
    """
    ours, theirs = [], []
    for name in settings.pick(TABLES, TABLES[:2]):
        table, truth = load(name)
        recovery = ug.fit(table)
        found = ug.simulate.compare(recovery, truth.loc[list(recovery.nodes), list(recovery.nodes)].to_numpy())
        peers, rival = run_peers(["huge.npn"], table[truth.columns].to_numpy(float))
        ours.append(found.f1)
        if peers:
            theirs.append(ug.simulate.compare(peers["huge.npn"], truth.to_numpy()).f1)
            rival = f"huge {theirs[-1]:.2f}"
        edges = found.found + found.false
        measured = f"{found.f1:.2f} ({found.found} true among {edges})"
        if name == "danube":
            met = found.f1 >= 0.75 and found.found >= 26 and edges <= 65
            yield Row(name, measured, "0.75; 26 true among at most 65", met, rival)
        else:
            yield Row(name, measured, peers=rival)
    if not settings.quick:
        rival = f"huge {np.mean(theirs):.3f}" if theirs else rival
        yield Row("mean", f"{np.mean(ours):.3f}", "above 0.62", np.mean(ours) > 0.62, rival)


PARTS = [six_tables]
