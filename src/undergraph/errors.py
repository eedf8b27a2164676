"""The exception that users see, and how a message names an option."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager


class InputError(ValueError):
    """The input cannot be used. The message names the place, the cause and the remedy."""


Speller = Callable[[str, Mapping[str, object]], str]


def _in_python(name: str, options: Mapping[str, object]) -> str:
    given = ", ".join(f"{option}={'' if value is ... else repr(value)}" for option, value in options.items())
    if name.startswith("fit"):
        return f"ug.{name}(..., {given})" if given else f"ug.{name}"
    return name or given


_speller: Speller = _in_python


def spell(name: str = "", /, **options: object) -> str:
    """An option or a call, as the user would type it. Errors and notices name them through this alone.

    ================================  ================================  ==================================
    call                              in Python                         on the command line
    ================================  ================================  ==================================
    ``spell(drop="total")``           ``drop='total'``                  ``--drop total``
    ``spell(transform=False)``        ``transform=False``               ``--no-transform``
    ``spell(segments=...)``           ``segments=``                     ``--segments``
    ``spell("n_jobs")``               ``n_jobs``                        ``--n-jobs``
    ``spell("fit_matrix")``           ``ug.fit_matrix``                 ``--as matrix``
    ``spell("fit", method="tree")``   ``ug.fit(..., method='tree')``    ``--as samples --method tree``
    ================================  ================================  ==================================
    """
    return _speller(name, options)


@contextmanager
def spelling(speller: Speller) -> Iterator[None]:
    """Let a front end that owns the process spell the options, in all its threads."""
    global _speller
    previous, _speller = _speller, speller
    try:
        yield
    finally:
        _speller = previous
