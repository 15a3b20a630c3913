"""Opening a gallery file for one transaction, waiting for its locks, and explaining SQLite's errors."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from samewise.core.command import option
from samewise.core.diagnostics import warn
from samewise.core.errors import GalleryAccessError, GalleryLockedError, SamewiseError
from samewise.core.files import OWNER_ONLY, holding_database
from samewise.identification.gallery_store.migration import migrate_from_version_1
from samewise.identification.gallery_store.tables import Transaction, damaged_error

LOCK_TIMEOUT_SECONDS = 60
"""How long to wait for another process to finish writing. It trades a needless error against seeming to hang."""

POLL_SECONDS = 0.1
"""SQLite ignores signals while it waits, so it waits only this long at a time. Ctrl-C then works between tries."""

_PRIMARY_CODE_MASK = 0xFF
"""The lowest byte of one of SQLite's extended result codes is the primary code."""


class GalleryFile:
    """A gallery's file. It connects for each transaction, so it needs no closing, and threads may share it.

    A file of format 1 is migrated by the first transaction that writes. Until then, reads are served from a migrated
    copy in memory, so they need no write access.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._copy: sqlite3.Connection | None = None
        self._edition_of_copy = ""
        self._copy_lock = threading.RLock()

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return GalleryFile, (self.path,)

    @contextmanager
    def reading(self) -> Iterator[Transaction]:
        """Open a transaction that only reads."""
        with self._connection() as db:
            db.execute("BEGIN DEFERRED")
            _patiently(db, "SELECT count(*) FROM sqlite_master")  # This takes the lock.
            file = Transaction(self.path, db)
            file.check_whole()
            if file.version() != 1:
                yield file
                return
            with self._copy_lock:
                yield self._migrated_copy(file)

    @contextmanager
    def writing(self) -> Iterator[Transaction]:
        """Open a transaction that may write. After an exception, closing the connection rolls it back.

        It takes the write lock at once, because two writers that both began by reading would each wait for the other.
        """
        with self._connection() as db:
            # Nothing reaches the file before the commit. Readers can go on until then, and a kill leaves it untouched.
            _patiently(db, "PRAGMA cache_spill = OFF")
            _patiently(db, "BEGIN IMMEDIATE")
            file = Transaction(self.path, db)
            file.check_whole()
            if file.version() == 1:
                migrate_from_version_1(file)
            yield file
            _patiently(db, "COMMIT")

    def stored_version(self) -> int:
        """Return the format version of the file itself."""
        with self._connection() as db:
            _patiently(db, "SELECT count(*) FROM sqlite_master")
            return Transaction(self.path, db).version()

    def rebuild(self) -> None:
        """Write the file anew from its live rows, so that nothing that was erased is left in its bytes.

        `secure_delete` is not enough, as it misses the copies that were left behind when pages were split.
        """
        try:
            with self._connection() as db:
                _patiently(db, "VACUUM")
        except SamewiseError as error:
            warn(
                "traces-may-remain",
                f"the samples are removed, but traces may stay in the file until the next removal: {error}",
            )

    def copy_to(self, destination: Path) -> None:
        """Write a consistent copy to a new path, even while others use the file. A partial copy never has that name."""
        if destination.exists():
            raise SamewiseError(f"{destination}: this file exists; give the backup a new name")
        partial = destination.with_name(f".{destination.name}.{os.getpid()}.partial")
        try:
            os.close(os.open(partial, os.O_CREAT | os.O_EXCL | os.O_WRONLY, OWNER_ONLY))
            with self._connection() as db:
                _patiently(db, "VACUUM INTO ?", os.fspath(partial))
            partial.rename(destination)
        except OSError as error:
            raise SamewiseError(f"{destination}: cannot write: {error.strerror}") from error
        finally:
            if partial.exists():
                partial.unlink()

    def _migrated_copy(self, file: Transaction) -> Transaction:
        if self._copy is None or self._edition_of_copy != file.edition():
            copy = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
            file.db.backup(copy)
            migrate_from_version_1(Transaction(self.path, copy))
            self._copy = copy
            self._edition_of_copy = file.edition()
        return Transaction(self.path, self._copy)

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        """Connect, with SQLite's rollback journal. A write-ahead log would be a second file of vectors."""
        if not self.path.is_file():
            raise missing_error(self.path)
        try:
            with (
                holding_database(self.path),
                closing(sqlite3.connect(self.path, timeout=POLL_SECONDS, isolation_level=None)) as db,
            ):
                db.execute("PRAGMA secure_delete = ON")
                yield db
        except sqlite3.DatabaseError as error:
            raise _explain_sqlite_error(error, self.path) from error
        except UnicodeDecodeError as error:  # SQLite's own message quotes the damaged bytes.
            raise damaged_error(self.path) from error


def missing_error(path: Path) -> SamewiseError:
    """Return the error for a path at which there is no gallery."""
    return GalleryAccessError(f"{path}: there is no gallery here; create one, or enrol with {option('model')}")


def _patiently(db: sqlite3.Connection, statement: str, *parameters: str) -> None:
    """Run a statement that takes a lock, and try again for as long as another process holds that lock."""
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    while True:
        try:
            db.execute(statement, parameters).fetchall()
        except sqlite3.OperationalError as error:
            if _primary_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
        else:
            return


def _primary_code(error: sqlite3.DatabaseError) -> int:
    return getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & _PRIMARY_CODE_MASK


def _explain_sqlite_error(error: sqlite3.DatabaseError, path: Path) -> SamewiseError:
    code = _primary_code(error)
    if code in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT):
        return damaged_error(path)
    if code == sqlite3.SQLITE_TOOBIG:
        return SamewiseError(
            f"{path}: a gallery holds a model of at most 1 GB; fit a smaller one, for instance with {option('pca')}"
        )
    if code == sqlite3.SQLITE_BUSY:
        return GalleryLockedError(f"{path}: {error}; try again when the other process is done")
    return GalleryAccessError(f"{path}: {error}; check the disk and rights")
