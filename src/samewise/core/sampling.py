"""Seeded choices among labelled rows: samples of pairs, ranks within identities, and cross-validation folds.

Throughout, `identities` and `sessions` are integer codes from 0 with shape (n,), one for each row. Pairs are row
numbers with shape (n_pairs, 2). The possible pairs are counted and never listed, so memory does not grow as n squared.
"""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from samewise.core.arrays import Bools, Floats, Ints, working_dtype

PARTNERS_PER_ROW = 10
"""An identity gives at most this many same pairs for each of its rows. With more, large identities would outweigh the
others. With fewer, even small ones would lose pairs. Ten keeps every pair of up to 21 rows, and was not tuned."""

# An identity dominates the same pairs if it has both more than a tenth of them and more than 4 times the mean. The
# second condition spares data with few identities, where each has a large share. Both are judgements, and not tuned.
DOMINANT_SHARE_DIVISOR = 10
DOMINANT_MULTIPLE_OF_MEAN = 4


def sample_pairs(identities: Ints, limit: int, seed: int | None, sessions: Ints | None = None) -> tuple[Ints, Bools]:
    """Draw up to `limit` pairs, with as many different pairs as same pairs where the data allows.

    Returns the pairs, with the same pairs first, and whether each is a same pair.
    """
    rng = np.random.default_rng(seed)
    same = same_pairs(identities, limit // 2, rng, sessions)
    different = different_pairs(identities, len(same), rng)
    pairs = np.concatenate([same, different])
    is_same = np.arange(len(pairs)) < len(same)
    return pairs, is_same


def same_pairs(identities: Ints, limit: int, rng: np.random.Generator, sessions: Ints | None = None) -> Ints:
    """Draw up to `limit` distinct same pairs. If `sessions` are given, each pair spans two sessions.

    An identity's rows are shuffled into a ring, and each row may be paired with the next `PARTNERS_PER_ROW`. For a
    small identity, that is every pair. A large one gives pairs in proportion to its rows, and not to their square,
    so that one much-photographed person cannot own most of the pairs.
    """
    if sessions is not None:
        return _same_pairs_across_sessions(identities, sessions, limit, rng)
    grouped = _shuffle_within_groups(identities, rng)
    place_in_ring = grouped.ranks()

    # A row looks at most half-way round its ring, so that no pair is met from both ends. In a ring of even size, two
    # opposite rows would still meet twice, so only the rows of the first half look that far.
    is_in_first_half = 2 * place_in_ring < grouped.size
    n_partners = np.where(is_in_first_half, grouped.size // 2, (grouped.size - 1) // 2)
    n_partners = np.minimum(PARTNERS_PER_ROW, n_partners)

    first, n_steps = _draw_partners(n_partners, limit, rng)
    second = grouped.start[first] + (place_in_ring[first] + n_steps) % grouped.size[first]
    return grouped.row_pairs(first, second)


def different_pairs(identities: Ints, limit: int, rng: np.random.Generator) -> Ints:
    """Draw up to `limit` distinct different pairs, uniformly from all of them."""
    grouped = _shuffle_within_groups(identities, rng)
    n_rows = len(identities)
    # A row's partners are all the rows of later identities, which counts each pair once. They are numbered backwards.
    n_partners = n_rows - grouped.start - grouped.size
    first, places_from_end = _draw_partners(n_partners, limit, rng)
    return grouped.row_pairs(first, n_rows - places_from_end)


def count_same(identities: Ints, sessions: Ints | None = None) -> Ints:
    """Return, for each identity code, about how many pairs `same_pairs` can draw from.

    For an identity of m rows, that is min(m (m - 1) / 2 - pairs within a session, m * `PARTNERS_PER_ROW`).
    """
    sizes = np.bincount(identities)
    n_pairs = _n_pairs_among(sizes)
    if sessions is not None:
        session_codes, session_sizes = np.unique(_identity_session_codes(identities, sessions), return_counts=True)
        identity_of_session = session_codes // (sessions.max() + 1)
        n_within_sessions = np.bincount(identity_of_session, weights=_n_pairs_among(session_sizes))
        n_pairs = n_pairs - n_within_sessions.astype(np.int64)
    return np.minimum(n_pairs, sizes * PARTNERS_PER_ROW)


def count_different(identities: Ints) -> int:
    """Return the number of different pairs, (n^2 - sum of m_i^2) / 2, where identity i has m_i of the n rows."""
    sum_of_squared_sizes = int(np.square(np.bincount(identities)).sum())
    return (len(identities) ** 2 - sum_of_squared_sizes) // 2


def turns(identities: Ints, rng: np.random.Generator) -> Ints:
    """Return each row's rank, from 0, in a random order of its identity's rows.

    So the rows whose rank is below k are a random sample of up to k from each identity.
    """
    grouped = _shuffle_within_groups(identities, rng)
    ranks = np.empty(len(identities), np.int64)
    ranks[grouped.rows] = grouped.ranks()
    return ranks


def spread_turns(identities: Ints, sessions: Ints | None, rng: np.random.Generator) -> Ints:
    """Rank each identity's rows at random, such that each of its sessions gives one row before any gives a second."""
    if sessions is None:
        return turns(identities, rng)
    rank_in_session = turns(_identity_session_codes(identities, sessions), rng)
    order = np.lexsort((rank_in_session, identities))  # The last key is the primary one.
    sorted_identities = identities[order]
    identity_start = np.searchsorted(sorted_identities, sorted_identities)
    ranks = np.empty(len(order), np.int64)
    ranks[order] = np.arange(len(order)) - identity_start
    return ranks


def rows_for_fair_share(sizes: Ints) -> int:
    """Return the largest cap on an identity's rows under which no identity dominates the same pairs.

    `sizes` holds the number of rows of each identity. If none dominates as it is, the cap is the largest size.
    """

    def has_dominant_identity(cap: int) -> bool:
        capped_sizes = np.minimum(sizes[sizes > 1], cap)
        if len(capped_sizes) == 0:
            return False
        n_pairs = np.minimum(_n_pairs_among(capped_sizes), capped_sizes * PARTNERS_PER_ROW)
        max_fair_pairs = max(n_pairs.sum() / DOMINANT_SHARE_DIVISOR, DOMINANT_MULTIPLE_OF_MEAN * n_pairs.mean())
        return n_pairs.max() > max_fair_pairs

    largest_size = int(sizes.max())
    if not has_dominant_identity(largest_size):
        return largest_size
    # Binary search. It starts at 2 rows, the fewest that make a pair.
    lowest_unfair_cap = bisect_left(range(largest_size), True, lo=min(2, largest_size), key=has_dominant_identity)
    return lowest_unfair_cap - 1


def spaced_runs(count: int, most: int, n_runs: int = 64) -> Ints:
    """Choose up to `most` of `count` row numbers, in `n_runs` evenly spaced runs of consecutive rows.

    Runs are cheap to read from any store, unlike scattered rows. If there are no more than `most` rows, all are chosen.
    """
    if count <= most:
        return np.arange(count)
    run_starts = np.arange(n_runs) * count // n_runs
    offsets_in_run = np.arange(most // n_runs)
    return (run_starts[:, None] + offsets_in_run).ravel()


def components(links: Ints, size: int) -> Ints:
    """Return the connected component of each of `size` nodes, given the undirected edges as an (n, 2) array."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    first, second = links.T.astype(np.int32)
    graph = coo_array((np.ones(len(links), bool), (first, second)), shape=(size, size))
    _, labels = connected_components(graph, directed=False)
    return labels.astype(np.int64)


def identities_from_pairs(n_rows: int, pairs: Ints, same: Bools) -> Ints:
    """Infer an identity code for each row: its connected component in the graph whose edges are the same pairs."""
    return components(pairs[same], n_rows)


def deal_folds(units: Ints, n_folds: int, seed: int) -> Ints:
    """Give each row a cross-validation fold, such that no unit is split (grouped k-fold).

    `units` holds each row's identity, site or other group. The units are sorted by size, with ties in random order.
    They are then dealt back and forth, to folds 0, 1, 2, 2, 1, 0, 0 and so on, so that each fold gets a like mix of
    large and small ones. If there are fewer units than `n_folds`, there are fewer folds.
    """
    _, unit_of_row, unit_sizes = np.unique(units, return_inverse=True, return_counts=True)
    n_units = len(unit_sizes)
    shuffled_units = np.random.default_rng(seed).permutation(n_units)
    largest_first = shuffled_units[np.argsort(-unit_sizes[shuffled_units], kind="stable")]

    round_trip = 2 * n_folds
    place_in_round_trip = np.arange(n_units) % round_trip
    fold_of_unit = np.empty(n_units, np.int64)
    fold_of_unit[largest_first] = np.minimum(place_in_round_trip, round_trip - 1 - place_in_round_trip)
    return fold_of_unit[unit_of_row]


def deal_linked_folds(units: Ints, pairs: Ints, n_folds: int, seed: int) -> Ints:
    """Give each row a fold as `deal_folds` does, but keep many `pairs` within one fold. A pair across two is useless.

    The units that a pair links are merged into clusters, in random order, and the clusters are dealt. A cluster may
    grow to half a fold's rows, so that the folds can still be of like size.
    """
    from scipy.cluster.hierarchy import DisjointSet

    _, unit_of_row, unit_sizes = np.unique(units, return_inverse=True, return_counts=True)
    n_units = len(unit_sizes)
    max_cluster_rows = len(units) // (2 * n_folds)
    # A link between the units u <= v is coded as the one number u * n_units + v, so that repeats are easy to drop.
    links = np.unique(np.sort(unit_of_row[pairs], axis=1) @ [n_units, 1])

    clusters = DisjointSet(range(n_units))  # `clusters[unit]` is the root, the unit that represents its cluster.
    n_rows_of_root = unit_sizes.tolist()
    for link in np.random.default_rng(seed).permutation(links).tolist():
        first_unit, second_unit = divmod(link, n_units)
        first_root = clusters[first_unit]
        second_root = clusters[second_unit]
        n_rows_together = n_rows_of_root[first_root] + n_rows_of_root[second_root]
        if first_root != second_root and n_rows_together <= max_cluster_rows:
            clusters.merge(first_root, second_root)
            n_rows_of_root[clusters[first_root]] = n_rows_together

    cluster_of_unit = np.array([clusters[unit] for unit in range(n_units)])
    return deal_folds(cluster_of_unit[unit_of_row], n_folds, seed)


def usable_folds(identities: Ints, most: int) -> int:
    """Return how many folds, up to `most`, can each have both a same pair and a different pair.

    For that, a fold needs two identities, of which one has at least two rows.
    """
    sizes = np.bincount(identities)
    n_identities = int((sizes > 0).sum())
    n_with_same_pair = int((sizes > 1).sum())
    return min(most, n_identities // 2, n_with_same_pair)


def means_by(rows: Floats, owners: Ints) -> Floats:
    """Return the (k, d) mean of each owner's rows, given (n, d) rows and their owners' codes from 0 to k - 1.

    Every code must occur. The means are W @ rows, where the sparse (k, n) matrix W has W[owners[i], i] = 1 / (the
    number of rows of that owner). A missing cell (NaN) is left out of its mean.
    """
    from scipy.sparse import csc_array

    rows = rows.astype(working_dtype(rows.dtype), copy=False)
    weight_of_owner = (1 / np.bincount(owners)).astype(rows.dtype)
    column_starts = np.arange(len(rows) + 1)  # Each column of W has one entry.
    weights = csc_array((weight_of_owner[owners], owners, column_starts))
    means = weights @ rows
    if not np.isnan(means).any():
        return means

    is_known = ~np.isnan(rows)
    with np.errstate(invalid="ignore"):  # A cell that all of an owner's rows lack gives 0 / 0, and stays NaN.
        return (weights @ np.where(is_known, rows, 0)) / (weights @ is_known)


def equal_rows(values: Ints) -> Iterator[tuple[list[int], Ints]]:
    """Yield each distinct row of an (n, k) array of integers, with the positions at which it occurs."""
    distinct, row_codes = np.unique(values, axis=0, return_inverse=True)
    order = np.argsort(row_codes, kind="stable")
    ends = np.cumsum(np.bincount(row_codes))
    yield from zip(distinct.tolist(), np.split(order, ends)[:-1], strict=True)


@dataclass(frozen=True, eq=False)
class _GroupedRows:
    """An order of the rows in which each group's rows lie together. Each array is indexed by position in that order."""

    rows: Ints
    """The row at each position."""
    start: Ints
    """The position at which that row's group starts."""
    size: Ints
    """The number of rows in that row's group."""

    def ranks(self) -> Ints:
        """Return how far each position is from the start of its group."""
        return np.arange(len(self.rows)) - self.start

    def row_pairs(self, first_positions: Ints, second_positions: Ints) -> Ints:
        """Return the (n_pairs, 2) row numbers at these positions."""
        return np.stack([self.rows[first_positions], self.rows[second_positions]], axis=1)


def _shuffle_within_groups(groups: Ints, rng: np.random.Generator) -> _GroupedRows:
    """Sort the rows by their group's code, in random order within each group."""
    shuffled_rows = rng.permutation(len(groups))
    rows = shuffled_rows[np.argsort(groups[shuffled_rows], kind="stable")]
    _, group_starts, group_sizes = np.unique(groups[rows], return_index=True, return_counts=True)
    return _GroupedRows(rows, start=np.repeat(group_starts, group_sizes), size=np.repeat(group_sizes, group_sizes))


def _same_pairs_across_sessions(identities: Ints, sessions: Ints, limit: int, rng: np.random.Generator) -> Ints:
    """Draw up to `limit` distinct same pairs, each of a row and one from a later session of its identity."""
    grouped = _shuffle_within_groups(_identity_session_codes(identities, sessions), rng)
    session_end = grouped.start + grouped.size
    sorted_identities = identities[grouped.rows]
    n_later_rows = np.searchsorted(sorted_identities, sorted_identities, side="right") - session_end

    # Rows of the last session have no later partner, so the others get twice as many as in a ring.
    max_partners = 2 * PARTNERS_PER_ROW
    first, partner_number = _draw_partners(np.minimum(n_later_rows, max_partners), limit, rng)

    # Each row's partners start where those of the row before it stopped, so that all the later rows are used alike.
    rank_in_session = first - grouped.start[first]
    offset_among_later = (rank_in_session * max_partners + partner_number) % n_later_rows[first]
    return grouped.row_pairs(first, session_end[first] + offset_among_later)


def _draw_partners(n_partners: Ints, limit: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Draw up to `limit` pairs uniformly, without replacement, where position i starts `n_partners[i]` pairs.

    Returns, for each pair, its position i and which of that position's partners it has, from 1 to `n_partners[i]`.
    """
    n_pairs = int(n_partners.sum())
    if n_pairs <= limit:
        pair_numbers = np.arange(n_pairs)
    else:
        drawn_numbers = rng.choice(n_pairs, limit, replace=False)
        pair_numbers = np.sort(drawn_numbers)
    # The pairs are numbered in order of position, so those of position i end just before `ends[i]`.
    ends = np.cumsum(n_partners)
    positions = np.searchsorted(ends, pair_numbers, side="right")
    return positions, ends[positions] - pair_numbers


def _identity_session_codes(identities: Ints, sessions: Ints) -> Ints:
    """Return one code for each combination of identity and session. The codes sort by identity first."""
    n_sessions = sessions.max() + 1
    return identities * n_sessions + sessions


def _n_pairs_among(sizes: Ints) -> Ints:
    return sizes * (sizes - 1) // 2
