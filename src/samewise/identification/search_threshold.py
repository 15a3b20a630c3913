"""The two thresholds of a search. From the upper one a query is a match, and under the lower one it is unknown.

Each has its own target. The upper one limits how many strangers are given a name, which is the false positive
identification rate (FPIR). The lower one limits how many queries of enrolled identities are called unknown.
"""

import math
from dataclasses import dataclass

import numpy as np

from samewise.core.diagnostics import warn
from samewise.core.errors import NoErrorRatesError
from samewise.core.vectors import Vectors
from samewise.engine.all_pairs import Tile
from samewise.identification.enrolled import Enrolled, Strangers
from samewise.metrics.tail import FEWEST_ERRORS, HIGHEST_FMR, N_PERCENTILES, Tail
from samewise.model.model import Model

DEFAULT_MISS_RATE = 0.05
"""Unless the caller says otherwise, one query of an enrolled identity in twenty may be called unknown."""

WANTED_ERRORS = 10
"""A gallery searches for enough of its own samples to expect this many false alarms."""
CHEAP_SCORES = 20_000_000
"""It searches for more of them, as long as that takes no more than this many scores."""
MAX_STRANGERS = 10_000
"""It never searches for more samples than this."""

MIN_EXPECTED_LOOKALIKES = 0.5
"""A gallery measures its own threshold only if so many of its identities should have a lookalike at the FPIR, which
takes 50 identities for 1%. With 8 to 30, their own searches let in up to 9% of strangers."""

MIN_IDENTITIES_TO_COMPARE = 50
"""With fewer identities, a gallery's searches often score higher than the model expects by mere chance."""

TRAINED_SHARE = 0.4
"""How far a threshold follows the searches of a gallery that trained the model. A half is right in theory, but with it
methods that overfit let in up to 3% of strangers for 1%, in benchmarks/small_galleries.py."""

MISS_RATE_CAUTION = 0.5
"""The lower threshold aims at this share of its target, since few identities show little of their hardest samples."""

NO_RATES = "the model has met too few identities to know how strangers score"
WAY_TO_RATES = "name at least four identities with several samples each and refit, or use another model"

SUSPECT_RARITY = 100
"""Two names are suspected to be one identity if they match at a score this many times rarer than a false alarm."""


@dataclass(frozen=True)
class SearchThresholds:
    """The score from which a query matches, and the score under which it is unknown. Between them it is doubtful."""

    match: float
    unknown: float


def n_searches_for(enrolled: Enrolled, fpir: float) -> int:
    """Return how many of its own samples a gallery should search for, to measure an FPIR."""
    n_cheap = CHEAP_SCORES // 2 ** enrolled.identities.size.bit_length()
    return math.ceil(min(max(WANTED_ERRORS / fpir, n_cheap), MAX_STRANGERS))


def search_thresholds(enrolled: Enrolled, fpir: float, miss_rate: float) -> SearchThresholds:
    """Return the thresholds for a search, with a warning wherever the data cannot confirm a target."""
    warn_if_means_are_unmeasured(enrolled.model, max(enrolled.counts))
    unknown = _unknown_threshold(enrolled, miss_rate)
    strangers = enrolled.strangers(n_searches_for(enrolled, fpir))
    lowest_measured_fpir = FEWEST_ERRORS / (len(strangers.names) + 1)
    checked_fpir = max(fpir, lowest_measured_fpir)
    if checked_fpir < 1:
        _warn_of_doubles(enrolled, strangers, checked_fpir)

    is_representative = enrolled.n_identities * fpir >= MIN_EXPECTED_LOOKALIKES and not enrolled.trained_the_model
    if is_representative and checked_fpir == fpir:
        match = _measured(enrolled, strangers, fpir)
    elif not states_fmr(enrolled.model):
        warn(
            "no-match-without-rates",
            f"{NO_RATES}, so no query is more than doubtful; {WAY_TO_RATES}",
            is_personal=False,
        )
        match = math.inf
    elif checked_fpir >= 1:
        # Nothing in the gallery can check the model, so a search is no more lenient than a verification.
        predicted = _predicted(enrolled, fpir, len(enrolled.identities))
        match = max(predicted, verification_threshold(enrolled.model, max(enrolled.counts)))
    else:
        match, correction = _checked_prediction(enrolled, strangers, fpir, checked_fpir)
        unknown += min(correction, 0)  # If strangers score lower than the model expects, known queries may do so too.
    return SearchThresholds(match, min(unknown, match))


