"""What only a real process shows."""

import gzip
import os
import signal
import subprocess
import sys
from pathlib import Path

import numba
import pytest

from undergraph.cli.console import Console

PROGRAM = [sys.executable, "-m", "undergraph"]
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def run_and_list_imports(*arguments, **settings):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *PROGRAM[1:], *arguments], **PIPES, **settings, check=True
    )
    return done.stdout.decode(), {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}


def test_help_imports_nothing_heavy():
    out, imported = run_and_list_imports("fit", "--help")
    assert "examples:" in out and "argparse" in imported and "numpy" not in imported


def test_a_fit_from_standard_input_in_an_ascii_locale(command):
    table = command("simulate markov --graph chain --nodes 4").out.replace("x0", "Größe")
    environment = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    out, imported = run_and_list_imports("fit", "-", input=gzip.compress(table.encode()), env=environment)
    assert "Größe,x1," in out
    assert not imported & {"scipy.stats", "sklearn", "networkx", "matplotlib", "rich", "dask"}


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_an_interrupt_and_a_closed_pipe_end_quietly(tmp_path):
    line = [*PROGRAM, "simulate", "--samples", "50000", "--edges", "edges.csv"]
    for stop, status in (
        (lambda child: child.send_signal(signal.SIGINT), 130),
        (lambda child: child.stdout.close(), 141),
    ):
        with subprocess.Popen(line, cwd=tmp_path, **PIPES) as child:
            child.stdout.read(10)
            stop(child)
            assert (child.stderr.read(), child.wait()) == (b"", status)
        assert not list(Path(tmp_path).iterdir())


def test_compilation_is_noted_once(capsys):
    compiled = numba.njit(lambda x: x + 1)
    for notes in (1, 0):
        with Console(quiet=False).noting_compilation():
            assert compiled(1) + compiled(1.0) == 4
        assert capsys.readouterr().err.count("Compiling") == notes
