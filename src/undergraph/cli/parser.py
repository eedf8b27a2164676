"""The commands, their arguments and their help."""

import argparse
import difflib
import re
from collections.abc import Iterable
from functools import partial
from typing import Any, NoReturn

from undergraph import __version__
from undergraph.cli import options as known

_OVERVIEW = """\
examples:
  undergraph demo                              recover a hidden graph, and count the errors
  undergraph fit data.csv                      print the edges among a table's columns
  undergraph fit data.csv -o report.html       explore them in a browser
  undergraph simulate heat -o data.csv         make a table whose graph is known
  undergraph identify edges.csv                ask whether eigenspaces fix a graph

Each command has its own --help.
"""
_FIT = """\
Find the graph behind a file. The edges go to standard output as CSV, and a summary to standard error.

examples:
  undergraph fit data.csv                                  rows are samples, columns are variables
  undergraph fit data.xlsx -o edges.csv -o report.html     save instead of printing
  undergraph fit data.csv --fdr 0.05 --drop comment,total  fewer false edges; leave columns out
  undergraph fit data.csv -o map.png --positions sites.csv draw the nodes where they are
  undergraph fit genes.tsv.gz --transpose                  rows are variables
  undergraph fit cov.csv --as covariance --n-samples 500   a covariance or correlation matrix
  undergraph fit data.csv --around TP53 -o near.png        only the part near one node
  undergraph fit data.csv --by sex                         which edges differ between groups
  undergraph fit prices.csv --window 250                   when the graph changed, and how
  undergraph fit day1.csv day2.csv --as series             who acts on whom, and how many rows later
  undergraph fit visits.csv --as chain                     a column of states
  undergraph fit exact.npy --as oracle                     a huge exact covariance, read sparingly
"""
_DEMO = """\
Hide a graph behind a filter, recover it from samples, and count the errors beside those of a Markov fit.

examples:
  undergraph demo
  undergraph demo -o report.html
  undergraph demo --filter moving-average --nodes 100 --seed 7
"""
_IDENTIFY = """\
Say whether a graph's eigenspaces fix its weights up to a factor, and why.

examples:
  undergraph identify edges.csv                       two columns: source,target
  undergraph identify edges.csv --forbidden a,d       with a pair that is known not to be an edge
"""
_SIMULATE = """\
Write samples whose graph is known.

examples:
  undergraph simulate heat -o data.csv --edges truth.csv
  undergraph simulate sar --graph grid --nodes 400 | undergraph fit -
  undergraph simulate markov --family hubs --nodes 20000 -o wide.npy
  undergraph simulate chain --gaps geometric --samples 10000 -o states.csv

models:
  filters     heat, markov, sar, moving-average, laplacian-heat, noisy-field, non-monotone
  processes   chain, directed-chain, var, ou, seasonal-var
  fixed size  fifteen, twelve, counts
"""
_COMPLETION = """\
Print a script that completes commands and options.

examples:
  eval "$(undergraph completion bash)"                in ~/.bashrc
  undergraph completion zsh > ~/.zfunc/_undergraph    in a folder on zsh's fpath
"""
_FILES = (
    "CSV or TSV (also compressed, or - for standard input), a spreadsheet, Parquet, SPSS, Stata, FASTA, npy, Zarr, "
    "h5ad or a 10x folder; several are separate recordings"
)
_FORMATS = "as csv, json, graphml, gexf, html, png, svg or pdf; nodes.csv is the node table; may be repeated"
_GRAPHS = "random, grid, chain, tree or hubs"
_FAMILIES = "tree, grid, random, hubs, field, chain, stars, colliders, cliques or empty"


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        formatter = partial(argparse.RawDescriptionHelpFormatter, max_help_position=32)
        super().__init__(formatter_class=formatter, allow_abbrev=False, argument_default=argparse.SUPPRESS, **settings)
        self._negative_number_matcher = re.compile(r"-\.?\d")  # As from Python 3.14: "-9,-99" is a value.

    def error(self, message: str) -> NoReturn:
        """One line, without the page of usage."""
        if unknown := re.match(r"unrecognized arguments: (--[\w-]+)", message):
            flags = [option.flag for option in known.FIT_OPTIONS] + ["--output", "--nodes", "--samples", "--edges"]
            for near in difflib.get_close_matches(unknown[1], flags, 1):
                message += f" (did you mean {near}?)" if near != unknown[1] else ""
        self.exit(2, f"undergraph: {message}. See {self.prog} --help.\n")


