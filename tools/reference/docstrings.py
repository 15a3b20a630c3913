"""Reading docstrings in NumPy's format."""

import inspect
import re
import textwrap
from dataclasses import dataclass
from types import UnionType
from typing import Any, get_args

SECTION_HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)


@dataclass(frozen=True)
class Docstring:
    """A docstring in parts: the text before its first section, and the text of each section by its title."""

    description: str
    sections: dict[str, str]


@dataclass(frozen=True)
class Entry:
    """One entry of a section such as Parameters. Its head stands before the colon, and its kind after it."""

    head: str
    kind: str
    description: str


def docstring_of(value: Any) -> Docstring:
    """Return the docstring of a function, a class or a property."""
    text = inspect.getdoc(value)
    if not text:
        raise LookupError(f"{value!r} is public, so it needs a docstring")
    description, *parts = SECTION_HEADING.split(text)
    sections = {title: body.strip("\n") for title, body in zip(parts[::2], parts[1::2], strict=True)}
    return Docstring(description.strip(), sections)


def entries_of(section: str) -> list[Entry]:
    """Return the entries of a section. Each starts with a line that is not indented."""
    entries = []
    for text in re.split(r"\n(?=\S)", section):
        if text:
            first_line, _, description = text.partition("\n")
            head, _, kind = first_line.partition(" : ")
            entries.append(Entry(head, kind, textwrap.dedent(description).strip()))
    return entries


def attribute_entry(kind: type, name: str) -> Entry:
    """Return what describes an attribute: its docstring if it is a property, and else its entry under Attributes."""
    member = inspect.getattr_static(kind, name, None)
    if isinstance(member, property):
        return Entry(name, _type_of_property(member), docstring_of(member).description)
    for base in kind.__mro__:
        if base.__module__.startswith("samewise."):
            for entry in entries_of(docstring_of(base).sections.get("Attributes", "")):
                if name in entry.head.split(", "):
                    return entry
    raise LookupError(f"{kind.__name__}.{name} is public, so the docstring of its class must list it under Attributes")


def _type_of_property(member: property) -> str:
    """Return a property's type, such as "float or None". It is empty for a generic type, whose text could vary."""
    annotation = inspect.signature(member.fget).return_annotation
    choices = get_args(annotation) if isinstance(annotation, UnionType) else (annotation,)
    if not all(type(choice) is type for choice in choices):
        return ""
    return " or ".join(choice.__name__.replace("NoneType", "None") for choice in choices)
