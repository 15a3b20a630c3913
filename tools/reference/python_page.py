"""The page on the Python interface, from the signatures and the docstrings of everything that is public."""

import inspect
import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import samewise as sw
from tools.reference import markdown, public
from tools.reference.docstrings import Docstring, Entry, attribute_entry, docstring_of, entries_of

INTRODUCTION = """\
This page describes every public name of the Python package. The public interface is this page and
[the command line](commands.md). Everything else may change, including the modules below `samewise` and any attribute
that is not listed here.

[Conventions](conventions.md) says which forms the inputs may take, and how errors and warnings reach you.
[The glossary](glossary.md) explains terms such as false match rate (FMR), false non-match rate (FNMR) and equal error
rate (EER). The signatures assume `import samewise as sw`."""

SECTIONS = {
    "Fitting and using a model": "fit fit_for_report calibrate load Model SetComparison Fitted",
    "Measuring error rates": "evaluate evaluate_scores Evaluation Result Comparison GroupRates Mistake Suspect",
    "Searching and grouping": "search Matches SearchRates group Grouping",
    "Galleries": "Gallery GalleryStatus Added Refit",
    "Photos": "embed Embedded Face Skipped verify Verdict",
    "Files": "read_vectors write_vectors Vectors read_pairs PairList write_report export_onnx",
    "Large data": "resources Statistics",
}
"""The names in the first sections. The later ones hold all the estimators, metrics, plots and errors."""

ESTIMATORS_INTRODUCTION = """\
Each method of learning is a scikit-learn estimator. An estimator learns to score pairs, but it sets no threshold. For
a model with a threshold, pass the estimator to [`fit`](#fit) as its `method`. [The methods](../background/methods.md)
and [the classic learners](../background/classic-learners.md) explain how they work."""

SHARED_MEMBERS = "Methods and attributes of estimators"

LONGEST_SIGNATURE = 88
"""A longer signature would need scrolling in the manual's theme, so it is broken into lines."""

FULL_NAMES = {value: name for name, value in public.exported().items()}


def _name_of(value: Any) -> str:
    """Return what the page calls a function or a class, such as "fit", "metrics.eer" or "Matches"."""
    return FULL_NAMES.get(value, value.__name__).removeprefix("samewise.")


CLASS_HEADINGS = {kind.__name__: f"`{_name_of(kind)}`" for kind in public.MEMBERS}


def python_page() -> str:
    """Return the text of python.md."""
    values = {_name_of(value): value for value in [*FULL_NAMES, *public.MEMBERS]}
    sections = {title: [values[name] for name in names.split()] for title, names in SECTIONS.items()}
    sections["Estimators"] = public.ESTIMATORS
    sections["Metrics"] = [getattr(sw.metrics, name) for name in sw.metrics.__all__]
    sections["Plots"] = [getattr(sw.plots, name) for name in sw.plots.__all__]
    sections["Errors and warnings"] = [kind for kind in public.MEMBERS if issubclass(kind, Exception)]

    overview = [
        (markdown.link(title), ", ".join(markdown.link(f"`{_name_of(value)}`") for value in members))
        for title, members in sections.items()
    ]
    blocks = ["# Python API", INTRODUCTION, markdown.table(["Section", "Names"], overview)]
    for title, members in sections.items():
        blocks.append(f"## {title}")
        if title == "Estimators":
            blocks += _estimators_section()
        else:
            for value in members:
                blocks += _class_section(value) if inspect.isclass(value) else _function_section(value)
    return markdown.page(blocks)


# Functions and classes


def _function_section(function: Any) -> Iterator[str]:
    name = _name_of(function)
    yield f"### `{name}`"
    yield _signature_block(f"sw.{name}", function)
    yield from _docstring_blocks(docstring_of(function))


