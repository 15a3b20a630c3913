"""Fitting a verifier, with a threshold from identities that were held out of training.

A model that was trained on all the data would have no identity left to be measured on. So `fit` trains several models,
each without some of the identities, and saves their average. The threshold and the calibration come from the scores
that those models give to the identities that they never saw.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from samewise.core.arrays import Floats
from samewise.core.command import option
from samewise.core.diagnostics import Collector, Diagnostic, Level, collecting, warn
from samewise.core.errors import SamewiseError
from samewise.core.table_cells import count_gaps, is_table, why_no_gaps
from samewise.core.vectors import Vectors
from samewise.engine.view import View
from samewise.io.file_names import refuse_split_data_set
from samewise.learners.base import Learner
from samewise.learners.methods import filling, make_learners, method_name
from samewise.learners.names import DEFAULT, PLAIN
from samewise.learners.training.column_steps import gap_filler
from samewise.learners.training.training_set import TrainingSet
from samewise.metrics.targets import Costs, Target
from samewise.model.model import Model
from samewise.prepare.data_check import Checked, check_data, check_unlabelled
from samewise.prepare.examples import Examples, gather, ways_to_give_identities
from samewise.prepare.samples import is_labelled
from samewise.scoring.scorer import Scorer
from samewise.verification import protocols
from samewise.verification.analysis import summarise
from samewise.verification.averaging import AveragedModels, average_folds
from samewise.verification.deployment import compressed_for, with_index_layout
from samewise.verification.fold_scores import ScoredFold, score_folds_for_rule
from samewise.verification.label_free import learn_without_labels
from samewise.verification.piles import blend_in_pile, check_takes_pile, gather_pile, has_pile
from samewise.verification.protocols import Protocol
from samewise.verification.results import Evaluation
from samewise.verification.screening import measure_ranges
from samewise.verification.thresholds import check_support, measure_decision_rule
from samewise.verification.training_overlap import with_pile_traces, with_training_traces
from samewise.verification.unlabelled import check_unlabelled_target

MAX_WIDTH_READY_FOR_GAPS = 256
"""Up to this width, a model of a complete table also learns to fill missing cells. That adds at most 2 MB to it."""


@dataclass(frozen=True, eq=False)
class Fitted:
    """A new model, with the held-out scores behind its threshold.

    Attributes
    ----------
    model : Model
        The model that `fit` would return.
    protocol : Protocol or None
        The examples, and the folds on which they were tested. It is None if there were no labels.
    scored_folds : list of ScoredFold
        The held-out scores of each fold.
    target : Target
        What the threshold was set for.
    seed : int
        The seed of every random choice.
    """

    model: Model
    protocol: Protocol | None
    scored_folds: list[ScoredFold]
    target: Target
    seed: int

    def evaluation(self) -> Evaluation:
        """Measure the held-out scores, and compare them with the plain distances on the same folds.

        Returns
        -------
        Evaluation
            Its first result is the model's own, at the model's threshold. The plain distances follow. Its
            warnings are those that the model keeps.

        Raises
        ------
        SamewiseError
            If the data has no same pairs.
        """
        model = self.model
        if self.protocol is None:
            raise SamewiseError("a report needs labels; the model can be used without a report")
        if not self.protocol.examples.has_same_pairs():
            raise SamewiseError(
                "a report needs same pairs, but no identity has two vectors; the model can be used without a report"
            )
        baseline_names = [name for name in PLAIN if name != model.method]
        baseline_folds = self._score_baselines(baseline_names, self.protocol)

        target_fmr = None
        if model.operating_point is not None:
            target_fmr = model.operating_point.target_fmr
        names = [model.method, *baseline_names]
        folds_by_method = [self.scored_folds, *baseline_folds]
        evaluation = summarise(self.protocol, names, folds_by_method, target_fmr, self.target.costs, model)

        own_result, *baseline_results = evaluation.results
        notes = tuple(diagnostic.text for diagnostic in model.diagnostics if not diagnostic.is_warning)
        own_result = replace(own_result, notes=notes)
        warnings = tuple(diagnostic.text for diagnostic in model.diagnostics if diagnostic.is_warning)
        return replace(evaluation, results=(own_result, *baseline_results), warnings=warnings)

    def _score_baselines(self, names: Sequence[str], protocol: Protocol) -> list[list[ScoredFold]]:
        """Score the model's folds with each of these plain distances."""
        vectors = protocol.examples.vectors
        learners = make_learners(names, params=None, pca=None, cohort=None, seed=self.seed)
        folds_by_method = []
        for learner in learners:
            learner = filling(learner, vectors, self.seed)
            averaged = average_folds(learner, protocol, self.seed)
            folds_by_method.append(averaged.scored_folds)
        return folds_by_method


