"""A command prints its answer first, and then each warning and note once."""

import io
import warnings
from pathlib import Path

import numpy as np
import pytest
from rich.console import Console
from synthetic import people
from typer.testing import CliRunner

import samewise as sw
from samewise.cli import output, session
from samewise.cli.app import app
from samewise.core.command import track
from samewise.core.diagnostics import note, warn

pytestmark = pytest.mark.filterwarnings("ignore::samewise.SamewiseWarning")

FIRST_WORDS = {
    "fit train.npz --method cosine -o new": "Method cosine",
    "calibrate m new.npz -o new": "Method cosine",
    "evaluate train.npz --method cosine": "With cosine",
    "verify m s0 s0b --vectors twins.npz": "same",
    "compare-sets m 0 1 --vectors new.npz": "different",
    "score m twins.npz --pairs pairs.csv -o scores.csv": "Wrote scores.csv",
    "search m new.npz twins.npz": "Searched",
    "group m new.npz -o groups.csv": "48 samples",
    "enrol more.gallery new.npz --model m": "Enrolled",
    "identify g twins.npz": "Searched",
    "metrics labelled.csv": "The equal error rate",
}


def run(command, status=0):
    result = CliRunner().invoke(app, command.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, identities = people(20, 4)
    np.savez("train.npz", features=X, identities=identities)
    model = sw.fit(X, identities, method="cosine")
    model.save("m")
    X, identities = people(12, 4, seed=1)
    np.savez("new.npz", features=X, identities=identities)
    np.savez("twins.npz", features=X[:1] + np.array([[0.01], [0.02]]), ids=["s0", "s0b"])
    sw.Gallery("g", model).enrol(identities, X)
    Path("pairs.csv").write_text("a,b\ns0,s0b\n")
    scores = "".join(f"{row % 2},{row % 2 + row / 300}\n" for row in range(400))
    Path("labelled.csv").write_text(f"label,score\n{scores}")


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize("command", FIRST_WORDS)
def test_the_answer_comes_first_and_no_line_twice(command):
    result = run(command)
    assert result.stderr
    assert result.output == result.stdout + result.stderr
    assert result.output.startswith(FIRST_WORDS[command])
    sentences = [line for line in result.output.splitlines() if line.strip("─ ")]
    assert len(sentences) == len(set(sentences))


@pytest.mark.usefixtures("files")
def test_a_models_error_rates_come_before_its_notes():
    shown = run("inspect m").output
    assert shown.index("(FNMR)") < shown.index("Trained on")


@pytest.mark.usefixtures("files")
def test_an_evaluation_gives_each_caveat_once_and_json_still_warns():
    command = "evaluate train.npz --method cosine --seen-identities"
    shown = run(command).output
    assert shown.count("do not hold for new") == 1
    assert shown.count("The FMR rests on") == 1
    assert "false matches in" not in shown
    warned = run(f"{command} --json").stderr
    assert "do not hold for new" in warned
    assert "false matches in" in warned


@pytest.mark.usefixtures("files")
def test_the_notes_of_a_failed_command_come_before_its_error():
    *notes, error = run("verify m s0 nobody --vectors twins.npz", status=2).output.splitlines()
    assert error.startswith("Error: ")
    assert notes[0].startswith("twins.npz: 2 vectors")


@pytest.mark.filterwarnings("always")
def test_warnings_precede_notes_and_the_answer_is_not_repeated(capsys):
    with session.command_session():
        note("first", "a note")
        note("second", "in the answer")
        warn("third", "a limit")
        warn("third", "a limit")
        warnings.warn("from another library", stacklevel=1)
        output.print_text("in the answer")
    assert capsys.readouterr() == ("in the answer\n", "Warning: a limit\nWarning: from another library\na note\n")


@pytest.mark.parametrize("ending", [sw.SamewiseError, SystemExit, ZeroDivisionError])
def test_no_ending_loses_a_warning(ending, capsys):
    def work():
        with session.command_session():
            warn("code", "a limit")
            raise ending

    with pytest.raises(ending):
        work()
    assert capsys.readouterr().err == "Warning: a limit\n"


def test_a_note_that_explains_a_wait_is_printed_at_once(capsys):
    with session.command_session():
        note("other", "later")
        note("downloading-weights", "now")
        assert capsys.readouterr().err == "now\n"
    assert capsys.readouterr().err == "later\n"


def test_a_terminal_shows_held_warnings_above_a_progress_bar(monkeypatch):
    screen = io.StringIO()
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(output, "stderr", Console(file=screen, force_terminal=True))
    monkeypatch.setattr(session, "SECONDS_BEFORE_BAR", -1)
    with session.command_session():
        warn("code", "a limit")
        list(track(range(2), "Working"))
        drawn = screen.getvalue()
    assert drawn.index("a limit") < drawn.index("Working")
    assert "a limit" in screen.getvalue().removeprefix(drawn)
