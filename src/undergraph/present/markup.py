"""Pieces of HTML, for notebooks and the report. All of the user's text is escaped here."""

from html import escape

from undergraph.present.summary import findings, headline
from undergraph.record import Comparison, Record

_NOTEBOOK_EDGES = 10


def findings_html(result: Record | Comparison) -> str:
    rows, previous = [], ""
    for topic, text, warning in findings(result):
        rows.append(
            f'<tr class="{"warning" if warning else "plain"}">'
            f'<th style="text-align:left;vertical-align:top">{"" if topic == previous else topic}</th>'
            f'<td style="text-align:left">{escape(text)}</td></tr>'
        )
        previous = topic
    return f'<table class="findings">{"".join(rows)}</table>'


def notebook_html(result: Record | Comparison) -> str:
    member = "differences" if isinstance(result, Comparison) else "edges"
    table = getattr(result, member)
    edges = table.head(_NOTEBOOK_EDGES).to_html(index=False, border=0, float_format="{:.3g}".format)
    rest = len(table) - _NOTEBOOK_EDGES
    return (
        # The classes keep a notebook from typesetting names that hold dollar signs.
        f'<div class="tex2jax_ignore mathjax_ignore">'
        f"<p><strong>{type(result).__name__}: {headline(result)}</strong></p>"
        + findings_html(result)
        + (edges if len(table) else "")
        + (f"<p>and {rest:,} more in <code>.{member}</code></p>" if rest > 0 else "")
        + "</div>"
    )
