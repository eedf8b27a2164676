"""Spell the library's options and calls as the command line takes them."""

import shlex
from collections.abc import Mapping

from undergraph.cli.options import FIT_OPTIONS

_FLAGS = {option.name: option.flag for option in reversed(FIT_OPTIONS)} | {"process": "--as"}
_CALLS = {"fit": "--as samples", "fit_groups": "--by", "fit_windows": "--window"}


def as_arguments(name: str, options: Mapping[str, object]) -> str:
    """The command line's side of `errors.spell`."""
    words = [_with_value(option, value) for option, value in options.items()]
    if name.startswith("fit") and "process" not in options:
        words.insert(0, _CALLS.get(name, f"--as {name.removeprefix('fit_')}"))
        if name == "fit_covariance" and "n_samples" not in options:
            words.append("--n-samples N")
    return " ".join(words) or _FLAGS.get(name, name)


def _with_value(name: str, value: object) -> str:
    if (flag := _FLAGS.get(name)) is None:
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