def _class_section(kind: type) -> Iterator[str]:
    methods = public.methods_of(kind)
    yield from _class_description(kind, [name for name in public.members_of(kind) if name not in methods])
    for name in methods:
        # Without the first word, `Gallery.status` would have the same anchor as `GalleryStatus`.
        yield f"#### Method `{_name_of(kind)}.{name}`"
        receiver = _variable_for(kind)
        if isinstance(inspect.getattr_static(kind, name), classmethod | staticmethod):
            receiver = f"sw.{_name_of(kind)}"
        yield _signature_block(f"{receiver}.{name}", getattr(kind, name))
        yield from _docstring_blocks(docstring_of(getattr(kind, name)))


def _class_description(kind: type, attributes: list[str]) -> Iterator[str]:
    yield f"### `{_name_of(kind)}`"
    if kind in public.CONSTRUCTED:
        yield _signature_block(f"sw.{_name_of(kind)}", kind)
    elif kind not in FULL_NAMES:
        yield "*Samewise makes objects of this class for you. The class is not imported from `samewise`.*"
    elif issubclass(kind, Exception):
        yield _with_links(f"*A subclass of `{kind.__base__.__name__}`.*")
    yield from _docstring_blocks(docstring_of(kind), _attribute_entries(kind, attributes))


def _attribute_entries(kind: type, names: list[str]) -> list[Entry]:
    """Return the entries of some attributes. Attributes that share an entry in the docstring share one here too."""
    entries = dict.fromkeys(attribute_entry(kind, name) for name in names)
    return [replace(entry, head=", ".join(one for one in entry.head.split(", ") if one in names)) for entry in entries]


