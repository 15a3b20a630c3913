"""From a caller's vectors or photos to the samples that a gallery stores."""

import hashlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from samewise.core.arrays import text_array, working_dtype
from samewise.core.command import track
from samewise.core.diagnostics import note
from samewise.core.errors import SamewiseError
from samewise.core.unusable import Screen
from samewise.core.vectors import Recipe, Vectors
from samewise.identification.enrolment import storable
from samewise.identification.gallery_store.records import NewSample
from samewise.model.model import Model
from samewise.photos.album import Album, Photo
from samewise.photos.outcomes import Skipped
from samewise.photos.tally import refusal
from samewise.prepare.conversion import as_vectors
from samewise.prepare.examples import gather
from samewise.prepare.samples import reasons_for

FACTS = ("session", "photo", "box")
"""The columns of a table that are stored with each sample."""

PHOTOS_PER_BATCH = 100
"""Photos are stored in batches, so an interruption loses at most so many."""

PICTURE_SIZE = 128
"""Enough pixels to recognise a face on a page, in about 4 KB."""

SOURCE_PICTURE_SIZE = 640
"""Enough pixels to see where a sample was taken, in about 50 KB."""


@dataclass(frozen=True)
class Added:
    """How far `Gallery.add` or `Gallery.enrol` has come. All that it reports is safely in the file.

    Attributes
    ----------
    n_done, n_given : int
        How many of the photos or vectors have been handled, and how many were given.
    numbers : tuple of int
        The numbers of the samples that are new since the last report.
    skipped : tuple of Skipped
        The id and the reason of each that could not be used since then. A vector with no id has its position.
    """

    n_done: int
    n_given: int
    numbers: tuple[int, ...]
    skipped: tuple[Skipped, ...]


OnProgress = Callable[[Added], None]


@dataclass(frozen=True, eq=False)
class PhotoBatch:
    """Some photos that have been described.

    Attributes
    ----------
    vectors : Vectors or None
        Their vectors, or None if not one of them gave any.
    album : Album
        The photos themselves.
    digests : dict of str to bytes
        What marks each file among them as added, by its source.
    progress : Added
        How far the whole job has come with this batch. It has no numbers yet.
    """

    vectors: Vectors | None
    album: Album
    digests: dict[str, bytes]
    progress: Added


def photo_batches(
    photos: Any, recipe: Recipe | None, options: Mapping[str, Any], has_seen: Callable[[list[bytes]], set[bytes]]
) -> Iterator[PhotoBatch]:
    """Describe the photos that are new or have changed, with a row for each face if the recipe finds faces.

    Without a recipe, `options` make one, as they do for `embed`.
    """
    from samewise.photos.embedding import album_of, embed_usable, recipe_for

    album = album_of(photos)
    digests = [_digest(photo) for photo in album.photos]
    seen = set()
    if len(digests) > 1:  # A photo that is given alone is meant, even if its sample was erased before.
        seen = has_seen([digest for digest in digests if digest is not None])
    new = [(photo, digest) for photo, digest in zip(album.photos, digests, strict=True) if digest not in seen]
    if len(new) < len(album.photos):
        note("photos-added-before", f"{len(album.photos) - len(new):,} photos were added before, and have not changed.")
    if not new:
        return

    recipe = recipe_for(album, recipe, options)
    faces = "all" if recipe.parameters["align"] == "face" else "one"
    starts = range(0, len(new), PHOTOS_PER_BATCH)
    for start in track(starts, "Adding photos"):
        part = new[start : start + PHOTOS_PER_BATCH]
        batch = Album(tuple(photo for photo, _ in part), album.source)
        vectors, skipped = embed_usable(batch, recipe, faces)
        if vectors is None and len(album.photos) == 1 and not isinstance(photos, Mapping):
            raise refusal(skipped, f"{skipped[0]}, so it is not added")
        for photo in skipped:
            note("added-photo-skipped", f"Skipped {photo}")
        n_done = len(album.photos) - len(new) + start + len(part)
        digest_of_source = {source_of(photo): digest for photo, digest in part if digest is not None}
        yield PhotoBatch(vectors, batch, digest_of_source, Added(n_done, len(album.photos), (), skipped))


