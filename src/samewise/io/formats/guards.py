"""What all readers share: the checks that come before a file is trusted, and the value that holds a file's arrays.

A damaged or hostile file must give a `SamewiseError`, and must not exhaust the memory first.
"""

import gzip
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from samewise.core.command import will_read
from samewise.core.errors import SamewiseError
from samewise.core.vectors import Recipe
from samewise.engine.resources import check_memory, show_size

GZIP = b"\x1f\x8b"
"""How a gzip file starts."""
ZIP = b"PK\x03\x04"
"""How a zip file starts. The formats .npz, .xlsx and .ods are all zip files."""

MAX_EXPANSION = 200
"""A file that unpacks to more than this many times its size is taken for a decompression bomb. Deflate can reach about
1,000. The value is a judgement: a lower one would refuse more honest files that are very repetitive."""
SMALL_ENOUGH = 100_000_000
"""Up to this many unpacked bytes, a file does little harm, so it may expand by any factor."""
START_BYTES = 128
"""So many bytes are enough to tell a format. They cover each signature, and the first key of a usual Kaldi archive."""
UNPACKED_PIECE_BYTES = 2**22
"""A gzip file is unpacked in pieces of this size, so it can overshoot a limit by no more than this."""
MAX_REASON_LENGTH = 200
"""A library's own error may quote much of the file, so a message shows only this many characters of it."""


@dataclass(frozen=True, eq=False)
class NamedArrays:
    """The content of a file that holds arrays, and not a table.

    Attributes
    ----------
    arrays : dict of str to ndarray
        The arrays, by their names. The one named "features" may be `StoredRows` instead.
    recipe : Recipe or None
        How the vectors were made, if they were made from photos.
    feature_names : tuple of str or None
        The headings of the features, if the file records them.
    may_be_transposed : bool
        Whether the format's users often put a sample in each column.
    label_file : Path or None
        The file in which the format's users keep the identities, if there is one.
    ids_are_paths : bool
        Whether the first folder in an id, if it has one, is its identity.
    unread : dict of str to int
        The MATLAB variables of kinds that are not read, each with the bytes that its numbers take, as far as is known.
    from_python : bool
        Whether this is a MATLAB file that SciPy wrote.
    is_native : bool
        Whether this is an .npz file that Samewise wrote.
    skipped : dict of str to str
        Why each skipped photo gave no vector, by its id.
    skipped_identities : dict of str to str
        The identity of each skipped photo that has one, by its id.
    """

    arrays: dict[str, Any]
    recipe: Recipe | None = None
    feature_names: tuple[str, ...] | None = None
    may_be_transposed: bool = False
    label_file: Path | None = None
    ids_are_paths: bool = False
    unread: dict[str, int] = field(default_factory=dict)
    from_python: bool = False
    is_native: bool = False
    skipped: dict[str, str] = field(default_factory=dict)
    skipped_identities: dict[str, str] = field(default_factory=dict)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the operating system's errors, and a lack of memory, into errors that name the file."""
    try:
        yield
    except OSError as error:
        raise SamewiseError(f"{error.filename or path}: cannot read: {error.strerror or error}") from error
    except MemoryError as error:
        raise SamewiseError(f"{path}: memory ran out while reading it; use a smaller file") from error


@contextmanager
def parsing(path: Path, format_name: str) -> Iterator[None]:
    """Report any exception in the block as damage to the file, because a library's parser may raise anything."""
    try:
        yield
    except (SamewiseError, MemoryError):
        raise
    except Exception as error:
        first_line, _, _ = str(error).partition("\n")
        reason = first_line[:MAX_REASON_LENGTH] or type(error).__name__
        raise damaged(path, format_name, reason) from error


def damaged(path: Path, format_name: str, reason: str) -> SamewiseError:
    """Return the error for a file that breaks the rules of its format."""
    return SamewiseError(f"{path}: not a readable {format_name} file ({reason}); copy or save it again")


def no_rows(source: Path | str) -> SamewiseError:
    """Return the error for a table that is empty, or has only a header."""
    return SamewiseError(f"{source}: it has no rows of data; copy or save it again")


def first_bytes(path: Path) -> bytes:
    """Return the start of a file, which tells its format. Folders, devices, pipes and empty files are refused."""
    will_read(path)
    if path.exists() and not path.is_file():
        raise SamewiseError(f"{path}: this is a folder, pipe or device; give a file")
    with path.open("rb") as file:
        start = file.read(START_BYTES)
    if not start:
        raise SamewiseError(f"{path}: the file is empty; copy or save it again")
    return start


def check_file(path: Path) -> None:
    """Refuse a folder, a device, a pipe or an empty file, before a library tries to open it."""
    first_bytes(path)


def is_gzip(path: Path) -> bool:
    """Return whether a file's content is gzip, whatever its name."""
    return first_bytes(path).startswith(GZIP)


def unpacked_start(path: Path) -> bytes:
    """Return the start of a file or, if it is gzip, the start of what it holds."""
    start = first_bytes(path)
    if not start.startswith(GZIP):
        return start
    with parsing(path, "gzip"), gzip.open(path) as file:
        return file.read(START_BYTES)


def read_unpacked(path: Path, memory_per_byte: int, cure: str) -> bytes:
    """Return the whole content of a file, which is unpacked if it is gzip.

    Parameters
    ----------
    path : Path
        The file.
    memory_per_byte : int
        The bytes of memory that the caller will need for each byte of the content.
    cure : str
        What the user can do if that is more than the memory budget.
    """
    if not is_gzip(path):
        check_memory(memory_per_byte * path.stat().st_size, f"reading {path}", cure)
        return path.read_bytes()

    # A gzip file can misstate its size, so the size is measured as the file unpacks.
    pieces = []
    size = 0
    with parsing(path, "gzip"), gzip.open(path) as file:
        for piece in iter(lambda: file.read(UNPACKED_PIECE_BYTES), b""):
            pieces.append(piece)
            size += len(piece)
            check_unpacked(path, size)
            check_memory(memory_per_byte * size, f"reading {path}", cure)
    return b"".join(pieces)


def check_loadable(path: Path, size: int) -> None:
    """Refuse a file that needs `size` bytes of memory, if that is more than the budget."""
    cure = "save the vectors as .npy or Parquet, which are read in pieces"
    check_memory(size, f"reading {path}", cure)


def check_unpacked(path: Path, size: int) -> None:
    """Refuse a file that unpacks to `size` bytes, if that suggests a decompression bomb or is more than the budget."""
    max_size = max(SMALL_ENOUGH, MAX_EXPANSION * path.stat().st_size)
    if size > max_size:
        raise SamewiseError(
            f"{path}: it unpacks to {show_size(size)} or more, over {MAX_EXPANSION} times its size; "
            "if that is right, save it without compression"
        )
    check_loadable(path, size)


def check_archive(path: Path, archive: zipfile.ZipFile) -> None:
    """Refuse a zip bomb by the sizes that it states. They can be trusted, as `zipfile` inflates nothing beyond them."""
    members = archive.infolist()
    for member in members:
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise damaged(path, "zip", "it is compressed by another method than deflate")
    unpacked_size = sum(member.file_size for member in members)
    check_unpacked(path, unpacked_size)
