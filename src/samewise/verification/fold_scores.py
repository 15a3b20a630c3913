"""Scoring a test fold: its same pairs, its listed pairs, and all its different pairs.

A low FMR can only be measured on very many different pairs. Where identities are known, any two rows of different
identities make one, so all such pairs are scored. They are too many to keep, so a weighted selection stands for them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from samewise.core.arrays import OVERFLOW, Bools, Floats, Ints
from samewise.core.errors import SamewiseError
from samewise.core.sampling import count_different, different_pairs, same_pairs
from samewise.engine.all_pairs import AllPairs, Tile
from samewise.metrics.calibration import Calibration
from samewise.metrics.rates import DEFAULT_FMR
from samewise.metrics.trials import Trials
from samewise.model.decision_rule import DecisionRule
from samewise.prepare.examples import Examples, sides_agree
from samewise.prepare.leaving_out import without_rows
from samewise.scoring.scorer import Scorer
from samewise.verification.folds import Fold, held_out_samples
from samewise.verification.protocols import Protocol

SAMPLED_PAIRS = 20_000
"""The most same pairs to draw from a fold, and the size of the sample that stands for its easy different pairs.

A rate that is measured on 20,000 independent pairs has a standard error of at most 0.35 percentage points."""

MAX_PAIRS_OF_SETS = 300_000
"""Pairs of sets are scored one by one. This many per fold can measure an FMR of 1 in 10,000."""

AMPLE_ERRORS = 20_000
"""With this many false matches, the width of an interval depends on the number of identities and not of pairs."""

CHEAP_OPERATIONS = 2.5e10
"""Scoring all pairs counts as cheap while rows * rows * rank stays under this, even if the target needs fewer pairs.

It is a judgement that trades time against the precision of FMRs below the target."""

EXACT_SCORES = 10_000
"""This many of a fold's highest different scores are kept one by one, so that low FMRs are counted exactly."""

TAIL_SHARE = 0.02
"""At least this share of the different pairs, those with the highest scores, is counted and not just sampled.

The sample has about 400 pairs in that share, which is too few for the low FMRs that lie within it."""

RUNS_PER_LOG_RANK = 1000
"""Beyond the exact scores, one score stands for a run of ranks. This makes a run about 0.1% as long as its rank."""

MIN_CALIBRATION_SLOPE = 1e-12
"""It replaces a slope of 0, which would give every pair the same score and so lose their order."""


@dataclass(frozen=True, eq=False)
class ScoredFold:
    """The scores of one test fold, as two sets of trials.

    Attributes
    ----------
    name : str
        The name of the fold.
    trials : Trials
        The listed pairs. Without a list, this is `exhaustive`.
    exhaustive : Trials
        The same pairs together with all different pairs. Without identities, this is `trials`.
    """

    name: str
    trials: Trials
    exhaustive: Trials

    def calibrated(self, calibration: Calibration) -> "ScoredFold":
        """Return the fold with log-likelihood ratios in place of its scores."""
        if calibration.slope == 0:
            calibration = replace(calibration, slope=MIN_CALIBRATION_SLOPE)

        def convert(trials: Trials) -> Trials:
            return replace(trials, scores=calibration.log_likelihood_ratio(trials.scores))

        return ScoredFold(self.name, convert(self.trials), convert(self.exhaustive))


class WeightedPairs(NamedTuple):
    """Scored pairs, each of which stands for some number of pairs with about the same score.

    Attributes
    ----------
    scores : ndarray of shape (m,)
        The score of each pair.
    weights : ndarray of shape (m,)
        How many pairs each one stands for.
    pairs : ndarray of shape (m, 2)
        The two rows of each pair.
    """

    scores: Floats
    weights: Floats
    pairs: Ints


class _TileHits(NamedTuple):
    """The high different scores of one tile, and their positions in the flattened table of all pairs."""

    scores: Floats
    positions: Ints


def score_folds(scorer: Scorer, protocol: Protocol, seed: int) -> list[ScoredFold]:
    """Score every fold of the protocol with one scorer."""
    return [score_fold(scorer, protocol, fold, seed) for fold in protocol.folds]


def score_folds_for_rule(
    test_scorers: Sequence[Scorer], protocol: Protocol, rule: DecisionRule, seed: int
) -> list[ScoredFold]:
    """Score each fold with its own scorer, as a model with this rule would.

    Such a model scores a set as if it were no larger than the sets on which the rule was measured.
    """
    scored_sizes = rule.scored_counts(np.array(protocol.examples.set_sizes, np.int64))
    examples = replace(protocol.examples, set_sizes=tuple(scored_sizes.tolist()))
    protocol = replace(protocol, examples=examples)
    return [score_fold(scorer, protocol, fold, seed) for scorer, fold in zip(test_scorers, protocol.folds, strict=True)]