def fit(
    X: Any,
    identities: Any = None,
    *,
    pairs: Any = None,
    same: Any = None,
    folds: Any = None,
    unlabelled: Any = None,
    method: str | Learner = DEFAULT,
    pca: int | None = None,
    params: Mapping[str, Any] | None = None,
    cohort: int | None = None,
    train_on: str | None = None,
    split_by: Any = None,
    fmr: float | None = None,
    equal_errors: bool = False,
    sessions: Any = None,
    feature_columns: Sequence[str] = (),
    skip_identities: Any = None,
    confidence: float | None = None,
    false_match_cost: float | None = None,
    prior: float | None = None,
    seed: int = 0,
) -> Model:
    """Learn a verifier, with a threshold and a calibration from identities that were held out of training.

    Say which vectors are the same with `identities`, with labelled `pairs`, or with both. The threshold has one
    target: a false match rate (FMR), equal rates of both errors, or the least cost. With no labels at all, the FMR is
    only an estimate, and the false non-match rate (FNMR) is unknown.

    Parameters
    ----------
    X : array-like of shape (n, d)
        One vector in each row: an array, a tensor, a DataFrame, a memory map, a Dask array or `Vectors`.
    identities : array-like of shape (n,) or str, optional
        Any hashable label for each row, or the name of a column. By default, the identities that `X` holds.
    pairs : array-like of shape (m, 2), optional
        Pairs of row numbers, or a list from `read_pairs`.
    same : array-like of shape (m,), optional
        Whether each pair is the same, as booleans, 1/0 or +1/-1. By default, the list or the identities say.
    folds : array-like of shape (m,), optional
        The fold of each pair.
    unlabelled : vectors or photos, optional
        Further samples that have no identity. The method "auto" tries to learn from them, and from any rows of `X`
        whose identity is None, NaN or a placeholder.
    method : str or estimator, default "auto"
        The name of a method, or one of Samewise's estimators.
    pca : int, optional
        Project the vectors on this many principal components first.
    params : mapping, optional
        The parameters of the method, by name.
    cohort : int, optional
        Normalise scores against this many training rows, which the model stores.
    train_on : {"pairs", "identities"}, optional
        Which labels to learn from. By default, the pairs if there are any.
    split_by : array-like of shape (n,) or str, optional
        A site or camera for each row, or the name of a column. Whole sites are then held out.
    fmr : float, optional
        The FMR to aim at. The default is 0.001, or a higher one if the data cannot support that.
    equal_errors : bool, default False
        Aim at equal rates of false matches and false non-matches.
    sessions : array-like of shape (n,) or str, optional
        A recording, day or camera for each row, or the name of a column. A same pair then counts only if its
        samples are from two sessions.
    feature_columns : sequence of str, optional
        Columns of a DataFrame to use as features although they hold categories, or numbers that look like labels.
    skip_identities : optional
        One identity or several whose rows are left out. Placeholders such as -1 and "unknown" always are.
    confidence : float, optional
        Aim at an FMR that is under its target with this confidence, such as 0.95. Otherwise it is about at its target.
    false_match_cost : float, optional
        The cost of a false match, if a false non-match costs 1. It needs `prior`.
    prior : float, optional
        The share of pairs that are the same, where the model will be used. Giving it aims at the least cost.
    seed : int, default 0
        The seed of every random choice.

    Returns
    -------
    Model
        The verifier. Its `operating_point` has the error rates to expect on new identities of the same population.

    See Also
    --------
    evaluate : Compare methods, or test a model on new data.
    calibrate : Set a model's threshold on new data.

    Examples
    --------
    >>> import numpy as np
    >>> import samewise as sw
    >>> rng = np.random.default_rng(0)
    >>> identities = np.repeat(np.arange(100), 4)
    >>> X = rng.normal(size=(100, 16))[identities] + 0.2 * rng.normal(size=(400, 16))
    >>> model = sw.fit(X, identities, method="plda", fmr=0.001)
    >>> model.verify(X[0], X[[1, 4]]).tolist()
    [True, False]
    """
    fitted = fit_for_report(
        X,
        identities,
        pairs=pairs,
        same=same,
        folds=folds,
        unlabelled=unlabelled,
        method=method,
        pca=pca,
        params=params,
        cohort=cohort,
        train_on=train_on,
        split_by=split_by,
        fmr=fmr,
        equal_errors=equal_errors,
        sessions=sessions,
        feature_columns=feature_columns,
        skip_identities=skip_identities,
        confidence=confidence,
        false_match_cost=false_match_cost,
        prior=prior,
        seed=seed,
    )
    return fitted.model


