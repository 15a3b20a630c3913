"""Turning photos into vectors."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np

from samewise.core.arrays import Floats, Texts, text_array
from samewise.core.command import option
from samewise.core.diagnostics import collecting, note
from samewise.core.errors import SamewiseError
from samewise.core.files import PathLike
from samewise.core.labels import as_text
from samewise.core.rows import Rows
from samewise.core.unusable import RIVAL_FACES
from samewise.core.vectors import Recipe, Vectors
from samewise.io.file_names import with_name_fields
from samewise.photos.album import SUFFIXES, Album, Photo, Photos, find_photos, with_identities
from samewise.photos.checkpoint import open_checkpoint
from samewise.photos.describers import describer_of
from samewise.photos.earlier_recipes import adopt_recipe, read_fisher_recipe
from samewise.photos.embed_options import Options
from samewise.photos.faces.collapse import CollapseTest
from samewise.photos.forms import is_path, lists_photos
from samewise.photos.framing import Crop, Framing
from samewise.photos.outcomes import Face, Outcome, Skipped, describe_all
from samewise.photos.pixels import Pixels
from samewise.photos.recipes import make_recipe
from samewise.photos.tally import Tally, refusal


@dataclass(frozen=True, eq=False)
class Embedded:
    """The vectors of some photos, and what became of the photos that gave none.

    Attributes
    ----------
    vectors : Vectors
        One row for each usable photo or face, in order, with the recipe that made them.
    skipped : tuple of Skipped
        The id of each photo or face that gave no vector, with the reason.
    several_faces : tuple of str
        The ids of the photos in which one face of several was chosen.
    faces : tuple of Face
        If faces were sought, the photo, the box and the detector's score of each row.
    """

    vectors: Vectors
    skipped: tuple[Skipped, ...]
    several_faces: tuple[str, ...] = ()
    faces: tuple[Face, ...] = ()


def embed(
    photos: Photos | Album,
    features: PathLike = "face",
    *,
    align: str | None = None,
    crop: Crop | str | None = None,
    detector: PathLike | None = None,
    normalize: Any = None,
    channels: str | None = None,
    gaussians: int | None = None,
    vocabulary_from: Photos | None = None,
    weights: PathLike | None = None,
    seed: int = 0,
    recipe: Recipe | None = None,
    checkpoint: PathLike | None = None,
    name_pattern: str | None = None,
    identity_column: str | None = None,
    network_output: str | None = None,
    faces: str = "one",
    sheet: str | None = None,
) -> Embedded:
    """Describe each photo as a vector. Photos that cannot be used are skipped and listed.

    Parameters
    ----------
    photos
        One of these:

        - A folder. The ids are the paths within it, and the identities are the names of its subfolders.
        - A DataFrame or a table's file with a path in each row, or a COCO annotation file.
        - A path, bytes, an open file, a PIL image or an RGB array, or a list of those. OpenCV's frames are BGR, so
          give `frame[:, :, ::-1]`.
        - A mapping from ids to photos in memory.
    features : str or path
        The kind of features: "face", "fisher", "lbp", "FILE.onnx" or "hf:NAME".
    align : {"face", "none"}, optional
        Whether to find and align a face. By default that is done if `features` is "face", or if a detector is named.
    crop : tuple of int, float or str, optional
        With no alignment, the middle of the photo to keep: a (width, height) in pixels, or a fraction of each side.
    detector : path, optional
        A local copy of the YuNet face detector.
    normalize : str or tuple, optional
        How an ONNX network's pixels are normalised: "imagenet", "arcface", "none" or (mean, deviation). By default it
        is guessed, and a note gives the guess.
    channels : {"rgb", "bgr"}, optional
        The order in which an ONNX network takes the colours. The default is "rgb".
    gaussians : int, optional
        The size of a Fisher vocabulary. The default is 256.
    vocabulary_from : optional
        Other photos from which to learn the Fisher vocabulary, or a vector or model file that holds one.
    weights : path, optional
        A folder that holds the published YuNet and SFace. With `recipe`, it is where that recipe's network now is.
    seed : int
        The seed with which a Fisher vocabulary is learned.
    recipe : Recipe, optional
        The recipe of earlier vectors, such as `model.recipe`. The new vectors are made in exactly the same way.
    checkpoint : path, optional
        A file that keeps the vectors in place of memory, so that a second call resumes the first. The result reads
        from this file, so delete it only after saving the vectors.
    name_pattern : str, optional
        A pattern that takes identities and other columns from the files' names, such as "{identity}_c{camera}s*".
    identity_column : str, optional
        The column of a table that holds the identities.
    network_output : str, optional
        The output of an ONNX network, or the value inside it, that is the vector.
    faces : {"one", "central", "all"}
        Which faces of a photo are described:

        - "one" takes the most central face, and marks its row if another face could be the subject. A marked row is
          never enrolled.
        - "central" takes the same face, and marks no row.
        - "all" gives a row for each face, with ids such as "a.jpg#1" and "a.jpg#2", and with no identities.
    sheet : str, optional
        The sheet of a workbook that holds the table.

    Returns
    -------
    Embedded
        The vectors with their recipe, and the photos that were skipped.

    Raises
    ------
    UnusableSampleError
        If none of the photos can be used.

    Examples
    --------
    >>> import numpy as np
    >>> import samewise as sw
    >>> photos = np.random.default_rng(0).integers(256, size=(3, 40, 40, 3), dtype=np.uint8)
    >>> photos[2] = 255
    >>> embedded = sw.embed(photos, "lbp", align="none")
    >>> embedded.vectors.ids.tolist()
    ['0', '1']
    >>> embedded.skipped
    (Skipped(id='2', reason='it is blank'),)
    """
    options = Options(
        features=features,
        align=align,
        crop=crop,
        detector=detector,
        normalize=normalize,
        channels=channels,
        gaussians=gaussians,
        vocabulary_from=vocabulary_from,
        weights=weights,
        seed=seed,
        network_output=network_output,
    )
    if faces not in ("one", "central", "all"):
        raise SamewiseError(f'{option("faces")} must be one, central or all, not "{faces}"')
    album = album_of(photos, identity_column, sheet)
    album = with_identities(album, name_pattern)
    recipe = _settle_recipe(recipe, options, album)
    every_face = faces == "all"
    if every_face and recipe.parameters["align"] != "face":
        raise SamewiseError(f"{option('faces', 'all')} needs vectors of aligned faces; add {option('align', 'face')}")

    tally = Tally(album)
    rows: Rows
    if checkpoint is None:
        rows = _rows_in_memory(tally, recipe, every_face)
        tally.report()
    else:
        rows = _rows_on_disk(tally, recipe, every_face, checkpoint)
    return _as_embedded(_finish(rows, tally, recipe, faces, name_pattern), tally)


def embed_one(photo: Photos, options: Mapping[str, Any], recipe: Recipe | None, name: str) -> Embedded:
    """Describe a single photo, or raise `UnusableSampleError`.

    `options` holds arguments of `embed`. `name` is the photo's id, unless the photo is a path.
    """
    album = find_photos(photo, [name])
    recipe = _settle_recipe(recipe, Options(**options), album)
    tally = Tally(album)
    rows = _rows_in_memory(tally, recipe, every_face=False)
    tally.note_several_faces()
    if tally.skipped:
        raise refusal(tally.skipped, f"{tally.skipped[0]}, so there is no verdict; try another photo")
    return _as_embedded(_as_vectors(rows, tally, recipe), tally)


def embed_each(photos: Photos, recipe: Recipe, width: int) -> Vectors:
    """Give every photo a row of this width, for answers that go by position.

    The row of an unusable photo is NaN. There is no warning, since the caller answers for each such photo itself.
    """
    album = album_of(photos)
    recipe = adopt_recipe(recipe, Options())
    tally = Tally(album)
    usable_rows = _rows_in_memory(tally, recipe, every_face=False)
    tally.note_several_faces()

    used = set(tally.used)
    is_usable = np.array([photo in used for photo in album.photos])
    rows = np.full((len(album.photos), width), np.nan, np.float32)
    rows[is_usable] = usable_rows.reshape(-1, width)
    rival_faces = np.zeros(len(album.photos), np.int64)
    rival_faces[is_usable] = tally.rival_faces
    return Vectors(
        rows,
        ids=text_array([photo.id for photo in album.photos]),
        columns=_rivals_column(rival_faces.tolist()),
        recipe=recipe,
        source=album.source,
        skip_reasons=_skip_reasons(tally),
    )


def embed_usable(album: Album, recipe: Recipe, faces: str) -> tuple[Vectors | None, tuple[Skipped, ...]]:
    """Return the vectors of the usable photos, or None if there is none, and what was skipped."""
    tally = Tally(album)
    rows = _rows_in_memory(tally, recipe, every_face=faces == "all")
    if not tally.used:
        return None, tuple(tally.skipped)
    tally.report()
    return _finish(rows, tally, recipe, faces, name_pattern=None), tuple(tally.skipped)


def album_of(photos: Photos | Album, identity_column: str | None = None, sheet: str | None = None) -> Album:
    """Make an album of photos in any of the forms that `embed` takes."""
    if isinstance(photos, Album):
        return photos
    if lists_photos(photos):
        from samewise.photos.listing import listed_photos  # Only tables need Arrow, which is slow to import.

        return listed_photos(photos, identity_column, sheet)
    for name, value in (("identity_column", identity_column), ("sheet", sheet)):
        if value is not None:
            raise SamewiseError(f"{option(name)} is for a table that lists photos; leave it out")
    return find_photos(photos)


def recipe_for(album: Album, earlier: Recipe | None, options: Mapping[str, Any]) -> Recipe:
    """Return the recipe that `embed` would use for an album, given its arguments about features as a mapping."""
    unknown = options.keys() - {field.name for field in fields(Options)}
    if unknown:
        raise SamewiseError(f"`{min(unknown)}` does not say how photos become vectors; leave it out")
    return _settle_recipe(earlier, Options(**options), album)


def check_photo_options(options: Mapping[str, Any], earlier: Recipe | None) -> None:
    """Refuse options of `embed` with which no photo could be described. With no options, nothing is loaded."""
    if not options:
        return
    checked = Options(**options)
    needs_photos = earlier is None and checked.kind == "fisher"
    if not needs_photos:
        with collecting(quiet=True):
            describer_of(_settle_recipe(earlier, checked, Album((), "photos")))


def _settle_recipe(earlier: Recipe | None, options: Options, album: Album) -> Recipe:
    """Return the earlier recipe if there is one, or that of the vocabulary's file, or else a new one."""
    if earlier is None and _is_vector_or_model_file(options.vocabulary_from):
        options.check_apply_to_features()
        earlier = read_fisher_recipe(options.vocabulary_from)
    if earlier is None:
        return make_recipe(options, album)
    return adopt_recipe(earlier, options)