def score_fold(scorer: Scorer, protocol: Protocol, fold: Fold, seed: int) -> ScoredFold:
    """Score the test pairs of one fold.

    Those are its listed pairs or, without a list, a sample of its same pairs. Where identities are known, all the
    different pairs among its rows are scored as well.
    """
    examples = protocol.examples
    rng = np.random.default_rng(seed)
    rows = fold.test_rows
    if fold.test_pairs is None:
        rows = rows[examples.evenly_tested[rows]]
        pairs = _sample_same_pairs(examples, rows, rng)
        same = np.ones(len(pairs), bool)
    else:
        listed_pairs, listed_same = examples.listed
        pairs = listed_pairs[fold.test_pairs]
        same = listed_same[fold.test_pairs]
    trials = _score_pairs(scorer, examples, pairs, same)

    max_rows = _max_rows_to_score(scorer, protocol)
    if len(rows) > max_rows:
        rows = np.sort(rng.choice(rows, max_rows, replace=False))
    if not _can_score_all_different(protocol, rows):
        return ScoredFold(fold.name, trials, exhaustive=trials)

    if examples.n_means > 0:
        different_trials = _different_trials_like_listed(scorer, examples, pairs, rng)
    else:
        different_trials = _different_trials(scorer, examples, rows, rng)
    exhaustive = Trials.pooled([trials[same], different_trials])
    if fold.test_pairs is None:
        return ScoredFold(fold.name, exhaustive, exhaustive)
    return ScoredFold(fold.name, trials, exhaustive)


def score_single_samples(scorer: Scorer, protocol: Protocol, fold: Fold, seed: int) -> ScoredFold:
    """Score the samples of a fold by their identities alone, as if there were no list of pairs and no means."""
    examples = protocol.examples
    is_mean = np.arange(len(examples.vectors)) >= examples.n_samples
    samples = without_rows(replace(examples, pairs=None, same=None, folds=None), is_mean)
    fold = replace(fold, test_rows=held_out_samples(examples, fold), test_pairs=None)
    return score_fold(scorer, replace(protocol, examples=samples), fold, seed)


def _sample_same_pairs(examples: Examples, rows: Ints, rng: np.random.Generator) -> Ints:
    """Return (m, 2) same pairs among these rows. If there are sessions, each pair spans two of them."""
    sessions = None
    if examples.sessions is not None:
        sessions = examples.sessions[rows]
    local_pairs = same_pairs(examples.identities[rows], SAMPLED_PAIRS, rng, sessions)
    return rows[local_pairs]


def _score_pairs(scorer: Scorer, examples: Examples, pairs: Ints, same: Bools) -> Trials:
    """Score (m, 2) pairs of rows, and refuse vectors so large that their scores overflow."""
    scores = scorer.score_pairs(examples.vectors.features, pairs, examples.counts_of(pairs))
    if not np.isfinite(scores).all():
        raise SamewiseError(OVERFLOW)
    return Trials(scores, same, identities=examples.identities[pairs], rows=pairs)


def _max_rows_to_score(scorer: Scorer, protocol: Protocol) -> int:
    """Return the most rows of a fold among which to score all pairs.

    That is as many as are cheap, or as many as the target needs, but never more than the scorer can afford. Among n
    rows there are about n^2 / 2 pairs, so `AMPLE_ERRORS` false matches need n = sqrt(2 * AMPLE_ERRORS / FMR).
    """
    affordable = scorer.head.affordable_rows()
    if protocol.examples.groups is not None:
        # A group with a tenth of the rows has only a hundredth of the pairs, so none can be spared.
        return affordable
    target_fmr = protocol.fmr or DEFAULT_FMR
    needed = math.sqrt(2 * AMPLE_ERRORS / target_fmr)
    cheap = math.sqrt(CHEAP_OPERATIONS / scorer.rank)
    return min(affordable, math.ceil(max(needed, cheap)))


def _can_score_all_different(protocol: Protocol, rows: Ints) -> bool:
    """Return whether these rows make pairs that are known to be different, and that the protocol may test."""
    examples = protocol.examples
    if examples.given_identities is None or not protocol.exhaustive:
        return False
    identities = examples.identities[rows]
    return bool((identities != identities[0]).any())


def _different_trials(scorer: Scorer, examples: Examples, rows: Ints, rng: np.random.Generator) -> Trials:
    """Return weighted trials that stand for all the different pairs among these rows."""
    embedded = scorer.embed(examples.vectors.features, rows)
    different = score_all_different(scorer, embedded, examples.identities[rows], rng)
    pairs = rows[different.pairs]
    same = np.zeros(len(pairs), bool)
    return Trials(different.scores, same, different.weights, examples.identities[pairs], pairs)


