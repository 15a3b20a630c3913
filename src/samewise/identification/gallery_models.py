"""A gallery's models: the provisional one that it makes for itself, and a refit that may replace the one it has."""

from dataclasses import dataclass, replace

import numpy as np

from samewise.core.arrays import Bools
from samewise.core.diagnostics import collecting, emit
from samewise.core.errors import NoErrorRatesError, SamewiseError
from samewise.core.sampling import count_different
from samewise.core.training_traces import fingerprints
from samewise.core.vectors import Vectors
from samewise.identification.search_threshold import states_fmr
from samewise.metrics.gains import MIN_GAIN_IN_BITS
from samewise.metrics.rates import OperatingPoint, percent, point_at
from samewise.metrics.trials import Trials
from samewise.model.model import Model, checked_model, model_bytes
from samewise.prepare.examples import Examples

MIN_UNSEEN_IDENTITIES = 5
"""Two models are compared only if this many identities with same pairs are new to the old one."""

MIN_NAMES = 4
"""Each half of the identities needs two, so that it has a different pair."""

HIGHEST_DEFAULT_FMR = 0.01


@dataclass(frozen=True)
class Refit:
    """What `Gallery.refit` did.

    Attributes
    ----------
    replaced : bool
        Whether the new model is now in use.
    before, after : OperatingPoint or None
        Each model's threshold and error rates. `before` is None if the gallery had no model. `after` is None if the
        names were too few to measure the old model's FMR, so that no new model was fitted.
    eer_before, eer_after : float or None
        Their equal error rates, if both could be measured on the same held-out identities.
    n_identities : int
        How many identities that comparison rests on. If it is 0, each model's rates are those that it states itself.
    recalibrated : bool
        Whether a provisional model stayed, and got a threshold from the named samples.
    """

    replaced: bool
    before: OperatingPoint | None
    after: OperatingPoint | None
    eer_before: float | None = None
    eer_after: float | None = None
    n_identities: int = 0
    recalibrated: bool = False

    def __str__(self) -> str:
        lines = ["The new model is in use."]
        if not self.replaced:
            lines = ["The new model is not shown to be as good, so the old one stays."]
        if self.recalibrated:
            lines.append("Its threshold is now measured on the named samples.")
        if self.eer_before is not None and self.eer_after is not None:
            lines.append(
                f"On {self.n_identities:,} held-out identities, the EER is {percent(self.eer_before)} before and "
                f"{percent(self.eer_after)} after."
            )
        elif self.after is None:
            lines.append("There are too few named samples to measure its FMR.")
        else:
            lines.append(
                "Too few named identities are new to the old model for a comparison, so each states its own rates."
            )
        for label, point in ("Before", self.before), ("After", self.after):
            if point is not None:
                lines.append(f"{label}, the FMR is {point.fmr} and the FNMR is {point.fnmr}.")
        return "\n".join(lines)


def bytes_to_store(model: Model) -> bytes:
    """Return a model file without the warnings that quote training data, which may name someone who is removed."""
    return model_bytes(model.without_personal_notes())


def provisional_model(vectors: Vectors) -> Model | None:
    """Return a plain distance with a threshold from unlabelled vectors, or None if they are too few for one.

    It has no ranges, as a few first samples must not decide which later ones are usable.
    """
    from samewise.verification.fit import fit_plain_without_labels

    try:
        with collecting(quiet=True):
            return replace(fit_plain_without_labels(replace(vectors, identities=None, ids=None)), ranges=None)
    except SamewiseError:
        return None


def check_can_replace(old: Model | None, new: Model) -> None:
    """Refuse a model that has no threshold, or that takes another kind of vectors than the gallery's."""
    if checked_model(new).threshold is None or new.decision_rule.tail is None:
        raise SamewiseError("this model has no threshold, which a gallery needs; give it one with `calibrate`")
    if old is None:
        return
    differences = {
        "have another width": old.width != new.width,
        "have other columns": None not in (old.feature_names, new.feature_names)
        and old.feature_names != new.feature_names,
        "are made from photos in another way": old.recipe != new.recipe,
    }
    for difference, applies in differences.items():
        if applies:
            raise SamewiseError(
                f"this model's vectors {difference} than the gallery's; fit it on `vectors()`, or start a new gallery"
            )


def refit(old: Model, vectors: Vectors, fmr: float | None, seed: int) -> tuple[Model, Refit]:
    """Fit a model to a gallery's vectors, and say whether it should replace the old one.

    Unless an FMR is given, a model that was measured on labels passes its own target on.
    """
    assert vectors.identities is not None
    names, codes = np.unique(vectors.identities[vectors.identities != ""], return_inverse=True)
    if 0 < len(names) < MIN_NAMES:
        raise _too_few_names()
    confidence = None
    point = old.operating_point
    if fmr is None and old.decision_rule.calibration is not None and point is not None and point.target_fmr is not None:
        fmr = point.target_fmr
        confidence = point.confidence
        if len(names) > 0 and fmr * count_different(codes) < 1:
            return old, Refit(False, point, None)

    with collecting(quiet=True) as diagnostics:
        model, report = _fit_and_compare(old, vectors, fmr, confidence, seed)
    if report.replaced or report.recalibrated:  # Warnings about a discarded model would seem to be about the old one.
        for diagnostic in diagnostics:
            emit(diagnostic)
    return model, report


