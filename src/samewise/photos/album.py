"""Albums, which say what photos there are and give the id and the identity of each. Nothing is decoded here."""

import io
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from samewise.core.arrays import as_array
from samewise.core.command import will_read
from samewise.core.diagnostics import note
from samewise.core.errors import SamewiseError
from samewise.core.ids import PHOTO_SUFFIXES
from samewise.core.labels import as_text
from samewise.io.file_names import fields_from_names, identities_from_folders
from samewise.photos.colours import PilImage
from samewise.photos.decode import MAX_PIXELS, decodable_suffixes
from samewise.photos.folders import files_below
from samewise.photos.forms import BYTES_TYPES, is_array, is_one_photo, is_open_file, is_path, is_pil_image

Photos = Any
"""A folder with a subfolder for each identity; a table that lists photos; or one photo or several, in any form."""

Box = tuple[float, float, float, float]
"""The left, top, width and height of a part of an upright photo, in pixels."""

SUFFIXES = {f".{suffix}" for suffix in PHOTO_SUFFIXES}
"""The extensions of photos. Formats that cannot be decoded are included, so that their photos are listed as skipped."""


@dataclass(frozen=True, eq=False)
class Photo:
    """One photo that has yet to be decoded.

    Attributes
    ----------
    content : Path, bytes, PIL image or array
        The photo's file, or the photo itself.
    id : str
        Its name in results and messages.
    identity : str or None
        Whom or what it shows, if that is known.
    box : tuple of float or None
        The part to describe. None means all of it.
    facts : mapping of str to str
        The other columns of its row in a table, such as its session or its site.
    """

    content: Any
    id: str
    identity: str | None = None
    box: Box | None = None
    facts: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Album:
    """The photos of one job.

    Attributes
    ----------
    photos : tuple of Photo
        The photos, in the order that their vectors will have.
    source : str
        What a message calls them, such as the name of their folder.
    is_folder : bool
        Whether they were found in a folder, so that their ids are paths within it.
    """

    photos: tuple[Photo, ...]
    source: str
    is_folder: bool = False


def find_photos(photos: Photos, names: Sequence[str] = ()) -> Album:
    """Make an album of a folder, of one photo or of several.

    A folder's photos are sorted by id, and any others keep their order. The id of a file is its path. The id of a
    photo in memory is its key in a mapping, or its entry in `names`, or else its position.
    """
    if isinstance(photos, Mapping):
        return find_photos(list(photos.values()), [as_text(key) for key in photos])
    if is_path(photos):
        if Path(photos).is_dir():
            return Album(_photos_in_folder(Path(photos)), os.fspath(photos), is_folder=True)
        if not Path(photos).exists():
            raise SamewiseError(f"{photos}: there is no such folder or photo")

    found = []
    for position, item in enumerate(_as_sequence(photos)):
        name = names[position] if names else str(position)
        found.append(_as_photo(item, name))
    if not found:
        raise SamewiseError("the list of photos is empty")
    return Album(tuple(found), "photos")


def with_identities(album: Album, name_pattern: str | None = None) -> Album:
    """Give each photo the identity that its name or its subfolder shows.

    A pattern with an `{identity}` field comes first. If there is none, and the subfolders are not identities either,
    the album is returned as it is.
    """
    identities = _identities_from_ids(album, name_pattern)
    if identities is None:
        return album
    labelled = [replace(photo, identity=identity) for photo, identity in zip(album.photos, identities, strict=True)]
    return replace(album, photos=tuple(labelled))


def list_of_copies(items: Iterable[Any]) -> list[Any]:
    """Return each item as it was when it was yielded. A video reader may yield every frame in one buffer."""
    return [_copy(item, str(position)) for position, item in enumerate(items)]


def numbered_where_repeated(names: Iterable[str]) -> list[str]:
    """Make ids of names, by numbering those that occur more than once.

    Examples
    --------
    >>> numbered_where_repeated(["a.jpg", "b.jpg", "a.jpg"])
    ['a.jpg#1', 'b.jpg', 'a.jpg#2']
    """
    names = list(names)
    totals = Counter(names)
    seen: Counter[str] = Counter()
    ids = []
    for name in names:
        if totals[name] == 1:
            ids.append(name)
        else:
            seen[name] += 1
            ids.append(f"{name}#{seen[name]}")
    return ids


