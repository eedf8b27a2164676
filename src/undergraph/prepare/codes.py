"""Conventional codes for "no answer", such as 9, 98, 99 and -999."""

import numpy as np

from undergraph.arrays import Floats, locate
from undergraph.errors import spell
from undergraph.prepare.columns import MATRIX_NODES, Workspace
from undergraph.prepare.moments import FALSE_ALARM
from undergraph.prepare.rows import drop_blank_rows
from undergraph.wording import counted

_NINES = 10.0 ** np.arange(1, 8) - 1
_CONVENTIONAL = np.sort(np.concatenate([_NINES, _NINES - 1, _NINES - 2]))


def find_codes(work: Workspace) -> tuple[tuple[int, float], ...]:
    """Each column and value of the codes that lie apart from the other values, beyond chance in two columns or more.

    A code is written in nines, of either sign, or is one or two less in size and keeps such a code company.
    """
    low, high = work.raw_range()
    suspects = np.flatnonzero(locate(_CONVENTIONAL, _whole(np.array([-low, high])))[1].any(axis=0))
    if not len(suspects):
        return ()
    suspects = suspects[np.argsort(-np.abs(work.survey().skew[suspects]), kind="stable")]
    found: list[tuple[int, Floats]] = []
    sure: dict[float, list[int]] = {}
    for done, column in enumerate(suspects.tolist()):
        if done == MATRIX_NODES and not sure:
            return ()  # Codes would have shown among the most skewed.
        values, counts = np.unique(_whole(work.raw([column])[0]), return_counts=True)
        values, counts = values[~np.isnan(values)], counts[~np.isnan(values)]
        for sign in (1, -1):
            codes, log_chance = _codes_on_top(sign * values[::sign], counts[::sign])
            found.append((column, sign * codes))
            if log_chance < np.log(np.sqrt(FALSE_ALARM) / len(work)):
                for code in codes[np.isin(codes, _NINES)]:
                    sure.setdefault(sign * code, []).append(column)
    known = [code for code, columns in sure.items() if len(columns) > 1]
    for code in sorted(sure.keys() - known):
        work.notices.append(
            f"The value {code:.0f} lies far from the rest of {work.described(np.array(sure[code]))}, and was kept. "
            f"If it stands for an empty cell, pass {spell(missing=int(code))}."
        )
    family = [code - np.sign(code) * less for code in known for less in (0, 1, 2)]
    return tuple(sorted((column, float(code)) for column, codes in found for code in codes if code in family))


def _whole(numbers: Floats) -> Floats:
    """With the whole numbers restored that the working copy has blurred."""
    return np.where(np.abs(numbers - numbers.round()) < 1e-6 * np.abs(numbers), numbers.round(), numbers)


@np.errstate(over="ignore")
def _codes_on_top(values: Floats, counts: Floats) -> tuple[Floats, float]:
    """The conventional numbers above a gap twice as wide as any below it; `values` are distinct and rising.

    Also the log of the chance that a falling tail puts all those cells at the far side of the gap: with k cells, and
    room for g values, at most g^-k.
    """
    conventional = np.isin(values, _CONVENTIONAL)
    first = len(values) - int(np.cumprod(conventional[::-1]).sum())
    inner = int(np.cumprod(np.isin(-values, _CONVENTIONAL)).sum())  # The other end may hold codes too.
    steps = np.diff(values)
    for cut in range(max(first, inner + 2), len(values)):
        if steps[cut - 1] >= 2 * steps[inner : cut - 1].max():
            return values[cut:], -counts[cut:].sum() * np.log(steps[cut - 1] / steps[inner : cut - 1].min())
    return values[:0], 0.0


def blank_codes(work: Workspace, codes: tuple[tuple[int, float], ...]) -> None:
    blanked = np.zeros(len(work), int)
    for column, code in codes:
        coded = _whole(work.raw([column])[0]) == code
        work.values[column, coded] = np.nan
        blanked[column] += np.count_nonzero(coded)
    if blanked.any():
        work.measure_ranges()
        work.forget()
        shown = ", ".join(f"{code:.0f}" for code in sorted({code for _, code in codes}))
        work.steps.append(
            f"Took {shown} for a code that stands for no answer, and emptied {counted(int(blanked.sum()), 'cell')} "
            f"in {work.described(np.flatnonzero(blanked))}. To keep them, pass {spell(missing=False)}."
        )
        drop_blank_rows(work)
