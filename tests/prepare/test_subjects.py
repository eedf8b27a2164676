"""Several rows for each subject are no more evidence than the subjects are."""

import numpy as np
import pandas as pd
import pytest

import undergraph as ug
from undergraph.tables import as_table


def links(result):
    return set(map(frozenset, zip(result.edges.source, result.edges.target, strict=True)))


def visits(seed, n_visits=6, n_subjects=80, labels=False):
    """Independent traits and readings, but for one link between traits and a weak one within subjects."""
    rng, subject = np.random.default_rng(seed), np.arange(n_subjects).repeat(n_visits)
    traits = rng.normal(size=(n_subjects, 6))
    traits[:, 1] += traits[:, 0]
    noise = rng.normal(size=(len(subject), 5))
    noise[:, 1] += 0.6 * noise[:, 0]
    table = pd.DataFrame(traits.round(3)[subject]).add_prefix("trait")
    table = table.join(pd.DataFrame(noise + 0.8 * rng.normal(size=(n_subjects, 5))[subject]).add_prefix("reading"))
    for name in ("town", "job", "diet")[: 3 * labels]:
        table[name] = rng.choice(list("abcd"), n_subjects)[subject]
    return table.assign(id=subject)


TRUE = {frozenset(("trait0", "trait1")), frozenset(("reading0", "reading1"))}


@pytest.mark.parametrize("labels", [False, True])
@pytest.mark.parametrize("drop", [[], ["id"]])
@pytest.mark.parametrize(("n_visits", "n_subjects"), [(6, 80), (2, 300)])
def test_only_the_planted_links_are_found(labels, drop, n_visits, n_subjects):
    tables = [visits(seed, n_visits, n_subjects, labels).drop(columns=drop) for seed in range(5)]
    assert sum(len(links(ug.fit(table)) ^ TRUE) for table in tables) <= 3


def test_rows_declared_independent_give_false_edges():
    assert sum(len(links(ug.fit(visits(seed), time=False)) - TRUE) for seed in range(5)) > 15


def test_the_order_of_rows_and_columns_changes_nothing():
    table = visits(1).drop(columns="id")
    shuffled = table.sample(frac=1, random_state=0, ignore_index=True).iloc[:, ::-1]
    assert links(ug.fit(shuffled)) == links(ug.fit(table))


def test_the_error_of_a_link_between_traits_is_that_of_one_row_each():
    table = visits(2)
    whole, first = (ug.fit(rows).edges.query("target == 'trait1'") for rows in (table, table.drop_duplicates("id")))
    assert whole.std_error.item() == pytest.approx(first.std_error.item(), rel=0.25)


def test_a_required_edge_stays():
    assert frozenset(("trait2", "trait3")) in links(ug.fit(visits(3), required=[("trait2", "trait3")]))


def test_a_node_that_names_the_subjects_keeps_its_edges():
    table = visits(4, 12, 40)
    result = ug.fit(table.assign(farm="farm " + table.pop("id").astype(str)))
    assert {frozenset(("farm", f"reading{at}")) for at in range(5)} <= links(result)


def test_functions_of_a_coarse_column_are_no_subjects():
    rng = np.random.default_rng(5)
    age = rng.integers(18, 80, 2000)
    table = pd.DataFrame({"age": age, "square": (age - 45) ** 2, "wave": np.sin(age / 8), "noise": rng.random(2000)})
    assert as_table(table).subjects is None


@pytest.mark.parametrize("n_visits", [2, 3])
def test_short_runs_of_a_label_are_no_time(n_visits):
    rng, country = np.random.default_rng(6), np.arange(60).repeat(n_visits)
    table = pd.DataFrame(2 * rng.normal(size=(60, 8))[country] + rng.normal(size=(len(country), 8)))
    table = table.assign(country=[f"land {each}" for each in country]).iloc[1:]
    assert links(ug.fit(table)) == links(ug.fit(table.sample(frac=1, random_state=0, ignore_index=True)))
