"""Groups of options that several commands share.

A command declares one parameter whose type is a group, and `as_command` gives it an option for each field.
"""

from ast import literal_eval
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import samewise as sw
from samewise.cli import options
from samewise.cli.options import (
    COSTS_PANEL,
    PAIRS_PANEL,
    PHOTOS_PANEL,
    RESOURCES_PANEL,
    TRAINING_PANEL,
    VECTORS_PANEL,
    option,
)
from samewise.core.errors import SamewiseError

if TYPE_CHECKING:
    from samewise.core.pairs import PairList


@dataclass(frozen=True)
class CostOptions:
    """What the two kinds of error cost, for a threshold that minimises the expected cost."""

    false_match_cost: Annotated[
        float | None,
        option("--false-match-cost", "COST", "How many false non-matches are as bad as one false match.", COSTS_PANEL),
    ] = None
    prior: Annotated[
        float | None,
        option(
            "--prior",
            "SHARE",
            "The share of pairs that you expect to be the same. The threshold then aims at the least expected cost.",
            COSTS_PANEL,
        ),
    ] = None


@dataclass(frozen=True)
class TrainingOptions:
    """How `fit` and `evaluate` train a method."""

    pca: Annotated[
        int | None,
        option("--pca", "N", "Project on N principal components first.", TRAINING_PANEL),
    ] = None
    param: Annotated[
        list[str] | None,
        option("--param", "NAME=VALUE", "Set a method's parameter. Repeatable.", TRAINING_PANEL),
    ] = None
    cohort: Annotated[
        int | None,
        option("--cohort", "N", "Normalise scores against N stored training rows.", TRAINING_PANEL),
    ] = None
    train_on: Annotated[
        str | None,
        option(
            "--train-on",
            "WHAT",
            'With --pairs, what to learn from: "pairs" (the default), or "identities".',
            TRAINING_PANEL,
        ),
    ] = None
    split_by: Annotated[
        str | None,
        option("--split-by", "COLUMN", "Hold out whole sites or cameras, as this column names them.", TRAINING_PANEL),
    ] = None

    @property
    def params(self) -> dict[str, Any]:
        """The values that --param gives, by the names of their parameters.

        Examples
        --------
        >>> TrainingOptions(param=["n-stages=3", "distances=cosine,1.5"]).params
        {'n_stages': 3, 'distances': ('cosine', 1.5)}
        """
        params = {}
        for setting in self.param or []:
            if "=" not in setting:
                raise SamewiseError(f'--param takes NAME=VALUE, such as strength=0.3, not "{setting}"')
            name, value = setting.split("=", maxsplit=1)
            python_name = name.strip().replace("-", "_")
            params[python_name] = _parse_parameter(value)
        return params


def _parse_parameter(text: str) -> Any:
    """Return the value of a parameter. It is a tuple if the text has a comma or is empty. Brackets are optional."""
    items = [item.strip() for item in text.strip("()[] ").split(",")]
    values = tuple(_parse_literal(item) for item in items if item)
    if len(values) == 1 and "," not in text:
        return values[0]
    return values


def _parse_literal(text: str) -> Any:
    """Return the Python literal that a text spells, or else the text. True, False and None may be in any case."""
    if text.lower() in ("true", "false", "none"):
        text = text.title()
    try:
        return literal_eval(text)
    except (SyntaxError, ValueError):
        return text


@dataclass(frozen=True)
class ColumnOptions:
    """Where a file keeps its vectors, ids and identities. Messages call these the column options."""

    id_column: Annotated[
        str | None,
        option("--id-column", "NAME", 'The column of ids, if not "id".', VECTORS_PANEL),
    ] = None
    identity_column: Annotated[
        str | None,
        option("--identity-column", "NAME", 'The column of identities, if not "identity".', VECTORS_PANEL),
    ] = None
    labels: Annotated[
        Path | None,
        option("--labels", "FILE", "A file with one identity on each line, or Kaldi's utt2spk.", VECTORS_PANEL),
    ] = None
    ignore_column: Annotated[
        list[str] | None,
        option("--ignore-column", "NAME", "A column to leave out. Repeatable.", VECTORS_PANEL),
    ] = None
    feature_column: Annotated[
        list[str] | None,
        option(
            "--feature-column",
            "NAME",
            "Use this column, though it holds categories or numbers that look like labels. Repeatable.",
            VECTORS_PANEL,
        ),
    ] = None
    variable: Annotated[
        str | None,
        option("--variable", "NAME", "Which matrix to read, of an .npz, HDF5 or .mat file.", VECTORS_PANEL),
    ] = None
    samples_in: Annotated[
        str | None,
        option("--samples-in", "rows|columns", "Whether a .mat file's samples are its rows or columns.", VECTORS_PANEL),
    ] = None
    label_columns: Annotated[
        str | None,
        option(
            "--label-columns",
            "[ID,]IDENTITY",
            "The columns of the label file, by heading or by position from 1.",
            VECTORS_PANEL,
        ),
    ] = None
    name_pattern: options.NamePattern = None
    sheet: options.Sheet = None
    labels_sheet: Annotated[
        str | None,
        option("--labels-sheet", "NAME", "Which sheet holds the labels.", VECTORS_PANEL),
    ] = None

    @property
    def any_given(self) -> bool:
        """Whether the user gave any of these options."""
        return self != ColumnOptions()


