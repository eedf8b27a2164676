"""Imports point only downward, and heavy libraries stay where they belong."""

import ast
import subprocess
import sys
from pathlib import Path

import undergraph

LAYERS = [
    {"__main__"},
    {"cli", "estimator"},
    {"api", "oracles"},
    {"recoveries"},
    {"result"},
    {"present"},
    {"record"},
    {"tables"},
    {"prepare"},
    {"likelihood", "wide", "commutator", "queries", "processes", "lags", "mixed", "factors", "groups"},
    {"search", "choose"},
    {"selection"},
    {"problem", "covariance", "parallel", "incomplete"},
    {"model"},
    {"filters", "limits"},
    {"compiled", "arrays", "errors", "memory", "wording"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}
ROOT = Path(undergraph.__file__).parent


def imports():
    """(file, its part of the package, a module that it imports), for everything but the root's own files."""
    for path in ROOT.rglob("*.py"):
        part = path.relative_to(ROOT).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))) if part != "__init__" else ():
            if isinstance(node, ast.Import):
                yield from ((path, part, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{path} has a relative import"
                yield from ((path, part, f"{node.module}.{alias.name}") for alias in node.names)


def test_imports_point_down():
    upward = []
    for path, part, module in imports():
        package, _, rest = module.partition(".")
        target = rest.partition(".")[0]
        if package != "undergraph" or part in ("simulate", "cli", target):
            continue
        if DEPTH.get(target, -1) < DEPTH[part] and target != "__version__":
            upward.append(f"{path.name} imports {module}")
    assert not upward


def test_solvers_know_nothing_of_frames_or_screens():
    banned = {"pandas", "sklearn", "matplotlib", "rich"}
    found = [
        f"{path.name} imports {module}"
        for path, part, module in imports()
        if DEPTH.get(part, 0) >= DEPTH["likelihood"] and module.partition(".")[0] in banned
    ]
    assert not found


def test_a_plain_fit_loads_no_heavy_library():
    program = (
        "import sys, undergraph as ug; ug.fit(ug.simulate.twelve(200).samples).summary(); "
        "print(*sorted({'sklearn', 'scipy.stats', 'matplotlib', 'networkx', 'dask'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout == "\n"
