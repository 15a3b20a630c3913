"""The command `samewise verify`. It has three forms: with a model, with a gallery, and with two photos alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import samewise as sw
from samewise.cli import options, output
from samewise.cli.option_groups import ColumnOptions
from samewise.cli.options import argument, option
from samewise.core.errors import SamewiseError, UnusableSampleError
from samewise.core.files import is_sqlite

if TYPE_CHECKING:
    from samewise.cli.pair_results import PairResults

EVEN_ODDS = 0.5


@dataclass(frozen=True)
class _VerifyOptions:
    """The options of `verify`, which each of its forms either uses or refuses."""

    vectors_path: Annotated[
        Path | None,
        option("--vectors", "VECTORS", "The file that holds the two ids."),
    ] = None
    prior: options.PriorForProbability = None
    weights: options.Weights = None
    as_json: options.Json = False


def verify(
    path: options.ModelOrGalleryPath,
    a: Annotated[str, argument("A", "A photo or, with --vectors, an id. With a gallery, an enrolled name.")],
    b: Annotated[str | None, argument("B", "Another photo or id.")] = None,
    *,
    given: _VerifyOptions,
    columns: ColumnOptions,
) -> None:
    """Say whether two photos, or two ids, are the same. The exit status is 0 for either verdict.

    If a sample cannot be judged, it says "cannot tell" and why. For a photo, the exit status is then 2.

    For faces you may leave out MODEL, as in `samewise verify a.jpg b.jpg`. The threshold is then the one that the
    makers of the face network published.
    """
    if b is None:
        _verify_without_model(path, a, given, columns)
    elif is_sqlite(path):
        _verify_with_gallery(path, a, b, given, columns)
    else:
        _verify_with_model(path, a, b, given, columns)


def _verify_without_model(photo_a: Path, photo_b: str, given: _VerifyOptions, columns: ColumnOptions) -> None:
    """Compare the faces in two photos, with the default network at its published threshold."""
    _check_is_photo(photo_a)
    if given.vectors_path is not None or given.prior is not None or columns.any_given:
        raise SamewiseError("--prior, --vectors and the column options need a model; give one first, or leave them out")
    with _answering_for_unusable_photo(str(photo_a), photo_b, given.as_json):
        verdict = sw.verify(photo_a, photo_b, weights=given.weights)

    decision, *explanation = str(verdict).splitlines()
    if given.as_json:
        answer = {"a": str(photo_a), "b": photo_b, "probability": None, "decision": decision, **asdict(verdict)}
        output.print_json(answer)
        return
    output.print_text(decision, "bold")
    for line in explanation:
        output.print_text(line)


def _verify_with_gallery(path: Path, name: str, sample: str, given: _VerifyOptions, columns: ColumnOptions) -> None:
    """Compare a photo, or the vector with an id, against an enrolled identity."""
    from samewise.metrics.calibration import describe_evidence
    from samewise.metrics.rates import POPULATION_CAVEAT

    _check_column_options(given, columns)
    if given.prior is not None:
        raise SamewiseError("a gallery gives a verdict but no probability; leave out --prior")

    gallery = sw.Gallery(path)
    with _answering_for_unusable_photo(name, sample, given.as_json):
        if given.vectors_path is None:
            query = _embed_photo(gallery.model, sample, given.weights)
        else:
            query = _read_rows(gallery.model, given.vectors_path, {"B": sample}, columns, given.weights)
        claim = gallery.score_claim(name, query)
    threshold = claim.threshold

    reason = gallery.model.check(query)[0]
    if reason is not None:
        _show_cannot_tell(name, sample, f"{sample}: {reason}", given.as_json, threshold)
        return

    score = float(claim.scores[0])
    is_same = bool(score >= threshold)
    decision = "same" if is_same else "different"
    log_ratio = None
    at_bound = False
    if claim.evidence is not None:
        log_ratio = float(claim.evidence.log_likelihood_ratios(claim.scores)[0])
        at_bound = bool(claim.evidence.is_at_bound(claim.scores)[0])
    if given.as_json:
        answer = {
            "a": name,
            "b": sample,
            "score": score,
            "log_likelihood_ratio": log_ratio,
            "at_bound": at_bound,
            "probability": None,
            "decision": decision,
            "same": is_same,
            "threshold": threshold,
        }
        output.print_json(answer)
        return
    output.print_text(decision, "bold")
    output.print_text(f'The score against "{name}" is {score:.9g} and the threshold {threshold:.9g}.')
    if log_ratio is not None:
        for sentence in describe_evidence(log_ratio, at_bound):
            output.print_text(sentence)
    output.print_to_stderr(POPULATION_CAVEAT)


def _verify_with_model(path: Path, a: str, b: str, given: _VerifyOptions, columns: ColumnOptions) -> None:
    """Compare two photos, or the vectors with two ids, with a saved model."""
    import numpy as np

    from samewise.cli.pair_results import check_prior, judge_pairs

    _check_column_options(given, columns)
    model = sw.load(path)
    threshold = model.decision_rule.required_threshold()  # Refuse a model without one before any photo is read.
    check_prior(model, given.prior)

    with _answering_for_unusable_photo(a, b, given.as_json):
        if given.vectors_path is None:
            both_samples = _embed_two_photos(model, a, b, given.weights)
        else:
            both_samples = _read_rows(model, given.vectors_path, {"A": a, "B": b}, columns, given.weights)
        only_pair = np.array([[0, 1]])
        results = judge_pairs(model, both_samples, only_pair, given.prior)

    reason = results.reasons[0]
    if reason is not None:
        _show_cannot_tell(a, b, reason, given.as_json, threshold)
    elif given.as_json:
        answer = {
            "a": a,
            "b": b,
            "score": results.scores[0],
            "log_likelihood_ratio": results.log_likelihood_ratios[0],
            "at_bound": bool(results.at_bound[0]),
            "probability": results.probabilities[0],
            "decision": results.decisions[0],
            "reason": None,
            "same": results.decisions[0] == "same",
            "threshold": threshold,
        }
        output.print_json(answer)
    else:
        _show_model_verdict(results, threshold, given.prior)


def _check_is_photo(path: Path) -> None:
    """Refuse two arguments of which the first is no photo. It is then a model or a gallery, and one is missing."""
    from samewise.photos.album import SUFFIXES

    if path.suffix.lower() in SUFFIXES:
        return
    if is_sqlite(path):
        raise SamewiseError(f"{path}: give a name, and then a photo or an id")
    raise SamewiseError(f"{path}: give two photos of faces; or a model, and then two photos or two ids")


def _check_column_options(given: _VerifyOptions, columns: ColumnOptions) -> None:
    """Refuse column options if there is no file for them to describe."""
    if given.vectors_path is None and columns.any_given:
        raise SamewiseError("the column options describe the file of --vectors; give that too, or leave them out")


def _embed_photo(model: "sw.Model", photo: str, weights: Path | None) -> "sw.Vectors":
    """Return the vector of one photo, made in the way that the model's own were."""
    from samewise.prepare.conversion import one_photo

    return one_photo(photo, {"weights": weights}, model.expected_input)


