"""The one place that calls an oracle: it checks the answers, counts them and keeps to the budget."""

import time
from typing import Any

import numpy as np

from undergraph.arrays import Floats, Ints
from undergraph.errors import InputError, spell
from undergraph.queries.errors import OracleError, QueryBudgetError
from undergraph.queries.journal import Journal
from undergraph.queries.oracle import Oracle, PairwiseOracle

_SAMPLE_SIZE = 2000
_FIRST_BATCH = 4096
_SECONDS_AT_RISK = 1.0
"""With a cache file, batches are sized so that an interrupt loses about this much of the oracle's work."""


class Meter:
    """Answers come as rows of an array: a covariance, or a sign and a logarithm."""

    def __init__(
        self, oracle: Oracle, max_queries: int | None = None, journal: Journal | None = None, memory: float = np.inf
    ) -> None:
        self.oracle = oracle
        self.max_queries = max_queries
        self.journal = journal
        self.memory = memory
        """The bytes that the answers may take."""
        self.n_queries = self.n_calls = self.n_from_file = 0
        self.number_type = np.finfo(np.float64)
        """The floating-point type of the oracle's answers."""
        self.sample = np.empty(0)
        """Some of the first covariances, which show whether they were rounded."""
        self._width = 2 if oracle.logarithmic else 1
        self._batch_size = oracle.batch_size
        if journal is not None:
            self._batch_size = 1 if isinstance(oracle, PairwiseOracle) else min(_FIRST_BATCH, oracle.batch_size)

    @property
    def queries_left(self) -> float:
        return np.inf if self.max_queries is None else self.max_queries - self.n_queries

    def ask(self, rows: Ints, columns: Ints) -> Floats:
        """The answers to distinct pairs, from the cache file where it has them."""
        rows, columns = np.minimum(rows, columns), np.maximum(rows, columns)
        if self.journal is None:
            answers = self.pay(rows, columns)
        else:
            answers = np.empty((len(rows), self._width))
            found, answers_on_file = self.journal.look_up(rows << 32 | columns)
            answers[found] = answers_on_file
            self.n_from_file += len(answers_on_file)
            answers[~found] = self.pay(rows[~found], columns[~found])
        if len(self.sample) < _SAMPLE_SIZE and not self.oracle.logarithmic:
            self.sample = np.concatenate([self.sample, answers[:: 1 + len(answers) // 200, 0]])
        return answers

    def pay(self, rows: Ints, columns: Ints) -> Floats:
        """Put pairs to the oracle. Of a request past the budget, only what a cache file can keep is asked."""
        answers = np.empty((len(rows), self._width))
        done = 0
        while done < len(rows):
            if self.queries_left < (len(rows) - done if self.journal is None else 1):
                raise QueryBudgetError(self._budget_message(len(rows) - done))
            batch = slice(done, done + int(min(self._batch_size, self.queries_left, len(rows) - done)))
            started = time.monotonic()
            answers[batch] = self.call(rows[batch], columns[batch])
            self.n_queries += batch.stop - done
            self.n_calls += 1
            if self.journal is not None:
                self.journal.append(rows[batch] << 32 | columns[batch], answers[batch])
                self._pace(batch.stop - done, time.monotonic() - started)
            done = batch.stop
        return answers

    def call(self, rows: Ints, columns: Ints) -> Floats:
        """One checked call. The oracle gets copies, which it is free to change."""
        try:
            reply = self.oracle.function(rows.copy(), columns.copy())
        except InputError:
            raise
        except Exception as error:
            raise OracleError(
                f"The oracle raised {type(error).__name__}: {error}. It was given two integer arrays of length "
                f"{len(rows):,}, starting with the pair {self._pair(rows, columns, 0)}. If it takes one pair at a "
                f"time, wrap it in ug.oracles.from_pairs. {self._cache_advice()}"
            ) from error
        answers = self._as_answers(reply, len(rows))
        valid = np.isfinite(answers)
        if self.oracle.logarithmic:
            valid[:, 0] = answers[:, 0] == np.sign(answers[:, 0])
            valid[:, 1] |= answers[:, 1] == -np.inf
        if not valid.all():
            place, part = np.argwhere(~valid)[0]
            wanted = "a sign of -1, 0 or 1 and a logarithm" if self.oracle.logarithmic else "a finite number"
            raise OracleError(
                f"The oracle answered {answers[place, part]} for the pair {self._pair(rows, columns, place)}. "
                f"Every answer must be {wanted}."
            )
        return answers

    def _as_answers(self, reply: Any, count: int) -> Floats:
        try:
            values = np.asarray(reply)
            if values.dtype.kind not in "biufO" or reply is None:
                raise TypeError(f"its type is {values.dtype if reply is not None else None}")
            numbers = np.where(reply.mask, np.nan, values) if np.ma.isMaskedArray(reply) else values
            numbers = numbers.astype(float, copy=False)
        except (TypeError, ValueError) as error:
            raise OracleError(f"The oracle must return an array of real numbers, but {error}.") from error
        if values.dtype.kind == "f" and values.itemsize * 8 < self.number_type.bits:
            self.number_type = np.finfo(values.dtype)
        if values.shape == (count,):
            return np.column_stack([np.ones(count), numbers]) if self.oracle.logarithmic else numbers[:, None]
        if values.shape == (2, count) and self.oracle.logarithmic:
            return numbers.T
        raise OracleError(
            f"The oracle returned shape {values.shape} for {count:,} pairs; it must return one value for each, "
            f"shape ({count},). Wrap a function of one pair in ug.oracles.from_pairs, and pass "
            f"{spell(logarithmic=True)} for one that returns signs and logarithms."
        )

    def _pace(self, count: int, seconds: float) -> None:
        if not isinstance(self.oracle, PairwiseOracle):
            # Shrinking is slow, so that an oracle with a fixed cost for each call still gets large batches.
            if seconds < _SECONDS_AT_RISK:
                self._batch_size = min(max(self._batch_size, 16 * count), self.oracle.batch_size)
            elif seconds > 30 * _SECONDS_AT_RISK:
                self._batch_size = min(max(count // 2, 256), self._batch_size)

    def _pair(self, rows: Ints, columns: Ints, place: int) -> str:
        return f"({self.oracle.label(rows[place])}, {self.oracle.label(columns[place])})"

    def _cache_advice(self) -> str:
        if self.journal is None:
            return f"With {spell(cache=...)} a rerun keeps the answers already paid for."
        return f"The answers so far are in {self.journal.path}, and a rerun goes on from them."

    def _budget_message(self, wanted: int) -> str:
        return (
            f"{spell(max_queries=self.max_queries)} ran out: {self.n_queries:,} queries are spent and the next step "
            f"needs {wanted:,} more. Raise {spell('max_queries')}; the edges found so far are in this error's "
            ".partial. " + self._cache_advice()
        )
