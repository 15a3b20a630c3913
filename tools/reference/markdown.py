"""Blocks of Markdown that GitHub and MkDocs both render in the same way."""

import re
import textwrap
from collections.abc import Iterable, Sequence

WIDTH = 120
NOTICE = "<!-- This page is generated. Change the source, and then run `python -m tools.reference`. -->"

CODE_SPAN = re.compile(r"(`[^`]+`)")
SPECIAL_CHARACTER = re.compile(r"[\\*\[\]]|(?<!\w)_")

SPACE_BEFORE_MARKER = re.compile(r" (?=(?:[-+>#=]+|\d+[.)]) )")
"""A space at which no line may break, because the next word would start a list, a quotation or a heading."""

GLUE = "\0"


def page(blocks: Iterable[str]) -> str:
    """Return the text of a generated page."""
    return "\n\n".join([NOTICE, *blocks]) + "\n"


def escape(text: str) -> str:
    """Return plain text as one line of Markdown. Whatever stands in backticks stays code."""
    parts = []
    for part in CODE_SPAN.split(" ".join(text.split())):
        if not CODE_SPAN.fullmatch(part):
            part = SPECIAL_CHARACTER.sub(r"\\\g<0>", part).replace("<", "&lt;")
        parts.append(part)
    return "".join(parts)


def wrap(text: str, first_indent: str = "", indent: str = "") -> str:
    """Break a line of Markdown into lines of the manual's width."""
    wrapped = textwrap.fill(
        SPACE_BEFORE_MARKER.sub(GLUE, text),
        WIDTH,
        initial_indent=first_indent,
        subsequent_indent=indent,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return wrapped.replace(GLUE, " ")


def paragraphs(text: str) -> list[str]:
    """Return the paragraphs of a plain text as Markdown."""
    return [wrap(escape(paragraph)) for paragraph in text.split("\n\n") if paragraph.strip()]


def bullet(text: str, depth: int = 0) -> str:
    """Return one item of a list. MkDocs needs four spaces for each level of nesting."""
    indent = "    " * depth
    return wrap(text, f"{indent}- ", f"{indent}  ")


def code_block(code: str, language: str) -> str:
    """Return a fenced block of code."""
    return f"```{language}\n{code}\n```"


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Return a table whose cells are Markdown already."""
    lines = [_table_row(headings), "|" + "---|" * len(headings)]
    lines += [_table_row(row) for row in rows]
    return "\n".join(lines)


def _table_row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "&#124;") for cell in cells) + " |"


def anchor(heading: str) -> str:
    """Return the id that a heading gets."""
    return re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-")


def link(heading: str, text: str | None = None) -> str:
    """Return a link to a heading of the same page. By default, the link shows that heading."""
    return f"[{text or heading}](#{anchor(heading)})"


def first_sentence(text: str) -> str:
    """Return the first sentence of a plain text as Markdown, for a table of contents."""
    first_paragraph = text.partition("\n\n")[0]
    return re.split(r"(?<=\.) (?=[A-Z])", escape(first_paragraph))[0]