def _identities_from_ids(album: Album, name_pattern: str | None) -> Sequence[str] | None:
    """Return each photo's identity by the pattern or by its subfolder, or None if neither gives identities."""
    ids = [photo.id for photo in album.photos]
    if name_pattern is not None:
        fields = fields_from_names(ids, name_pattern, album.source)
        if "identity" in fields:
            return fields["identity"].tolist()
    if album.is_folder:
        return identities_from_folders(ids, album.source)
    return None


def _photos_in_folder(folder: Path) -> tuple[Photo, ...]:
    """Return the photos below a folder, sorted by id."""
    files = list(files_below(folder))
    suffixes = SUFFIXES | decodable_suffixes()
    paths = [path for path in files if path.suffix.lower() in suffixes]
    if not paths:
        raise SamewiseError(
            f"{folder}: there are no photos here; give a folder of images, such as JPEG, PNG or HEIC files"
        )
    n_others = len(files) - len(paths)
    if n_others > 0:
        note("files-are-not-photos", f"{folder}: passed over {n_others:,} file(s) whose extension is not a photo's")

    name_of_path = {path: as_text(path.relative_to(folder).as_posix()) for path in paths}
    paths.sort(key=lambda path: (name_of_path[path], path))
    for path in paths:
        will_read(path)
    # Two files have the same name if they differ only in how an accent is encoded.
    ids = numbered_where_repeated(name_of_path[path] for path in paths)
    return tuple(Photo(path, photo_id) for path, photo_id in zip(paths, ids, strict=True))


def _as_sequence(photos: Photos) -> Iterable[Any]:
    """Return one photo or several as a list, a tuple or a batch, whose items stay as they are."""
    if is_one_photo(photos) or not isinstance(photos, Iterable):
        return [photos]
    if isinstance(photos, list | tuple) or is_array(photos):
        return photos
    return list_of_copies(photos)


def _as_photo(item: Any, name: str) -> Photo:
    """Check one item of a caller's list. `name` becomes its id, unless it is a path."""
    if is_path(item):
        will_read(item)
        return Photo(Path(item), as_text(os.fspath(item)))
    if not is_one_photo(item):
        kind = "None, as OpenCV gives when it cannot read one" if item is None else f"a {type(item).__name__}"
        raise SamewiseError(f"photo {name} is {kind}; give a path, bytes, an open file, a PIL image or an RGB array")
    if is_open_file(item):
        return Photo(_read_whole_file(item, name), name)
    if is_pil_image(item):
        _load_image(item)
    return Photo(item, name)


def _load_image(image: PilImage) -> None:
    """Load a lazy PIL image now. If it is listed twice, two threads might otherwise load it at once."""
    with suppress(Exception):  # Any fault is reported when the photo is decoded.
        if image.width * image.height <= MAX_PIXELS:
            image.load()


def _copy(item: Any, name: str) -> Any:
    """Return a copy of a photo in memory. Anything else is returned as it is."""
    if is_array(item):
        return np.array(as_array(item))
    if isinstance(item, BYTES_TYPES):
        return bytes(item)
    if is_open_file(item):
        return _read_whole_file(item, name)
    if is_pil_image(item) and item.width * item.height <= MAX_PIXELS:
        return _copy_image(item)
    return item


def _copy_image(image: PilImage) -> PilImage:
    """Return a copy of a PIL image with its format and its tags, or the image itself if it cannot be copied."""
    with suppress(Exception):  # Any fault is reported when the photo is decoded.
        copy = image.copy()
        copy.format = image.format
        copy.getexif().update(image.getexif())  # Pillow copies only `info`, and a TIFF's tags are not there.
        return copy
    return image


def _read_whole_file(file: Any, name: str) -> bytes:
    """Read an open file, from its start if it can seek. An upload has often been read once already."""
    try:
        with suppress(AttributeError, io.UnsupportedOperation):
            file.seek(0)
        return bytes(file.read())
    except (OSError, TypeError, ValueError) as error:
        raise SamewiseError(f'photo {name} cannot be read ({error}); open it in the mode "rb"') from error
