"""Draws the README's picture: python docs/images/overview.py

The table is the Wine data of M. Forina and others, from the UCI Machine Learning Repository, as scikit-learn ships it.
"""

from pathlib import Path

from matplotlib.figure import Figure
from sklearn.datasets import load_wine

import undergraph as ug

wine = load_wine(as_frame=True)
table = wine.data.assign(cultivar=wine.target.map({0: "A", 1: "B", 2: "C"}))
result = ug.fit(table)

figure = Figure(figsize=(12, 5.2), layout="constrained")
left, right = figure.subplots(1, 2, width_ratios=(2, 3))
shown = table.iloc[::16][["cultivar", "alcohol", "hue", "ash", "proline"]].assign(**{"…": "…"})
cells = left.table(
    [*shown.astype(str).to_numpy(), ["⋮"] * shown.shape[1]], colLabels=shown.columns, edges="open", cellLoc="right",
    colLoc="right", bbox=(0, 0, 0.95, 1),
)  # fmt: skip
cells.auto_set_font_size(False)
cells.set_fontsize(9)
for column in range(shown.shape[1]):
    cells[0, column].visible_edges = "B"
left.set_axis_off()
left.set_title(f"{len(table)} wines, {table.shape[1]} columns", loc="left", fontsize=11)
result.plot(ax=right)
figure.savefig(Path(__file__).with_suffix(".png"), dpi=110)
