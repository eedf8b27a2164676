"""Every number that follows a category is joined to it."""

import numpy as np
import pandas as pd

import undergraph as ug


def test_replicate_readings_are_all_linked_to_their_category():
    rng, pool = np.random.default_rng(0), np.arange(12).repeat(7)
    table = pd.DataFrame(10.0 * pool[:, None] + rng.normal(size=(84, 8))).add_prefix("reading ")
    edges = ug.fit(table.assign(pool=[f"pool {each}" for each in pool]).sample(frac=1, random_state=0)).edges
    assert sorted(edges.source[edges.target == "pool"]) == list(table)
    assert len(edges) <= 9


def test_a_joined_copy_may_come_last():
    rng = np.random.default_rng(1)
    site = rng.choice(["coast", "hill", "plain"], 200)
    table = pd.DataFrame({"site": site, "rain": 2 * (site == "hill") + rng.normal(size=200), "wind": rng.random(200)})
    edges = ug.fit(table.assign(knots=2 * table.wind)).edges
    assert set(zip(edges.source, edges.target, strict=True)) == {("site", "rain"), ("wind", "knots")}