def _fit_and_compare(
    old: Model, vectors: Vectors, fmr: float | None, confidence: float | None, seed: int
) -> tuple[Model, Refit]:
    """Fit a model, and compare it with the old one on identities that trained neither."""
    from samewise.verification.analysis import pool_exhaustive
    from samewise.verification.calibrate import calibrate
    from samewise.verification.fit import fit_for_report

    fitted = fit_for_report(vectors, fmr=fmr, confidence=confidence, sessions=_sessions_to_use(vectors), seed=seed)
    new = fitted.model
    was_measured = old.decision_rule.calibration is not None
    if not states_fmr(new) or (fmr is None and not _has_usual_fmr(new)):
        if not was_measured:
            raise _too_few_names()
        return new, Refit(False, old.operating_point, new.operating_point)
    if fitted.protocol is None or not fitted.protocol.examples.has_same_pairs():
        # Without same pairs nothing can show a gain, so a model that was measured on labels is kept.
        if was_measured:
            raise SamewiseError("no name has two samples yet, so a new model could not be tested; name more samples")
        return new, Refit(True, old.operating_point, new.operating_point)

    examples = fitted.protocol.examples
    trials = pool_exhaustive(fitted.scored_folds)
    assert trials.identities is not None
    is_unseen = _is_unseen_by(old, examples)
    trials = trials[np.flatnonzero(is_unseen[trials.identities].all(axis=1))]
    assert trials.identities is not None
    assert trials.rows is not None
    n_identities = len(np.unique(trials.identities[trials.same]))
    if n_identities < MIN_UNSEEN_IDENTITIES or old.threshold is None or trials.same.all():
        # With no comparison, a measured model gives way only if it is itself an earlier fit to this gallery.
        is_earlier_fit = bool(np.mean(is_unseen) < 0.5)
        return new, Refit(is_earlier_fit or not was_measured, old.operating_point, new.operating_point)

    old_trials = replace(trials, scores=old.guarded_scorer.score_pairs(examples.vectors.features, trials.rows))
    is_worse = bool(trials.curve.min_cllr() > old_trials.curve.min_cllr() + MIN_GAIN_IN_BITS)
    report = Refit(
        replaced=not is_worse,
        before=_measured_on(old_trials, old),
        after=_measured_on(trials, new),
        eer_before=float(old_trials.curve.eer()),
        eer_after=float(trials.curve.eer()),
        n_identities=n_identities,
    )
    if is_worse and not was_measured and old.all_fingerprints is None:
        # A plain distance stays, but the names can now give it measured rates in place of estimated ones.
        calibrated = calibrate(old, vectors, sessions=_sessions_to_use(vectors), fmr=fmr, seed=seed)
        return calibrated, replace(report, recalibrated=True)
    return new, report


def _has_usual_fmr(model: Model) -> bool:
    """Return whether a model's FMR is low enough for a default. `fit` relaxes it until the pairs can show it."""
    point = model.operating_point
    return point is not None and (point.target_fmr or 1) <= HIGHEST_DEFAULT_FMR


def _too_few_names() -> NoErrorRatesError:
    return NoErrorRatesError(
        f"there are too few named samples to test a new model; name at least {MIN_NAMES} identities, with several "
        "samples each"
    )


def _sessions_to_use(vectors: Vectors) -> str | None:
    """Return the column of sessions, if every named sample has one and some name has two."""
    if "session" not in vectors.columns or vectors.identities is None:
        return None
    is_named = vectors.identities != ""
    names = vectors.identities[is_named].tolist()
    sessions = vectors.columns["session"][is_named].tolist()
    if "" in sessions or len(set(zip(names, sessions, strict=True))) == len(set(names)):
        return None
    return "session"


def _is_unseen_by(model: Model, examples: Examples) -> Bools:
    """Return, for each identity, whether the model recognises none of its samples as labelled training data."""
    is_unseen = np.ones(examples.identities.max() + 1, bool)
    if model.fingerprints is not None:
        features = examples.vectors.features
        is_known = np.isin(fingerprints(features, None, len(features)), model.fingerprints)
        is_unseen[examples.identities[is_known]] = False
    return is_unseen


def _measured_on(trials: Trials, model: Model) -> OperatingPoint:
    point = model.operating_point
    assert point is not None
    return point_at(trials, point.threshold, point.target_fmr)
