"""Agglomerative clustering by average linkage (UPGMA).

Each row starts as a group of its own. Again and again, the two groups with the highest mean score between their rows
are merged.
"""

from dataclasses import dataclass, field

import numpy as np

from samewise.core.arrays import OVERFLOW, Floats, Ints
from samewise.core.errors import SamewiseError
from samewise.core.sampling import components
from samewise.engine.resources import check_memory

TABLE_ROWS = 5_000
"""The most rows whose scores are held as one table. Its cost grows with the square, and is 500 MB at this size."""

BYTES_A_CELL = 20
"""An allowance for each cell of the table. It covers the score itself, and the float64 copies of half of the table that
`link_table` and SciPy make."""


def _no_pairs() -> Ints:
    return np.empty((0, 2), np.int64)


@dataclass(frozen=True, eq=False)
class Constraints:
    """Pairs of rows that must share a group, and pairs that must not. Each has the shape (m, 2).

    No chain of the first kind may connect a pair of the second.
    """

    must_link: Ints = field(default_factory=_no_pairs)
    cannot_link: Ints = field(default_factory=_no_pairs)


@dataclass(frozen=True, eq=False)
class Merges:
    """Every merge of a clustering (its dendrogram), from which the groups at any threshold are quickly found.

    Attributes
    ----------
    n_rows : int
        The number of rows.
    links : ndarray of int, shape (n_merges, 2)
        For each merge, one row from each of its two groups.
    scores : ndarray, shape (n_merges,)
        The mean score between the two groups. It is never above that of a merge which formed either of them.
        It is infinite for a merge that a constraint demands. A merge that one forbids is left out.
    """

    n_rows: int
    links: Ints
    scores: Floats

    def labels(self, cut: float) -> Ints:
        """Return each row's group, numbered from 0, after the merges whose score is at least `cut`."""
        return components(self.links[self.scores >= cut], self.n_rows)


def check_room_for_table(n_rows: int) -> None:
    """Refuse to cluster so many rows if their table of scores would not fit in memory."""
    check_memory(BYTES_A_CELL * n_rows**2, f"grouping {n_rows:,} rows", "give fewer")


def link_table(table: Floats, constraints: Constraints | None = None) -> Merges:
    """Return the merges of average linkage, given the (n, n) scores of all pairs. Only the upper triangle is read."""
    from scipy.cluster.hierarchy import linkage
    from scipy.spatial.distance import squareform

    n_rows = len(table)
    if n_rows < 2:
        return Merges(n_rows, links=_no_pairs(), scores=np.empty(0))
    scores = squareform(table, checks=False).astype(np.float64)
    if not np.isfinite(scores).all():
        raise SamewiseError(OVERFLOW)

    # SciPy needs distances. Subtracting the scores from a constant keeps the order of their means.
    score_range = max(float(np.ptp(scores)), abs(float(scores.max())) * 1e-6, 1e-30)
    top_score = scores.max() + score_range
    distances = np.subtract(top_score, scores, out=scores)
    # Every distance now lies from one range to two. A distance of 0 is merged before all those, and a huge one keeps
    # the mean of any two groups that hold it above them all.
    if constraints is not None:
        distances[_condensed_positions(_connected_pairs(constraints.must_link, n_rows), n_rows)] = 0
        distances[_condensed_positions(constraints.cannot_link, n_rows)] = 3 * score_range * n_rows**2
    dendrogram = linkage(distances, "average")
    merged_groups = dendrogram[:, :2].astype(np.int64)
    merge_distances = dendrogram[:, 2]

    # SciPy numbers the single rows from 0, and the group that merge i forms as n_rows + i.
    row_in_group = list(range(n_rows))
    for first_group in merged_groups[:, 0].tolist():
        row_in_group.append(row_in_group[first_group])
    links = np.array(row_in_group)[merged_groups]

    merge_scores = top_score - merge_distances
    merge_scores[merge_distances == 0] = np.inf
    is_allowed = merge_distances < 2.5 * score_range  # An allowed merge is at most 2 ranges, and any other over 3.
    return Merges(n_rows, links[is_allowed], merge_scores[is_allowed])


def _connected_pairs(links: Ints, n_rows: int) -> Ints:
    """Return every pair of rows that a chain of links connects."""
    if len(links) == 0:
        return links
    labels = components(links, n_rows)
    return np.argwhere(np.triu(labels[:, None] == labels, k=1))


def _condensed_positions(pairs: Ints, n_rows: int) -> Ints:
    """Return the places of pairs of distinct rows in the upper triangle of an (n, n) table, read row by row."""
    low = pairs.min(axis=1)
    high = pairs.max(axis=1)
    return n_rows * low - low * (low + 1) // 2 + high - low - 1
