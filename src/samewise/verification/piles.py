"""Blending what unlabelled samples teach into a model, as far as held-out labelled identities support it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from samewise.core.arrays import Floats, Ints
from samewise.core.command import option
from samewise.core.diagnostics import collecting, note
from samewise.core.errors import SamewiseError
from samewise.core.rows import Rows
from samewise.core.vectors import Vectors
from samewise.learners.self_training import MAX_PILE_ROWS, Pile, PileModels, learn_apart_from
from samewise.metrics.calibration import fit_line
from samewise.metrics.gains import MIN_GAIN_IN_BITS
from samewise.metrics.rates import percent
from samewise.metrics.trials import Trials
from samewise.model.model import Model, input_only_model
from samewise.prepare.data_check import Checked
from samewise.prepare.examples import Examples
from samewise.prepare.identity_means import distinct_rows
from samewise.prepare.leaving_out import without_identities
from samewise.prepare.samples import is_labelled
from samewise.scoring.composite_heads import Sum
from samewise.scoring.scorer import Scorer, weighted_sum
from samewise.verification.analysis import pool_exhaustive
from samewise.verification.averaging import AveragedModels
from samewise.verification.cross_fit import CrossValidated
from samewise.verification.fold_scores import ScoredFold, score_fold
from samewise.verification.protocols import Protocol
from samewise.verification.screening import measure_ranges

MAX_LABELLED_ROWS = 5_000
"""With more labelled rows than a pile can add, the pile is not tried."""

EVEN_SHARE = 0.5
LARGE_SHARE = 0.8
MIN_GAIN_FOR_LARGE_SHARE = 0.005
"""The pile's share in a blend. A few identities cannot tell close blends apart, and in trials on six data sets the even
one never did harm. So the larger one is taken only if it lowers the minimum Cllr by this many bits."""

NOT_USED = "The unlabelled samples add too little to the labelled ones, and were not used."


@dataclass(frozen=True, eq=False)
class Blend:
    """The weights of the labelled model and of a pile's scorer. They make each a log-likelihood ratio."""

    pile_scorer: Scorer
    share: float
    labelled_weight: float
    pile_weight: float

    def applied_to(self, trials: Trials, features: Rows) -> Trials:
        """Return the labelled model's trials with the blend's scores."""
        assert trials.rows is not None
        pile_scores = self.pile_scorer.score_pairs(features, trials.rows)
        return replace(trials, scores=self.labelled_weight * trials.scores + self.pile_weight * pile_scores)


@dataclass(frozen=True, eq=False)
class PileOutcome:
    """The models after a pile was tried, a sentence on what it contributed, and its rows if they were used."""

    averaged: AveragedModels
    summary: str
    used_rows: Floats | None = None


def check_takes_pile(examples: Examples, uses_auto: bool) -> None:
    """Refuse a separate set of unlabelled samples where nothing would learn from it."""
    if not uses_auto or examples.pairs is not None:
        raise SamewiseError(
            f'{option("unlabelled")} is used only by the method "auto", with identities and no list of pairs; '
            "leave it out"
        )
    if not is_labelled(examples).any():
        raise SamewiseError(
            f"{option('unlabelled')} adds to labelled samples, but there are none; give all the samples together"
        )


def without_skipped(given: Examples, skip_identities: Any) -> Examples:
    """Leave out the rows that the user chose to skip. Even those of a placeholder are then no part of a pile."""
    with collecting(quiet=True):  # The data check has said so already.
        return without_identities(given, skip_identities)


def has_pile(examples: Examples, unlabelled: Any) -> bool:
    """Return whether there are unlabelled samples to learn from, beside identities and with no list of pairs."""
    if examples.given_identities is None or examples.pairs is not None:
        return False
    return unlabelled is not None or not is_labelled(examples).all()


def gather_pile(given: Examples, checked: Checked, unlabelled: Any, seed: int) -> Pile | None:
    """Collect the usable, distinct rows that have no identity, from the examples as given and from `unlabelled`.

    The labelled rows, as `checked` holds them, say what a usable row looks like.
    """
    model = _model_for_input(checked)
    rng = np.random.default_rng(seed)
    own_rows = np.flatnonzero(~is_labelled(given))
    parts = [_sample_of_rows(given.vectors, own_rows, model, rng)]
    if unlabelled is not None:
        vectors = model.vectors_of(unlabelled, "unlabelled")
        parts.append(_sample_of_rows(vectors, np.arange(len(vectors)), model, rng))

    rows = model.screen.with_codes_as_gaps(np.concatenate(parts))
    rows = distinct_rows(rows[~model.screen.unusable(rows)])
    if len(rows) < 2:
        return None
    if len(rows) > MAX_PILE_ROWS:
        rows = rows[np.sort(rng.choice(len(rows), MAX_PILE_ROWS, replace=False))]
    labelled_have_gaps = model.most_gaps is not None and model.most_gaps > 0
    return Pile.of(rows, seed, takes_gaps=labelled_have_gaps)


def _model_for_input(checked: Checked) -> Model:
    """Return a model that takes samples like the labelled ones. It serves only to read and to screen the pile."""
    model = input_only_model(checked.examples.vectors)
    ranges = None if model.recipe is not None else measure_ranges(checked.examples)
    return replace(model, rejects_blanks=checked.dense, ranges=ranges)


def _sample_of_rows(vectors: Vectors, rows: Ints, model: Model, rng: np.random.Generator) -> Floats:
    """Read up to `MAX_PILE_ROWS` of these rows, with only the model's columns, since the data check may drop some."""
    if len(rows) > MAX_PILE_ROWS:
        rows = np.sort(rng.choice(rows, MAX_PILE_ROWS, replace=False))
    values = vectors.features[rows]
    if vectors.feature_names is None or model.feature_names is None:
        return values
    return values[:, [vectors.feature_names.index(name) for name in model.feature_names]]


