"""A scorer that never matches an unusable sample.

The check runs inside the scorer, so that every way to score agrees: pairs, matrices, search, index vectors and ONNX.
The step `Screened` marks each row, and the head `UnlessUnusable` reads the marks.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from samewise.core.arrays import Bools, Floats
from samewise.core.unusable import CODES, MAX_MISSING_SHARE, SHARE_TOLERANCE, Screen, find_suspects
from samewise.engine.devices import Array, empty_like, like, namespace, to_host
from samewise.engine.step import Step, apply, apply_in_graph, fuse, width_after
from samewise.scoring.heads import Head
from samewise.scoring.onnx_graph import Value, side_by_side
from samewise.scoring.scorer import Scorer
from samewise.scoring.streamlining import streamlined

FAILED = -1e30
"""The score of a pair with an unusable side. It is under any threshold, yet finite in float32 and in JSON."""


def has_failed(scores: Floats) -> Bools:
    """Return which scores are `FAILED`. It is no test for equality, because float32 rounds that value."""
    return scores < FAILED / 2


def guarded(scorer: Scorer, screen: Screen) -> Scorer:
    """Return a scorer with the same scores, but `FAILED` wherever either vector does not pass the screen."""
    steps = streamlined(fuse(scorer.steps), scorer.width)
    clear_above, clear_below = screen.clear_interval
    step = Screened(steps, screen, clear_above, clear_below, screen.floors)
    return Guarded(scorer.width, (step,), UnlessUnusable(scorer.head), scorer, screen)


@dataclass(frozen=True, eq=False)
class Guarded(Scorer):
    """A scorer behind a screen. It remembers both, so that its uncompressed form can be guarded too."""

    inner: Scorer
    screen: Screen

    @cached_property
    def uncompressed(self) -> Scorer:
        """The inner scorer without its compression, behind the same screen."""
        if self.inner.uncompressed is self.inner:
            return self
        return guarded(self.inner.uncompressed, self.screen)


@dataclass(frozen=True, eq=False)
class Screened(Step):
    """The output of the inner steps, followed by a column that is 1 for an unusable row and 0 for any other.

    The inner steps see a code for a missing cell, such as -999, as NaN. They see an unusable row as zeros, so that
    it cannot overflow.

    Attributes
    ----------
    steps : tuple of Step
        The model's own steps.
    screen : Screen
        Decides which rows are unusable.
    clear_above, clear_below, floors : ndarray of shape (d,)
        The screen's limits for a quick first test, which clears most rows. They are fields so that the engine
        converts them to the rows' precision and device once.
    """

    steps: tuple[Step, ...]
    screen: Screen
    clear_above: Floats
    clear_below: Floats
    floors: Floats | None

    takes_any_value = True

    def __call__(self, x: Array) -> Array:
        """Return the mapped rows with their flags."""
        out = empty_like(x, len(x), self.width(x.shape[1]))
        self.into(x, out)
        return out

    def into(self, x: Array, out: Array) -> None:
        """Write the mapped rows with their flags to `out`."""
        xp = namespace(x)
        floors = None if self.floors is None else like(self.floors, x)
        suspects = find_suspects(x, like(self.clear_above, x), like(self.clear_below, x), floors)
        out[:, -1] = 0
        if xp.any(suspects):
            rows = to_host(x[suspects])
            unusable, missing = self.screen.unusable_and_missing(rows)
            rows[missing] = np.nan
            rows[unusable] = 0
            x = xp.asarray(x, copy=True)
            x[suspects] = like(rows, x)
            out[suspects, -1] = like(unusable.astype(rows.dtype), x)
        out[:, :-1] = apply(self.steps, x)

    def exported(self, x: Value) -> Value:
        """Add the screen and the inner steps to an ONNX graph."""
        missing = self._exported_missing(x)
        known = missing.op("Where", 0.0, x)
        unusable = self._exported_unusable(x, known, missing)
        # A graph holds no NaN among its constants, but 0 / 0 makes one.
        with_gaps = known / missing.op("Not").as_number()
        mapped = apply_in_graph(self.steps, unusable.op("Where", 0.0, with_gaps))
        return side_by_side([mapped, unusable.as_number()])

    def _exported_missing(self, x: Value) -> Value:
        """Return which cells are NaN, or hold a code that means "missing" in their column."""
        missing = x.op("IsNaN")
        for code, columns in zip(CODES, self.screen.codes, strict=True):
            if columns.any():
                is_code = x.op("Equal", code).as_number() * columns.astype(np.float64)
                missing = missing.op("Or", is_code.op("Greater", 0.0))
        return missing

    def _exported_unusable(self, x: Value, known: Value, missing: Value) -> Value:
        """Return which rows have a cell out of range, have too many missing cells, or are blank."""
        screen = self.screen
        if screen.ranges is None:
            out_of_range = x.op("IsInf")
        else:
            out_of_range = x.op("Less", screen.lowest).op("Or", x.op("Greater", screen.highest))
        unusable = out_of_range.op("And", missing.op("Not")).any()

        if screen.takes_gaps:
            missing_share = missing.as_number() @ screen.cell_shares
            too_many_missing = missing_share.op("Greater", MAX_MISSING_SHARE + SHARE_TOLERANCE)
        else:
            too_many_missing = missing.any()
        unusable = unusable.op("Or", too_many_missing)

        if screen.floors is not None:
            has_content = known.op("Abs").op("Greater", screen.floors).any()
            unusable = unusable.op("Or", has_content.op("Not"))
        return unusable

    def width(self, width_in: int) -> int:
        """Return the inner steps' width, plus one for the flag."""
        return width_after(self.steps, width_in) + 1


