"""What a gallery asks a person to look at: names for unnamed samples, misfiled samples, and names that look alike."""

from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np

from samewise.core.arrays import Floats, Ints, text_array
from samewise.core.diagnostics import warn
from samewise.core.sampling import means_by
from samewise.core.vectors import Vectors
from samewise.identification.gallery_means import GalleryMeans
from samewise.identification.gallery_store.records import UNNAMED, StoredSamples
from samewise.identification.grouping import group
from samewise.identification.ranking import best_identities
from samewise.identification.search_rates import DEFAULT_FPIR
from samewise.identification.search_threshold import (
    SearchThresholds,
    held_out_threshold,
    verification_threshold,
)
from samewise.model.model import Model
from samewise.scoring.guard import has_failed

if TYPE_CHECKING:
    import pandas as pd

NO_GROUP = -1
"""The group of a sample that matches a known identity, or that cannot be judged."""

MISFIT_PERCENTILE = 2
"""A sample does not fit its name if the model rejects it, and it also scores under this percentile of same pairs."""

MISFIT_FMR = 0.05
"""If the model knows no same pairs, a misfit must instead score as low as this share of strangers can."""

MIN_MATCHING_SHARE = 0.5
"""Two names look like one identity if this share of the samples of either match the other. Fewer would be misfiled."""


def suggestions(
    model: Model,
    samples: StoredSamples,
    means: GalleryMeans,
    thresholds: SearchThresholds | None,
    rejections: list[tuple[str, int]],
) -> "pd.DataFrame":
    """Return the table of `Gallery.suggest`, given all the samples. `thresholds` is None if there are no names."""
    import pandas as pd

    rows = np.flatnonzero(samples.identities == UNNAMED)
    numbers = samples.numbers[rows]
    is_unusable = model.screen.unusable(samples.features[rows])
    identities = np.full(len(rows), UNNAMED)
    scores = np.full(len(rows), np.nan)
    verdicts = np.full(len(rows), "unknown", object)
    if thresholds is not None and len(rows) > 0:
        best_identity, best_score = _best_allowed(means, samples.features[rows], numbers, rejections, k=1)
        identities, scores = best_identity[:, 0], best_score[:, 0]
        verdicts[scores >= thresholds.unknown] = "doubtful"
        verdicts[scores >= thresholds.match] = "match"
        _doubt_second_faces(verdicts, identities, scores, [samples.sources[row] for row in rows.tolist()], samples)
    verdicts[is_unusable] = "unusable"

    groups = np.full(len(rows), NO_GROUP)
    rest = np.flatnonzero((verdicts == "doubtful") | (verdicts == "unknown"))
    if len(rest) > 0:
        photos = [samples.sources[row] or "" for row in rows[rest].tolist()]
        groups[rest] = group(model, Vectors(samples.features[rows[rest]], columns={"photo": text_array(photos)})).labels

    has_candidate = (verdicts == "match") | (verdicts == "doubtful")
    names = [means.name_of(one) if has else None for one, has in zip(identities.tolist(), has_candidate, strict=True)]
    return pd.DataFrame(
        {
            "sample": numbers,
            "identity": pd.Series(names, dtype=object),
            "verdict": verdicts,
            "group": groups,
            "score": np.where(has_candidate, scores, np.nan),
            "id": pd.Series([samples.ids[row] for row in rows.tolist()], dtype=object),
        }
    )


def candidates(
    samples: StoredSamples, means: GalleryMeans, rejections: list[tuple[str, int]], k: int
) -> "pd.DataFrame":
    """Return the table of `Gallery.candidates` for some samples."""
    import pandas as pd

    records = []
    if len(samples) > 0 and means.n_identities > 0:
        identities, scores = _best_allowed(means, samples.features, samples.numbers, rejections, k)
        for row, rank in np.argwhere(np.isfinite(scores) & ~has_failed(scores)).tolist():
            records.append((samples.numbers[row], rank + 1, means.name_of(identities[row, rank]), scores[row, rank]))
    return pd.DataFrame(records, columns=["sample", "rank", "identity", "score"])