def _is_vector_or_model_file(source: Photos | None) -> TypeGuard[PathLike]:
    """Return whether the source of a vocabulary is a file, and not a photo."""
    if not isinstance(source, str | os.PathLike):
        return False
    path = Path(source)
    return path.is_file() and path.suffix.lower() not in SUFFIXES


def _outcomes(photos: Sequence[Photo], recipe: Recipe, every_face: bool) -> Iterator[Outcome]:
    """Yield the outcome of each photo under a recipe, in order. The vectors are float32."""
    describe = describer_of(recipe)

    def describe_in_float32(pixels: Pixels) -> Floats:
        return describe(pixels).astype(np.float32)

    framing = Framing.of(recipe, every_face)
    collapse_test = CollapseTest(recipe, describe_in_float32)
    return describe_all(photos, framing, describe_in_float32, "Embedding", judge=collapse_test.flaw)


def _rows_in_memory(tally: Tally, recipe: Recipe, every_face: bool) -> Floats:
    """Describe the photos of a tally's album, count their outcomes in it, and return the vectors as an array."""
    outcomes = _outcomes(tally.album.photos, recipe, every_face)
    return tally.stack(outcomes, "run `samewise embed`, which keeps them on disk")


def _rows_on_disk(tally: Tally, recipe: Recipe, every_face: bool, path: PathLike) -> Rows:
    """Describe the photos that a checkpoint lacks, count and report all of them, and return rows that read from it."""
    photos = tally.album.photos
    if not all(is_path(photo.content) for photo in photos):
        raise SamewiseError("a checkpoint knows photos by their files; leave it out for photos in memory")

    with open_checkpoint(path, recipe, every_face) as checkpoint:
        key_of_photo = {photo: checkpoint.key(photo) for photo in photos}
        sighting_of_key = checkpoint.sightings()
        remaining = [photo for photo in photos if key_of_photo[photo] not in sighting_of_key]
        n_done = len(photos) - len(remaining)
        if n_done > 0:
            note("resuming-checkpoint", f"Resuming: {n_done:,} of {len(photos):,} photos are done")

        skipped: dict[Photo, Skipped] = {}
        for photo, outcome in zip(remaining, _outcomes(remaining, recipe, every_face), strict=True):
            if isinstance(outcome, Skipped):
                skipped[photo] = outcome
            else:
                checkpoint.add(key_of_photo[photo], outcome)
                sighting_of_key[key_of_photo[photo]] = outcome.sighting

        # The old photos and the new ones are counted together, so that the rows are in the album's order.
        usable_keys = []
        for photo in photos:
            if photo in skipped:
                tally.skipped.append(skipped[photo])
            else:
                usable_keys.append(key_of_photo[photo])
                tally.use(photo, sighting_of_key[key_of_photo[photo]])
        tally.report()
        return checkpoint.rows(usable_keys, sighting_of_key)


