"""The library's messages name Python options and calls. Respell them as the command line takes them."""

import ast
import re
import shlex
from collections.abc import Mapping

from undergraph.cli.options import FIT_OPTIONS

_FLAGS = {option.name: option.flag for option in reversed(FIT_OPTIONS)}
_SWITCHES = {option.name for option in FIT_OPTIONS if option.is_switch}
_KINDS = {"fit": "samples", "fit_series": "var"}

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_VALUE = rf"{_QUOTED}|\([^()]*\)|\[[^][]*\]|-?\d+(?:\.\d+)?(?:e[-+]?\d+)?|\w+"
_NAMES = "|".join(_FLAGS)
_PYTHON = re.compile(
    rf"has no option '(?P<refused>{_NAMES})'"
    rf"|(?<![\w=])(?:{_QUOTED})|\S*[/\\]\S*"  # The user's own text and paths stay as they are.
    rf"|(?<![\w-])process='(?P<process>[\w-]+)'"
    rf"|(?<![\w-])(?P<option>{_NAMES})=(?P<value>{_VALUE})?"
    r"|(?<![\w.])(?:ug\.)?(?P<call>fit_(?:covariance|matrix|oracle|series|chain)|(?<=ug\.)fit|(?<=[uU]se )fit)\b"
    r"(?:\((?P<arguments>[^()]*)\))?(?:\s\(--as \w+\))?"
    rf"|(?<![\w-])(?P<bare>{'|'.join(name for name in _FLAGS if '_' in name)})\b(?!\.\w)"
    rf"|\A(?P<subject>{_NAMES})(?= (?:must|names|needs|belongs|does|has|joins|is) )"
)


def respell(message: str) -> str:
    """``drop='x'`` becomes ``--drop x``, and ``fit_covariance`` becomes ``--as covariance``."""
    return _PYTHON.sub(_replace, message)


def _replace(match: re.Match[str]) -> str:
    if match["refused"]:
        return f"has no option {_FLAGS[match['refused']]}"
    if match["process"]:
        return f"--as {match['process']}"
    if match["option"]:
        return _option(match["option"], match["value"])
    if match["call"]:
        kind = _KINDS.get(match["call"], match["call"].removeprefix("fit_"))
        given = [part.strip() for part in (match["arguments"] or "").split(",") if "=" in part]
        return " ".join([f"--as {kind}", *(["--n-samples N"] if kind == "covariance" else []), *map(respell, given)])
    return _FLAGS.get(match["bare"] or match["subject"], match[0])


def _option(name: str, value: str | None) -> str:
    flag = _FLAGS[name]
    if name in _SWITCHES:
        positive = flag.replace("--no-", "--")
        return {"True": positive, "False": positive.replace("--", "--no-")}.get(value or "", flag)
    if value is None:
        return flag
    try:
        literal = ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return f"{flag} {value}"
    if isinstance(literal, list | tuple):
        literal = (" " if name == "edge_correlations" else ",").join(map(str, literal))
    text = str(literal)
    if not text.isprintable():
        return f"{flag} {value}"
    if name != "edge_correlations":
        text = f"'{text}'" if text in (".", ",") else shlex.quote(text)
    return f"{flag}={text}" if text.startswith("-") else f"{flag} {text}"


def as_arguments(name: str, options: Mapping[str, object]) -> str:
    """The command line's side of `errors.spell`."""
    words = [_with_value(option, value) for option, value in options.items()]
    if name.startswith("fit") and "process" not in options:
        words.insert(0, _CALLS.get(name, f"--as {name.removeprefix('fit_')}"))
        if name == "fit_covariance" and "n_samples" not in options:
            words.append("--n-samples N")
    return " ".join(words) or _flag(name)


_CALLS = {"fit": "--as samples", "fit_series": "--as series", "fit_groups": "--by", "fit_windows": "--window"}


def _flag(name: str) -> str:
    return "--as" if name == "process" else _FLAGS.get(name, name)


def _with_value(name: str, value: object) -> str:
    flag = _flag(name)
    if not flag.startswith("--"):  # The command line has no such option.
        return f"{name}={'' if value is ... else repr(value)}"
    if isinstance(value, bool):
        return ("--" if value else "--no-") + name.replace("_", "-")
    if value is ...:
        return flag
    if name == "edge_correlations" and isinstance(value, list | tuple):
        return " ".join([flag, *map(str, value)])
    if isinstance(value, Mapping):
        return " ".join(_with_value(name, f"{key}={_listed(item)}") for key, item in value.items())
    text = _listed(value)
    text = shlex.quote(text) if text.isprintable() and text not in (".", ",") else repr(text)
    return f"{flag}={text}" if text.startswith("-") else f"{flag} {text}"


def _listed(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
