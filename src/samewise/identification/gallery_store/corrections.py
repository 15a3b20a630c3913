"""The corrections that a person makes to a gallery, and the history by which they are undone.

The history and the rejections refer to identities by their names, because an identity disappears with its last sample.
Undoing brings it back, and its rejections hold again whenever its name returns.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from difflib import get_close_matches

from samewise.core.diagnostics import note
from samewise.core.errors import ChangedMeanwhileError, NameTakenError, NoSuchNameError, SamewiseError
from samewise.core.placeholders import are_placeholders
from samewise.core.texts import listed
from samewise.identification.gallery_store.records import UNNAMED
from samewise.identification.gallery_store.tables import Transaction

MAX_HISTORY = 1_000
"""So many corrections can be undone. The oldest are forgotten, which bounds the size of the file."""


@dataclass(frozen=True)
class _Undo:
    """What takes one correction back.

    Attributes
    ----------
    description : str
        What the correction was.
    moves : list of (int, str or None, str or None)
        Each sample that it moved, with the name that the sample had, and the name that it got.
    lost_rejections, new_rejections : list of (str, int)
        The names and samples of the rejections that it deleted, and of those that it added.
    renamed : (str, str) or None
        The old name and the new one.
    """

    description: str
    moves: list[tuple[int, str | None, str | None]] = field(default_factory=list)
    lost_rejections: list[tuple[str, int]] = field(default_factory=list)
    new_rejections: list[tuple[str, int]] = field(default_factory=list)
    renamed: tuple[str, str] | None = None


def required_identity(file: Transaction, name: str) -> int:
    """Return the number of an identity, or raise an error that suggests the nearest name."""
    identity = file.find_identity(name)
    if identity is not None:
        return identity
    message = f'{file.path}: no one is enrolled as "{name}"'
    nearest_names = get_close_matches(name, file.names().values(), n=1)
    if nearest_names:
        message += f' (the nearest is "{nearest_names[0]}")'
    raise NoSuchNameError(message)


def assign(file: Transaction, numbers: Sequence[int], name: str | None, rejected: Sequence[int] = ()) -> None:
    """Give samples a name, which overrules any rejection of it, or take their names off. Reject it for some others."""
    if name is None:
        with _one_step(file, f"taking the name off {_counted(numbers)}", numbers, []):
            file.move(numbers, UNNAMED)
        return
    if file.find_identity(name) is None:
        _check_real_name(name)
    identity = file.identity_for(name)
    name = _name_of(file, identity)
    with _one_step(file, f'naming {_counted(numbers)} "{name}"', [*numbers, *rejected], [name]):
        _reject(file, rejected, identity)
        file.move(numbers, identity)


def check_unnamed(file: Transaction, numbers: Sequence[int]) -> None:
    """Refuse samples of which any has a name."""
    names = file.names(file.owners(numbers).values())
    if names:
        raise ChangedMeanwhileError(f"{file.path}: some of these have been named {listed([*names.values()])} already")


def reject(file: Transaction, numbers: Sequence[int], names: Sequence[str]) -> None:
    """Record that samples are of none of these identities. Any that have one of those names lose it."""
    identities = [required_identity(file, name) for name in names]
    names = [_name_of(file, identity) for identity in identities]
    with _one_step(file, f"rejecting {listed(names)} for {_counted(numbers)}", numbers, names):
        for identity in identities:
            _reject(file, numbers, identity)


def merge(file: Transaction, name: str, into: str) -> None:
    """Make one identity part of another. What was rejected for the first is then rejected for the second."""
    source = required_identity(file, name)
    target = required_identity(file, into)
    if source == target:
        raise SamewiseError(f'"{name}" cannot be merged with itself')
    name = _name_of(file, source)
    into = _name_of(file, target)
    numbers = file.numbers_of(source)
    with _one_step(file, f'merging "{name}" into "{into}"', numbers, [name, into]):
        file.move(numbers, target)
        _pass_on_rejections(file, name, into)


def rename(file: Transaction, name: str, new_name: str) -> None:
    """Give an identity a name that no other has."""
    identity = required_identity(file, name)
    if file.find_identity(new_name) is not None:
        raise NameTakenError(
            f'{file.path}: someone is called "{new_name}" already; if they are one identity, merge them'
        )
    _check_real_name(new_name)
    name = _name_of(file, identity)
    with _one_step(file, f'renaming "{name}" to "{new_name}"', [], [name, new_name], renamed=(name, new_name)):
        file.set_name(identity, new_name)
        _pass_on_rejections(file, name, new_name)


def latest_description(file: Transaction) -> str | None:
    """Return what `undo` would take back, or None if there is nothing."""
    query = "SELECT json_extract(undo, '$.description') FROM history ORDER BY number DESC LIMIT 1"
    latest = file.db.execute(query).fetchone()
    return None if latest is None else latest[0]


def undo(file: Transaction, expected: str | None) -> str:
    """Take back the latest correction, and return what it was."""
    latest = file.db.execute("SELECT number, undo FROM history ORDER BY number DESC LIMIT 1").fetchone()
    if latest is None:
        raise SamewiseError(f"{file.path}: there is nothing to undo")
    step = _Undo(**json.loads(latest[1]))
    if expected not in (None, step.description):
        raise ChangedMeanwhileError(f"{file.path}: the latest correction is now {step.description}; nothing was undone")
    file.db.execute("DELETE FROM history WHERE number = ?", [latest[0]])

    # The samples of a photo that has changed since may be gone.
    present = file.existing([number for number, *_ in step.moves] + [number for _, number in step.lost_rejections])
    name_of = file.names(present.values())
    involved = set(present.values())
    if step.renamed is not None:
        former_name, present_name = step.renamed
        identity = required_identity(file, present_name)
        file.set_name(identity, former_name)
        involved.add(identity)
    numbers_by_name: dict[str | None, list[int]] = {}
    for number, old_name, new_name in step.moves:
        # An enrolment is no step of the history, so a sample that was enrolled since stays where it is.
        if number in present and name_of.get(present[number]) == new_name:
            numbers_by_name.setdefault(old_name, []).append(number)
    for name, numbers in numbers_by_name.items():
        identity = UNNAMED if name is None else file.identity_for(name)
        file.move(numbers, identity)
        involved.add(identity)
    file.delete_rejections(step.new_rejections)
    file.add_rejections((name, sample) for name, sample in step.lost_rejections if sample in present)
    _settle(file, involved)
    return step.description


def forget_history(file: Transaction) -> None:
    """Delete the whole history, and the rejections of former names. They may name something that has been erased."""
    file.db.execute("DELETE FROM history")
    file.db.execute("DELETE FROM rejections WHERE name NOT IN (SELECT name FROM identities)")


def forget_history_if_names_return(file: Transaction, names: Iterable[str]) -> None:
    """Delete the history if someone is about to be enrolled under a former name. Undoing would mix the two up."""
    former_names: set[str | None] = set()
    for (record,) in file.db.execute("SELECT undo FROM history"):
        step = _Undo(**json.loads(record))
        former_names.update(name for _, name, _ in step.moves)
        former_names.update(step.renamed or ())
    if any(name in former_names and file.find_identity(name) is None for name in set(names)):
        file.db.execute("DELETE FROM history")
        note("history-forgotten", "A former name is in use again, so the earlier corrections can no longer be undone.")


@contextmanager
def _one_step(
    file: Transaction,
    description: str,
    numbers: Sequence[int],
    names: Sequence[str],
    renamed: tuple[str, str] | None = None,
) -> Iterator[None]:
    """Record a block as one step of the history. It may move these samples, and change these names' rejections."""
    owners = file.owners(numbers)
    name_of = file.names(owners.values())
    rejections_before = set(file.rejections(names))
    yield
    _settle(file, {*owners.values(), *(file.find_identity(name) or UNNAMED for name in names)})
    rejections_after = set(file.rejections(names))
    new_owners = file.owners(numbers)
    name_of |= file.names(new_owners.values())
    moved = [number for number in owners if new_owners[number] != owners[number]]
    moves = [(number, name_of.get(owners[number]), name_of.get(new_owners[number])) for number in moved]
    lost = sorted(rejections_before - rejections_after)
    _record(file, _Undo(description, moves, lost, sorted(rejections_after - rejections_before), renamed))