def fit_for_report(
    X: Any,
    identities: Any = None,
    *,
    pairs: Any = None,
    same: Any = None,
    folds: Any = None,
    unlabelled: Any = None,
    method: str | Learner = DEFAULT,
    pca: int | None = None,
    params: Mapping[str, Any] | None = None,
    cohort: int | None = None,
    train_on: str | None = None,
    split_by: Any = None,
    fmr: float | None = None,
    equal_errors: bool = False,
    sessions: Any = None,
    feature_columns: Sequence[str] = (),
    skip_identities: Any = None,
    confidence: float | None = None,
    false_match_cost: float | None = None,
    prior: float | None = None,
    seed: int = 0,
) -> Fitted:
    """Do what `fit` does, and keep the held-out scores for a report. The parameters are those of `fit`.

    Returns
    -------
    Fitted
        Its `model` is the verifier, and its `evaluation()` is what `write_report` takes.

    Examples
    --------
    >>> import numpy as np
    >>> import samewise as sw
    >>> rng = np.random.default_rng(0)
    >>> identities = np.repeat(np.arange(100), 4)
    >>> X = rng.normal(size=(100, 16))[identities] + 0.5 * rng.normal(size=(400, 16))
    >>> fitted = sw.fit_for_report(X, identities, method="plda")
    >>> [result.method for result in fitted.evaluation().results]
    ['plda', 'cosine', 'euclidean']
    """
    (learner,) = make_learners([method], params, pca, cohort, seed)
    target = Target(fmr, equal_errors, confidence, Costs.given(false_match_cost, prior))
    examples = gather(
        X,
        identities,
        pairs=pairs,
        same=same,
        folds=folds,
        split_by=split_by,
        sessions=sessions,
        feature_columns=feature_columns,
    )
    name = method_name(method)
    if unlabelled is not None:
        check_takes_pile(examples, name == DEFAULT)
    if examples.pairs is None and not is_labelled(examples).any():
        _refuse_options_for_labels(pca=pca, cohort=cohort, sessions=sessions, split_by=split_by, train_on=train_on)
        return _fit_without_labels(examples, learner, name, target, seed, may_learn=name == DEFAULT)
    return _run_stages(examples, unlabelled, learner, name, target, train_on, skip_identities, seed)


def _refuse_options_for_labels(**options: Any) -> None:
    for name, value in options.items():
        if value is not None:
            raise SamewiseError(
                f"{option(name)} needs labels, but nothing says which vectors are the same; "
                f"give identities ({ways_to_give_identities()}) or labelled pairs ({option('pairs')})"
            )


def fit_plain_without_labels(vectors: Vectors) -> Model:
    """Return the plain distance that suits some unlabelled vectors, with an estimated threshold. It trains nothing."""
    (learner,) = make_learners([DEFAULT], params=None, pca=None, cohort=None, seed=0)
    target = Target(None, False, None, None)
    return _fit_without_labels(gather(vectors), learner, DEFAULT, target, seed=0, may_learn=False).model


