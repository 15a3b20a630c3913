"""The changes that bring samples into a gallery or erase them, and those that replace its model."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from samewise.core.diagnostics import note, warn
from samewise.core.errors import ChangedMeanwhileError, SamewiseError
from samewise.core.files import make_private
from samewise.core.training_traces import any_known
from samewise.core.vectors import Vectors
from samewise.identification import gallery_models
from samewise.identification.enrolment import named_samples
from samewise.identification.gallery_intake import (
    Added,
    OnProgress,
    check_no_photo_options,
    new_samples,
    photo_batches,
    skipped_rows,
    source_of,
    vectors_for,
    with_facts,
)
from samewise.identification.gallery_models import Refit, bytes_to_store
from samewise.identification.gallery_review import lookalike_names, warn_of_lookalikes_before_refit
from samewise.identification.gallery_state import GalleryState
from samewise.identification.gallery_store import corrections
from samewise.identification.gallery_store.connection import GalleryFile
from samewise.identification.gallery_store.records import UNNAMED, NewSample
from samewise.identification.gallery_store.tables import Transaction
from samewise.identification.lookalikes import EnrolmentCheck
from samewise.model.model import Model, input_only_model
from samewise.photos.album import Album, list_of_copies
from samewise.photos.forms import are_photos, is_open_file
from samewise.photos.outcomes import Skipped
from samewise.prepare.batches import fault_of_batch
from samewise.prepare.samples import unusable_rows

PROVISIONAL_GROWTH = 1.5
"""A gallery that was given no model makes its provisional one anew whenever it has grown by this factor."""

SUSPECT_FNMR = 0.1
"""If a refitted model misses more same pairs than this, doubled names are sought as the cause."""


def create_if_new(gallery_file: GalleryFile, model: Model | None, keeps_pictures: bool) -> bool:
    """Create a gallery unless there is one, and return whether it is new. Another process may be doing the same."""
    make_private(gallery_file.path)
    if gallery_file.stored_version() > 0:
        return False
    with gallery_file.writing() as file:
        if file.version() > 0:
            return False
        file.create(keeps_pictures)
        if model is not None:
            file.set_model(bytes_to_store(model))
    return True


def add_unnamed(
    state: GalleryState, samples: Any, photo_options: Mapping[str, Any], on_progress: OnProgress | None
) -> list[int]:
    """Store vectors or photos with no name, and return the numbers of the new samples."""
    samples = _as_repeatable(samples)
    model = state.current_model()
    if _takes_as_photos(model, samples):
        numbers = _add_photos(state, samples, photo_options, on_progress)
    else:
        check_no_photo_options(photo_options)
        vectors = vectors_for(with_facts(samples, model), model)
        if len(vectors) == 0:
            return []
        with state.writing() as file:
            stored = _store_unnamed(state, file, vectors, None)
        numbers = stored.numbers
        if on_progress is not None:
            on_progress(Added(len(vectors), len(vectors), tuple(numbers), stored.skipped))
    _update_provisional_model(state)
    return numbers


def enrol(
    state: GalleryState,
    name: Any,
    samples: Any,
    faces: str,
    photo_options: Mapping[str, Any],
    on_progress: OnProgress | None,
) -> list[int]:
    """Store vectors or photos under their names, and return the numbers of the samples that gained a name."""
    samples = _as_repeatable(samples)
    model = state.current_model()
    album = None
    if _takes_as_photos(model, samples):
        from samewise.photos.embedding import album_of, embed

        album = album_of(samples)
        if model is None or photo_options:
            samples = embed(album, recipe=None if model is None else model.recipe, **photo_options).vectors
    else:
        check_no_photo_options(photo_options)
    samples = with_facts(samples, model)
    if model is None:
        model = input_only_model(vectors_for(samples, None))
    accepted = named_samples(model, name, samples, faces)
    numbers = add_named(state, accepted, album)
    if on_progress is not None:
        skipped = tuple(Skipped(sample_id, reason) for sample_id, reason in accepted.skip_reasons.items())
        n_given = len(accepted) + len(skipped)
        on_progress(Added(n_given, n_given, tuple(numbers), skipped))
    return numbers


def add_named(state: GalleryState, new: Vectors, album: Album | None) -> list[int]:
    """Store checked vectors under their identities, and return the numbers of the samples that gained a name."""
    assert new.identities is not None
    names = new.identities.tolist()
    numbers = []
    with state.writing() as file:
        check = EnrolmentCheck(file, _model_or_placeholder(state, file, new), state.enrolment_check)
        corrections.forget_history_if_names_return(file, names)
        identity_of_name = {name: file.identity_for(name) for name in dict.fromkeys(names)}
        samples = new_samples(new, album, file.state().keeps_pictures)
        for name, sample in zip(names, samples, strict=True):
            number = _enrol_one(file, sample, identity_of_name[name], check)
            if number is not None:
                numbers.append(number)
        for identity in identity_of_name.values():
            file.overrule_rejections(identity)
        file.log_change(identity_of_name.values())
        # This is inside the transaction, so that samples which the model cannot score are not stored.
        check.compare(file, numbers)
    state.enrolment_check = check
    check.report()

    n_repeats = len(new) - len(numbers)
    if n_repeats > 0:
        note(
            "already-enrolled", f"{n_repeats:,} of the {len(new):,} samples were enrolled already, and count only once."
        )
    _update_provisional_model(state)
    return numbers


def erase(state: GalleryState, find_numbers: Callable[[Transaction], list[int]], subject: str) -> int:
    """Erase the samples that `find_numbers` gives, and return how many they were. A warning calls them `subject`."""
    with state.writing() as file:
        file.check_indexes()
        numbers = find_numbers(file)
        if not numbers:
            return 0
        erased = file.samples_numbered(numbers, state.width)
        file.delete_samples(numbers, withholds_photos=True)
        corrections.forget_history(file)
        is_provisional = file.state().provisional_size is not None
        if is_provisional and file.n_samples() == 0:
            file.drop_model()  # The next samples may then be of any kind.
        elif is_provisional:
            # A provisional model holds the mean of the samples, so it is made anew from those that remain.
            remaining = state.vectors_in(file)
            _store_provisional_model(file, gallery_models.provisional_model(remaining), remaining)
    state.file.rebuild()
    if state.model is not None and any_known(erased.features, state.model.all_fingerprints):
        warn(
            "removed-identity-trained-the-model",
            f"{subject} also trained the model, which keeps what it learned; to undo that, fit anew",
        )
    return len(erased)


def refit(state: GalleryState, fmr: float | None, seed: int) -> Refit:
    """Fit a model to the gallery's samples, and store it unless it is worse."""
    with state.reading() as file:
        vectors = state.vectors_in(file)
        old_model = state.model
    assert old_model is not None
    model, report = gallery_models.refit(old_model, vectors, fmr, seed)
    if not (report.replaced or report.recalibrated):
        return report
    # Only the old model can show doubled names, since they have raised the new one's threshold.
    if report.after is not None and report.after.fnmr.value > SUSPECT_FNMR and old_model.threshold is not None:
        with state.lock:
            means, named = state.means_and_named_samples()
            warn_of_lookalikes_before_refit(lookalike_names(named, means))
    replace_model(state, model, trained_on=vectors)
    return report