def _finish(rows: Rows, tally: Tally, recipe: Recipe, faces: str, name_pattern: str | None) -> Vectors:
    """Return the rows as vectors, with the ids and columns that the choice of faces and any pattern call for."""
    if faces == "central":
        tally.rival_faces.clear()  # The caller accepts the central face, so no row is marked.
    vectors = _as_vectors(rows, tally, recipe)
    if name_pattern is not None:
        vectors = with_name_fields(vectors, name_pattern)
    if faces == "all":
        vectors = _with_face_ids(vectors, tally)
    return vectors


def _as_vectors(rows: Rows, tally: Tally, recipe: Recipe) -> Vectors:
    """Give each row the id, the identity and the facts of its photo."""
    used = tally.used
    identities = None
    if used[0].identity is not None:
        identities = np.array([photo.identity for photo in used])
    columns = {}
    for heading in used[0].facts:
        columns[heading] = text_array([photo.facts[heading] for photo in used])
    return Vectors(
        rows,
        ids=np.array([photo.id for photo in used]),
        identities=identities,
        columns=columns | _rivals_column(tally.rival_faces),
        recipe=recipe,
        source=tally.album.source,
        skipped_ids=tuple(photo.id for photo in tally.skipped),
        skip_reasons=_skip_reasons(tally),
        skipped_identities=_skipped_identities(tally),
    )