def learn_from_pile(pile: Pile | None, examples: Examples) -> PileModels | None:
    """Return what a pile teaches without the labelled identities, or None if it is too small to teach anything."""
    if pile is None or len(examples.vectors) > MAX_LABELLED_ROWS:
        return None
    with collecting(quiet=True):  # Its remarks would be about groups, which the user never sees.
        return learn_apart_from(pile, examples.vectors.features[:], examples.identities)


def blend_in_pile(averaged: AveragedModels, pile: Pile | None, protocol: Protocol, seed: int) -> PileOutcome:
    """Learn from a pile, and blend the result with the labelled models if that lowers their held-out loss."""
    features = protocol.examples.vectors.features
    models = learn_from_pile(pile, protocol.examples)
    if pile is None or models is None:
        return PileOutcome(averaged, NOT_USED)

    trials = pool_exhaustive(averaged.scored_folds)
    blend = choose_blend(trials, models.scorers, features)
    source = f"{models.n_rows:,} unlabelled samples, in {models.n_groups:,} groups"
    if blend is None:
        return PileOutcome(averaged, f"Learning from {source}, did not help on held-out identities, and was not used.")

    weights = np.array([blend.labelled_weight, blend.pile_weight])
    test_scorers = [_BlendedTester.of(scorer, blend) for scorer in averaged.test_scorers]
    folds = zip(test_scorers, protocol.folds, strict=True)
    scored_folds = [score_fold(scorer, protocol, fold, seed) for scorer, fold in folds]
    blended = replace(
        averaged,
        scorer=weighted_sum([averaged.scorer, blend.pile_scorer], weights),
        scored_folds=scored_folds,
        test_scorers=list(test_scorers),
    )
    before = percent(trials.curve.eer())
    after = percent(pool_exhaustive(scored_folds).curve.eer())
    summary = f"A model of {source}, has a share of {blend.share:.0%}. The held-out EER went from {before} to {after}."
    return PileOutcome(blended, summary, pile.rows)


def choose_blend(trials: Trials, pile_scorers: Sequence[Scorer], features: Rows) -> Blend | None:
    """Return the best blend for the labelled model's held-out trials, or None if none lowers their minimum Cllr."""
    assert trials.rows is not None
    labelled_slope = fit_line(trials).slope
    best: tuple[Blend, Trials] | None = None
    loss_to_beat = trials.curve.min_cllr() - MIN_GAIN_IN_BITS
    for scorer in pile_scorers:
        pile_scores = scorer.score_pairs(features, trials.rows)
        pile_slope = fit_line(replace(trials, scores=pile_scores)).slope
        if pile_slope == 0 or labelled_slope == 0:
            continue
        candidates = []
        for share in EVEN_SHARE, LARGE_SHARE:
            blend = Blend(scorer, share, (1 - share) * labelled_slope, share * pile_slope)
            scores = blend.labelled_weight * trials.scores + blend.pile_weight * pile_scores
            candidates.append((blend, replace(trials, scores=scores)))
        even, large = candidates
        candidate = even
        if large[1].curve.min_cllr() < even[1].curve.min_cllr() - MIN_GAIN_FOR_LARGE_SHARE:
            candidate = large
        if candidate[1].curve.min_cllr() < loss_to_beat:
            best = candidate
            loss_to_beat = candidate[1].curve.min_cllr()
    if best is None:
        return None
    return best[0]


def cross_validate_pile(
    labelled: CrossValidated, given: Examples, checked: Checked, unlabelled: Any, seed: int
) -> CrossValidated | None:
    """Blend each fold's scores with a pile's, by the blend that is best on the other folds. None if it is too small.

    The scores become log-likelihood ratios, so that folds with different blends can share a threshold.
    """
    models = learn_from_pile(gather_pile(given, checked, unlabelled, seed), checked.examples)
    if models is None:
        note("pile-too-small", NOT_USED)
        return None
    features = checked.examples.vectors.features
    folds = labelled.scored_folds
    blended_folds = []
    for fold in folds:
        other_trials = pool_exhaustive([other for other in folds if other is not fold] or folds)
        blend = choose_blend(other_trials, models.scorers, features)
        if blend is not None:
            other_trials = blend.applied_to(other_trials, features)
            trials = blend.applied_to(fold.exhaustive, features)
            fold = ScoredFold(fold.name, trials, trials)
        blended_folds.append(fold.calibrated(fit_line(other_trials)))
    summary = f"It also learned from {models.n_rows:,} unlabelled samples, in {models.n_groups:,} groups."
    return CrossValidated(blended_folds, (summary,))


@dataclass(frozen=True, eq=False)
class _BlendedTester(Scorer):
    """The blend of a pile's scorer with a scorer of held-out pairs, which may need to know the rows that it scores."""

    tester: Scorer
    blend: Blend

    @staticmethod
    def of(tester: Scorer, blend: Blend) -> "_BlendedTester":
        pile_scorer = blend.pile_scorer
        weights = np.array([blend.labelled_weight, blend.pile_weight])
        head = Sum((tester.head, pile_scorer.head), (tester.rank, pile_scorer.rank), weights)
        return _BlendedTester(tester.width, (), head, tester, blend)

    @property
    def rank(self) -> int:
        return self.tester.rank + self.blend.pile_scorer.rank

    def standing_for(self, origins: Ints) -> Scorer:
        return replace(self, tester=self.tester.standing_for(origins))

    def embed(self, rows: Rows, index: Ints | None = None) -> Floats:
        return np.hstack([self.tester.embed(rows, index), self.blend.pile_scorer.embed(rows, index)])
