"""From the paths and options on a command line to the vectors that a Python caller would pass.

This module imports NumPy and the readers, so a command imports it only when it runs.
"""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from samewise.cli.option_groups import ColumnOptions, PhotoOptions
from samewise.cli.options import split_names
from samewise.core.diagnostics import collecting
from samewise.core.errors import ListsPhotos, SamewiseError
from samewise.core.ids import PHOTO_SUFFIXES
from samewise.core.unusable import Screen
from samewise.core.vectors import Vectors
from samewise.io.selection import Selection
from samewise.io.vector_files import holds_shards
from samewise.model.model import Model
from samewise.photos.album import Album
from samewise.photos.forms import lists_photos
from samewise.prepare.conversion import Expected, embed_photos, read_path


def is_photo_folder(path: Path) -> bool:
    """Return whether a path is a folder of photos, which any folder is unless it holds shards of vectors."""
    return path.is_dir() and not holds_shards(path)


def is_photo_file(path: Path) -> bool:
    """Return whether a path names a single photo, going by its suffix."""
    suffix = path.suffix.lower().removeprefix(".")
    return suffix in PHOTO_SUFFIXES and not path.is_dir()


def open_vectors(
    path: Path,
    columns: ColumnOptions,
    photos: PhotoOptions,
    *,
    model: Model | None = None,
    keep: Sequence[str | None] = (),
    seed: int = 0,
    faces: str = "one",
) -> Vectors:
    """Read vectors, or make them from a folder of photos or a table that lists some.

    Parameters
    ----------
    path : Path
        The file or folder.
    columns : ColumnOptions
        How to read it.
    photos : PhotoOptions
        How to make vectors from photos. If any of these options is given, the path must lead to photos.
    model : Model, optional
        The model that will score the vectors. They are read or made in the way that it expects.
    keep : sequence of str or None
        The headings of further columns to read, such as the sessions. None stands for an option that was not given.
    seed : int
        The seed for making vectors from photos.
    faces : {"one", "central", "all"}
        Which faces of a photo to use.
    """
    expected = None
    if model is not None:
        expected = model.expected_input
    embed_options = {**asdict(photos), "seed": seed, "faces": faces}

    if is_photo_folder(path) or photos.any_given:
        return _embed_folder_or_table(path, columns, embed_options, expected)
    try:
        return read_path(path, _selection(columns, keep), expected)
    except ListsPhotos:
        return _embed_folder_or_table(path, columns, embed_options, expected)


def open_to_choose_from(path: Path, columns: ColumnOptions, *, model: Model, weights: Path | None) -> Vectors:
    """Read vectors of which only a few rows will be compared.

    The whole file must suit the model. But warnings, such as of missing cells, are left for the chosen rows alone.
    """
    vectors = open_vectors(path, columns, PhotoOptions(weights=weights), model=model)
    with collecting(quiet=True):
        model.vectors_of(vectors, "VECTORS")
    return vectors


def open_unlabelled(path: Path | None, labelled: Vectors, weights: Path | None) -> Vectors | None:
    """Read a second file or folder of samples, with the columns or the recipe of the labelled vectors."""
    if path is None:
        return None
    width = labelled.features.shape[1]
    expected = Expected(width, labelled.feature_names, labelled.recipe, Screen(width), checks_units=False)
    if is_photo_folder(path):
        return _embed_folder_or_table(path, ColumnOptions(), {"weights": weights}, expected)
    return read_path(path, _selection(ColumnOptions()), expected)


def open_samples(
    paths: Sequence[Path],
    columns: ColumnOptions,
    *,
    model: Model | None,
    weights: Path | None,
    faces: str = "one",
) -> Vectors:
    """Return the vectors of samples that are to be enrolled, looked up or grouped.

    Parameters
    ----------
    paths : sequence of Path
        Any number of photos, or else one file or folder of a kind that `open_vectors` takes.
    columns : ColumnOptions
        How to read them.
    model : Model or None
        The model that will score the vectors. Without one, photos are described by the default network.
    weights : Path or None
        Where the model's network is, if it has moved.
    faces : {"one", "central", "all"}
        Which faces of a photo to use.
    """
    expected = None if model is None else model.expected_input
    embed_options = {"weights": weights, "faces": faces}
    if all(is_photo_file(path) for path in paths):
        return _embed_photo_files(paths, columns, embed_options, expected)
    if len(paths) > 1:
        raise SamewiseError("give any number of photos, or else one folder or one file of vectors")

    path = paths[0]
    if is_photo_folder(path) or faces == "all":
        return _embed_folder_or_table(path, columns, embed_options, expected)
    try:
        return read_path(path, _selection(columns), expected)
    except ListsPhotos:
        return _embed_folder_or_table(path, columns, embed_options, expected)