def _different_trials_like_listed(scorer: Scorer, examples: Examples, listed: Ints, rng: np.random.Generator) -> Trials:
    """Score each first side of some listed pairs against each second side of another identity.

    This is for a list that names sets, about whose errors the pairs of single samples would say nothing. The listed
    different pairs always count. Beyond `MAX_PAIRS_OF_SETS`, the others are a random sample.
    """
    first_sides = np.unique(listed[:, 0])
    second_sides = np.unique(listed[:, 1])
    n_combinations = len(first_sides) * len(second_sides)
    chosen = rng.choice(n_combinations, min(n_combinations, MAX_PAIRS_OF_SETS), replace=False)
    first, second = np.divmod(chosen, len(second_sides))
    pairs = np.concatenate([listed, np.column_stack([first_sides[first], second_sides[second]])])
    pairs = np.unique(np.sort(pairs, axis=1), axis=0)
    pairs = pairs[~sides_agree(examples.identities, pairs)]
    return _score_pairs(scorer, examples, pairs, np.zeros(len(pairs), bool))


def score_all_different(scorer: Scorer, embedded: Floats, identities: Ints, rng: np.random.Generator) -> WeightedPairs:
    """Score every different pair, and return a weighted selection that stands for them all.

    This is stratified sampling with two strata. A uniform sample of the pairs gives a cut. Every pair above the cut
    is counted. The sampled pairs at or below it stand for the easy rest, each with the weight

        (all different pairs - pairs above the cut) / (sampled pairs at or below the cut).

    Parameters
    ----------
    scorer : Scorer
        The scorer whose head gives the scores.
    embedded : ndarray of shape (n, k)
        The rows, as `scorer.embed` gives them.
    identities : ndarray of shape (n,)
        The identity of each row.
    rng : Generator
        The source of the sample.

    Returns
    -------
    WeightedPairs
        Pairs of rows of `embedded`. Their weights add up to the number of different pairs.
    """
    sampled_pairs = different_pairs(identities, SAMPLED_PAIRS, rng)
    sampled_scores = scorer.paired(embedded, sampled_pairs)
    n_different = count_different(identities)
    if len(sampled_pairs) == n_different:
        return WeightedPairs(sampled_scores, np.ones(n_different), sampled_pairs)

    tail_share = max(TAIL_SHARE, EXACT_SCORES / n_different)
    cut = np.quantile(sampled_scores, 1 - tail_share, method="higher")
    tail_scores, tail_positions = _different_scores_above(cut, scorer, embedded, identities)
    kept, kept_weights = _thin_by_rank(tail_scores)
    kept_pairs = np.stack(np.divmod(tail_positions[kept], len(identities)), axis=1)

    is_easy = sampled_scores <= cut
    n_easy_sampled = is_easy.sum()
    easy_weight = (n_different - len(tail_scores)) / n_easy_sampled
    return WeightedPairs(
        scores=np.concatenate([tail_scores[kept], sampled_scores[is_easy]]),
        weights=np.concatenate([kept_weights, np.full(n_easy_sampled, easy_weight)]),
        pairs=np.concatenate([kept_pairs, sampled_pairs[is_easy]]),
    )


def _different_scores_above(
    cut: np.floating, scorer: Scorer, embedded: Floats, identities: Ints
) -> tuple[Floats, Ints]:
    """Return the scores of all different pairs above the cut, and their positions. Tiles keep the memory bounded.

    Among n rows, the pair of rows i < j has the position i * n + j.
    """
    n_rows = len(identities)

    def search_tile(tile: Tile) -> _TileHits:
        hits = tile.hits(tile.scores > cut)
        is_different = identities[hits.left] != identities[hits.right]
        is_wanted = is_different & (hits.left < hits.right)
        positions = hits.left[is_wanted] * n_rows + hits.right[is_wanted]
        return _TileHits(hits.scores[is_wanted], positions)

    all_pairs = AllPairs.within(scorer.head.crossed, embedded)
    hits_by_tile = list(all_pairs.map(search_tile, "Scoring all pairs"))
    scores = np.concatenate([hits.scores for hits in hits_by_tile])
    positions = np.concatenate([hits.positions for hits in hits_by_tile])
    return scores, positions


def _thin_by_rank(scores: Floats) -> tuple[Ints, Floats]:
    """Return the indices of the scores to keep, and how many scores each of them stands for.

    The highest `EXACT_SCORES` stand for themselves. The remaining ranks are cut into runs of geometrically growing
    length, and the middle score of a run stands for the whole run.
    """
    n_scores = len(scores)
    descending = np.argsort(scores)[::-1]
    run_edges = np.arange(min(n_scores, EXACT_SCORES) + 1)
    if n_scores > EXACT_SCORES:
        n_further_edges = 2 + int(RUNS_PER_LOG_RANK * np.log(n_scores / EXACT_SCORES))
        further_edges = np.geomspace(EXACT_SCORES, n_scores, n_further_edges)
        run_edges = np.union1d(run_edges, further_edges.round().astype(np.int64))
    middle_ranks = (run_edges[:-1] + run_edges[1:]) // 2
    run_lengths = np.diff(run_edges)
    return descending[middle_ranks], run_lengths.astype(np.float64)