def _fit_without_labels(
    examples: Examples, learner: Learner, name: str, target: Target, seed: int, may_learn: bool
) -> Fitted:
    """Fit a model to samples of which none has a label."""
    if name != DEFAULT and learner.learns_from_data:
        replace(examples, given_identities=None).labelled()  # This raises the error that says how to give labels.
    check_unlabelled_target(target)
    if len(examples.vectors) == 0:
        raise SamewiseError(f"{examples.vectors.source}: there are no vectors")
    refuse_split_data_set(examples.vectors)
    vectors = replace(examples.vectors, identities=None)
    with collecting() as about_data:
        warn(
            "no-labels",
            f"{vectors.source}: nothing says which vectors are the same, so the model learns without labels. If you "
            f"have identities, give them ({ways_to_give_identities()}), since only they give measured error rates",
        )
        checked = check_unlabelled(replace(examples, vectors=vectors, given_identities=None))
    with collecting() as about_threshold:
        plain_learner = None if name == DEFAULT else learner
        found = learn_without_labels(checked.examples.vectors, plain_learner, target, seed, may_learn)

    grouped = replace(found.examples, vectors=replace(found.examples.vectors, recipe=vectors.recipe))
    scorer = found.scorer
    if found.has_learned:
        scorer = compressed_for(scorer, grouped, seed)
    model = _build_model(scorer, name, Checked(grouped, checked.dense), seed)
    if found.has_learned:
        model = with_pile_traces(model, grouped.vectors.features[:])

    training_notes = (
        Diagnostic("training-data", Level.NOTE, f"Trained on {checked.examples.describe()}."),
        Diagnostic("method-choice", Level.NOTE, found.training_summary),
        *about_data.warnings_for_model(),
    )
    source = Diagnostic("threshold-source", Level.NOTE, found.threshold_summary)
    rule = replace(found.rule, notes=(source, *about_threshold.warnings_for_model()))
    model = replace(model, training_notes=training_notes, decision_rule=rule)
    return Fitted(model, None, [], target, seed)


def _run_stages(
    given: Examples,
    unlabelled: Any,
    learner: Learner,
    name: str,
    target: Target,
    train_on: str | None,
    skip_identities: Any,
    seed: int,
) -> Fitted:
    """Fit a model, stage by stage.

    The warnings are collected in separate blocks, because `calibrate` later replaces those about the threshold and
    keeps those about the data and the training.
    """
    with collecting() as about_data:
        checked = _check_training_data(given, learner, name, target, skip_identities)
        examples = checked.examples
        learner, choices = _choose_settings(learner, examples, train_on, seed)

    with collecting() as about_threshold:
        protocol = _choose_protocol(learner, examples, train_on, target.fmr, seed)
        with collecting() as about_training:
            averaged = average_folds(learner, protocol, seed)
        pile_rows = None
        if name == DEFAULT and has_pile(given, unlabelled) and examples.has_same_pairs():
            pile = gather_pile(given, checked, unlabelled, seed)
            outcome = blend_in_pile(averaged, pile, protocol, seed)
            averaged = outcome.averaged
            pile_rows = outcome.used_rows
            choices = (*choices, outcome.summary)
        model = _finish_model(averaged.scorer, learner, name, checked, protocol, pile_rows, seed)
        rule = measure_decision_rule(averaged.scored_folds, averaged.test_scorers, protocol, target, seed)
        scored_folds = averaged.scored_folds
        if examples.n_means > 0:
            # Only now is it known at which sizes the model will score the listed sets.
            scored_folds = score_folds_for_rule(averaged.test_scorers, protocol, rule, seed)

    training_notes = _training_notes(examples, averaged, choices, about_data, about_training)
    rule = replace(rule, notes=_threshold_notes(protocol, about_threshold, training_notes))
    model = replace(model, training_notes=training_notes, decision_rule=rule)
    return Fitted(model, protocol, scored_folds, target, seed)


def _check_training_data(
    examples: Examples, learner: Learner, name: str, target: Target, skip_identities: Any
) -> Checked:
    """Leave out whatever would bias the rates, and refuse a target that the remaining data cannot support."""
    unit_sensitive_methods = []
    if learner.depends_on_units:
        unit_sensitive_methods.append(name)
    checked = check_data(examples, skip_identities, minding_units=unit_sensitive_methods)
    check_support(checked.examples, target)
    return checked


def _choose_settings(
    learner: Learner, examples: Examples, train_on: str | None, seed: int
) -> tuple[Learner, tuple[str, ...]]:
    """Return the learner with its settings fixed, and its notes on what it chose.

    It chooses once, on all the data, so that the models to be averaged all have the same settings.
    """
    learner = filling(learner, examples.vectors, seed)
    protocols.check_train_on(examples, train_on)
    if not examples.has_same_pairs():
        return learner.without_same_pairs(), ()
    if not learner.makes_choices():
        return learner, ()
    # The folds are made again for the test, and any diagnostics about them are given then.
    with collecting(quiet=True):
        protocol = protocols.cross_validation(examples, train_on, seed, allow_overlap=False)
    return learner.make_choices(protocol.training_set())


def _learns_from_labels(learner: Learner, examples: Examples) -> bool:
    """Return whether the model will depend on the training identities, so that they cannot also test it."""
    return learner.learns_from_data and examples.has_same_pairs()