def options_for_side(path: Path, columns: ColumnOptions) -> ColumnOptions:
    """Return the column options that apply to one side of a search, since one may be photos and the other vectors."""
    if is_photo_folder(path):
        # A label file was meant for this side alone, so it stays in order to be refused rather than ignored.
        return ColumnOptions(labels=columns.labels, name_pattern=columns.name_pattern)
    if is_photo_file(path):
        return ColumnOptions(name_pattern=columns.name_pattern)
    return columns


def album_at(paths: Sequence[Path], vectors: Vectors, columns: ColumnOptions) -> Album | None:
    """Return the photos from which `open_samples` made these vectors, or None if it read them from a file."""
    from samewise.photos.embedding import album_of

    if vectors.recipe is None:
        return None
    with collecting(quiet=True):  # The same notes were given when the photos were described.
        if all(is_photo_file(path) for path in paths):
            return album_of(list(paths))
        if is_photo_folder(paths[0]):
            return album_of(paths[0])
        if lists_photos(paths[0]):
            return album_of(paths[0], columns.identity_column, columns.sheet)
    return None


def thumbnails_of(path: Path, vectors: Vectors, columns: ColumnOptions) -> Callable[[str], bytes] | None:
    """Return a function from an id to its thumbnail, or None unless the vectors were made from photos at `path`."""
    if vectors.recipe is None:
        return None
    if not (is_photo_folder(path) or is_photo_file(path) or lists_photos(path)):
        return None

    from samewise.photos.thumbnails import Thumbnails

    return Thumbnails(path, vectors, columns.identity_column, columns.sheet)


def _embed_photo_files(
    paths: Sequence[Path], columns: ColumnOptions, embed_options: dict[str, Any], expected: Expected | None
) -> Vectors:
    """Make vectors from photos that were named one by one."""
    unused_options = replace(columns, name_pattern=None)
    _refuse_for_photos(paths[0], unused_options)

    photos = [str(path) for path in paths]
    arguments = {**embed_options, "name_pattern": columns.name_pattern}
    return embed_photos(photos, arguments, expected)


def _embed_folder_or_table(
    path: Path, columns: ColumnOptions, embed_options: dict[str, Any], expected: Expected | None
) -> Vectors:
    """Make vectors from the photos that a folder holds or a table lists."""
    if not (is_photo_folder(path) or lists_photos(path)):
        raise SamewiseError(f"{path}: the photo options apply only to a folder or table of photos; leave them out")
    unused_options = replace(columns, name_pattern=None, identity_column=None, sheet=None)
    _refuse_for_photos(path, unused_options)

    arguments = {
        **embed_options,
        "name_pattern": columns.name_pattern,
        "identity_column": columns.identity_column,
        "sheet": columns.sheet,
    }
    return embed_photos(path, arguments, expected)


def _refuse_for_photos(path: Path, unused_options: ColumnOptions) -> None:
    """Refuse column options that would have no effect on photos."""
    if unused_options.any_given:
        raise SamewiseError(f"{path}: a photo's id and identity come from its path or row; drop the column options")


def _selection(columns: ColumnOptions, keep: Sequence[str | None] = ()) -> Selection:
    """Return the column options in the form that the readers take."""
    distinct_headings = dict.fromkeys(heading for heading in keep if heading)
    return Selection(
        id_column=columns.id_column,
        identity_column=columns.identity_column,
        labels=columns.labels,
        keep=list(distinct_headings),
        ignore=columns.ignore_column or (),
        feature_columns=columns.feature_column or (),
        variable=columns.variable,
        samples_in=columns.samples_in,
        label_columns=split_names(columns.label_columns),
        name_pattern=columns.name_pattern,
        sheet=columns.sheet,
        labels_sheet=columns.labels_sheet,
    )