def _variable_for(kind: type) -> str:
    """Return what a signature calls an object of a class, such as pair_list for a PairList."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", kind.__name__).lower()


def _signature_block(name: str, function: Any) -> str:
    # A dataclass shows the default of a field that has a factory as <factory>.
    call = name + str(public.signature_of(function)).replace("<factory>", "...")
    if len(call) > LONGEST_SIGNATURE:
        parameters = call.removeprefix(f"{name}(").removesuffix(")")
        lines = textwrap.wrap(parameters, LONGEST_SIGNATURE - 4, break_on_hyphens=False)
        call = "\n    ".join([f"{name}(", *lines]) + "\n)"
    # tests/test_manual.py runs every block that is marked `python`, and a signature cannot run.
    return markdown.code_block(call, "py")


# Estimators


def _estimators_section() -> Iterator[str]:
    owners: dict[str, list[type]] = {}
    for kind in public.ESTIMATORS:
        for member in public.members_of(kind):
            owners.setdefault(member, []).append(kind)
    common = [member for member, kinds in owners.items() if kinds == public.ESTIMATORS]

    yield ESTIMATORS_INTRODUCTION
    yield markdown.wrap(
        f"The members of the estimators are {markdown.link(SHARED_MEMBERS, 'described once, below')}. "
        f"Every estimator has {_member_links(common)}."
    )
    for kind in public.ESTIMATORS:
        # An attribute stands with an estimator only if that estimator's own docstring has something to say on it.
        described = [entry.head for entry in entries_of(docstring_of(kind).sections.get("Attributes", ""))]
        yield from _class_description(kind, [name for name in public.members_of(kind) if name in described])
        further = [name for name in public.members_of(kind) if name not in common + described]
        if further:
            yield markdown.wrap(f"Besides the members of every estimator, it has {_member_links(further)}.")

    yield f"## {SHARED_MEMBERS}"
    for member, kinds in owners.items():
        yield from _estimator_member_section(member, kinds)


def _estimator_member_section(member: str, owners: list[type]) -> Iterator[str]:
    yield f"### `estimator.{member}`"
    yield markdown.wrap(f"*Available on {_describe_owners(owners)}.*")
    if member not in public.methods_of(owners[0]):
        yield from _text_blocks(attribute_entry(owners[0], member).description)
    elif public.is_from_scikit_learn(owners[0], member):
        yield "This method is inherited from scikit-learn, and works as it does there."
    else:
        # A few estimators override a method, and word its docstring for themselves. The usual wording stands here.
        methods = [getattr(kind, member) for kind in owners]
        n_uses = Counter(inspect.getdoc(method) for method in methods)
        method = max(methods, key=lambda method: n_uses[inspect.getdoc(method)])
        yield _signature_block(f"estimator.{member}", method)
        yield from _docstring_blocks(docstring_of(method))


def _describe_owners(owners: list[type]) -> str:
    others = [kind for kind in public.ESTIMATORS if kind not in owners]
    if not others:
        return "every estimator"
    if len(others) < len(owners):
        return "every estimator except " + _enumeration(markdown.link(f"`{kind.__name__}`") for kind in others)
    return _enumeration(markdown.link(f"`{kind.__name__}`") for kind in owners)


def _member_links(members: list[str]) -> str:
    return _enumeration(markdown.link(f"estimator.{member}", f"`{member}`") for member in members)


def _enumeration(items: Iterable[str]) -> str:
    *others, last = items
    if not others:
        return last
    return f"{', '.join(others)} and {last}"


# Docstrings


def _docstring_blocks(docstring: Docstring, attributes: Iterable[Entry] = ()) -> Iterator[str]:
    """Render a docstring. The given attributes replace its own section on them, which also lists internal ones."""
    yield from _text_blocks(docstring.description)
    sections = {title: text for title, text in docstring.sections.items() if title not in ("Attributes", "Examples")}
    for title, text in sections.items():
        yield f"**{title}**"
        yield "\n".join(_entry_item(entry, title) for entry in entries_of(text))
    if attributes:
        yield "**Attributes**"
        yield "\n".join(_entry_item(entry, "Attributes") for entry in attributes)
    if "Examples" in docstring.sections:
        yield "**Examples**"
        yield from _text_blocks(docstring.sections["Examples"])


def _text_blocks(text: str) -> Iterator[str]:
    """Render paragraphs, indented formulas and examples."""
    for block in text.split("\n\n"):
        prose, prompt, example = block.partition(">>> ")
        if prose.startswith(" "):
            yield markdown.code_block(textwrap.dedent(block), "text")
            continue
        if prose:
            # In reStructuredText, a double colon introduces an indented block.
            yield markdown.wrap(_prose(re.sub(r"::$", ":", prose)))
        if example:
            yield markdown.code_block(prompt + example, "pycon")


def _entry_item(entry: Entry, section: str) -> str:
    """Render an entry as an item of a list. A list in its description is nested in that item."""
    if section == "See Also":
        links = ", ".join(markdown.link(f"`{name}`") for name in entry.head.split(", "))
        return markdown.bullet(f"{links}: {_prose(f'{entry.kind} {entry.description}')}")
    if section in ("Returns", "Raises") and not entry.kind:
        label = _type_with_links(entry.head)
    else:
        label = ", ".join(f"`{name}`" for name in entry.head.split(", "))
    if entry.kind:
        label += f" ({_type_with_links(entry.kind)})"

    description, *nested_items = re.split(r"^- ", entry.description, flags=re.MULTILINE)
    if description:
        label += f": {_prose(description)}"
    return "\n".join([markdown.bullet(label), *(markdown.bullet(_prose(item), depth=1) for item in nested_items)])


def _prose(text: str) -> str:
    return _with_links(markdown.escape(text))


def _with_links(text: str) -> str:
    """Link each public class that stands in backticks. A function's name could be a method's, so it gets no link."""
    for name, heading in CLASS_HEADINGS.items():
        text = text.replace(f"`{name}`", markdown.link(heading, f"`{name}`"))
    return text


def _type_with_links(text: str) -> str:
    """Link each public class in a type. Types have no backticks in NumPy's format."""
    class_name = rf"(?<![`\w.])({'|'.join(CLASS_HEADINGS)})(?![`\w])"
    return _prose(re.sub(class_name, r"`\1`", text))
