"""The demo tells the truth, and says each thing once."""

import shlex
import shutil
from collections import Counter

import pytest
from typer.testing import CliRunner

import samewise as sw
from samewise.cli.app import app

pytestmark = pytest.mark.filterwarnings("ignore::samewise.SamewiseWarning")


def test_learning_wins_and_nothing_is_said_twice(demo_folder):
    lines = (demo_folder.parent / "printed.txt").read_text(encoding="utf-8").splitlines()
    assert [line for line in lines if line in ("same", "different")] == ["same", "different"]
    assert [line for line, count in Counter(lines).items() if line and count > 1] == []
    assert lines[-1].split() == ["samewise", "serve", "samewise-demo/letters.gallery"]
    assert "Learning helped" in (demo_folder / "report.html").read_text(encoding="utf-8")


def test_the_commands_that_it_shows_give_its_answers(demo_folder, tmp_path, monkeypatch):
    shutil.copytree(demo_folder, tmp_path / demo_folder.name)
    monkeypatch.chdir(tmp_path)
    lines = (demo_folder.parent / "printed.txt").read_text(encoding="utf-8").splitlines()
    steps = [(line, lines[place + 1]) for place, line in enumerate(lines) if line.startswith("$ samewise")]
    assert len(steps) == 4
    for command, answer in steps:
        result = CliRunner().invoke(app, shlex.split(command)[2:], catch_exceptions=False)
        figures = [word.rstrip(",.") for word in answer.split() if "%" in word]
        assert all(expected in result.stdout for expected in figures or [answer]), (answer, result.output)


def test_its_gallery_is_partly_named_and_has_work_of_every_kind(demo_folder):
    gallery = sw.Gallery(demo_folder / "letters.gallery")
    assert gallery.samples().has_picture.all()
    assert set(gallery.suggest().verdict) == {"match", "doubtful", "unknown"}