def _checked_prediction(
    enrolled: Enrolled, strangers: Strangers, fpir: float, checked_fpir: float
) -> tuple[float, float]:
    """Return the model's threshold for an FPIR, corrected by the gallery's own searches, and that correction.

    The two are compared at `checked_fpir`, which the gallery can measure. If its searches score higher than the model
    expects, they are of another population, and the threshold rises by the difference.

    If the gallery trained the model, they score lower, since the model has learned to tell both identities of each
    pair apart. It knew neither identity of its held-out pairs. It knows one side of a real stranger's search, so the
    threshold goes nearly half of the way, on the logarithmic scale of `Tail.predicted_threshold`.
    """
    measured = _measured(enrolled, strangers, checked_fpir)
    chances: float = len(enrolled.identities)  # However the scores depend on each other, FPIR <= entries * FMR.
    if checked_fpir == fpir:
        chances = _chances(enrolled, strangers, measured)
    expected = held_out_threshold(enrolled, checked_fpir / chances)
    predicted = _predicted(enrolled, fpir, chances)
    highest = max(tail.highest_score for tail in _tails(enrolled))

    threshold = predicted
    is_beyond_chance = checked_fpir == fpir or enrolled.n_identities >= MIN_IDENTITIES_TO_COMPARE
    if measured > expected and is_beyond_chance:
        highest_seen = max(highest, float(strangers.best_scores.max()))
        threshold = min(predicted + measured - expected, highest_seen)
    elif enrolled.trained_the_model and measured < expected < highest < math.inf:
        gap_ratio = (highest - measured) / (highest - expected)
        threshold = highest - (highest - predicted) * gap_ratio**TRAINED_SHARE
    threshold = max(threshold, measured)
    return threshold, threshold - predicted


def _predicted(enrolled: Enrolled, fpir: float, chances: float) -> float:
    """Return the model's threshold for an FPIR, if a stranger has so many chances of a false match."""
    fmr = fpir / chances
    if fmr < _tails(enrolled)[0].lowest_trusted_fmr:
        warn(
            "fpir-beyond-the-data",
            f"the model has too few examples to confirm that only {fpir:.2%} of strangers will be matched. Check the "
            "matches by eye, or label more identities and fit again",
            is_personal=False,
        )
    return held_out_threshold(enrolled, fmr)


def held_out_threshold(enrolled: Enrolled, fmr: float) -> float:
    """Return the model's threshold for an FMR, for the sizes of set in the gallery."""
    return max(tail.predicted_threshold(fmr) for tail in _tails(enrolled))


def _tails(enrolled: Enrolled) -> list[Tail]:
    """Return the model's tail for each size of set in the gallery."""
    return [enrolled.model.decision_rule.tail_against(count) for count in enrolled.counts]


def _chances(enrolled: Enrolled, strangers: Strangers, score: float) -> float:
    """Return the FPIR over the FMR at a score. It is less than the entries if those of one identity match together."""
    n_entries = len(enrolled.identities)
    if n_entries == enrolled.n_identities:
        return n_entries
    code_of_name = enrolled.code_of_name()
    own = np.array([code_of_name[name] for name in strangers.names.tolist()])

    def count_false_matches(tile: Tile) -> int:
        is_different = own[tile.left, None] != enrolled.identities[tile.right]
        return int(np.sum((tile.scores >= score) & is_different))

    n_matches = sum(enrolled.table(Vectors(strangers.vectors)).map(count_false_matches, "Measuring"))
    n_alarms = np.count_nonzero(strangers.best_scores >= score)
    if n_alarms == 0 or n_matches == 0:
        return n_entries
    return n_entries * min(n_alarms / n_matches, 1)


