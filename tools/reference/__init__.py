"""Generates the reference pages of the manual from the source. Run `python -m tools.reference` to write them."""

from pathlib import Path

from tools.reference.commands_page import commands_page
from tools.reference.http_page import http_page
from tools.reference.python_page import python_page

FOLDER = Path(__file__).parents[2] / "docs" / "reference"

PAGES = {"commands.md": commands_page, "python.md": python_page, "http.md": http_page}
"""The function that gives the text of each page, by the name of its file."""