def _choose_protocol(
    learner: Learner, examples: Examples, train_on: str | None, fmr: float | None, seed: int
) -> Protocol:
    """Decide which examples train each model, and which test it."""
    if _learns_from_labels(learner, examples):
        return protocols.for_averaging(examples, train_on, seed, fmr)
    # Nothing can overfit, so every pair can help to set the threshold.
    return protocols.for_calibration(examples, fmr)


def _finish_model(
    scorer: Scorer,
    learner: Learner,
    name: str,
    checked: Checked,
    protocol: Protocol,
    pile_rows: Floats | None,
    seed: int,
) -> Model:
    """Compress a scorer that has learned, and return its model with traces of the rows that it learned from."""
    has_learned_from_labels = _learns_from_labels(learner, checked.examples)
    if not has_learned_from_labels and pile_rows is None:
        return _build_model(scorer, name, checked, seed)
    model = _build_model(compressed_for(scorer, protocol.examples, seed, pile_rows), name, checked, seed)
    model = with_training_traces(model, checked.examples, protocol.on_identities)
    if pile_rows is not None:
        model = with_pile_traces(model, pile_rows)
    return model


def _build_model(scorer: Scorer, name: str, checked: Checked, seed: int) -> Model:
    """Return a model of the averaged scorer, which knows what its input should look like. It has no threshold yet."""
    examples = checked.examples
    vectors = examples.vectors
    model = Model(
        scorer,
        name,
        feature_names=vectors.feature_names,
        recipe=vectors.recipe,
        rejects_blanks=checked.dense,
    )
    model = with_index_layout(model, examples, seed)
    model = _ready_for_gaps(model, vectors, seed)
    if vectors.recipe is not None:
        # Photos are judged by their pixels, so a model of photos needs no ranges.
        return model
    return replace(model, ranges=measure_ranges(examples))


def _ready_for_gaps(model: Model, vectors: Vectors, seed: int) -> Model:
    """Let the model of a table accept rows with missing cells, if it can. Any other model is returned as it is."""
    if not is_table(vectors) or why_no_gaps(vectors):
        return model

    gaps_per_row, _ = count_gaps(vectors)
    most_gaps = int(gaps_per_row.max())
    if most_gaps > 0:
        # The scorer has already learned to fill gaps, from those in the training data.
        return replace(model, most_gaps=most_gaps)

    width = model.scorer.width
    if width > MAX_WIDTH_READY_FOR_GAPS:
        return model
    sampled_rows = TrainingSet(View(vectors.features)).sample_rows()
    scorer = model.scorer.after(width, gap_filler(sampled_rows, seed))
    return replace(model, scorer=scorer, most_gaps=0)


def _training_notes(
    examples: Examples,
    averaged: AveragedModels,
    choices: tuple[str, ...],
    about_data: Collector,
    about_training: Collector,
) -> tuple[Diagnostic, ...]:
    """Return what the model records about its training: the data, the settings that were chosen, and warnings."""
    notes = [Diagnostic("training-data", Level.NOTE, _describe_training(examples, averaged.ranks))]
    # A learner that chose its settings beforehand said so then. Any other says what it did while it is trained.
    for text in choices or averaged.notes:
        notes.append(Diagnostic("method-choice", Level.NOTE, text))
    notes.extend(about_data.warnings_for_model())
    notes.extend(about_training.warnings_for_model())
    return tuple(notes)


def _describe_training(examples: Examples, ranks: Sequence[int]) -> str:
    """Say what the model was trained on, and how large it is. `ranks` has one entry for each averaged model."""
    fewest = min(ranks)
    most = max(ranks)
    directions = f"{most:,} directions"
    if fewest < most:
        directions = f"{fewest:,} to {most:,} directions"

    data = examples.describe()
    if len(ranks) == 1:
        return f"Trained on {data}; it uses {directions}."
    return f"Trained on {data}; it averages {len(ranks)} models, which use {directions}."


def _threshold_notes(
    protocol: Protocol, about_threshold: Collector, training_notes: tuple[Diagnostic, ...]
) -> tuple[Diagnostic, ...]:
    """Return what the model records about its threshold, apart from what the training notes already say."""
    source = Diagnostic("threshold-source", Level.NOTE, f"Threshold and calibration: {protocol.description}.")
    notes = (source, *about_threshold.warnings_for_model())
    return tuple(note for note in notes if note not in training_notes)
