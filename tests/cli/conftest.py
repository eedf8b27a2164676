import io
import shlex
from typing import NamedTuple

import pandas as pd
import pytest

from undergraph.cli import run


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def pairs(self):
        assert self.status == 0, self.err
        edges = pd.read_csv(io.StringIO(self.out), dtype=str)
        return {frozenset(pair) for pair in zip(edges.source, edges.target, strict=True)}


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Run a command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run_line(line):
        try:
            status = run(shlex.split(line))
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run_line