def _best_allowed(
    means: GalleryMeans, features: Floats, numbers: Ints, rejections: list[tuple[str, int]], k: int
) -> tuple[Ints, Floats]:
    """Return each sample's k best identities among those that were not rejected for it, with their scores.

    Where fewer are left, the score is -inf.
    """
    most_rejections = max(Counter(sample for _, sample in rejections).values(), default=0)
    n_sought = min(most_rejections + k, means.n_identities)
    entries, scores = best_identities(means.table(Vectors(features)), means.identities, n_sought)
    identities = means.identity_numbers(entries)
    scores = scores.astype(np.float64)
    rejected = set(rejections)
    for row in np.flatnonzero(np.isin(numbers, [sample for _, sample in rejections])):
        is_rejected = [(means.name_of(identity), numbers[row]) in rejected for identity in identities[row]]
        scores[row, is_rejected] = -np.inf
    best = np.argsort(-scores, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(identities, best, axis=1), np.take_along_axis(scores, best, axis=1)


def _doubt_second_faces(
    verdicts: np.ndarray, identities: Ints, scores: Floats, sources: list[str | None], samples: StoredSamples
) -> None:
    """Let an identity match only once in a photo. A face that has its name already wins, and then the best score."""
    taken = set(zip(samples.sources, samples.identities.tolist(), strict=True))
    for row in np.argsort(-scores):
        if verdicts[row] == "match" and sources[row] is not None:
            place = (sources[row], int(identities[row]))
            if place in taken:
                verdicts[row] = "doubtful"
            taken.add(place)


def misfiled(model: Model, samples: StoredSamples, means: GalleryMeans) -> "pd.DataFrame":
    """Return the table of `Gallery.misfiled`, given all the named samples."""
    import pandas as pd

    own_scores, is_misfit = _misfits_apart_from_the_worst(model, samples)
    rivals, rival_scores = _best_other_identities(samples, means)
    # A sample that is alone under its name has no own score, and shows among the lookalikes instead.
    resembles_rival = (rival_scores >= _lookalike_threshold(means)) & (rival_scores > own_scores)
    rows = np.flatnonzero(is_misfit | resembles_rival)
    rows = rows[np.argsort(own_scores[rows], kind="stable")]
    resembled = [means.name_of(int(rivals[row])) if resembles_rival[row] else None for row in rows]
    return pd.DataFrame(
        {
            "sample": samples.numbers[rows],
            "identity": [means.name_of(identity) for identity in samples.identities[rows].tolist()],
            "score": own_scores[rows],
            "resembles": pd.Series(resembled, dtype=object),
            "id": pd.Series([samples.ids[row] for row in rows.tolist()], dtype=object),
        }
    )


def _misfits_apart_from_the_worst(model: Model, samples: StoredSamples) -> tuple[Floats, np.ndarray]:
    """Return `misfits`, after scoring each identity's other samples again without its worst misfit.

    One intruder pulls the mean of a small identity away from all its true samples, which would then be listed too.
    """
    scores, is_misfit = misfits(model, samples)
    worst_first = np.flatnonzero(is_misfit)[np.argsort(scores[is_misfit])]
    identities, first_places = np.unique(samples.identities[worst_first], return_index=True)
    is_rest = np.isin(samples.identities, identities)
    is_rest[worst_first[first_places]] = False
    rest = np.flatnonzero(is_rest)
    new_scores, is_still_misfit = misfits(model, samples.chosen(rest))
    has_mates = ~np.isnan(new_scores)  # Of just two samples, either may be the intruder.
    scores[rest[has_mates]] = new_scores[has_mates]
    is_misfit[rest[has_mates]] = is_still_misfit[has_mates]
    return scores, is_misfit


def lookalike_names(samples: StoredSamples, means: GalleryMeans) -> "pd.DataFrame":
    """Return the table of `Gallery.lookalikes`, given all the named samples."""
    import pandas as pd

    rivals, rival_scores = _best_other_identities(samples, means)
    is_match = rival_scores >= _lookalike_threshold(means)
    sizes = Counter(samples.identities.tolist())
    n_matching = Counter(zip(samples.identities[is_match].tolist(), rivals[is_match].tolist(), strict=True))
    share_of_couple: dict[tuple[str, ...], float] = {}
    for (identity, rival), count in n_matching.items():
        couple = tuple(sorted([means.name_of(identity), means.name_of(rival)]))
        share_of_couple[couple] = max(share_of_couple.get(couple, 0), count / sizes[identity])
    records: list[Any] = [(*couple, share) for couple, share in share_of_couple.items() if share >= MIN_MATCHING_SHARE]
    records.sort(key=lambda record: (-record[2], record[:2]))
    return pd.DataFrame(records, columns=["identity", "other", "share"])


def warn_of_lookalikes_before_refit(lookalikes: "pd.DataFrame") -> None:
    """Warn that one identity under two names counts as false matches, which makes a new threshold far too strict."""
    if len(lookalikes) > 0:
        first, second, _ = lookalikes.iloc[0]
        warn(
            "refit-with-lookalike-names",
            f'{len(lookalikes):,} pair(s) of names look like one identity, such as "{first}" and "{second}". If they '
            "are, the new threshold is too strict; merge them, and refit again",
        )


def misfits(model: Model, samples: StoredSamples) -> tuple[Floats, np.ndarray]:
    """Score each sample against the rest of its identity, and return those scores and which of them are far too low.

    The score is NaN for a sample that is alone or unusable.
    """
    scores = np.full(len(samples), np.nan)
    is_misfit = np.zeros(len(samples), bool)
    usable = np.flatnonzero(~model.screen.unusable(samples.features))
    _, codes, sizes = np.unique(samples.identities[usable], return_inverse=True, return_counts=True)
    has_mates = sizes[codes] > 1
    if not has_mates.any():
        return scores, is_misfit

    features = samples.features[usable]
    means = means_by(features, codes)[codes[has_mates]]
    features = features[has_mates]
    n_others = sizes[codes[has_mates]] - 1
    means_of_others = means + np.nan_to_num(means - features) / n_others[:, None].astype(features.dtype)
    places = np.arange(len(features))
    pairs = np.column_stack([places, places + len(places)])
    counts = model.decision_rule.scored_counts(np.column_stack([np.ones_like(n_others), n_others]))
    own_scores = model.guarded_scorer.score_pairs(np.concatenate([features, means_of_others]), pairs, counts)

    limits = np.empty(len(places))
    for count in np.unique(n_others).tolist():
        limit = verification_threshold(model, count)
        tail = model.decision_rule.tail_against(count)
        if tail.same_scores is None:
            limit = min(limit, tail.threshold(MISFIT_FMR))
        else:
            limit = min(limit, float(tail.same_scores[MISFIT_PERCENTILE]))
        limits[n_others == count] = limit
    rows = usable[has_mates]
    scores[rows] = np.where(has_failed(own_scores), np.nan, own_scores)
    is_misfit[rows] = scores[rows] < limits
    return scores, is_misfit


def _lookalike_threshold(means: GalleryMeans) -> float:
    """Return the model's threshold for a search. The gallery's own is raised by the very faults that are sought."""
    return held_out_threshold(means, DEFAULT_FPIR / means.n_identities)


def _best_other_identities(samples: StoredSamples, means: GalleryMeans) -> tuple[Ints, Floats]:
    """Return each sample's best identity other than its own, with its score."""
    if means.n_identities < 2:
        return samples.identities, np.full(len(samples), -np.inf)
    entries, scores = best_identities(means.table(Vectors(samples.features)), means.identities, k=2)
    identities = means.identity_numbers(entries)
    rank = (identities[:, 0] == samples.identities).astype(np.int64)
    rows = np.arange(len(samples))
    return identities[rows, rank], scores[rows, rank]
