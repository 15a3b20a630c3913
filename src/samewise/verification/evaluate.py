"""Measuring how often methods, or a saved model, are wrong on identities that they never saw."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from samewise.core.diagnostics import collecting
from samewise.core.errors import SamewiseError
from samewise.core.files import PathLike
from samewise.learners.names import DEFAULT, line_up
from samewise.metrics.rates import check_fmr
from samewise.metrics.targets import Costs
from samewise.model.model import Model, checked_model, load
from samewise.prepare.data_check import check_data
from samewise.prepare.examples import Examples, gather
from samewise.verification import protocol_choice
from samewise.verification.analysis import summarise
from samewise.verification.fold_scores import score_folds_for_rule
from samewise.verification.protocols import Protocol
from samewise.verification.results import Evaluation
from samewise.verification.screening import screen_for_test
from samewise.verification.training_overlap import refuse_training_data

if TYPE_CHECKING:
    from samewise.learners.base import Learner


@dataclass(frozen=True)
class _TrainingOptions:
    """The arguments of `evaluate` that say what to train, and how. None of them applies to a saved model."""

    methods: Any
    pca: int | None
    params: Mapping[str, Any] | None
    cohort: int | None
    train_on: str | None
    seen_identities: bool

    def refuse_if_given(self) -> None:
        """Raise an error if the caller gave any of them."""
        if any([self.methods, self.pca, self.params, self.cohort, self.train_on, self.seen_identities]):
            raise SamewiseError("a saved model is tested as it is; leave out the options that concern training")

    def methods_to_compare(self, width: int) -> "Sequence[str | Learner]":
        """Return the methods that were asked for, or else the default ones for vectors of this width."""
        if not self.methods:
            # After a PCA, no method is too slow for the width.
            return line_up(0 if self.pca else width)
        is_single_method = isinstance(self.methods, str) or hasattr(self.methods, "fit")
        if is_single_method:
            return [self.methods]
        return self.methods


def evaluate(
    X: Any,
    identities: Any = None,
    *,
    pairs: Any = None,
    same: Any = None,
    folds: Any = None,
    unlabelled: Any = None,
    methods: "Sequence[str | Learner] | None" = None,
    model: Model | PathLike | None = None,
    pca: int | None = None,
    params: Mapping[str, Any] | None = None,
    cohort: int | None = None,
    train_on: str | None = None,
    split_by: Any = None,
    group_by: Any = None,
    seen_identities: bool = False,
    new_identities: bool = False,
    fmr: float | None = None,
    sessions: Any = None,
    feature_columns: Sequence[str] = (),
    skip_identities: Any = None,
    false_match_cost: float | None = None,
    prior: float | None = None,
    seed: int = 0,
) -> Evaluation:
    """Compare methods by cross-validation, or test a trained model.

    Parameters
    ----------
    X, identities, pairs, same, folds
        The vectors and their labels, as in `fit`.
    unlabelled : vectors or photos, optional
        Further samples with no identity. If there are any, here or in `X`, and "auto" is among the methods, a further
        result "auto with unlabelled" shows what they add.
    methods : sequence of str or estimators, optional
        The methods to compare. By default, the quick ones and the default method of `fit`.
    model : Model or path, optional
        Test this model or model file at its own threshold, and train nothing. `X` must not hold any of its training
        identities.
    pca, params, cohort, train_on
        How to train each method, as in `fit`.
    split_by : array-like of shape (n,) or str, optional
        A site or camera for each row, or the name of a column. Each site is held out, and gets its own rates.
    group_by : array-like of shape (n,) or str, optional
        A group for each row, or the name of a column. Each group gets its own rates, at one shared threshold.
    seen_identities : bool, default False
        Test on random pairs of the identities that were trained on, as the second protocol of the ECSL paper does.
        The rates then do not hold for new identities.
    new_identities : bool, default False
        State that these identities are new to `model`, even though many have the names of its training identities.
    fmr : float, optional
        The false match rate at which to report the FNMR. It also sets the threshold, unless `model` has its own.
    sessions, feature_columns, skip_identities
        Which pairs, columns and rows count, as in `fit`.
    false_match_cost, prior : float, optional
        The costs for minDCF, as in `fit`. They also set the threshold, unless `model` has its own.
    seed : int, default 0
        The seed of every random choice.

    Returns
    -------
    Evaluation
        One result for each method, in the order asked, or one for the model.

    Examples
    --------
    >>> import numpy as np
    >>> import samewise as sw
    >>> rng = np.random.default_rng(0)
    >>> identities = np.repeat(np.arange(100), 4)
    >>> noise_levels = np.linspace(0.1, 3, 16)
    >>> X = rng.normal(size=(100, 16))[identities] + noise_levels * rng.normal(size=(400, 16))
    >>> evaluation = sw.evaluate(X, identities, methods=["cosine", "plda"])
    >>> evaluation.best.method
    'plda'

    A model is tested on other identities than those it was trained on.

    >>> model = sw.fit(X[:200], identities[:200], method="plda")
    >>> sw.evaluate(X[200:], identities[200:], model=model).kind
    'model'
    """
    costs = Costs.given(false_match_cost, prior)
    training = _TrainingOptions(methods, pca, params, cohort, train_on, seen_identities)
    expected_input = None
    if model is not None:
        model = _as_model(model)
        # The data may be of a new population, so its units get a more lenient check later.
        expected_input = replace(model.expected_input, checks_units=False)

    with collecting() as diagnostics:
        examples = gather(
            X,
            identities,
            pairs=pairs,
            same=same,
            folds=folds,
            split_by=split_by,
            group_by=group_by,
            sessions=sessions,
            feature_columns=feature_columns,
            expected=expected_input,
        ).labelled()
        if fmr is not None:
            check_fmr(fmr, examples.n_different())

        if model is None:
            evaluation = _compare_methods(examples, unlabelled, training, skip_identities, fmr, costs, seed)
        else:
            training.refuse_if_given()
            if unlabelled is not None:
                raise SamewiseError("a saved model is tested as it is; leave out the unlabelled samples")
            evaluation = _test_model(model, examples, skip_identities, new_identities, fmr, costs, seed)
    return replace(evaluation, warnings=diagnostics.warning_texts())


def _as_model(model: Model | PathLike) -> Model:
    """Return the model itself, or the one in its file."""
    if isinstance(model, str | os.PathLike):
        return load(model)
    return checked_model(model)


def _test_model(
    model: Model,
    examples: Examples,
    skip_identities: Any,
    new_identities: bool,
    fmr: float | None,
    costs: Costs | None,
    seed: int,
) -> Evaluation:
    """Measure a trained model on new identities, at its own threshold if it has one."""
    examples = screen_for_test(examples, model)
    examples = check_data(examples, skip_identities, known_dense=model.rejects_blanks).examples
    refuse_training_data(examples, model, new_identities)

    model_fmr = None
    if model.operating_point is not None:
        model_fmr = model.operating_point.target_fmr
    protocol = protocol_choice.for_testing(examples, fmr or model_fmr)
    test_scorers = [model.scorer] * len(protocol.folds)
    scored_folds = score_folds_for_rule(test_scorers, protocol, model.decision_rule, seed)
    return summarise(protocol, [model.method], [scored_folds], fmr, costs, model)


def _compare_methods(
    given: Examples,
    unlabelled: Any,
    training: _TrainingOptions,
    skip_identities: Any,
    fmr: float | None,
    costs: Costs | None,
    seed: int,
) -> Evaluation:
    """Train and test each method on the same folds."""
    # These import every learner and scikit-learn, which is slow. Testing a saved model needs neither of them.
    from samewise.learners.methods import filling, make_learners, method_name
    from samewise.verification.cross_fit import cross_fit
    from samewise.verification.piles import check_takes_pile, cross_validate_pile, has_pile, without_skipped

    methods = training.methods_to_compare(width=given.vectors.features.shape[1])
    learners = make_learners(methods, training.params, training.pca, training.cohort, seed)
    names = [method_name(method) for method in methods]

    unit_sensitive_methods = [name for name, learner in zip(names, learners, strict=True) if learner.depends_on_units]
    if unlabelled is not None:
        check_takes_pile(given, DEFAULT in names)
    checked = check_data(given, skip_identities, minding_units=unit_sensitive_methods)
    examples = checked.examples
    protocol = _comparison_protocol(examples, learners, training, fmr, seed)

    learners = [filling(learner, examples.vectors, seed) for learner in learners]
    outcomes = cross_fit(learners, protocol, seed)
    given = without_skipped(given, skip_identities)
    if DEFAULT in names and has_pile(given, unlabelled) and not training.seen_identities:
        with_pile = cross_validate_pile(outcomes[names.index(DEFAULT)], given, checked, unlabelled, seed)
        if with_pile is not None:
            names.append(f"{DEFAULT} with unlabelled")
            outcomes.append(with_pile)
    folds_by_method = [outcome.scored_folds for outcome in outcomes]
    evaluation = summarise(protocol, names, folds_by_method, fmr, costs)

    results = []
    for result, outcome in zip(evaluation.results, outcomes, strict=True):
        results.append(replace(result, notes=outcome.notes))
    return replace(evaluation, results=tuple(results))


def _comparison_protocol(
    examples: Examples, learners: "Sequence[Learner]", training: _TrainingOptions, fmr: float | None, seed: int
) -> Protocol:
    """Return the folds on which all the learners are compared."""
    if training.seen_identities:
        return protocol_choice.seen_identities(examples, training.train_on, seed)
    any_learns = any(learner.learns_from_data for learner in learners)
    protocol = protocol_choice.cross_validation(examples, training.train_on, seed, allow_overlap=not any_learns)
    return protocol_choice.for_target(protocol, fmr)