def _embed_two_photos(model: "sw.Model", photo_a: str, photo_b: str, weights: Path | None) -> "sw.Vectors":
    """Return the vectors of two photos, with their paths as ids."""
    import numpy as np

    vector_a = _embed_photo(model, photo_a, weights).features[:]
    vector_b = _embed_photo(model, photo_b, weights).features[:]
    return sw.Vectors(np.concatenate([vector_a, vector_b]), ids=np.array([photo_a, photo_b]))


def _read_rows(
    model: "sw.Model",
    path: Path,
    ids_by_argument: dict[str, str],
    columns: ColumnOptions,
    weights: Path | None,
) -> "sw.Vectors":
    """Return just the vectors with these ids. If an id is not found, the error names the argument that gave it."""
    from samewise.cli import inputs
    from samewise.core.labels import as_texts
    from samewise.core.pairs import find_rows
    from samewise.prepare.samples import with_rows_for_skipped

    vectors = inputs.open_to_choose_from(path, columns, model=model, weights=weights)
    vectors = with_rows_for_skipped(vectors)

    argument_names = list(ids_by_argument)
    ids = as_texts(list(ids_by_argument.values()))
    rows = find_rows(ids, vectors, lambda position: argument_names[position])
    return replace(
        vectors,
        features=vectors.features[rows],
        ids=vectors.names[rows],
        identities=None,
        columns={},
    )


@contextmanager
def _answering_for_unusable_photo(a: str, b: str, as_json: bool) -> Iterator[None]:
    """Answer "cannot tell" if the block meets an unusable photo, and then let the error end the command."""
    try:
        yield
    except UnusableSampleError as error:
        _show_cannot_tell(a, b, error.reason, as_json)
        raise


def _show_cannot_tell(a: str, b: str, reason: str, as_json: bool, threshold: float | None = None) -> None:
    """Print that there is no verdict, and why."""
    from samewise.scoring.guard import FAILED

    if as_json:
        answer = {
            "a": a,
            "b": b,
            "score": FAILED,
            "log_likelihood_ratio": 0.0,
            "at_bound": False,
            "probability": None,
            "threshold": threshold,
            "decision": output.CANNOT_TELL,
            "same": False,
            "reason": reason,
        }
        output.print_json(answer)
    else:
        output.print_text(output.CANNOT_TELL, "bold")
        output.print_text(f"A sample cannot be judged ({reason}).")


def _show_model_verdict(results: "PairResults", threshold: float, prior: float | None) -> None:
    """Print a model's decision on a single pair, and the evidence for it."""
    from samewise.metrics.calibration import describe_evidence
    from samewise.metrics.rates import POPULATION_CAVEAT

    decision = results.decisions[0]
    output.print_text(decision, "bold")
    output.print_text(f"The score is {results.scores[0]:.9g} and the threshold {threshold:.9g}.")

    log_likelihood_ratio = results.log_likelihood_ratios[0]
    if log_likelihood_ratio is not None:
        for sentence in describe_evidence(log_likelihood_ratio, bool(results.at_bound[0])):
            output.print_text(sentence)

    probability = results.probabilities[0]
    if probability is not None:
        output.print_text(f"The probability of a match is {probability:.4f}, at a prior of {prior:g}.")
        is_probably_same = probability > EVEN_ODDS
        is_accepted = decision == "same"
        if is_probably_same != is_accepted:
            output.print_text("The verdict follows the threshold, which was set for an error rate, not for even odds.")
    output.print_to_stderr(POPULATION_CAVEAT)
