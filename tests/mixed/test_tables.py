"""Tables with nominal columns, through `fit`."""

import pickle

import numpy as np
import pandas as pd
import pytest

import undergraph as ug
from undergraph.api import mixed

LETTERS = np.array(list("abcdefghijklmnopqrstuvwxyz"), object)


def edges(result):
    return set(zip(result.edges.source, result.edges.target, strict=True))


def noisy_copy(rng, codes, n_levels, keep=0.5):
    return np.where(rng.random(len(codes)) < keep, codes % n_levels, rng.integers(n_levels, size=len(codes)))


def farm(n_rows=800, seed=0):
    """site - crop - pest, and site - rain - flow - silt, where the last link is negative."""
    rng = np.random.default_rng(seed)
    site = rng.integers(4, size=n_rows)
    crop = noisy_copy(rng, site, 4)
    rain = 1.5 * (site == 2) + rng.normal(size=n_rows)
    flow = rain + rng.normal(size=n_rows)
    labels = {"site": site, "crop": crop, "pest": noisy_copy(rng, crop, 3)}
    numbers = {"rain": rain, "flow": flow, "silt": rng.normal(size=n_rows) - flow}
    return pd.DataFrame(numbers | {name: LETTERS[codes] for name, codes in labels.items()})


FARM = {("site", "crop"), ("crop", "pest"), ("rain", "site"), ("rain", "flow"), ("flow", "silt")}


@pytest.fixture(scope="module")
def result():
    return ug.fit(farm())


def test_a_mixed_graph_is_found_with_its_levels(result):
    assert edges(result) == FARM
    assert result.kinds == ("continuous",) * 3 + ("nominal",) * 3
    assert result.model.kind == "mixed"
    assert result.edges.query("weight < 0").target.tolist() == ["silt"]
    carrier = result.level_effects.query("source == 'rain'").iloc[0]
    assert (carrier.source_level, carrier.target_level) == (None, "c")
    assert carrier.effect > 0.3
    matching = result.level_effects.query("source == 'site'").head(4)
    assert (matching.source_level == matching.target_level).all()
    assert (result.node_table.predictability > 0.1).all()


def test_any_pair_has_evidence(result):
    found = pickle.loads(pickle.dumps(result)).evidence([("site", "pest"), ("flow", "crop"), ("crop", "site")])
    assert (found.probability > 0.5).tolist() == [False, False, True]
    assert found.weight.notna().all()


def test_labels_and_the_order_of_rows_do_not_matter(result):
    relabelled = farm().replace({"a": "z", "c": "a", "b": "q"})
    pd.testing.assert_frame_equal(ug.fit(relabelled).edges, result.edges, atol=1e-6)
    assert edges(ug.fit(farm().sort_values(["site", "crop"]).reset_index(drop=True))) == FARM


def test_an_unrelated_category_changes_nothing_among_the_numbers():
    numbers = pd.DataFrame(ug.simulate.filtered("heat", n_nodes=12).samples)
    labels = LETTERS[np.random.default_rng(1).integers(5, size=len(numbers))]
    alone, beside = ug.fit(numbers), ug.fit(numbers.assign(batch=labels))
    pd.testing.assert_frame_equal(alone.edges, beside.edges, check_dtype=False)
    assert beside.filter.name == alone.filter.name


def test_constraints_and_the_cut():
    table = farm()
    found = ug.fit(table, forbidden=[("site", "crop")], required=[("pest", "silt")], nonnegative=True)
    assert not edges(found) & {("site", "crop"), ("flow", "silt")}
    assert ("silt", "pest") in edges(found)
    assert (found.edges.weight >= 0).all()
    loose, strict = (ug.fit(table.head(100), fdr=fdr) for fdr in (None, 1e-6))
    assert edges(strict) < edges(loose)
    assert set(strict.level_effects.source) <= set(strict.edges.source)


@pytest.mark.parametrize("option", ["covariates", "segments"])
def test_a_common_cause_can_be_taken_out(option):
    table = farm().assign(
        soil=lambda table: LETTERS[noisy_copy(np.random.default_rng(2), table.site.factorize()[0], 4)]
    )
    assert ("crop", "soil") in edges(ug.fit(table, drop="site"))
    assert edges(ug.fit(table, **{option: "site"})) == {edge for edge in FARM if "site" not in edge}


def test_a_saved_result_serves_for_other_rows(result, tmp_path):
    result.save(tmp_path / "farm.json")
    other = farm(seed=3).query("pest != 'c'").reset_index(drop=True)
    found = ug.fit(other, like=ug.load(tmp_path / "farm.json"), stability=3)
    assert (edges(found), found.model.name, found.kinds) == (FARM, result.model.name, result.kinds)
    assert (found.edges.frequency > 0.5).all()
    with pytest.raises(ug.InputError, match="other nominal columns"):
        ug.fit(other, like=result, kinds={"site": "nominal"})


def test_empty_cells_in_a_go_between_make_no_shortcut():
    table = farm(4000)
    gaps = np.random.default_rng(4).random(table.shape) < [0.1, 0, 0, 0.3, 0.3, 0.1]
    whole, found = ug.fit(table), ug.fit(table.mask(gaps))
    assert edges(found) == FARM
    assert found.adjacency[3, 4] == pytest.approx(whole.adjacency[3, 4], abs=0.05)