def replace_model(state: GalleryState, model: Model, trained_on: Vectors | None = None) -> None:
    """Store another model, if it can judge the gallery's samples, and none that it was trained on has been erased."""
    with state.writing() as file:
        if trained_on is not None and not _are_all_there(file, trained_on):
            raise ChangedMeanwhileError(f"{state.path}: samples were erased while the model was fitted; refit again")
        gallery_models.check_can_replace(state.model, model)
        features = file.samples(model.width).features
        fault = fault_of_batch(features, model.screen) if len(features) > 0 else None
        if fault is not None:
            raise SamewiseError(f"{state.path}: this model cannot judge the gallery's samples: {fault}")
        file.set_model(bytes_to_store(model))
    if len(features) > 0:
        unusable_rows(Vectors(features, source=str(state.path)), model.screen, "counts in no identity")


def _as_repeatable(samples: Any) -> Any:
    """Return samples in a form that can be gone through twice. That takes a copy of a stream of frames."""
    if is_open_file(samples):
        return list_of_copies([samples])[0]
    if isinstance(samples, Iterator):
        return list_of_copies(samples)
    return samples


def _takes_as_photos(model: Model | None, samples: Any) -> bool:
    if model is None:
        return are_photos(samples, None, "samples")
    return model.recipe is not None and are_photos(samples, model.width, "samples")


