"""The look that the pictures share."""

import textwrap
from functools import cache
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager

from undergraph.present.scene import INK, MUTED

_WIDE_SCRIPT_FONTS = ("Noto Sans CJK JP", "Hiragino Sans", "Microsoft YaHei", "Malgun Gothic", "Arial Unicode MS")


@cache
def _families() -> list[str]:
    installed = {font.name for font in fontManager.ttflist}
    return ["sans-serif", *(name for name in _WIDE_SCRIPT_FONTS if name in installed)]


def literal_text() -> dict[str, Any]:
    """Properties for the user's text: it is never typeset as mathematics."""
    return {"parse_math": False, "usetex": False, "fontfamily": _families()}


def literal_legend(owner: Axes | Figure, handles: list[Any], labels: list[str], **place: Any) -> None:
    """matplotlib would leave out a label that starts with an underscore, so the texts are set afterwards."""
    legend = owner.legend(handles, ["label"] * len(handles), frameon=False, fontsize=8, **place)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **literal_text())


def set_heading(ax: Axes, title: str, notes: list[str] | None = None) -> None:
    width = max(30, int(ax.bbox.width / ax.figure.dpi * 15))
    lines = [line for note in notes or [] for line in textwrap.wrap(note, width)]
    ax.set_title(title, loc="left", fontsize=11, color=INK, pad=6 + 11 * len(lines), **literal_text())
    if lines:
        place: dict[str, Any] = {"xycoords": "axes fraction", "xytext": (0, 4), "textcoords": "offset points"}
        ax.annotate("\n".join(lines), (0, 1), fontsize=8, color="#52606d", va="bottom", **place)


def plain_axes(ax: Axes, x_label: str, y_label: str) -> None:
    ax.set_xlabel(x_label, fontsize=9)
    ax.set_ylabel(y_label, fontsize=9)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(MUTED)
    ax.tick_params(which="both", color=MUTED, labelsize=8)