@dataclass(frozen=True)
class PairListOptions:
    """How to read the list of pairs."""

    pair_columns: options.PairColumns = None
    same_label: Annotated[
        str | None,
        option("--same-label", "TEXT", "The label that marks a same pair.", PAIRS_PANEL),
    ] = None
    pairs_sheet: Annotated[
        str | None,
        option("--pairs-sheet", "NAME", "Which sheet holds the pairs.", PAIRS_PANEL),
    ] = None

    def read(self, path: Path) -> "PairList":
        """Read a list of pairs with these options."""
        return sw.read_pairs(
            path,
            pair_columns=options.split_names(self.pair_columns),
            same_label=self.same_label,
            sheet=self.pairs_sheet,
        )

    def read_if_given(self, path: Path | None) -> "PairList | None":
        """Read a list of pairs if there is one. Without one, these options are refused."""
        if path is not None:
            return self.read(path)
        if self != PairListOptions():
            raise SamewiseError(
                "--pair-columns, --same-label and --pairs-sheet describe a pair list; give one with --pairs"
            )
        return None


@dataclass(frozen=True)
class ResourceOptions:
    """The memory and the processors that a command may use."""

    memory: Annotated[
        str | None,
        option("--memory", "SIZE", "The memory budget, such as 2GB. Larger data is read in parts.", RESOURCES_PANEL),
    ] = None
    device: Annotated[
        str | None,
        option("--device", "NAME", "A PyTorch device, such as cuda.", RESOURCES_PANEL),
    ] = None
    scheduler: Annotated[
        str | None,
        option(
            "--scheduler",
            "ADDRESS",
            "The address of a Dask scheduler, whose workers then process the data.",
            RESOURCES_PANEL,
        ),
    ] = None

    def in_use(self) -> AbstractContextManager[None]:
        """Return a context in which the library works with these resources."""
        return sw.resources(memory=self.memory, device=self.device, client=self.scheduler)


@dataclass(frozen=True)
class PhotoOptions:
    """How photos become vectors. Each field is an argument of `samewise.embed`."""

    features: Annotated[
        str,
        option(
            "--features",
            "KIND",
            "What describes a photo: face (default), fisher, lbp, FILE.onnx or hf:NAME.",
            PHOTOS_PANEL,
        ),
    ] = "face"
    align: options.Align = None
    crop: options.Crop = None
    detector: options.Detector = None
    normalize: Annotated[
        str | None,
        option(
            "--normalize",
            "NAME",
            "How an ONNX network's input is scaled: imagenet, arcface, none, or MEAN/DEVIATION.",
            PHOTOS_PANEL,
        ),
    ] = None
    channels: Annotated[
        str | None,
        option("--channels", "rgb|bgr", "An ONNX network's channel order; rgb by default.", PHOTOS_PANEL),
    ] = None
    network_output: Annotated[
        str | None,
        option("--network-output", "NAME", "Which of an ONNX network's values is the vector.", PHOTOS_PANEL),
    ] = None
    gaussians: Annotated[
        int | None,
        option("--gaussians", "N", "The number of Gaussians in a new Fisher vocabulary.", PHOTOS_PANEL),
    ] = None
    vocabulary_from: Annotated[
        Path | None,
        option(
            "--vocabulary-from",
            "PATH",
            "Photos to learn the Fisher vocabulary from, or a file that holds one.",
            PHOTOS_PANEL,
        ),
    ] = None
    weights: options.Weights = None

    @property
    def any_given(self) -> bool:
        """Whether the user changed any of these options from its default."""
        return self != PhotoOptions()

    @property
    def given(self) -> dict[str, Any]:
        """The options that the user changed from their defaults, by name."""
        defaults = asdict(PhotoOptions())
        return {name: value for name, value in asdict(self).items() if value != defaults[name]}