def _add_photos(
    state: GalleryState, photos: Any, options: Mapping[str, Any], on_progress: OnProgress | None
) -> list[int]:
    """Store each batch of photos in a transaction of its own."""

    def has_seen(digests: list[bytes]) -> set[bytes]:
        with state.reading() as file:
            return set(filter(file.has_seen, digests))

    numbers = []
    recipe = None if state.model is None else state.model.recipe
    for batch in photo_batches(photos, recipe, options, has_seen):
        stored = _Stored([], (), set())
        with state.writing() as file:
            if batch.vectors is not None:
                stored = _store_unnamed(state, file, batch.vectors, batch.album)
            # A copy of another photo is looked at again next time, as the original may have changed by then.
            file.mark_seen(digest for source, digest in batch.digests.items() if source not in stored.copies)
        numbers += stored.numbers
        if on_progress is not None:
            skipped = batch.progress.skipped + stored.skipped
            on_progress(replace(batch.progress, numbers=tuple(stored.numbers), skipped=skipped))
    return numbers


class _Stored(NamedTuple):
    """The numbers of the new samples, the unusable ones, and the sources that only repeat another source's sample."""

    numbers: list[int]
    skipped: tuple[Skipped, ...]
    copies: set[str | None]


def _store_unnamed(state: GalleryState, file: Transaction, vectors: Vectors, album: Album | None) -> _Stored:
    model = _model_or_placeholder(state, file, vectors)
    is_unusable = unusable_rows(vectors, model.screen, "is not added")
    samples = new_samples(vectors, album, file.state().keeps_pictures)
    numbers = []
    known_before = set()
    copies = set()
    for row in np.flatnonzero(~is_unusable):
        sample = samples[row]
        copy = file.find_copy(sample)
        if copy is None:
            numbers.append(file.insert_sample(sample, UNNAMED))
            continue
        known_before.add(copy[0])
        if album is not None and file.samples_numbered(copy[:1], model.width).sources[0] != sample.source:
            copies.add(sample.source)
    if album is not None:
        _drop_outdated_faces(file, album, known_before.union(numbers))
    skipped = skipped_rows(vectors, model.screen) if is_unusable.any() else ()
    return _Stored(numbers, skipped, copies)


def _enrol_one(file: Transaction, sample: NewSample, identity: int, check: EnrolmentCheck) -> int | None:
    """Give a sample to an identity, and return its number, or None if the identity has that very vector already."""
    copy = file.find_copy(sample)
    if copy is None:
        return file.insert_sample(sample, identity)
    if file.find_copy(sample, identity) is not None:
        return None
    number, owner = copy
    if owner == UNNAMED:
        file.move([number], identity)
        return number
    check.add_exact_copy(identity, owner)
    return file.insert_sample(sample, identity)


def _drop_outdated_faces(file: Transaction, album: Album, current: set[int]) -> None:
    """Delete the unnamed samples that these photos gave before they changed. A named sample is a person's work."""
    outdated = []
    for photo in album.photos:
        if photo.box is None:
            outdated += [number for number in file.unnamed_from(source_of(photo)) if number not in current]
    if outdated:
        file.delete_samples(outdated)


def _model_or_placeholder(state: GalleryState, file: Transaction, vectors: Vectors) -> Model:
    """Return the model, after recording what kind of vectors these are if the gallery has none."""
    if state.model is None:
        return _store_provisional_model(file, None, vectors)
    if vectors.features.shape[1] != state.model.width:
        raise SamewiseError(f"{state.path}: another process has just given the gallery other vectors; try again")
    return state.model


def _update_provisional_model(state: GalleryState) -> None:
    """If the user has given no model, make a plain one from the samples, unless the last is recent enough."""
    with state.reading() as file:
        size_before = file.state().provisional_size
        if size_before is None or state.model is None or file.n_samples() < PROVISIONAL_GROWTH * size_before:
            return
        vectors = state.vectors_in(file)
    model = gallery_models.provisional_model(vectors)
    with state.writing() as file:
        if model is not None and _are_all_there(file, vectors) and file.state().provisional_size is not None:
            _store_provisional_model(file, model, vectors)


def _store_provisional_model(file: Transaction, model: Model | None, vectors: Vectors) -> Model:
    """Store the provisional model of some vectors. If they were too few for one, only record what kind they are."""
    size = len(vectors)
    if model is None:
        model = input_only_model(vectors)
        size = 0
    file.set_model(bytes_to_store(model), provisional_size=size)
    return model


def _are_all_there(file: Transaction, vectors: Vectors) -> bool:
    """Return whether the gallery still has all these samples. An erased one must leave no trace in a new model."""
    return len(file.existing(vectors.columns["sample"].astype(int).tolist())) == len(vectors)
