"""Draws the README's picture: python docs/images/overview.py"""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import undergraph as ug

hidden = ug.simulate.filtered("heat", "grid", n_nodes=36, n_samples=20_000)
rows, columns = np.divmod(np.arange(36), 6)
positions = np.column_stack([columns, rows]) + np.random.default_rng(0).uniform(-0.17, 0.17, (36, 2))

figure = Figure(figsize=(12, 4.2), layout="constrained")
axes = figure.subplots(1, 3)
for ax, method, title in zip(axes, ("markov", "auto"), ("Partial correlations", "undergraph"), strict=False):
    result = ug.fit(hidden.samples, method=method)
    result.plot(ax=ax, positions=positions)
    score = ug.simulate.compare(result, hidden)
    ax.set_title(f"{title}: {score.false} false edges, {score.missed} missed", loc="left", fontsize=11)
    for label in list(ax.texts):
        label.remove()
result.plot("filter", ax=axes[2])
figure.savefig(Path(__file__).with_suffix(".png"), dpi=110)
