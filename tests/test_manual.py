"""Every example of the manual runs, on a copy of the files that `samewise demo` writes.

The `sh`, `python` and `js` blocks of a page run in order. Those of the manual run inside the demo's folder, and those
of the README beside it. A `console` block is not run: it needs an installer, a cluster, a GPU or a download.

A `text` block right after one that runs shows what it prints. Each shown line must be printed, though its figures may
differ on another machine. "..." stands for anything that is left out.

A warning fails a page, unless the page names its code, as in <!-- warns: few-false-matches, no-labels -->.
"""

import io
import os
import re
import shlex
import shutil
import subprocess
import warnings
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

import matplotlib
import pytest
from serving import serving
from typer.testing import CliRunner

from samewise.cli.app import app
from samewise.core.diagnostics import SamewiseWarning, collecting

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
DEFAULT_ADDRESS = "http://127.0.0.1:8000/"
EXAMPLE = re.compile(r"^```(python|sh|js)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.DOTALL | re.MULTILINE)


class Reader:
    """Does what a page says, and returns what is printed."""

    def __init__(self, stack, monkeypatch):
        self.stack = stack
        self.monkeypatch = monkeypatch
        self.names = {}
        self.address = None

    def python(self, code):
        with redirect_stdout(io.StringIO()) as printed, warnings.catch_warnings():
            warnings.simplefilter("ignore", SamewiseWarning)  # The page's collector judges these.
            exec(self.for_our_server(code), self.names)
        return printed.getvalue()

    def js(self, code):
        return self.run("node", "--input-type=module", "--eval", self.for_our_server(code))

    def sh(self, code):
        return "".join(self.command(line) for line in code.replace("\\\n", " ").splitlines() if line)

    def command(self, line):
        program, *arguments = shlex.split(line, comments=True)
        if program == "export":
            name = arguments[0].partition("=")[0]
            self.monkeypatch.setenv(name, self.run("bash", "-c", f"{line}\nprintf %s ${name}"))
            return ""
        if program != "samewise":
            return self.run("bash", "-o", "pipefail", "-c", self.for_our_server(line))
        if arguments[0] == "serve":
            arguments = [word for word in arguments if word != "&"]
            tokens = {name: value for name, value in os.environ.items() if re.match("SAMEWISE_.*TOKEN", name)}
            self.address = self.stack.enter_context(
                serving(Path(arguments[1]).absolute(), *arguments[2:], tokens=tokens)
            ).url
            return ""
        if arguments[0] == "train-cnn":
            pytest.importorskip("torch")
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == (2 if "# refused" in line else 0), f"{line}\n{result.output}"
        return result.output

    def for_our_server(self, code):
        """Our server has a free port, since another program may have the default one."""
        if DEFAULT_ADDRESS not in code:
            return code
        assert self.address is not None, "no server has been started"
        return code.replace(DEFAULT_ADDRESS, self.address)

    def run(self, *command):
        if shutil.which(command[0]) is None:
            pytest.skip(f"{command[0]} is not installed")
        done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"NO_PROXY": "127.0.0.1"})
        assert done.returncode == 0, f"{command[-1]}\n{done.stderr}"
        return done.stdout


def without_figures(text):
    """Return a text without its numbers, its white space and the rules of its tables."""
    return re.sub(r"[\s─]", "", re.sub(r"-?\d[\d,.]*(e[-+]?\d+)?", "#", text))


def lines_not_printed(shown, printed):
    parts = re.split(r"\n|\.\.\.", shown)
    return [part for part in parts if without_figures(part) not in without_figures(printed)]


def text_of(page):
    return page.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(text_of(page))], ids=lambda page: str(page.relative_to(ROOT))
)
def test_the_examples_run_and_print_what_is_shown(page, demo_folder, tmp_path, monkeypatch):
    folder = shutil.copytree(demo_folder, tmp_path / demo_folder.name)
    monkeypatch.chdir(tmp_path if page.parent == ROOT else folder)
    matplotlib.use("agg")
    with ExitStack() as stack, collecting() as diagnostics:
        reader = Reader(stack, monkeypatch)
        for language, code, shown in EXAMPLE.findall(text_of(page)):
            printed = getattr(reader, language)(code)
            print(f"{code}\n{printed}")
            assert lines_not_printed(shown, printed) == []
    expected = re.findall(r"[\w-]+", " ".join(re.findall(r"<!-- warns: (.*?) -->", text_of(page))))
    assert {one.code: one.text for one in diagnostics if one.is_warning and one.code not in expected} == {}


def test_output_that_is_shown_but_not_printed_is_noticed():
    assert lines_not_printed("same\nThe score is 1.5 ...", "same\nThe score\nis -12,000.25, and so on") == []
    assert lines_not_printed("different\nThe score is 1.5", "same\nThe score is 1.5") == ["different"]


def test_the_readmes_figures_stand_in_the_manual():
    headlines = text_of(ROOT / "README.md").partition("## How good")[2].partition("## Limits")[0]
    manual = "".join(map(text_of, PAGES[1:]))
    figures = re.findall(r"\d+\.\d+", headlines)
    assert figures
    assert [figure for figure in figures if figure not in manual] == []