@dataclass(frozen=True, eq=False)
class UnlessUnusable(Head):
    """Another head's score, or `FAILED` if either row has a 1 in its last column, which `Screened` adds."""

    head: Head

    def prepared(self, z: Floats) -> Floats:
        """Return the inner head's prepared rows, with the flag still last."""
        if not self.extra_columns():
            return z
        return np.hstack([self.head.prepared(z[:, :-1]), z[:, -1:]])

    def extra_columns(self) -> int:
        """Return how many columns the inner head adds."""
        return self.head.extra_columns()

    def crosses_by_product(self) -> bool:
        """Return whether the inner head does."""
        return self.head.crosses_by_product()

    def matched(self, a: Floats, b: Floats) -> Floats:
        """Return the score of each pair, or `FAILED`."""
        scores = self.head.matched(a[:, :-1], b[:, :-1])
        scores[a[:, -1] + b[:, -1] > 0] = FAILED
        return scores

    def crossed(self, a: Floats, b: Floats) -> Floats:
        """Return all the scores, with `FAILED` throughout the rows and columns of unusable samples."""
        scores = self.head.crossed(a[:, :-1], b[:, :-1])
        scores[np.flatnonzero(a[:, -1])] = FAILED
        scores[:, np.flatnonzero(b[:, -1])] = FAILED
        return scores

    def for_sets(self, left_count: int, right_count: int) -> Head:
        """Return the inner head for sets, with the same guard."""
        return UnlessUnusable(self.head.for_sets(left_count, right_count))

    def left(self, z: Floats) -> Floats:
        """Return the inner head's vectors, followed by (FAILED p, 1 - p) for the flag p.

        With the two columns of `right` for the flag q, they add FAILED (p + (1 - p) q) to the inner product.
        """
        flags = z[:, -1:]
        vectors = np.where(flags > 0, 0, self.head.left(z[:, :-1]))
        return np.hstack([vectors, FAILED * flags, 1 - flags])

    def right(self, z: Floats) -> Floats:
        """Return the inner head's vectors, followed by (1, FAILED q) for the flag q."""
        flags = z[:, -1:]
        vectors = np.where(flags > 0, 0, self.head.right(z[:, :-1]))
        return np.hstack([vectors, np.ones_like(flags), FAILED * flags])

    def exported(self, a: Value, b: Value) -> Value:
        """Add the guarded score to an ONNX graph."""
        last_column = slice(-1, np.iinfo(np.int32).max)
        unusable = (a[last_column] + b[last_column]).op("Greater", 0.0)
        return unusable.op("Where", FAILED, self.head.exported(a[0:-1], b[0:-1]))
