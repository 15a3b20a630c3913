"""The traces by which a model notices that its training data has come back as a test, without holding that data.

Identities' names are kept in a Bloom filter with one hash function. About one in eight of all possible names passes
it, so passing proves nothing of any one person. But if far more of a list's names pass, it holds training identities.

Some training vectors are kept as fingerprints, which are short hashes. They tell nothing else about the vectors.
"""

import hashlib
import math
import re
from collections.abc import Iterable

import numpy as np

from samewise.core.arrays import Bools, Ints
from samewise.core.rows import Rows

BITS_PER_NAME = 8
"""The filter's size. More bits would detect a smaller overlap, but would say more about whether one name is in it."""
SIGNIFICANCE_LEVEL = 1e-4
"""The chance that a list of new identities is taken for one with training identities."""
MAX_SERIAL_NUMBER = 10_000
"""Any data set that numbers its identities may use the numbers up to about this, so they are no sign of an overlap."""
HASH_BYTES = 8
"""A hash is cut to one 64-bit integer."""
MAX_ROWS_CHECKED = 5_000
"""Only so many rows of a test set are hashed. More would notice a smaller overlap, but take longer. It is not tuned."""
ROWS_PER_READ = 256
"""Rows are hashed this many at a time, so that few are in memory at once."""

_NUMBERED_NAME = re.compile(r"\D*(?P<number>[0-9]{1,18})")


def name_filter(names: Iterable[str]) -> Bools | None:
    """Return the Bloom filter of these distinct names, or None if they are all serial numbers."""
    distinctive_names = _without_serial_numbers(names)
    if not distinctive_names:
        return None
    bits = np.zeros(BITS_PER_NAME * len(distinctive_names), bool)
    bits[_bit_positions(distinctive_names, len(bits))] = True
    return bits


def count_known(bits: Bools, names: Iterable[str]) -> int:
    """Estimate how many of these distinct names are among those that made the Bloom filter `bits`.

    A new name passes the filter with probability p, the share of its bits that are set. If k of n names pass, the
    method of moments estimates that (k - p n) / (1 - p) are known. The result is 0 unless a one-sided binomial test
    rejects the hypothesis that all the names are new.
    """
    from scipy.special import bdtrc

    distinctive_names = _without_serial_numbers(names)
    n_names = len(distinctive_names)
    n_passed = np.count_nonzero(bits[_bit_positions(distinctive_names, len(bits))])
    if n_passed == 0:
        return 0
    false_positive_rate = bits.mean()
    p_value = bdtrc(n_passed - 1, n_names, false_positive_rate)  # The chance that at least n_passed new names pass.
    if p_value >= SIGNIFICANCE_LEVEL:
        return 0
    return round((n_passed - false_positive_rate * n_names) / (1 - false_positive_rate))


def fingerprints(rows: Rows, among: Ints | None, most: int) -> Ints:
    """Return the 64-bit hashes of up to `most` evenly spaced rows, chosen from all or from the row numbers `among`.

    A row is hashed as little-endian float32, so that its fingerprint depends on neither its dtype nor the machine.
    """
    if among is None:
        among = np.arange(len(rows))
    chosen = among[:: math.ceil(len(among) / most)]
    digests: list[bytes] = []
    for start in range(0, len(chosen), ROWS_PER_READ):
        chunk = rows[chosen[start : start + ROWS_PER_READ]].astype("<f4")
        digests.extend(_short_hash(row.tobytes()) for row in chunk)
    return np.frombuffer(b"".join(digests), "<i8")


def any_known(rows: Rows, known: Ints | None) -> bool:
    """Return whether any of a sample of the rows has one of the `known` fingerprints."""
    if known is None:
        return False
    sampled_fingerprints = fingerprints(rows, None, MAX_ROWS_CHECKED)
    return bool(np.isin(sampled_fingerprints, known).any())


def _without_serial_numbers(names: Iterable[str]) -> list[str]:
    """Drop the names that two unrelated data sets could share merely by counting, such as "17" or "person17"."""
    all_names = list(names)
    # A large data set counts beyond the usual limit, and may skip some numbers.
    max_serial_number = max(MAX_SERIAL_NUMBER, 2 * len(all_names))

    def is_serial_number(name: str) -> bool:
        match = _NUMBERED_NAME.fullmatch(name)
        return match is not None and int(match["number"]) <= max_serial_number

    return [name for name in all_names if not is_serial_number(name)]


def _bit_positions(names: list[str], n_bits: int) -> Ints:
    """Return the bit of a Bloom filter that each name hashes to, regardless of its case."""
    positions = []
    for name in names:
        digest = _short_hash(name.casefold().encode(errors="backslashreplace"))
        positions.append(int.from_bytes(digest) % n_bits)
    return np.array(positions, np.int64)


def _short_hash(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:HASH_BYTES]
