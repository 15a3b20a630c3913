"""The tables of a gallery, and the statements that read and change them."""

import hashlib
import json
import secrets
import sqlite3
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

from samewise.core.errors import DamagedGalleryError, NoSuchSampleError, SamewiseError
from samewise.identification.gallery_store.records import (
    COLUMNS,
    UNNAMED,
    NewSample,
    StoredSamples,
    checksum,
    decode_samples,
)

VERSION = 2
APPLICATION_ID = int.from_bytes(b"SmWs")

MAX_LOGGED_CHANGES = 1_000
"""A reader that is further behind than this reads the whole gallery again."""

MAX_IDENTITIES_PER_CHANGE = 2_000
"""A change to more identities is logged as one to all of them, which is then about as quick to read."""

SCHEMA = (
    "CREATE TABLE model (bytes BLOB NOT NULL)",
    "CREATE TABLE state (edition TEXT NOT NULL, model_sha256 TEXT, keeps_pictures INTEGER NOT NULL,"
    " provisional_size INTEGER)",
    "CREATE TABLE identities (number INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE,"
    " checksum INTEGER NOT NULL)",
    "CREATE TABLE samples (number INTEGER PRIMARY KEY AUTOINCREMENT, identity INTEGER NOT NULL, id TEXT, source TEXT,"
    " box TEXT, session TEXT, fingerprint INTEGER NOT NULL, vector BLOB NOT NULL, checksum INTEGER NOT NULL)",
    "CREATE INDEX by_identity ON samples (identity)",
    "CREATE INDEX by_fingerprint ON samples (fingerprint, identity)",
    "CREATE INDEX by_source ON samples (source) WHERE source IS NOT NULL",
    "CREATE TABLE pictures (sample INTEGER PRIMARY KEY, jpeg BLOB NOT NULL)",
    "CREATE TABLE source_pictures (source TEXT PRIMARY KEY, jpeg BLOB NOT NULL)",
    "CREATE TABLE rejections (name TEXT, sample INTEGER, PRIMARY KEY (name, sample)) WITHOUT ROWID",
    "CREATE TABLE seen_photos (sha256 BLOB PRIMARY KEY) WITHOUT ROWID",
    "CREATE TABLE history (number INTEGER PRIMARY KEY, undo TEXT NOT NULL)",
    "CREATE TABLE changes (number INTEGER PRIMARY KEY, edition_before TEXT NOT NULL, identities TEXT)",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {VERSION}",
)

_LISTED = "(SELECT value FROM json_each(?))"
"""Stands for a list of any length, which is passed as one JSON parameter."""


class State(NamedTuple):
    """The one row of the table `state`.

    `provisional_size` is None once the user has given or fitted a model. Until then, it is the number of samples on
    which the gallery last made one for itself.
    """

    edition: str
    model_sha256: str | None
    keeps_pictures: bool
    provisional_size: int | None


