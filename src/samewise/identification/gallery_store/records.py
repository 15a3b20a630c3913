"""A stored sample: its fields, the bytes of its vector, and the checksum that guards them.

SQLite notices damage to its own structure, but not to the values in it. So every sample carries a checksum.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from zlib import crc32

import numpy as np

from samewise.core.arrays import Floats, Ints

FLOAT32 = np.dtype("<f4")
FLOAT64 = np.dtype("<f8")

UNNAMED = 0
"""The identity number of a sample that has no name. Real identities are numbered from 1."""


@dataclass(frozen=True)
class NewSample:
    """A sample that is about to be stored. The source is its photo, and the box is its place in that photo."""

    vector: Floats
    id: str | None = None
    source: str | None = None
    box: str | None = None
    session: str | None = None
    picture: bytes | None = None
    source_picture: bytes | None = None

    @property
    def facts(self) -> tuple[str | None, ...]:
        """The texts that are stored beside the vector, in the order of their columns."""
        return self.id, self.source, self.box, self.session

    @property
    def blob(self) -> bytes:
        """The vector as it is stored."""
        return self.vector.astype(self.vector.dtype.newbyteorder("<"), copy=False).tobytes()

    def possible_blobs(self) -> list[bytes]:
        """Return the bytes as which this very vector may be stored: as float32 if that is exact, and as float64."""
        with np.errstate(over="ignore"):
            single = self.vector.astype(FLOAT32)
            double = self.vector.astype(FLOAT64)
        if np.array_equal(single, double, equal_nan=True):
            return [single.tobytes(), double.tobytes()]
        return [double.tobytes()]


@dataclass(frozen=True, eq=False)
class StoredSamples:
    """Some samples as they were read, in ascending order of their numbers. Each attribute has one entry for each."""

    numbers: Ints
    identities: Ints
    features: Floats
    ids: Sequence[str | None]
    sources: Sequence[str | None]
    boxes: Sequence[str | None]
    sessions: Sequence[str | None]

    def __len__(self) -> int:
        return len(self.numbers)

    def chosen(self, rows: Ints) -> "StoredSamples":
        """Return the samples at some places."""
        texts = ([column[row] for row in rows] for column in (self.ids, self.sources, self.boxes, self.sessions))
        return StoredSamples(self.numbers[rows], self.identities[rows], self.features[rows], *texts)


COLUMNS = "number, identity, id, source, box, session, vector, checksum"
"""What `decode_samples` takes."""


def checksum(blob: bytes, facts: Sequence[str | None], identity: int) -> int:
    """Return the CRC-32 of a vector followed by its texts, plus its identity's number.

    As a sum, it can follow a change of identity without the vector being read.
    """
    return crc32("".join(filter(None, facts)).encode(), crc32(blob)) + identity


def decode_samples(records: list[Any], width: int) -> StoredSamples | None:
    """Return the samples of some rows of `COLUMNS`, or None if any of them is damaged."""
    try:
        is_intact = all(checksum(record[6], record[2:6], record[1]) == record[7] for record in records)
    except TypeError:  # SQLite lets a cell hold any type, whatever its column's is.
        return None
    numbers, identities, ids, sources, boxes, sessions, blobs, _ = zip(*records, strict=True) if records else [()] * 8
    features = _decode_blobs(blobs, width)
    if not is_intact or features is None:
        return None
    numbers_array = np.array(numbers, np.int64)
    return StoredSamples(numbers_array, np.array(identities, np.int64), features, ids, sources, boxes, sessions)


def _decode_blobs(blobs: Sequence[bytes], width: int) -> Floats | None:
    """Return the (n, width) vectors, which are float64 if any is stored so. Return None if a size is wrong."""
    if not blobs:
        return np.empty((0, width), FLOAT32)
    dtype_of_size = {dtype.itemsize * width: dtype for dtype in (FLOAT32, FLOAT64)}
    sizes = set(map(len, blobs))
    if not sizes <= dtype_of_size.keys():
        return None
    if len(sizes) > 1:
        vectors = (np.frombuffer(blob, dtype_of_size[len(blob)]) for blob in blobs)
        blobs = [vector.astype(FLOAT64).tobytes() for vector in vectors]
    return np.frombuffer(b"".join(blobs), dtype_of_size[max(sizes)]).reshape(-1, width)
