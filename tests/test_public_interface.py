"""What the manual shows keeps working: the names in docs/api.md, and the commands with their flags.

public_interface.txt pins them. After a deliberate change, write it anew with `python tests/test_public_interface.py`.
If a name, an argument or a flag goes, CHANGELOG.md must give the upgrade step.
"""

import dataclasses
import inspect
import re
from pathlib import Path

import typer

import samewise as sw
from samewise.cli.app import app
from samewise.core.pairs import PairList
from samewise.identification.grouping import Grouping
from samewise.identification.search import Matches
from samewise.identification.search_rates import SearchRates
from samewise.learners.methods import METHODS
from samewise.metrics.rates import OperatingPoint, Rate
from samewise.photos.embedding import Embedded, Face, Skipped
from samewise.verification import results
from samewise.verification.fit import Fitted
from samewise.verification.untrained import Verdict

PINNED = Path(__file__).with_name("public_interface.txt")
DOCS = PINNED.parents[1] / "docs"
MODULES = (sw, sw.metrics, sw.plots)
RETURNED = [PairList, Embedded, Face, Skipped, Verdict, Matches, SearchRates, Grouping, Fitted, OperatingPoint, Rate]
RETURNED += [results.Result, results.GroupRates, results.Comparison, results.Mistake, results.Suspect]


def words_in_code(*pages):
    text = "".join((DOCS / page).read_text(encoding="utf-8") for page in pages)
    return set(re.findall(r"\w+", " ".join(re.findall(r"`+([^`]+)`+", text))))


SHOWN = words_in_code("reference/python.md")
SHOWN_FOR_SEARCH = words_in_code("reference/galleries.md")


def signature(name, function):
    """The call with its defaults, without annotations and without the arguments that are internal."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self" and (name != "samewise.Vectors" or parameter.name in SHOWN)
    ]
    return f"{name}{inspect.Signature(parameters)}"


def class_lines(name, kind):
    is_estimator = hasattr(kind, "fit")
    if (is_estimator or kind in (sw.Vectors, sw.Gallery)) and inspect.isfunction(kind.__init__):
        yield signature(name, kind.__init__)
    members = {member for base in kind.__mro__ if base.__module__.startswith("samewise") for member in vars(base)}
    if dataclasses.is_dataclass(kind):
        members |= {field.name for field in dataclasses.fields(kind) if field.repr}
    members &= SHOWN_FOR_SEARCH if kind is SearchRates else SHOWN
    yield f"{name}: {' '.join(sorted(members))}".rstrip()
    for member in members:
        method = getattr(kind, member, None)
        if inspect.isfunction(method):
            yield signature(f"{'<estimator>' if is_estimator else name}.{member}", method)


def command_lines():
    yield f"--method: {' '.join(sorted(METHODS))}"
    for name, command in typer.main.get_command(app).commands.items():
        arguments = [one.metavar for one in command.params if one.param_type_name == "argument"]
        flags = sorted(flag for one in command.params if one.param_type_name == "option" for flag in one.opts)
        yield " ".join(["samewise", name, *arguments, *flags])


def interface():
    lines = set(command_lines())
    for module in MODULES:
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.isclass(value):
                lines.update(class_lines(f"{module.__name__}.{name}", value))
            elif not inspect.ismodule(value):
                lines.add(signature(f"{module.__name__}.{name}", value))
    for kind in RETURNED:
        lines.update(class_lines(f"<{kind.__name__}>", kind))
    return sorted(lines)


def test_the_public_interface_is_the_pinned_one():
    assert interface() == PINNED.read_text(encoding="utf-8").splitlines()


def test_the_reference_names_everything_public():
    assert [name for module in MODULES for name in module.__all__ if name not in SHOWN] == []


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in interface()), encoding="utf-8")