@dataclass(frozen=True)
class Transaction:
    """An open transaction on a gallery file. Its reads see one moment, and its writes stand or fall together."""

    path: Path
    db: sqlite3.Connection

    # The file as a whole

    def version(self) -> int:
        """Return the format version, or 0 if nothing was ever committed. Refuse any file that cannot be read."""
        application_id = self._value("PRAGMA application_id")
        version = self._value("PRAGMA user_version")
        if application_id == 0 and self._value("SELECT count(*) FROM sqlite_master") == 0:
            return 0
        if application_id != APPLICATION_ID or version < 1:
            raise damaged_error(self.path)
        if version > VERSION:
            versions = f"format version {version}, where this one reads up to {VERSION}"
            raise SamewiseError(f"{self.path}: made by a newer Samewise ({versions}); upgrade Samewise")
        return version

    def check_whole(self) -> None:
        """Refuse a file that is longer than its header says. It was copied without its journal, in mid-write."""
        page_size = self._value("PRAGMA page_size")
        if self.path.stat().st_size > self._value("PRAGMA page_count") * page_size:
            raise damaged_error(self.path)

    def create(self, keeps_pictures: bool, edition: str | None = None) -> None:
        """Create the tables of an empty gallery with no model."""
        for statement in SCHEMA:
            self.db.execute(statement)
        self.db.execute("INSERT INTO state VALUES (?, NULL, ?, 0)", [edition or _new_edition(), keeps_pictures])

    def state(self) -> State:
        """Return the gallery's settings."""
        return State(*self._row("SELECT edition, model_sha256, keeps_pictures, provisional_size FROM state"))

    def edition(self) -> str:
        """Return a text that every change renews, by which a reader knows whether its cache is still valid."""
        return self._value("SELECT edition FROM state")

    def revision(self) -> str:
        """Return a text that changes with any sample, name, rejection or model. The edition follows only the names."""
        state = self.state()
        last_number = self._value("SELECT max(number) FROM samples")
        return hashlib.sha256(f"{state.edition} {state.model_sha256} {last_number}".encode()).hexdigest()[:16]

    def model_bytes(self) -> bytes:
        """Return the stored model file."""
        return self._value("SELECT bytes FROM model")

    def set_model(self, data: bytes, provisional_size: int | None = None) -> None:
        """Store the bytes of a model file in place of any earlier one."""
        digest = hashlib.sha256(data).hexdigest()
        self.db.execute("DELETE FROM model")
        self.db.execute("INSERT INTO model VALUES (?)", [data])
        self.db.execute("UPDATE state SET model_sha256 = ?, provisional_size = ?", [digest, provisional_size])

    def drop_model(self) -> None:
        """Delete the model, so that the gallery is as it was created with none."""
        self.db.execute("DELETE FROM model")
        self.db.execute("UPDATE state SET model_sha256 = NULL, provisional_size = 0")

    def log_change(self, identities: Iterable[int]) -> None:
        """Renew the edition, and record which identities changed, so that readers need to read only those again."""
        changed = sorted(set(identities) - {UNNAMED})
        listed = json.dumps(changed) if len(changed) <= MAX_IDENTITIES_PER_CHANGE else None
        number = self.db.execute("INSERT INTO changes SELECT NULL, edition, ? FROM state", [listed]).lastrowid
        self.db.execute("DELETE FROM changes WHERE number <= ? - ?", [number, MAX_LOGGED_CHANGES])
        self.db.execute("UPDATE state SET edition = ?", [_new_edition()])

    def identities_changed_since(self, edition: str) -> set[int] | None:
        """Return the identities that have changed since an edition, or None if the log cannot tell."""
        changed: set[int] = set()
        for edition_before, listed in self.db.execute(
            "SELECT edition_before, identities FROM changes ORDER BY number DESC"
        ):
            if listed is None:
                return None
            changed.update(json.loads(listed))
            if edition_before == edition:
                return changed
        return None

    # Identities

    def names(self, identities: Iterable[int] | None = None) -> dict[int, str]:
        """Return the names of all the identities, or of some, by their numbers."""
        query = "SELECT number, name, checksum FROM identities"
        if identities is None:
            records = self.db.execute(query).fetchall()
        else:
            records = self.db.execute(f"{query} WHERE number IN {_LISTED}", [_as_json(identities)]).fetchall()
        if not all(isinstance(name, str) and crc32(name.encode()) == stated for _, name, stated in records):
            raise damaged_error(self.path)
        return {number: name for number, name, _ in records}

    def n_identities(self) -> int:
        """Return the number of identities."""
        return self._value("SELECT count(*) FROM identities")

    def counts(self) -> dict[str, int]:
        """Return the number of samples of each identity, in the order of the names."""
        names = self.names()
        count_of = dict(self.db.execute("SELECT identity, count(*) FROM samples GROUP BY identity"))
        if count_of.keys() - {UNNAMED} != names.keys():
            raise damaged_error(self.path)
        return dict(sorted((name, count_of[number]) for number, name in names.items()))

    def find_identity(self, name: str) -> int | None:
        """Return the number of the identity with this name, or None.

        A file from an earlier release may hold decomposed accents, a date with the time 00:00:00, or 7 as "7.0".
        """
        forms = [name, unicodedata.normalize("NFD", name), f"{name} 00:00:00"]
        if name.removeprefix("-").isdecimal():
            forms.append(f"{name}.0")
        for form in forms:
            row = self.db.execute("SELECT number FROM identities WHERE name = ?", [form]).fetchone()
            if row is not None:
                return row[0]
        return None

    def identity_for(self, name: str) -> int:
        """Return the number of the identity with this name, which is created if it is new."""
        return self.find_identity(name) or self.insert_identity(name)

    def insert_identity(self, name: str) -> int:
        """Add an identity under exactly this name, and return its number."""
        return self._insert("INSERT INTO identities VALUES (NULL, ?, ?)", name, crc32(name.encode()))

    def set_name(self, identity: int, name: str) -> None:
        """Rename an identity."""
        statement = "UPDATE identities SET name = ?, checksum = ? WHERE number = ?"
        self.db.execute(statement, [name, crc32(name.encode()), identity])

    def drop_if_empty(self, identities: Iterable[int]) -> None:
        """Delete those of these identities that have no sample left. What was rejected for their names stays so."""
        for identity in set(identities) - {UNNAMED}:
            if self.db.execute("SELECT 1 FROM samples WHERE identity = ? LIMIT 1", [identity]).fetchone() is None:
                self.db.execute("DELETE FROM identities WHERE number = ?", [identity])

    # Samples

    def n_samples(self) -> int:
        """Return the number of samples, with or without a name."""
        return self._value("SELECT count(*) FROM samples")

    def n_samples_of(self, identity: int) -> int:
        """Return the number of samples of an identity, or of `UNNAMED`."""
        return self.db.execute("SELECT count(*) FROM samples WHERE identity = ?", [identity]).fetchone()[0]

    def samples(self, width: int, condition: str = "1", *parameters: Any) -> StoredSamples:
        """Return the samples that meet an SQL condition, in the order in which they were added."""
        records = self.db.execute(f"SELECT {COLUMNS} FROM samples WHERE {condition}", parameters).fetchall()
        records.sort(key=lambda record: record[0])
        samples = decode_samples(records, width)
        if samples is None:
            raise damaged_error(self.path)
        return samples

    def named_samples(self, width: int) -> StoredSamples:
        """Return every sample that has a name."""
        return self.samples(width, f"+identity != {UNNAMED}")

    def samples_of(self, identities: Iterable[int], width: int) -> StoredSamples:
        """Return all the samples of some identities."""
        return self.samples(width, f"identity IN {_LISTED}", _as_json(identities))

    def samples_numbered(self, numbers: Iterable[int], width: int) -> StoredSamples:
        """Return the samples with these numbers."""
        return self.samples(width, f"number IN {_LISTED}", _as_json(numbers))

    def part_of_samples(
        self, width: int, identity: int | None, numbers: Sequence[int] | None, start: int, limit: int | None
    ) -> StoredSamples:
        """Return up to `limit` samples from the place `start`, of an identity and with some numbers if given."""
        conditions = ["1"]
        parameters: list[Any] = []
        if identity is not None:
            conditions.append("identity = ?")
            parameters.append(identity)
        if numbers is not None:
            conditions.append(f"number IN {_LISTED}")
            parameters.append(_as_json(numbers))
        condition = f"{' AND '.join(conditions)} ORDER BY number LIMIT ? OFFSET ?"
        return self.samples(width, condition, *parameters, -1 if limit is None else limit, start)

    def numbers_of(self, identity: int) -> list[int]:
        """Return the numbers of an identity's samples."""
        return [number for (number,) in self.db.execute("SELECT number FROM samples WHERE identity = ?", [identity])]

    def unnamed_from(self, source: str) -> list[int]:
        """Return the numbers of the unnamed samples of one photo."""
        query = f"SELECT number FROM samples WHERE source = ? AND +identity = {UNNAMED}"
        return [number for (number,) in self.db.execute(query, [source])]

    def latest_named(self, width: int, limit: int) -> StoredSamples:
        """Return the last `limit` samples that have a name."""
        return self.samples(width, f"+identity != {UNNAMED} ORDER BY number DESC LIMIT ?", limit)

    def latest_of(self, identity: int, limit: int) -> list[int]:
        """Return the numbers of an identity's last `limit` samples."""
        query = "SELECT number FROM samples WHERE identity = ? ORDER BY number DESC LIMIT ?"
        return [number for (number,) in self.db.execute(query, [identity, limit])]

    def existing(self, numbers: Sequence[int]) -> dict[int, int]:
        """Return the identity of each of these samples that exists."""
        query = f"SELECT number, identity FROM samples WHERE number IN {_LISTED}"
        return dict(self.db.execute(query, [_as_json(numbers)]))

    def owners(self, numbers: Sequence[int]) -> dict[int, int]:
        """Return the identity of each of these samples, and refuse a number that no sample has."""
        owners = self.existing(numbers)
        missing = [number for number in numbers if number not in owners]
        if missing:
            raise NoSuchSampleError(f"{self.path}: no sample has the number {missing[0]}; `samples` lists them")
        return owners

    def find_copy(self, sample: NewSample, identity: int | None = None) -> tuple[int, int] | None:
        """Return the number and the identity of a sample with this very vector, in one identity or in any."""
        query = "SELECT number, identity FROM samples INDEXED BY by_fingerprint WHERE fingerprint = ? AND vector = ?"
        in_identity = []
        if identity is not None:
            query += " AND identity = ?"
            in_identity = [identity]
        for blob in sample.possible_blobs():
            row = self.db.execute(f"{query} LIMIT 1", [crc32(blob), blob, *in_identity]).fetchone()
            if row is not None:
                return row
        return None

    def insert_sample(self, sample: NewSample, identity: int) -> int:
        """Store a sample, with its picture if it has one, and return its number."""
        blob = sample.blob
        record = (identity, *sample.facts, crc32(blob), blob, checksum(blob, sample.facts, identity))
        number = self._insert("INSERT INTO samples VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", *record)
        if sample.picture is not None:
            self.db.execute("INSERT INTO pictures VALUES (?, ?)", [number, sample.picture])
        if sample.source_picture is not None:
            statement = "INSERT OR IGNORE INTO source_pictures VALUES (?, ?)"
            self.db.execute(statement, [sample.source, sample.source_picture])
        return number

    def move(self, numbers: Iterable[int], identity: int) -> None:
        """Give some samples to an identity, or to `UNNAMED`."""
        statement = f"UPDATE samples SET checksum = checksum - identity + ?, identity = ? WHERE number IN {_LISTED}"
        self.db.execute(statement, [identity, identity, _as_json(numbers)])

    def delete_samples(self, numbers: Sequence[int], withholds_photos: bool = False) -> None:
        """Delete some samples with their pictures and rejections, and any identity that is then empty."""
        owners = set(self.owners(numbers).values())
        query = f"SELECT DISTINCT source FROM samples WHERE source IS NOT NULL AND number IN {_LISTED}"
        sources = self.db.execute(query, [_as_json(numbers)]).fetchall()
        for table, column in ("samples", "number"), ("pictures", "sample"), ("rejections", "sample"):
            self.db.execute(f"DELETE FROM {table} WHERE {column} IN {_LISTED}", [_as_json(numbers)])
        # The whole photo shows what was erased. For its other samples, an empty picture now stands in its place.
        self.db.executemany("DELETE FROM source_pictures WHERE source = ?", sources)
        if withholds_photos:
            statement = "INSERT INTO source_pictures SELECT source, x'' FROM samples WHERE source = ? LIMIT 1"
            self.db.executemany(statement, sources)
        self.drop_if_empty(owners)
        self.log_change(owners)

    def check_indexes(self) -> None:
        """Refuse a file whose indexes disagree with its tables. Erasing relies on them to find every sample."""
        if self._value("PRAGMA integrity_check(1)") != "ok":
            raise damaged_error(self.path)

    def picture(self, number: int) -> bytes | None:
        """Return a sample's picture as a JPEG, if it has one."""
        row = self.db.execute("SELECT jpeg FROM pictures WHERE sample = ?", [number]).fetchone()
        return None if row is None else row[0]

    def with_pictures(self, numbers: Iterable[int]) -> list[int]:
        """Return those of these samples that have a picture."""
        query = f"SELECT sample FROM pictures WHERE sample IN {_LISTED}"
        return [number for (number,) in self.db.execute(query, [_as_json(numbers)])]

    def source_picture(self, source: str | None) -> bytes | None:
        """Return the reduced copy of a photo that was added from memory. It is empty if the photo is withheld."""
        row = self.db.execute("SELECT jpeg FROM source_pictures WHERE source = ?", [source]).fetchone()
        return None if row is None else row[0]

    # Rejections, and the photos that were added

    def rejections(self, names: Iterable[str] | None = None) -> list[tuple[str, int]]:
        """Return (name, sample) for each rejection of these names, or of any."""
        query = "SELECT name, sample FROM rejections"
        if names is None:
            return self.db.execute(query).fetchall()
        return [rejection for name in set(names) for rejection in self.db.execute(f"{query} WHERE name = ?", [name])]

    def add_rejections(self, rejections: Iterable[tuple[str, int]]) -> None:
        """Record, for each (name, sample), that the sample is not of that name."""
        self.db.executemany("INSERT OR IGNORE INTO rejections VALUES (?, ?)", rejections)

    def delete_rejections(self, rejections: Iterable[tuple[str, int]]) -> None:
        """Forget some rejections."""
        self.db.executemany("DELETE FROM rejections WHERE name = ? AND sample = ?", rejections)

    def overrule_rejections(self, identity: int) -> None:
        """Forget the rejections of an identity's name for the samples that now have that name."""
        self.db.execute(
            "DELETE FROM rejections WHERE name = (SELECT name FROM identities WHERE number = ?1)"
            " AND (SELECT identity FROM samples WHERE number = sample) = ?1",
            [identity],
        )

    def has_seen(self, photo_digest: bytes) -> bool:
        """Return whether a photo was added before, and has not changed since."""
        return self.db.execute("SELECT 1 FROM seen_photos WHERE sha256 = ?", [photo_digest]).fetchone() is not None

    def mark_seen(self, photo_digests: Iterable[bytes]) -> None:
        """Remember that some photos have been added."""
        self.db.executemany("INSERT OR IGNORE INTO seen_photos VALUES (?)", [(one,) for one in photo_digests])

    def _insert(self, statement: str, *values: Any) -> int:
        number = self.db.execute(statement, values).lastrowid
        assert number is not None
        return number

    def _row(self, query: str) -> Any:
        """Return a query's first row, which an intact gallery always has."""
        row = self.db.execute(query).fetchone()
        if row is None:
            raise damaged_error(self.path)
        return row

    def _value(self, query: str) -> Any:
        return self._row(query)[0]


def damaged_error(path: Path) -> DamagedGalleryError:
    """Return the error for a file that is no intact gallery."""
    return DamagedGalleryError(f"{path}: not a Samewise gallery, or a truncated or damaged one")


def _new_edition() -> str:
    """Return a random text. A counter would repeat itself once a backup is restored."""
    return secrets.token_hex(8)


def _as_json(numbers: Iterable[int]) -> str:
    return json.dumps([int(number) for number in numbers])
