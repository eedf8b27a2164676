"""Stating the true error of a printed matrix never makes the answer worse."""

import networkx as nx
import numpy as np
import pytest

import undergraph as ug


@pytest.mark.parametrize("ties", [[], [(40, 90)]], ids=["radial", "meshed"])
def test_a_few_very_short_lines_do_not_spoil_a_grid(ties):
    grid = nx.Graph([*nx.balanced_tree(2, 6).edges, *ties])
    conductances = np.triu(nx.to_numpy_array(grid) * np.random.default_rng(0).uniform(1, 2, (127, 127)))
    conductances[5, 11] = 1000
    conductances += conductances.T
    admittance = np.diag(conductances.sum(axis=1) + (np.arange(127) == 0)) - conductances
    impedance = np.linalg.inv(admittance)
    printed = np.char.mod("%.6g" if not ties else "%.8g", (impedance + impedance.T) / 2).astype(float)
    result = ug.fit_oracle(printed, relative_error=5e-8 if ties else 5e-6)
    assert ug.simulate.compare(result, conductances).errors == 0
    assert result.certified == (not ties)
    assert "may hide" in result.diagnostics.notices[0]
