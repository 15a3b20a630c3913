"""Fitting a verifier, with a threshold from identities that were held out of training.

A model that was trained on all the data would have no identity left to be measured on. So `fit` trains several models,
each without some of the identities, and saves their average. The threshold and the calibration come from the scores
that those models give to the identities that they never saw.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from samewise.core.arrays import Floats
from samewise.core.command import option
from samewise.core.diagnostics import Collector, Diagnostic, Level, collecting
from samewise.core.errors import SamewiseError
from samewise.core.vectors import Vectors
from samewise.learners.base import Learner
from samewise.learners.methods import filling, make_learners, method_name
from samewise.learners.names import DEFAULT
from samewise.metrics.targets import Costs, Target
from samewise.model.model import Model
from samewise.prepare.data_check import Checked, check_data
from samewise.prepare.examples import Examples, gather, ways_to_give_identities
from samewise.prepare.samples import is_labelled
from samewise.scoring.scorer import Scorer
from samewise.verification import protocol_choice
from samewise.verification.assembly import build_model
from samewise.verification.averaging import AveragedModels, average_folds
from samewise.verification.deployment import compressed_for
from samewise.verification.fit_without_labels import fit_without_labels
from samewise.verification.fitted import Fitted
from samewise.verification.fold_scores import score_folds_for_rule
from samewise.verification.piles import blend_in_pile, check_takes_pile, gather_pile, has_pile, without_skipped
from samewise.verification.protocols import Protocol
from samewise.verification.thresholds import check_support, measure_decision_rule
from samewise.verification.training_overlap import with_pile_traces, with_training_traces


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
        model = fit_without_labels(examples, learner, name, target, seed, may_learn=name == DEFAULT)
        return Fitted(model, None, [], target, seed)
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
    return fit_without_labels(gather(vectors), learner, DEFAULT, Target(), seed=0, may_learn=False)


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
        given = without_skipped(given, skip_identities)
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
    protocol_choice.check_train_on(examples, train_on)
    if not examples.has_same_pairs():
        return learner.without_same_pairs(), ()
    if not learner.makes_choices():
        return learner, ()
    # The folds are made again for the test, and any diagnostics about them are given then.
    with collecting(quiet=True):
        protocol = protocol_choice.cross_validation(examples, train_on, seed, allow_overlap=False)
    return learner.make_choices(protocol.training_set())


def _learns_from_labels(learner: Learner, examples: Examples) -> bool:
    """Return whether the model will depend on the training identities, so that they cannot also test it."""
    return learner.learns_from_data and examples.has_same_pairs()


def _choose_protocol(
    learner: Learner, examples: Examples, train_on: str | None, fmr: float | None, seed: int
) -> Protocol:
    """Decide which examples train each model, and which test it."""
    if _learns_from_labels(learner, examples):
        return protocol_choice.for_averaging(examples, train_on, seed, fmr)
    # Nothing can overfit, so every pair can help to set the threshold.
    return protocol_choice.for_calibration(examples, fmr)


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
        return build_model(scorer, name, checked, seed)
    model = build_model(compressed_for(scorer, protocol.examples, seed, pile_rows), name, checked, seed)
    model = with_training_traces(model, checked.examples, protocol.on_identities)
    if pile_rows is not None:
        model = with_pile_traces(model, pile_rows)
    return model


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
