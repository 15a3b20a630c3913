"""What every command gets: shared groups of options, and bad input turned into one plain message."""

import inspect
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import wraps
from typing import Any

import typer

from samewise.cli import output
from samewise.cli.session import command_session
from samewise.core.errors import SamewiseError

ERROR_STATUS = 2
"""The exit status for input that cannot be used. Typer gives the same one for a wrong command line."""


def as_command(function: Callable[..., None]) -> Callable[..., None]:
    """Wrap a function so that Typer can run it as a command.

    Typer makes one option of each parameter, and knows nothing of groups. So where `function` has a parameter whose
    type is a dataclass of options, the wrapper has a parameter for each field of that dataclass.
    """
    parameters = _flat_parameters(function)

    @wraps(function)
    def run(**values: Any) -> None:
        arguments = _grouped_arguments(function, values)
        try:
            with command_session():
                function(**arguments)
        except BrokenPipeError:
            raise  # Typer ends quietly on this one.
        except (SamewiseError, OSError, MemoryError) as error:
            output.print_to_stderr(f"Error: {_error_message(error)}", "red")
            raise typer.Exit(ERROR_STATUS) from None

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _flat_parameters(function: Callable[..., None]) -> list[inspect.Parameter]:
    """Return a function's parameters, with each group of options replaced by its fields."""
    flat: list[inspect.Parameter] = []
    for parameter in inspect.signature(function).parameters.values():
        if _is_option_group(parameter):
            flat.extend(inspect.signature(parameter.annotation).parameters.values())
        else:
            flat.append(parameter)
    # Only among keyword-only parameters may a required one follow one with a default.
    return [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in flat]


def _grouped_arguments(function: Callable[..., None], values: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments of a function, given the values of its flat parameters."""
    arguments = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if _is_option_group(parameter):
            group_type = parameter.annotation
            group_values = {field.name: values[field.name] for field in fields(group_type)}
            arguments[name] = group_type(**group_values)
        else:
            arguments[name] = values[name]
    return arguments


def _is_option_group(parameter: inspect.Parameter) -> bool:
    return is_dataclass(parameter.annotation)


def _error_message(error: Exception) -> str:
    """Return what to tell the user of an error, without Python's error numbers."""
    if isinstance(error, MemoryError):
        return "out of memory; give a smaller budget with --memory, or use --pca or fewer rows"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error)