def skipped_rows(vectors: Vectors, screen: Screen) -> tuple[Skipped, ...]:
    """Return the id, or else the position, of each vector that cannot be judged, with the reason."""
    reasons = reasons_for(vectors, screen)
    return tuple(Skipped(str(vectors.names[row]), reason) for row, reason in enumerate(reasons) if reason is not None)


def vectors_for(samples: Any, model: Model | None) -> Vectors:
    """Read samples as the model takes them, or as they come if the gallery has no model yet."""
    if model is None:
        return gather(samples, name="samples").vectors
    return as_vectors(samples, "samples", model.expected_input)


def with_facts(samples: Any, model: Model | None) -> Any:
    """Return a DataFrame as `Vectors` that keep its sessions, photos and boxes. Anything else is returned as it is."""
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(samples, pandas.DataFrame):
        return samples
    feature_names = () if model is None or model.feature_names is None else model.feature_names
    headings = [heading for heading in FACTS if heading in samples.columns and heading not in feature_names]
    if not headings:
        return samples
    vectors = vectors_for(samples.drop(columns=headings), model)
    facts = {heading: text_array(samples[heading].astype("string").fillna("").tolist()) for heading in headings}
    return replace(vectors, columns={**vectors.columns, **facts})


def new_samples(vectors: Vectors, album: Album | None, with_pictures: bool) -> list[NewSample]:
    """Return a sample for each vector, with its id, source, box and session where they are known.

    `album` has the photos that the vectors were made from, if they are at hand.
    """
    features = vectors.features[:].astype(working_dtype(vectors.features.dtype), copy=False)
    photo_of_id = {} if album is None else {photo.id: photo for photo in album.photos}

    def cell(heading: str, row: int) -> str | None:
        if heading not in vectors.columns:
            return None
        return storable(vectors.columns[heading][row]) or None

    @cache
    def source_picture(photo: Photo) -> bytes | None:
        from samewise.photos.thumbnails import thumbnail

        # A file can be shown from where it lies, but a photo in memory would be gone.
        if not with_pictures or isinstance(photo.content, Path):
            return None
        return thumbnail(photo.content, SOURCE_PICTURE_SIZE)

    samples = []
    for row, vector in enumerate(features):
        sample_id = None if vectors.ids is None else str(vectors.ids[row])
        sample = NewSample(
            vector, sample_id and storable(sample_id), cell("photo", row), cell("box", row), cell("session", row)
        )
        photo_id = vectors.columns["photo"][row] if "photo" in vectors.columns else sample_id
        photo = photo_of_id.get(str(photo_id))
        if photo is not None:
            sample = replace(_with_photo(sample, photo, with_pictures), source_picture=source_picture(photo))
        samples.append(sample)
    return samples


def source_of(photo: Photo) -> str:
    """Return what a gallery calls a photo: its absolute path, or for one in memory a digest of its content."""
    if isinstance(photo.content, Path):
        return storable(os.path.abspath(photo.content))
    content = photo.content if isinstance(photo.content, bytes) else np.asarray(photo.content).tobytes()
    return f"sha256:{hashlib.sha256(content).hexdigest()[:16]}"


def _with_photo(sample: NewSample, photo: Photo, with_picture: bool) -> NewSample:
    from samewise.photos.thumbnails import thumbnail

    box_text = sample.box
    if box_text is None and photo.box is not None:
        box_text = " ".join(map(str, photo.box))
    picture = None
    if with_picture:
        box: Any = None if box_text is None else tuple(map(float, box_text.split()))
        picture = thumbnail(photo.content, PICTURE_SIZE, box)
    return replace(sample, source=source_of(photo), box=box_text, picture=picture)


def _digest(photo: Photo) -> bytes | None:
    """Return a hash of a file's path, size, time and box, or None for a photo in memory. It reveals no name."""
    if not isinstance(photo.content, Path):
        return None
    try:
        status = photo.content.stat()
    except OSError:
        return None
    identity = (os.path.abspath(photo.content), status.st_size, status.st_mtime_ns, photo.box)
    return hashlib.sha256(repr(identity).encode(errors="backslashreplace")).digest()


def check_no_photo_options(options: Mapping[str, Any]) -> None:
    """Refuse options about photos for samples that are vectors."""
    if options:
        raise SamewiseError(f"`{next(iter(options))}` applies only to photos; leave it out")