def _settle(file: Transaction, identities: set[int]) -> None:
    """Tidy the identities that a correction touched, and tell other readers of them."""
    for identity in identities:
        file.overrule_rejections(identity)
    file.drop_if_empty(identities)
    file.log_change(identities)


def _reject(file: Transaction, numbers: Sequence[int], identity: int) -> None:
    file.move([number for number, owner in file.owners(numbers).items() if owner == identity], UNNAMED)
    name = _name_of(file, identity)
    file.add_rejections((name, number) for number in numbers)


def _pass_on_rejections(file: Transaction, name: str, heir: str) -> None:
    rejections = file.rejections([name])
    file.delete_rejections(rejections)
    file.add_rejections((heir, sample) for _, sample in rejections)


def _name_of(file: Transaction, identity: int) -> str:
    """Return a name as the file spells it, which for a file of an earlier release may not be as the caller does."""
    return file.names([identity])[identity]


def _counted(numbers: Sequence[int]) -> str:
    return "1 sample" if len(numbers) == 1 else f"{len(numbers):,} samples"


def _record(file: Transaction, step: _Undo) -> None:
    number = file.db.execute("INSERT INTO history VALUES (NULL, ?)", [json.dumps(asdict(step))]).lastrowid
    file.db.execute("DELETE FROM history WHERE number <= ? - ?", [number, MAX_HISTORY])


def _check_real_name(name: str) -> None:
    if are_placeholders([name])[0]:
        raise SamewiseError(f'the name "{name}" means "no label"; give a real name')