def _add(group: Any, options: Iterable[known.Option]) -> None:
    for option in options:
        argument = group.add_argument(option.flag, dest=option.name, **option.settings)
        if "FILE" in option.settings.get("metavar", ""):
            argument.complete = known.FILE


def _add_path(parser: Any, *flags: str, **settings: Any) -> None:
    parser.add_argument(*flags, **{"metavar": "FILE", **settings}).complete = known.FILE


def _add_quiet(parser: Any) -> None:
    parser.add_argument("-q", "--quiet", action="store_true", help="print only results and errors")


def build_parser() -> argparse.ArgumentParser:
    description = "Find the graph behind data: the direct links among a table's columns, and how sure each is."
    parser = _Parser(prog="undergraph", description=description, epilog=_OVERVIEW)
    parser.add_argument("--version", action="version", version=f"undergraph {__version__}")
    _add_quiet(parser)
    commands = parser.add_subparsers(dest="command", title="commands", metavar="COMMAND")
    parser.set_defaults(command=None)

    def command(name: str, argument: str, summary: str, description: str) -> Any:
        usage = f"undergraph {name} {argument}".strip() + " [options]"
        added = commands.add_parser(name, help=summary, description=description, usage=usage)
        _add_quiet(added)
        return added

    fit = command("fit", "FILE...", "find the graph behind a file", _FIT)
    _add_path(fit, "files", nargs="+", help=_FILES)
    kinds = f"what FILE holds: samples (the default), {', '.join(known.KINDS[1:])}"
    fit.add_argument("--as", dest="kind", choices=known.KINDS, metavar="KIND", help=kinds)
    _add_path(fit, "-o", "--output", action="append", help=f"save the result, {_FORMATS}")
    _add(fit, (*known.NODE_TABLES, *known.SHOWING))
    for title, group in known.GROUPS.items():
        _add(fit.add_argument_group(title), group)

    demo = command("demo", "", "recover a hidden graph, and count the errors", _DEMO)
    _add_path(demo, "-o", "--output", action="append", help=f"save the result, {_FORMATS}")
    demo.add_argument("--filter", default="heat", metavar="NAME", help="as for simulate (default: heat)")
    demo.add_argument("--graph", default="random", metavar="KIND", help=f"{_GRAPHS} (default: random)")
    demo.add_argument("--nodes", type=int, default=40, metavar="N", help="default: 40")
    demo.add_argument("--samples", type=int, default=5000, metavar="N", help="default: 5000")
    _add(demo, [known.SEED])

    identify = command("identify", "FILE", "say whether eigenspaces fix a graph", _IDENTIFY)
    _add_path(identify, "file", help="an edge list or adjacency matrix, or - for standard input")
    _add(identify, [known.FORBIDDEN, known.SELF_LOOPS, known.SEED])
    _add(identify.add_argument_group("reading the file"), [known.LABELS, *known.READING])

    simulate = command("simulate", "[MODEL]", "write samples whose graph is known", _SIMULATE)
    simulate.add_argument("model", nargs="?", default="heat", metavar="MODEL", help="default: heat")
    _add_path(simulate, "-o", "--output", help="write the samples here, as csv, tsv or npy, instead of printing them")
    _add_path(simulate, "--edges", help="write the true edges here, as csv")
    simulate.add_argument("--graph", metavar="KIND", help=_GRAPHS)
    simulate.add_argument("--family", metavar="NAME", help=f"for markov, in place of --graph: {_FAMILIES}")
    simulate.add_argument("--nodes", type=int, metavar="N", help="default: 20, or 15 for a process")
    simulate.add_argument("--samples", type=int, default=1000, metavar="N", help="default: 1000")
    simulate.add_argument("--gaps", metavar="LAW", help="for chains and var: poisson, geometric, or a number of steps")
    _add(simulate, [known.SEED])

    completion = command("completion", "SHELL", "print a completion script for a shell", _COMPLETION)
    completion.add_argument("shell", choices=("bash", "zsh", "tcsh"))
    return parser
