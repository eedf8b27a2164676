"""Reading files, and the command line as a whole process."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Row, Settings, seconds, timed
from undergraph.tables import as_table


def _write_csv(path: Path, n_rows: int, n_columns: int, digits: int, rng: np.random.Generator) -> None:
    """A block of rows is repeated, as formatting takes longer than reading."""
    block = rng.standard_normal((min(n_rows, max(20, 200_000 // n_columns)), n_columns))
    line = ",".join([f"%.{digits}g"] * n_columns) + "\n"
    text = (line * len(block)) % tuple(block.ravel().tolist())
    with path.open("w") as stream:
        stream.write(",".join(f"x{column}" for column in range(n_columns)) + "\n")
        stream.writelines([text] * (n_rows // len(block)))


def reading(settings: Settings) -> Iterator[Row]:
    """Reading a CSV file

    The time from a path to a checked numeric table, with the encoding, delimiter and layout unknown. Numbers have 6
    significant digits, or the 17 that pandas writes. The peer is `pandas.read_csv`, followed by `to_numpy`.
    """
    shapes = settings.pick([(200, 20_000, 2.0), (1_000_000, 20, 5.0)], [(200, 2000, None), (50_000, 20, None)])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        _write_csv(path, 20, 5, 6, settings.rng("warm"))
        as_table(path)
        for n_rows, n_columns, target in shapes:
            for digits in (6, 17):
                _write_csv(path, n_rows, n_columns, digits, settings.rng("reading", n_rows))
                table, time = timed(lambda: as_table(path))
                expected, peer = timed(lambda: pd.read_csv(path).to_numpy())
                np.testing.assert_allclose(table.values, expected, rtol=1e-9)
                yield Row(
                    f"{n_rows:,} x {n_columns:,}, {digits} digits ({path.stat().st_size / 1e6:.0f} MB)",
                    seconds(time),
                    "" if target is None else seconds(target),
                    None if target is None else time <= target,
                    f"pandas: {seconds(peer)}",
                )


def checking(settings: Settings) -> Iterator[Row]:
    """Checking a table in memory

    What every fit spends on looking for index columns, text and infinities in a clean frame.
    """
    for n_rows, n_columns in ((1000, 100), (100, 100_000)):
        values = settings.rng("checking").standard_normal((n_rows, n_columns))
        frame = pd.DataFrame(values, columns=[f"x{column}" for column in range(n_columns)])
        yield Row(f"{n_rows:,} x {n_columns:,}", seconds(timed(partial(as_table, frame), 9)[1]))


def _command(*arguments: object, **environment: str) -> str:
    """What a new process writes to standard error."""
    command = [sys.executable, "-m", "undergraph", *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True).stderr


def _small_table(folder: str, settings: Settings) -> Path:
    path = Path(folder, "small.csv")
    _command("simulate", "fifteen", "--samples", 500, "--seed", settings.seed, "-o", path)
    return path


def whole_process(settings: Settings) -> Iterator[Row]:
    """The command line, as a whole process

    The median wall time from starting Python to its exit, once the numerical code is compiled. The small table has
    500 rows and 15 columns.
    """
    repeats = settings.pick(7, 3)
    time = timed(partial(_command, "--help"), repeats)[1]
    yield Row("undergraph --help", seconds(time), seconds(0.2), time <= 0.2)
    with tempfile.TemporaryDirectory() as folder:
        fit = partial(_command, "fit", _small_table(folder, settings))
        fit()
        time = timed(fit, repeats)[1]
    yield Row("undergraph fit small.csv", seconds(time), seconds(1.0), time <= 1)


def first_run(settings: Settings) -> Iterator[Row]:
    """The first run after installing

    The same small fit with an empty cache of compiled code.
    """
    with tempfile.TemporaryDirectory() as folder:
        fit = partial(_command, "fit", _small_table(folder, settings), NUMBA_CACHE_DIR=str(Path(folder, "cache")))
        said, time = timed(fit)
    noted = "Compiling" in said
    measured = f"{seconds(time)}, {'with' if noted else 'without'} a note that it is compiling"
    yield Row("undergraph fit small.csv", measured, seconds(10.0), time <= 10)


PARTS = [reading, checking, whole_process, first_run]
