"""The generated pages of the manual say what the source says, and their links lead somewhere."""

import os
import re
import subprocess
import sys

import pytest

import samewise as sw
from tools.reference import FOLDER, PAGES, markdown, public
from tools.reference.docstrings import attribute_entry


def committed(name):
    return (FOLDER / name).read_text(encoding="utf-8")


def headings(name):
    without_code = re.sub(r"^```.*?^```", "", committed(name), flags=re.DOTALL | re.MULTILINE)
    return re.findall(r"^#+ (.*)", without_code, re.MULTILINE)


@pytest.mark.parametrize("name", PAGES)
def test_the_page_is_up_to_date(name):
    advice = f"docs/reference/{name} differs from the source. Write it anew with: python -m tools.reference"
    assert committed(name).splitlines() == PAGES[name]().splitlines(), advice


def test_the_pages_do_not_depend_on_the_terminal_or_the_order_of_sets(tmp_path):
    script = "from tools.reference import PAGES; print(ascii([generate() for generate in PAGES.values()]))"
    settings = {"COLUMNS": "40", "FORCE_COLOR": "1", "LC_ALL": "C", "PYTHONHASHSEED": "1"}
    environment = os.environ | settings | {"PYTHONPATH": str(FOLDER.parents[1])}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment, text=True)
    assert printed.strip() == ascii([generate() for generate in PAGES.values()])


@pytest.mark.parametrize("name", PAGES)
def test_each_link_within_the_page_leads_to_one_heading(name):
    anchors = [markdown.anchor(heading) for heading in headings(name)]
    assert [anchor for anchor in anchors if anchors.count(anchor) > 1] == []
    assert set(re.findall(r"\]\(#(.*?)\)", committed(name))) - set(anchors) == set()


def test_everything_public_has_a_section():
    exported = public.exported()
    names = [name.removeprefix("samewise.") for name in exported]
    names += [kind.__name__ for kind in public.MEMBERS if kind not in exported.values()]
    shown = headings("python.md")
    assert [name for name in names if f"`{name}`" not in shown] == []


def test_a_public_attribute_without_a_description_is_refused():
    with pytest.raises(LookupError, match=r"Model\.colour"):
        attribute_entry(sw.Model, "colour")


def test_a_formula_is_not_read_as_markup():
    assert markdown.escape("a * b < c[0], as `*args` is") == r"a \* b &lt; c\[0\], as `*args` is"
    assert "\n- " not in markdown.wrap("x" * markdown.WIDTH + " - y")
