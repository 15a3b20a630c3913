"""The table of commands."""

from typing import Annotated

import typer

import samewise
from samewise.cli.command import as_command
from samewise.cli.commands import catalogue
from samewise.cli.commands.compare_sets import compare_sets
from samewise.cli.commands.demo import demo
from samewise.cli.commands.evaluate import evaluate
from samewise.cli.commands.export import export
from samewise.cli.commands.fit import calibrate, fit
from samewise.cli.commands.gallery import enrol, identify, remove
from samewise.cli.commands.group import group
from samewise.cli.commands.inspect import inspect
from samewise.cli.commands.metrics import metrics
from samewise.cli.commands.photos import embed, train_cnn
from samewise.cli.commands.score import score
from samewise.cli.commands.search import search
from samewise.cli.commands.serve import serve
from samewise.cli.commands.verify import verify

COMMANDS = (
    demo,
    evaluate,
    fit,
    calibrate,
    score,
    verify,
    compare_sets,
    search,
    enrol,
    identify,
    remove,
    group,
    metrics,
    embed,
    train_cnn,
    inspect,
    export,
)
"""The commands, in the order in which the help lists them. Each takes its name from its function."""

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

for function in COMMANDS:
    app.command()(as_command(function))

CATALOGUE_COMMANDS = (
    serve,
    catalogue.create,
    catalogue.add,
    catalogue.samples,
    catalogue.suggest,
    catalogue.review,
    catalogue.assign,
    catalogue.reject,
    catalogue.rename,
    catalogue.merge,
    catalogue.undo,
    catalogue.remove_samples,
    catalogue.refit,
    catalogue.set_model,
    catalogue.vectors,
    catalogue.backup,
)

for command in CATALOGUE_COMMANDS:
    app.command(rich_help_panel="Keeping a gallery")(as_command(command))

# The American spelling works too.
app.command("enroll", hidden=True)(as_command(enrol))


def _show_version(is_requested: bool) -> None:
    """Print the version and exit, if --version was given."""
    if is_requested:
        typer.echo(f"samewise {samewise.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Learn "are these two the same?" from your own examples, and how often the answer will be wrong.

    New here? Run: samewise demo
    """
