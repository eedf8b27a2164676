"""Phrases that notices, errors and summaries share."""

from collections.abc import Callable, Sequence


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def list_names(names: Sequence[object], limit: int = 8, show: Callable[[object], str] = repr) -> str:
    """The first few names, and how many more there are."""
    return ", ".join(map(show, names[:limit])) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def p_value_text(value: float) -> str:
    return "p < 1e-16" if value < 1e-16 else f"p = {value:.2g}"


def gigabytes(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB"