def _unknown_threshold(enrolled: Enrolled, miss_rate: float) -> float:
    """Return the score that a known query's best match fails to reach with about the chance `miss_rate`."""
    thresholds = []
    for tail in _tails(enrolled):
        same_scores = tail.same_scores
        if same_scores is None:
            warn(
                "miss-rate-unknown",
                "the model has seen no same pairs, so it cannot say how often a known identity is called unknown. It "
                "calls a query unknown only if half of all strangers would score higher",
                is_personal=False,
            )
            return held_out_threshold(enrolled, HIGHEST_FMR / len(enrolled.identities))
        # The best score is low only if the query's own identity and all the others score low. The two events
        # are taken as independent, and `MISS_RATE_CAUTION` allows for a poor query that scores low against everyone.
        own_is_lower = (np.arange(N_PERCENTILES) + 0.5) / N_PERCENTILES
        others_are_lower = (1 - tail.fmr(same_scores)) ** (enrolled.n_identities - 1)
        best_is_lower = own_is_lower * others_are_lower
        thresholds.append(np.interp(MISS_RATE_CAUTION * miss_rate, best_is_lower, same_scores))
    return float(min(thresholds))


def lowest_score_of_own_sample(model: Model, miss_rate: float) -> float:
    """Return the score that only the share `miss_rate` of same pairs fail to reach, or infinity if that is unknown."""
    same_scores = model.decision_rule.tail_against(1).same_scores
    if same_scores is None:
        return math.inf
    return float(np.interp(100 * miss_rate, np.arange(N_PERCENTILES), same_scores))


def states_fmr(model: Model) -> bool:
    """Return whether the model's FMR was measured or estimated. One from a few unlabelled identities has neither."""
    return model.operating_point is not None and model.operating_point.fmr.pairs > 0


def check_can_verify(model: Model) -> None:
    """Refuse a model whose verdicts on strangers have never been tested."""
    if not states_fmr(model):
        raise NoErrorRatesError(f"{NO_RATES}, so it cannot verify; {WAY_TO_RATES}")


def verification_threshold(model: Model, count: int) -> float:
    """Return the threshold that keeps the model's FMR against the mean of `count` samples."""
    rule = model.decision_rule
    return rule.required_threshold() + rule.set_offset(1, count)


def warn_if_means_are_unmeasured(model: Model, count: int) -> None:
    """Warn if an entry is the mean of several samples, and the model was never measured on such means."""
    if not model.decision_rule.knows_sets(1, count):
        warn(
            "means-never-measured",
            "this model was never measured on the mean of several samples, against which its FMR can be several "
            "times higher; `calibrate` on identities with several samples each measures that",
            is_personal=False,
        )


def _warn_of_doubles(enrolled: Enrolled, strangers: Strangers, fpir: float) -> None:
    """Warn of one identity under two names. It passes for a stranger who matches well, and so raises the threshold."""
    suspect_score = held_out_threshold(enrolled, fpir / len(enrolled.identities) / SUSPECT_RARITY)
    suspects = np.flatnonzero(strangers.best_scores >= suspect_score)
    if len(suspects) < fpir * len(strangers.names) / 2:
        return
    best_first = suspects[np.argsort(-strangers.best_scores[suspects])]
    couples = [sorted(couple) for couple in zip(strangers.names[best_first], strangers.rivals[best_first], strict=True)]
    named = list(dict.fromkeys(f'"{first}" and "{second}"' for first, second in couples))
    warn(
        "one-identity-two-names",
        f"{len(named):,} couple(s) of names in the gallery match far better than the model's strangers did, such as "
        f"{'; '.join(named[:3])}. That raises the threshold for everyone; give one identity only one name",
    )


def _measured(enrolled: Enrolled, strangers: Strangers, fpir: float) -> float:
    """Return the threshold at which about `fpir` of the gallery's own strangers match.

    A new score exceeds the k-th highest of n with probability k / (n + 1), which is Weibull's quantile.
    """
    # Each of these searches met one identity fewer than a real stranger will.
    fpir_with_one_fewer = 1 - (1 - fpir) ** (1 - 1 / enrolled.n_identities)
    score = np.quantile(strangers.best_scores, 1 - fpir_with_one_fewer, method="weibull")
    # This lies just above a score that several searches share, by more than another order of summing would move it.
    return float(score + 1e-6 * abs(score))