def test_rows_without_a_number_still_count():
    table = farm()[["rain", "site", "crop"]]
    found = ug.fit(table.assign(rain=table.rain.where(table.index < 300)))
    assert (found.diagnostics.n_rows, edges(found)) == (800, {("rain", "site"), ("site", "crop")})


def test_a_copy_is_joined_to_its_original_alone():
    table = farm().assign(again=lambda table: table.crop.str.upper(), code=lambda table: table.pest.map(ord) ** 2)
    found = ug.fit(table)
    assert edges(found) == FARM | {("crop", "again"), ("pest", "code")}
    assert not found.diagnostics.set_aside


def test_an_interaction_is_not_mistaken_for_a_link():
    rng = np.random.default_rng(5)
    first, second = rng.integers(3, size=(2, 5000))
    both = np.minimum(first, second)
    table = pd.DataFrame(LETTERS[[first, second, noisy_copy(rng, both, 3, 0.8), noisy_copy(rng, both, 3, 0.8)]].T)
    assert edges(ug.fit(table)) == {(0, 1), (0, 2), (0, 3), (1, 2), (1, 3)}


def test_two_valued_columns_that_share_only_a_site_are_not_linked():
    rng = np.random.default_rng(8)
    site = rng.integers(5, size=500)
    table = pd.DataFrame(1 * (rng.normal(size=(500, 25)) > rng.normal(size=(5, 25))[site])).assign(site=LETTERS[site])
    found = ug.fit(table).edges
    assert (found.target == "site").sum() >= 22
    assert (found.target != "site").sum() <= 1


def test_yes_and_no_beside_a_category_keep_their_signs_and_twins():
    rng = np.random.default_rng(10)
    first = rng.integers(2, size=600)
    second = noisy_copy(rng, 1 - first, 2)
    table = pd.DataFrame(np.array(["no", "yes"])[[first, second, noisy_copy(rng, second, 2), first]].T)
    table[4] = LETTERS[second + rng.integers(2, size=600)]
    found = ug.fit(table, stability=2)
    assert np.sign(found.adjacency.toarray()[[0, 1, 0], [1, 2, 3]]).tolist() == [-1, 1, 1]
    assert found.level_effects.source_level.tolist() == ["yes"] * 3
    assert edges(ug.fit(table, nonnegative=True, required=[(0, 3)])) == {(1, 2), (0, 3), (1, 4)}


def test_classes_far_apart_are_not_ranked():
    rng = np.random.default_rng(9)
    site = rng.choice(3, 3000, p=[0.6, 0.3, 0.1])
    first = 8 * site + rng.normal(size=3000)
    table = pd.DataFrame({"site": LETTERS[site], "first": first, "second": first + 4 * rng.normal(size=3000)})
    found = ug.fit(table)
    assert edges(found) == {("site", "first"), ("first", "second")}
    assert not found.recipe["scores"]["ranked"]


def test_independent_states_in_time_are_not_linked():
    rng = np.random.default_rng(6)
    table = pd.DataFrame(LETTERS[np.repeat(rng.integers(3, size=(50, 4)), rng.integers(20, 40, 50), axis=0)])
    assert not edges(ug.fit(table))
    assert edges(ug.fit(table, time=False))


@pytest.mark.parametrize("shift", [3, 8])
def test_a_skewed_number_with_classes_far_apart_lends_its_neighbour_no_edge(shift):
    rng = np.random.default_rng(shift)
    site = rng.integers(3, size=2000)
    level = shift * site + rng.normal(size=2000)
    found = ug.fit(pd.DataFrame({"site": LETTERS[site], "dose": np.exp(level), "next": rng.normal(level, 2)}))
    assert edges(found) == {("site", "dose"), ("dose", "next")}


@pytest.mark.parametrize(("n_columns", "copies"), [(4, 5), (12, 5), (12, np.arange(100) % 8 + 1)])
def test_copied_rows_of_labels_count_once(n_columns, copies):
    rng = np.random.default_rng(n_columns)
    found = ug.fit(pd.DataFrame(LETTERS[rng.permutation(rng.integers(4, size=(100, n_columns)).repeat(copies, 0))]))
    assert found.diagnostics.n_rows == 100
    assert not edges(found)


def test_a_category_may_shift_hundreds_of_numbers():
    rng = np.random.default_rng(7)
    site = rng.integers(3, size=300)
    values = rng.normal(size=(300, 450))
    values[:, :330] += np.array([-0.8, 0, 0.8])[site, None]
    values[:, 330:390] += values[:, 270:330]
    found = edges(ug.fit(pd.DataFrame(values).assign(site=LETTERS[site])))
    truth = {(node, "site") for node in range(330)} | {(node, node + 60) for node in range(270, 330)}
    assert len(found ^ truth) <= 20


@pytest.mark.parametrize("n_numbers", [0, 1, 2])
def test_categories_that_never_vary_are_set_aside(n_numbers):
    table = farm().iloc[:, :n_numbers].assign(one="a", two="b")
    found = ug.fit(table, kinds={"one": "nominal", "two": "nominal"})
    assert {"one", "two"} <= found.diagnostics.set_aside.keys()
    assert len(found.edges) == n_numbers // 2


def test_too_many_levels_are_refused(monkeypatch):
    monkeypatch.setattr(mixed, "MAX_LEVELS", 10)
    with pytest.raises(ug.InputError, match="3 nominal columns with 11 levels in all"):
        ug.fit(farm())
    assert edges(ug.fit(farm(), drop="pest"))
