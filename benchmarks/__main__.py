"""Run the suites. Each module of ``suites`` lists in PARTS its functions from `Settings` to rows."""

import argparse
import importlib
import inspect
import pkgutil
import re
import secrets
from collections.abc import Callable, Iterable, Iterator

from benchmarks import suites
from benchmarks.harness import ROOT, Row, Settings, Skipped

Part = Callable[[Settings], Iterable[Row]]


def _parts(wanted: list[str]) -> Iterator[tuple[str, Part]]:
    for suite in (module.name for module in pkgutil.iter_modules(suites.__path__)):
        if not wanted or any(name.split(".")[0] == suite for name in wanted):
            for part in importlib.import_module(f"benchmarks.suites.{suite}").PARTS:
                name = f"{suite}.{part.__name__}"
                if not wanted or suite in wanted or name in wanted:
                    yield name, part


def _cells(row: Row) -> list[str]:
    return [row.case, row.measured, row.peers, row.target, row.judgement]


def _record(name: str, part: Part, rows: list[Row], seed: int) -> None:
    """Replace the part's section of its suite's page under docs/benchmarks."""
    suite = name.split(".")[0]
    table = [["case", "undergraph", "peers", "target", "verdict"], ["---"] * 5, *map(_cells, rows)]
    used = [column for column in range(5) if any(line[column] for line in table[2:])]
    lines = ["| " + " | ".join(line[column] for column in used) + " |" for line in table]
    title, _, method = (inspect.getdoc(part) or name).partition("\n\n")
    command = f"`python -m benchmarks {name} --seed {seed}`"
    section = "\n\n".join(filter(None, [f"## {title.rstrip('.')}", method, command, "\n".join(lines)])) + "\n"

    page = ROOT / "docs" / "benchmarks" / f"{suite}.md"
    sections = re.split(r"\n(?=## )", page.read_text())[1:] if page.exists() else []
    module = importlib.import_module(part.__module__)
    kept = []
    for other in module.PARTS:
        marker = f"-m benchmarks {suite}.{other.__name__} "
        kept += [section] if other is part else [text for text in sections if marker in text]
    heading, _, introduction = (inspect.getdoc(module) or suite).partition("\n\n")
    opening = "\n\n".join(filter(None, [f"# {heading.rstrip('.')}", introduction])) + "\n"
    page.parent.mkdir(parents=True, exist_ok=True)
    page.write_text("\n".join([opening, *kept]))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Measure accuracy, time and memory.")
    parser.add_argument("names", nargs="*", metavar="SUITE[.PART]", help="what to run (default: everything)")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="default: a fresh one")
    parser.add_argument("--list", action="store_true", help="list the parts and stop")
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--quick", action="store_true", help="fewer runs, and no large cases")
    size.add_argument("--write", action="store_true", help="put the figures in docs/benchmarks")
    arguments = parser.parse_args()

    parts = list(_parts(arguments.names))
    if not parts:
        parser.error("no such suite or part; see --list")
    for name, part in parts:
        print(name if arguments.list else f"\n{name} (seed {arguments.seed})", flush=True)
        if arguments.list:
            continue
        rows = []
        try:
            for row in part(Settings(arguments.seed, arguments.quick, arguments.write)):
                rows.append(row)
                print("  " + " | ".join(filter(None, _cells(row))), flush=True)
        except Skipped as reason:
            print(f"  skipped: {reason}")
            continue
        if arguments.write:
            _record(name, part, rows, arguments.seed)


if __name__ == "__main__":
    main()
