"""Giving a model a new threshold and calibration, from identities that it never saw."""

from dataclasses import replace
from typing import Any

from samewise.core.diagnostics import Collector, Diagnostic, Level, collecting
from samewise.core.table_cells import count_gaps
from samewise.core.vectors import Vectors
from samewise.metrics.targets import Costs, Target
from samewise.model.decision_rule import DecisionRule
from samewise.model.model import Model, checked_model
from samewise.prepare.conversion import Expected
from samewise.prepare.data_check import check_data
from samewise.prepare.examples import gather
from samewise.prepare.failures import is_dense, sample_of
from samewise.verification import protocol_choice
from samewise.verification.deployment import with_index_layout
from samewise.verification.fold_scores import score_folds
from samewise.verification.screening import adapt_to_population
from samewise.verification.thresholds import check_support, measure_decision_rule
from samewise.verification.training_overlap import refuse_training_data
from samewise.verification.unlabelled import check_unlabelled_target, refuse_labels, score_across_groups


def calibrate(
    model: Model,
    X: Any,
    identities: Any = None,
    *,
    pairs: Any = None,
    same: Any = None,
    fmr: float | None = None,
    equal_errors: bool = False,
    sessions: Any = None,
    skip_identities: Any = None,
    confidence: float | None = None,
    false_match_cost: float | None = None,
    prior: float | None = None,
    unlabelled: bool = False,
    new_identities: bool = False,
    seed: int = 0,
) -> Model:
    """Return a copy of a model with a threshold and a calibration for new data. Its scores stay the same.

    A threshold holds only for the population on which it was set. Use this to move a model to another population,
    or to give a threshold to an estimator's model.

    Parameters
    ----------
    model : Model
        The model. It must not have been trained on these identities.
    X, identities, pairs, same
        The vectors and their labels, as in `fit`.
    fmr, equal_errors, confidence, false_match_cost, prior
        The target of the threshold, as in `fit`.
    sessions, skip_identities
        Which pairs and rows count, as in `fit`.
    unlabelled : bool, default False
        Use no labels. The vectors are grouped, and a threshold for `fmr` is estimated from the pairs across groups.
        The FNMR stays unknown, and the model gives no probabilities.
    new_identities : bool, default False
        State that these identities are new, even though many have the names of the model's training identities.
    seed : int, default 0
        The seed of every random choice.

    Returns
    -------
    Model
        The calibrated copy.

    Examples
    --------
    >>> import numpy as np
    >>> import samewise as sw
    >>> rng = np.random.default_rng(0)
    >>> identities = np.repeat(np.arange(200), 4)
    >>> X = rng.normal(size=(200, 16))[identities] + 0.5 * rng.normal(size=(800, 16))
    >>> model = sw.fit(X[:400], identities[:400], method="plda", fmr=0.001)
    >>> lenient = sw.calibrate(model, X[400:], identities[400:], fmr=0.05)
    >>> lenient.threshold < model.threshold
    True
    """
    target = Target(fmr, equal_errors, confidence, Costs.given(false_match_cost, prior))
    if unlabelled:
        refuse_labels(
            identities=identities, pairs=pairs, same=same, skip_identity=skip_identities, session_column=sessions
        )
        return _calibrate_without_labels(model, X, target, new_identities, seed)
    return _calibrate_with_labels(
        model,
        X,
        identities,
        pairs=pairs,
        same=same,
        sessions=sessions,
        skip_identities=skip_identities,
        target=target,
        new_identities=new_identities,
        seed=seed,
    )


def _calibrate_with_labels(
    model: Model,
    X: Any,
    identities: Any,
    *,
    pairs: Any,
    same: Any,
    sessions: Any,
    skip_identities: Any,
    target: Target,
    new_identities: bool,
    seed: int,
) -> Model:
    """Measure a threshold and a calibration on pairs that are known to be the same or different."""
    with collecting() as diagnostics:
        expected = _expected_input(model)
        examples = gather(X, identities, pairs=pairs, same=same, sessions=sessions, expected=expected)
        model, examples = adapt_to_population(model, examples)

        checked = check_data(examples, skip_identities, known_dense=model.rejects_blanks)
        examples = checked.examples
        model = replace(model, rejects_blanks=checked.dense)
        refuse_training_data(examples, model, new_identities)
        check_support(examples, target)

        protocol = protocol_choice.for_calibration(examples, target.fmr)
        scored_folds = score_folds(model.scorer, protocol, seed)
        test_scorers = [model.scorer] * len(scored_folds)
        rule = measure_decision_rule(scored_folds, test_scorers, protocol, target, seed)

    rule = _with_notes(rule, f"Calibrated anew on {examples.describe()}.", diagnostics)
    model = with_index_layout(model, protocol.examples, seed)
    return _with_new_rule(model, rule, examples.vectors)


def _calibrate_without_labels(model: Model, X: Any, target: Target, new_identities: bool, seed: int) -> Model:
    """Estimate a threshold for an FMR from pairs that seem to be different."""
    check_unlabelled_target(target)
    with collecting() as diagnostics:
        examples = gather(X, expected=_expected_input(model))
        vectors = examples.vectors
        # With labels, `check_data` finds out whether an all-zero vector is a failed embedding.
        if len(vectors) > 0 and is_dense(sample_of(vectors.features)):
            model = replace(model, rejects_blanks=True)
        model, examples = adapt_to_population(model, examples)
        refuse_training_data(examples, model, new_identities)

        protocol, scored_fold = score_across_groups(model.scorer, examples.vectors, target, seed)
        rule = measure_decision_rule([scored_fold], [model.scorer], protocol, target, seed)

    old_tail = model.decision_rule.tail
    if old_tail is not None and rule.tail is not None:
        # Grouping needs to know how same pairs score, which only labels can have shown.
        rule = replace(rule, tail=replace(rule.tail, same_scores=old_tail.same_scores))
    rule = _with_notes(rule, f"Threshold estimated without labels, {protocol.description}.", diagnostics)
    model = with_index_layout(model, protocol.examples, seed)
    return _with_new_rule(model, rule, protocol.examples.vectors)


def _expected_input(model: Model) -> Expected:
    """Return what the model expects of its input. Units are left out, as a new population gets a more lenient check."""
    return replace(checked_model(model).expected_input, checks_units=False)


def _with_notes(rule: DecisionRule, source_text: str, diagnostics: Collector) -> DecisionRule:
    """Return the rule with a note on where its threshold came from, and the warnings that arose on the way."""
    source = Diagnostic("threshold-source", Level.NOTE, source_text)
    return replace(rule, notes=(source, *diagnostics.warnings_for_model()))


def _with_new_rule(model: Model, rule: DecisionRule, vectors: Vectors) -> Model:
    """Return the model with a decision rule that was measured on these vectors."""
    if model.most_gaps is not None:
        gaps_per_row, _ = count_gaps(vectors)
        model = replace(model, most_gaps=int(gaps_per_row.max()))
    return replace(model.without_personal_notes(), decision_rule=rule)
