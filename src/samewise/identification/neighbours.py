"""Average-linkage clustering in memory that grows with the rows, and not with their square.

Only groups that are near neighbours may merge, which makes the result approximate. The mean score between two groups is
computed from their centres, so no table of scores is kept.
"""

from dataclasses import dataclass

import numpy as np

from samewise.core.arrays import Floats, Ints
from samewise.core.sampling import components
from samewise.engine.all_pairs import AllPairs
from samewise.engine.devices import sum_by
from samewise.engine.linkage import Constraints, Merges
from samewise.engine.runner import CHUNK_VALUES, spans
from samewise.identification.approximate import approximate_best, can_approximate
from samewise.identification.enrolled import rows_per_strip
from samewise.identification.ranking import best_identities
from samewise.scoring.scorer import Scorer

N_NEIGHBOURS = 10
"""Each group is linked to so many of its nearest. More would come closer to exact linkage, and cost time and memory."""
MERGING_SHARE = 0.2
"""Only this share of the groups, with the best edges, may merge in a round. Weak edges wait for a newer graph."""
ABSORBING_SIZE_RATIO = 4
"""A group that is so many times smaller than its best partner hardly changes it, so it may join without being that
partner's best too."""


@dataclass(frozen=True, eq=False)
class Centres:
    """Groups of mapped rows, summarised so that the mean score between any two groups can be computed.

    An inner-product score has the form s(x, y) = x'Ay + f(x) + f(y). Its bilinear term passes through a mean, and an
    offset for each group makes up for the other terms. So for the groups G and H,

        mean of s(x, y) over x in G and y in H = s(mean of G, mean of H) + offset of G + offset of H

    where the offset of G is the mean of f(x) over G, less f(mean of G). For a model with a cohort or a classifier, this
    is an approximation.

    Attributes
    ----------
    scorer : Scorer
        The scorer that mapped the rows.
    means : ndarray of shape (n_groups, d)
        The mean of each group's mapped rows.
    offsets : ndarray of shape (n_groups,)
        The offset of each group.
    sizes : ndarray of int, shape (n_groups,)
        The number of rows in each group.
    """

    scorer: Scorer
    means: Floats
    offsets: Floats
    sizes: Ints

    @staticmethod
    def of_rows(scorer: Scorer, embedded: Floats) -> "Centres":
        """Make each of (n, d) mapped rows a group of its own. The rows are not copied."""
        offsets = np.zeros(len(embedded), embedded.dtype)
        sizes = np.ones(len(embedded), np.int64)
        return Centres(scorer, embedded, offsets, sizes)

    def scores(self, pairs: Ints) -> Floats:
        """Return the mean score between the two groups of each of (m, 2) pairs."""
        return self.scorer.paired(self.means, pairs) + self.offsets[pairs].sum(axis=1)

    def merged(self, groups: Ints, labels: Ints) -> "Centres":
        """Return one new centre for each label, made of those `groups` that have it. Labels run from 0 with no gap."""
        dtype = self.means.dtype
        width = self.means.shape[1]
        new_sizes = np.bincount(labels, weights=self.sizes[groups])
        shares = (self.sizes[groups] / new_sizes[labels]).astype(dtype)
        chunks = spans(len(groups), CHUNK_VALUES // width)

        new_means = np.zeros((len(new_sizes), width), dtype)
        for chunk in chunks:
            labels_in_chunk, local_labels = np.unique(labels[chunk], return_inverse=True)
            weighted_means = self.means[groups[chunk]] * shares[chunk, None]
            new_means[labels_in_chunk] += sum_by(weighted_means, local_labels, len(labels_in_chunk))

        # The new offset is by how much the old groups, on average, outscore the new mean against any one row.
        # The new mean itself serves as that row.
        head = self.scorer.head
        excess_scores = self.offsets[groups]
        for chunk in chunks:
            old_means = self.means[groups[chunk]]
            their_new_means = new_means[labels[chunk]]
            old_scores = head.matched(old_means, their_new_means)
            new_scores = head.matched(their_new_means, their_new_means)
            excess_scores[chunk] += old_scores - new_scores
        new_offsets = np.bincount(labels, weights=shares * excess_scores).astype(dtype)
        return Centres(self.scorer, new_means, new_offsets, new_sizes.astype(np.int64))

    def nearest(self, left: Floats, groups: Ints, k: int) -> tuple[Ints, Floats]:
        """For each of (n, d) mapped rows, find the k of `groups` against which its mean score is highest.

        Returns those groups and the mean scores, each with the shape (n, k). There are fewer if `groups` has fewer.
        Where both sides are very many, the search is approximate if faiss is installed.
        """
        if can_approximate(self.scorer.head, min(len(left), len(groups))):
            return approximate_best(self.scorer.head, left, self.means, groups, self.offsets, k)

        def mean_scores(rows: Floats, some_groups: Ints) -> Floats:
            scores = self.scorer.head.crossed(rows, self.means[some_groups])
            scores += self.offsets[some_groups]
            return scores

        n_groups = len(groups)
        table = AllPairs(mean_scores, left, groups.__getitem__, n_groups, rows_per_strip(self.means.shape[1]))
        positions, scores = best_identities(table, np.arange(n_groups), min(k, n_groups))
        return groups[positions], scores


def link_neighbours(scorer: Scorer, embedded: Floats, constraints: Constraints | None = None) -> Merges:
    """Merge (n, d) mapped rows into ever larger groups until no two can merge, and return the merges.

    Groups merge in rounds, along a graph of near neighbours. The graph is found anew each time that half of the groups
    are gone. `embedded` is overwritten with the groups' means.
    """
    clustering = _Clustering(scorer, embedded, constraints or Constraints())
    while clustering.n_groups > 1:
        n_groups_at_start = clustering.n_groups
        graph = clustering.find_neighbours()
        if len(graph.edges) == 0:
            break
        while len(graph.edges) > 0 and 2 * clustering.n_groups > n_groups_at_start:
            graph = clustering.merge_one_round(graph)
    return clustering.merges()


@dataclass(frozen=True, eq=False)
class _Graph:
    """The (m, 2) edges between groups that may merge, and the mean score along each."""

    edges: Ints
    scores: Floats


class _Clustering:
    """The groups so far, and the merges that made them.

    A group is known by the number of one of its rows, its leader. Arrays have an entry for every row, but only those of
    the leaders are up to date.
    """

    def __init__(self, scorer: Scorer, embedded: Floats, constraints: Constraints) -> None:
        self.n_rows = len(embedded)
        self.centres = Centres.of_rows(scorer, embedded)
        self.is_leader = np.ones(self.n_rows, bool)
        self.formed_at_score = np.full(self.n_rows, np.inf)
        self.links_by_round = [np.empty((0, 2), np.int64)]
        self.scores_by_round = [np.empty(0)]
        self.forbidden = constraints.cannot_link
        if len(constraints.must_link) > 0:
            self._merge(constraints.must_link, np.full(len(constraints.must_link), np.inf))

    @property
    def n_groups(self) -> int:
        return int(np.count_nonzero(self.is_leader))

    def merges(self) -> Merges:
        return Merges(self.n_rows, np.concatenate(self.links_by_round), np.concatenate(self.scores_by_round))

    def find_neighbours(self) -> _Graph:
        """Link each group to its nearest. It is usually among those itself, so one more is sought."""
        groups = np.flatnonzero(self.is_leader)
        means = self.centres.means
        if len(groups) < self.n_rows:  # At first every row is a leader, and indexing would copy them all.
            means = means[groups]
        neighbours, _ = self.centres.nearest(means, groups, N_NEIGHBOURS + 1)
        repeated_groups = np.repeat(groups, neighbours.shape[1])
        edges = np.stack([repeated_groups, neighbours.ravel()], axis=1)
        edges = self._allowed(edges)
        return _Graph(edges, self.centres.scores(edges))

    def merge_one_round(self, graph: _Graph) -> _Graph:
        """Merge along the edges that are ready, and return the graph between the groups that result."""
        chosen = _choose_edges(graph, self.centres.sizes)
        chosen = self._without_forbidden_chains(graph, chosen)
        links = graph.edges[chosen]
        successor = self._merge(links, graph.scores[chosen])

        # An edge of a merged group passes to its successor, and is scored anew.
        is_stale = np.isin(graph.edges, links, kind="table").any(axis=1)
        renewed_edges = self._allowed(successor[graph.edges[is_stale]])
        edges = np.concatenate([graph.edges[~is_stale], renewed_edges])
        scores = np.concatenate([graph.scores[~is_stale], self.centres.scores(renewed_edges)])
        return _Graph(edges, scores)

    def _merge(self, links: Ints, scores: Floats) -> Ints:
        """Merge the linked groups, and return the leader that now stands for each former one."""
        # A merge is recorded at no higher a score than those that formed its parts, so the hierarchy has no inversion.
        merge_scores = np.minimum(scores, self.formed_at_score[links].min(axis=1))
        self.links_by_round.append(links)
        self.scores_by_round.append(merge_scores)

        merged_groups, new_leaders = self._merge_centres(links)
        self.is_leader[merged_groups] = merged_groups == new_leaders
        successor = np.arange(self.n_rows)
        successor[merged_groups] = new_leaders
        np.minimum.at(self.formed_at_score, successor[links[:, 0]], merge_scores)
        self.forbidden = successor[self.forbidden]
        return successor

    def _allowed(self, edges: Ints) -> Ints:
        """Return the distinct edges between groups that no constraint keeps apart."""
        edges = _distinct_edges(edges, self.n_rows)
        if len(self.forbidden) == 0:
            return edges
        as_number = [self.n_rows, 1]
        return edges[~np.isin(edges @ as_number, np.sort(self.forbidden, axis=1) @ as_number)]

    def _without_forbidden_chains(self, graph: _Graph, chosen: Ints) -> Ints:
        """Where several chosen edges together would join a forbidden pair, keep only the best of them."""
        if len(self.forbidden) == 0:
            return chosen
        chosen = chosen[np.argsort(-graph.scores[chosen], kind="stable")]
        labels = components(graph.edges[chosen], self.n_rows)
        first_labels, second_labels = labels[self.forbidden].T
        label_of_edge = labels[graph.edges[chosen, 0]]
        is_kept = ~np.isin(label_of_edge, first_labels[first_labels == second_labels])
        _, best_edge_of_each_label = np.unique(label_of_edge, return_index=True)
        is_kept[best_edge_of_each_label] = True
        return chosen[is_kept]

    def _merge_centres(self, links: Ints) -> tuple[Ints, Ints]:
        """Join the centres of the linked groups in place. Return those groups, and the new leader of each."""
        groups, local_links = np.unique(links, return_inverse=True)
        labels = components(local_links.reshape(-1, 2), len(groups))
        _, first_of_each_label = np.unique(labels, return_index=True)
        leaders = groups[first_of_each_label]
        merged = self.centres.merged(groups, labels)
        self.centres.means[leaders] = merged.means
        self.centres.offsets[leaders] = merged.offsets
        self.centres.sizes[leaders] = merged.sizes
        return groups, leaders[labels]


def _distinct_edges(edges: Ints, n_rows: int) -> Ints:
    """Return the edges without loops and repeats, each with its lower end first."""
    lower_ends = np.minimum(edges[:, 0], edges[:, 1])
    upper_ends = np.maximum(edges[:, 0], edges[:, 1])
    keys = lower_ends * n_rows + upper_ends
    distinct_keys = np.unique(keys[lower_ends < upper_ends])
    return np.stack(np.divmod(distinct_keys, n_rows), axis=1)


def _choose_edges(graph: _Graph, sizes: Ints) -> Ints:
    """Return the positions of the edges to merge along in this round.

    An edge that is the best of both its ends joins reciprocal nearest neighbours, which exact average linkage would
    merge too. The best edge of a group that is far smaller than its partner is taken as well.
    """
    best_score = np.full(len(sizes), -np.inf, graph.scores.dtype)
    for ends in graph.edges.T:
        np.maximum.at(best_score, ends, graph.scores)

    no_edge = len(graph.edges)
    best_edge = np.full(len(sizes), no_edge)
    for ends in graph.edges.T:
        edges_at_best_score = np.flatnonzero(graph.scores == best_score[ends])
        np.minimum.at(best_edge, ends[edges_at_best_score], edges_at_best_score)  # The first edge wins a tie.

    groups = np.flatnonzero(best_edge < no_edge)
    min_score = np.quantile(best_score[groups], 1 - MERGING_SHARE, method="higher")
    groups = groups[best_score[groups] >= min_score]
    partners = graph.edges[best_edge[groups]].sum(axis=1) - groups  # The other end of each edge.
    is_reciprocal = best_edge[partners] == best_edge[groups]
    is_absorbed = ABSORBING_SIZE_RATIO * sizes[groups] <= sizes[partners]
    return np.unique(best_edge[groups[is_reciprocal | is_absorbed]])
