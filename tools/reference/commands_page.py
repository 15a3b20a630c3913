"""The page on the command line, from the Typer application.

It reads the declarations of the commands. The text that `--help` prints would depend on the terminal.
"""

from collections.abc import Iterable, Iterator

import typer
from typer.core import TyperArgument, TyperCommand, TyperOption

from samewise.cli.app import app
from tools.reference import markdown

INTRODUCTION = """\
This page lists every command with its arguments and options. `samewise COMMAND --help` prints the same text, and
`samewise --version` prints the version. [Conventions](conventions.md) has the rules that hold for all commands, and
[the glossary](glossary.md) explains terms such as identity and false match rate (FMR).

In a usage line, square brackets mark what you may leave out, and `...` marks an argument that you may repeat."""

MAIN_PANEL = "Main commands"
"""The heading of the commands for which the help has no panel."""


def commands_page() -> str:
    """Return the text of commands.md."""
    every_command = list(typer.main.get_command(app).commands.values())
    commands = [command for command in every_command if not command.hidden]
    panels: dict[str, list[TyperCommand]] = {}
    for command in commands:
        panels.setdefault(_panel_of(command) or MAIN_PANEL, []).append(command)

    blocks = ["# Commands", INTRODUCTION]
    for title, members in panels.items():
        rows = [(markdown.link(_heading(one), f"`{one.name}`"), markdown.first_sentence(one.help)) for one in members]
        blocks.append(markdown.table([title, "What it does"], rows))
    for title, members in panels.items():
        blocks.append(f"## {title}")
        for command in members:
            aliases = [other.name for other in every_command if other.hidden and other.help == command.help]
            blocks += _command_section(command, aliases)
    blocks += _shared_options_section(commands)
    return markdown.page(blocks)


def _command_section(command: TyperCommand, aliases: list[str]) -> Iterator[str]:
    yield f"### {_heading(command)}"
    yield from markdown.paragraphs(command.help)
    for alias in aliases:
        yield f"You can also write `samewise {alias}`."
    yield markdown.code_block(_usage(command), "text")
    yield markdown.table(["Argument", "Meaning"], [_argument_row(argument) for argument in _arguments(command)])

    panels = _options_by_panel(_options(command))
    own_options = panels.pop(None, [])
    if own_options:
        yield _option_table(own_options)
    if panels:
        yield "It also takes these shared options:"
        items = []
        for panel, options in panels.items():
            flags = ", ".join(f"`{option.opts[0]}`" for option in options)
            items.append(markdown.bullet(f"{markdown.link(panel)}: {flags}"))
        yield "\n".join(items)


def _shared_options_section(commands: list[TyperCommand]) -> Iterator[str]:
    yield "## Shared options"
    yield "Several commands take these options. The section on each command lists the ones that it takes."
    every_option = [option for command in commands for option in _options(command)]
    for panel, options in _options_by_panel(every_option).items():
        if panel is not None:
            yield f"### {panel}"
            yield _option_table(options)


def _usage(command: TyperCommand) -> str:
    arguments = _arguments(command)
    # Typer cannot declare an optional argument before a required one. Such a command writes its own brackets.
    has_own_brackets = any(argument.metavar.startswith("[") for argument in arguments)
    words = ["samewise", command.name]
    for argument in arguments:
        word = argument.metavar
        if argument.nargs == -1:
            word += "..."
        if not argument.required and not has_own_brackets:
            word = f"[{word}]"
        words.append(word)

    options = _options(command)
    words += [f"{option.opts[0]} {option.metavar}" for option in options if option.required]
    if any(not option.required for option in options):
        words.append("[OPTIONS]")
    return " ".join(words)


def _argument_row(argument: TyperArgument) -> tuple[str, str]:
    meaning = markdown.escape(argument.help)
    if argument.default is not None:
        meaning += f" The default is `{argument.default}`."
    return f"`{argument.metavar.strip('[]')}`", meaning


def _option_table(options: list[TyperOption]) -> str:
    """Return a table of options, in which one that several commands declare alike stands once."""
    rows = dict.fromkeys(_option_row(option) for option in options)
    return markdown.table(["Option", "Meaning"], rows)


def _option_row(option: TyperOption) -> tuple[str, str]:
    spelling = ", ".join(option.opts)
    if option.metavar:
        spelling += f" {option.metavar}"
    meaning = markdown.escape(option.help)
    if option.required:
        meaning += " Required."
    if "|" in spelling:
        # Between backticks in a table, GitHub needs a backslash before a bar, and MkDocs would show that backslash.
        return f"<code>{spelling}</code>", meaning
    return f"`{spelling}`", meaning


def _options_by_panel(options: Iterable[TyperOption]) -> dict[str | None, list[TyperOption]]:
    panels: dict[str | None, list[TyperOption]] = {}
    for option in options:
        panels.setdefault(_panel_of(option), []).append(option)
    return panels


def _panel_of(item: TyperCommand | TyperOption) -> str | None:
    """Return the heading under which the help lists something. For no heading, Typer may hold a placeholder."""
    if isinstance(item.rich_help_panel, str):
        return item.rich_help_panel
    return None


def _heading(command: TyperCommand) -> str:
    return f"`samewise {command.name}`"


def _arguments(command: TyperCommand) -> list[TyperArgument]:
    return [parameter for parameter in command.params if isinstance(parameter, TyperArgument)]


def _options(command: TyperCommand) -> list[TyperOption]:
    return [parameter for parameter in command.params if isinstance(parameter, TyperOption) and not parameter.hidden]
