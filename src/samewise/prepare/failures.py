"""Finding failed embeddings, which are all-zero rows among vectors that are otherwise never so.

A row is called blank if it holds nothing but 0 and NaN. Vectors are called dense if a sound one is never blank.
"""

import math
from collections.abc import Callable

import numpy as np

from samewise.core.arrays import Bools, Floats, is_blank
from samewise.core.rows import Rows, StoredRows
from samewise.core.sampling import spaced_runs
from samewise.core.unusable import N_COLUMNS_PRECHECKED
from samewise.engine.runner import CHUNK_VALUES, chunks, in_threads, on_cluster
from samewise.engine.sources import DaskRows, cluster_for

MAX_SAMPLED_ROWS = 4_000
"""So many rows give a column's spread, or its share of zeros, to within a few percent."""
MIN_SAMPLED_ROWS = 64
"""However wide the vectors are, this is enough for one row from each of the runs that `spaced_runs` spreads out."""
MAX_VALUES_ALWAYS_SCANNED = 500_000_000
"""So many stored values take a few seconds to read. More are all read only if the sampled rows show a failure."""

MAX_CHANCE_OF_BLANK = 1e-5
"""If a sound row is blank less often than this, then a blank row is taken to have failed."""
MIN_NONZERO_VALUES = 32
MIN_NONZERO_DIVISOR = 10
"""Vectors that are mostly zeros are still dense if nearly every row has 32 other values, and a tenth of its width.
These are judgements. Lower limits would take an empty row of sparse data for a failure."""
SPARSEST_ROWS_QUANTILE = 0.01
"""The sparsest 1% of rows are exempt from those limits, so that a few odd rows do not decide."""

RowTest = Callable[[Floats], Bools]
"""A function that takes (n, d) rows and returns one flag for each."""


def sample_of(rows: Rows) -> Floats:
    """Return some rows from all over the matrix, in float64, with NaN in place of any value that is not finite."""
    n_rows_in_chunk = CHUNK_VALUES // rows.shape[1]
    max_rows = min(MAX_SAMPLED_ROWS, max(n_rows_in_chunk, MIN_SAMPLED_ROWS))
    sampled_rows = rows[spaced_runs(len(rows), max_rows)].astype(np.float64)
    return np.where(np.isfinite(sampled_rows), sampled_rows, np.nan)


def is_dense(sample: Floats) -> bool:
    """Return whether a sound vector of this kind is never blank. In sparse counts, for example, it may be.

    `sample` holds (n, d) rows, of which the blank ones are ignored. The columns are taken to be independent, and each
    one's chance of a zero is estimated by Laplace's rule of succession:

        P(blank) = product over the columns of (zeros in the column + 1) / (n + 2)
    """
    rows = sample[~is_blank(sample)]
    if len(rows) == 0:
        return False
    is_zero = rows == 0
    chance_of_zero = (is_zero.sum(axis=0) + 1) / (len(rows) + 2)
    if np.prod(chance_of_zero) > MAX_CHANCE_OF_BLANK:
        return False
    if is_zero.mean() < 0.5:
        return True

    # A network's ReLU layer is mostly zeros too. Unlike counts, it has fractions, and every row has many other values.
    are_whole_numbers = np.array_equal(rows, rows.round(), equal_nan=True)
    if are_whole_numbers:
        return False
    n_nonzero = (~is_zero).sum(axis=1)
    min_nonzero = max(MIN_NONZERO_VALUES, rows.shape[1] / MIN_NONZERO_DIVISOR)
    return bool(np.quantile(n_nonzero, SPARSEST_ROWS_QUANTILE) >= min_nonzero)


def blank_rows(rows: Rows, sample: Floats) -> Bools:
    """Return which rows are blank. A huge matrix on disk is read only if `sample`, some of its rows, has such a row."""
    is_slow_to_read = isinstance(rows, StoredRows) and math.prod(rows.shape) > MAX_VALUES_ALWAYS_SCANNED
    if is_slow_to_read and not is_blank(sample).any():
        return np.zeros(len(rows), bool)
    return flagged_rows(rows, _is_blank_with_precheck)


def flagged_rows(rows: Rows, test: RowTest) -> Bools:
    """Apply a test to all the rows, a chunk at a time, on the threads or the cluster that run the passes over them."""
    if isinstance(rows, DaskRows):
        blocks_of_whole_rows = rows.array.rechunk({1: -1})
        lazy_flags = blocks_of_whole_rows.map_blocks(test, drop_axis=1, meta=np.empty(0, bool))
        return lazy_flags.compute(scheduler=rows.client)

    client = None
    if isinstance(rows, StoredRows):
        client = cluster_for(rows)
    parts = chunks(*rows.shape)
    if client is None:
        flags_of_parts = in_threads(lambda part: _test_part(test, rows, part), parts)
    else:
        tasks = ((test, rows, part) for part in parts)
        flags_of_parts = on_cluster(client, _test_part, tasks)
    no_flags = np.empty(0, bool)  # This lets a matrix with no rows be concatenated too.
    return np.concatenate([no_flags, *flags_of_parts])


def _test_part(test: RowTest, rows: Rows, part: slice) -> Bools:
    """Read one chunk and test it. This is not a closure, so that it can be sent to a cluster."""
    return test(rows[part])


def _is_blank_with_precheck(rows: Floats) -> Bools:
    """Do what `is_blank` does, but read a whole row only if its first few columns are blank."""
    may_be_blank = is_blank(rows[:, :N_COLUMNS_PRECHECKED])
    flags = np.zeros(len(rows), bool)
    flags[may_be_blank] = is_blank(rows[may_be_blank])
    return flags