def _as_embedded(vectors: Vectors, tally: Tally) -> Embedded:
    """Join vectors with what their tally says of the photos."""
    return Embedded(vectors, tuple(tally.skipped), tuple(tally.several_faces), tuple(tally.faces))


def _skip_reasons(tally: Tally) -> dict[str, str]:
    """Return why each skipped photo or face was skipped, by its id."""
    return {as_text(photo.id): photo.reason for photo in tally.skipped}


def _skipped_identities(tally: Tally) -> dict[str, str]:
    """Return the identity of each skipped photo that has one, by its id."""
    skipped_ids = {photo.id for photo in tally.skipped}
    skipped_photos = [photo for photo in tally.album.photos if photo.id in skipped_ids]
    return {photo.id: as_text(photo.identity) for photo in skipped_photos if photo.identity is not None}


def _rivals_column(rival_faces: Sequence[int]) -> dict[str, Texts]:
    """Return the column that marks the rows whose face may be somebody else's, or no column if there are none."""
    if not any(rival_faces):
        return {}
    return {RIVAL_FACES: text_array([str(count) for count in rival_faces])}


def _with_face_ids(vectors: Vectors, tally: Tally) -> Vectors:
    """Give each row the id of its face, and columns that say where that face is.

    The identities are dropped, because the identity of a photo is not that of everyone in it.
    """
    faces = tally.faces
    ids = [f"{face.photo}#{number}" for face, number in zip(faces, tally.face_numbers, strict=True)]
    columns = dict(vectors.columns)
    columns["photo"] = text_array([face.photo for face in faces])
    columns["box"] = text_array([" ".join(map(str, face.box)) for face in faces])
    columns["detector_score"] = text_array([f"{face.score:.3f}" for face in faces])
    return replace(vectors, ids=text_array(ids), identities=None, columns=columns)
