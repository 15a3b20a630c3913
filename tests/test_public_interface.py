"""What the reference shows keeps working: the names in tools/reference/public.py, and the commands with their flags.

public_interface.txt pins them. After a deliberate change, write it anew with `python -m tests.test_public_interface`.
If a name, an argument or a flag goes, CHANGELOG.md must give the upgrade step.
"""

import dataclasses
import inspect
from pathlib import Path

import numpy as np
import pytest
import typer

from samewise.cli.app import app
from samewise.learners.methods import METHODS
from tools.reference import public

PINNED = Path(__file__).with_name("public_interface.txt")


def class_lines(name, kind):
    if kind in public.CONSTRUCTED and inspect.isfunction(kind.__init__):
        yield f"{name}{public.signature_of(kind)}"
    yield " ".join([f"{name}:", *sorted(public.members_of(kind))])
    owner = "<estimator>" if kind in public.ESTIMATORS else name
    for method in public.methods_of(kind):
        if not public.is_from_scikit_learn(kind, method):
            yield f"{owner}.{method}{public.signature_of(getattr(kind, method))}"


def command_lines():
    yield f"--method: {' '.join(sorted(METHODS))}"
    for name, command in typer.main.get_command(app).commands.items():
        arguments = [one.metavar for one in command.params if one.param_type_name == "argument"]
        flags = sorted(flag for one in command.params if one.param_type_name == "option" for flag in one.opts)
        yield " ".join(["samewise", name, *arguments, *flags])


def interface():
    lines = set(command_lines())
    exported = public.exported()
    for name, value in exported.items():
        if inspect.isclass(value):
            lines.update(class_lines(name, value))
        else:
            lines.add(f"{name}{public.signature_of(value)}")
    for kind in public.MEMBERS:
        if kind not in exported.values():
            lines.update(class_lines(f"<{kind.__name__}>", kind))
    return sorted(lines)


def names_on(kind):
    """Some attributes are set only on an object, so an estimator is fitted and an exception is made."""
    if kind in public.ESTIMATORS:
        rng = np.random.default_rng(0)
        identities = np.repeat(np.arange(12), 4)
        X = rng.normal(size=(12, 4))[identities] + 0.3 * rng.normal(size=(48, 4))
        return dir(kind().fit(X, identities))
    if issubclass(kind, Exception):
        return dir(kind("message"))
    if dataclasses.is_dataclass(kind):
        return dir(kind) + [field.name for field in dataclasses.fields(kind)]
    return dir(kind)


def test_the_public_interface_is_the_pinned_one():
    assert interface() == PINNED.read_text(encoding="utf-8").splitlines()


@pytest.mark.filterwarnings("ignore::samewise.SamewiseWarning")
@pytest.mark.parametrize("kind", public.MEMBERS, ids=lambda kind: kind.__name__)
def test_each_public_member_exists(kind):
    assert set(public.members_of(kind)) - set(names_on(kind)) == set()


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in interface()), encoding="utf-8", newline="\n")
