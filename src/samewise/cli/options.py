"""The arguments and options that several commands share, as annotations that Typer reads."""

from pathlib import Path
from typing import Annotated, Any

import typer

METHOD_NAMES = (
    "auto (the default of fit), cosine, euclidean, plda, ridge-plda, kernel-plda, mahalanobis, kissme, xqda, sild, "
    "rmml, rca, lfda, itml, ldml, lmnn, nca, mmc, sdml, lsml, scml, svm, distance-svm or ecsl; c- or ec- before a "
    "Mahalanobis learner makes a cascade, as in ec-rmml"
)
"""The methods as the help lists them. They are written out because importing the learners would slow the help."""

# The headings under which the help lists related options.
COSTS_PANEL = "Costs"
TRAINING_PANEL = "Training"
VECTORS_PANEL = "Reading vectors"
PAIRS_PANEL = "Reading pairs"
PHOTOS_PANEL = "Photos"
RESOURCES_PANEL = "Resources"


def argument(metavar: str, help_text: str) -> Any:
    """Declare a positional argument, which the help calls `metavar`."""
    return typer.Argument(metavar=metavar, help=help_text)


def option(names: str, metavar: str, help_text: str, panel: str | None = None) -> Any:
    """Declare an option that takes a value.

    Parameters
    ----------
    names : str
        Its spellings, separated by spaces, such as "--output -o".
    metavar : str
        What the help calls its value.
    help_text : str
        What it does. Typer is told not to add the default, so this text gives it where it matters.
    panel : str, optional
        The heading under which the help lists it.
    """
    return typer.Option(*names.split(), metavar=metavar, help=help_text, rich_help_panel=panel, show_default=False)


def switch(name: str, help_text: str) -> Any:
    """Declare an option that takes no value, and is off unless it is given."""
    return typer.Option(name, help=help_text, show_default=False)


def split_names(text: str | None) -> list[str]:
    """Return the names in an option's value, which separates them by commas."""
    if not text:
        return []
    return [name.strip() for name in text.split(",")]


# What a command reads.

VectorsPath = Annotated[
    Path,
    argument("VECTORS", "A file of vectors, a folder of shards, or a folder of photos."),
]
UnlabelledPath = Annotated[
    Path | None,
    option("--unlabelled", "SAMPLES", "A file or folder of further samples with no identities, to learn from too."),
]
ModelPath = Annotated[
    Path,
    argument("MODEL", "A model file, from `samewise fit`."),
]
ModelOrGalleryPath = Annotated[
    Path,
    argument("MODEL", "A model file, or a gallery."),
]
Pairs = Annotated[
    Path | None,
    option("--pairs", "FILE", "A list of pairs of ids, labelled same or different."),
]
PairColumns = Annotated[
    str | None,
    option(
        "--pair-columns",
        "A,B[,LABEL[,FOLD]]",
        "The columns of the pair list, by heading or by position from 1.",
        PAIRS_PANEL,
    ),
]
NamePattern = Annotated[
    str | None,
    option(
        "--name-pattern",
        "PATTERN",
        'Take identities and columns from file names, as in "{identity}_c{camera}s*".',
        VECTORS_PANEL,
    ),
]
Sheet = Annotated[
    str | None,
    option("--sheet", "NAME", "Which sheet to read, of a workbook with several tables.", VECTORS_PANEL),
]

# How a threshold is set, and how its error rates are measured.

Fmr = Annotated[
    float | None,
    option("--fmr", "RATE", "The false match rate to aim at; by default 0.001, or 0.1%."),
]
EqualErrors = Annotated[
    bool,
    switch("--equal-errors", "Aim at equal rates of false matches and false non-matches, instead of at --fmr."),
]
Confidence = Annotated[
    float | None,
    option("--confidence", "SHARE", "How sure to be that the false match rate is under its target, such as 0.95."),
]
SessionColumn = Annotated[
    str | None,
    option(
        "--session-column",
        "COLUMN",
        "The column that names each sample's recording, day or camera. A same pair then counts only if its samples "
        "are from two sessions.",
    ),
]
SkipIdentity = Annotated[
    list[str] | None,
    option("--skip-identity", "NAME", "Leave out this identity's rows. Repeatable."),
]
NewIdentities = Annotated[
    bool,
    switch("--new-identities", "Treat the identities as new, even if some have the names of training identities."),
]
Seed = Annotated[
    int,
    option("--seed", "N", "The same seed gives the same result; by default 0."),
]
PriorForProbability = Annotated[
    float | None,
    option(
        "--prior", "SHARE", "The share of pairs that you expect to be the same. With it, a probability is given too."
    ),
]

# How queries are looked up in a gallery.

QueriesPath = Annotated[
    Path,
    argument("QUERIES", "The vectors, photos or one photo to look up."),
]
Top = Annotated[
    int,
    option("--top -k", "N", "How many identities to list for each query; by default 5."),
]
MissRate = Annotated[
    float | None,
    option("--miss-rate", "RATE", "The share of enrolled queries that may be called unknown; by default 0.05."),
]
Fpir = Annotated[
    float | None,
    option("--fpir", "RATE", "The share of strangers that may be matched with someone; by default 0.01."),
]
Threshold = Annotated[
    float | None,
    option("--threshold", "SCORE", 'Use this threshold instead of the one for --fpir, and say "unknown" below it.'),
]

# How photos become vectors.

Faces = Annotated[
    str,
    option(
        "--faces",
        "one|central|all",
        "Which faces of a photo to use. With one (the default), the most central is taken. With central, it may also "
        "be enrolled where several are of similar size. With all, each face is taken.",
    ),
]
Align = Annotated[
    str | None,
    option(
        "--align",
        "face|none",
        "Whether to find and align a face. It is on with --features face or with --detector.",
        PHOTOS_PANEL,
    ),
]
Crop = Annotated[
    str | None,
    option(
        "--crop",
        "SIZE",
        "With --align none, keep only the middle: a size such as 125x160, or a share such as 0.6.",
        PHOTOS_PANEL,
    ),
]
Detector = Annotated[
    Path | None,
    option("--detector", "FILE", "A local copy of the YuNet face detector.", PHOTOS_PANEL),
]
Weights = Annotated[
    Path | None,
    option(
        "--weights",
        "PATH",
        "A folder with local copies of the face networks YuNet and SFace. Or, if a model's network has moved, its "
        "new place.",
        PHOTOS_PANEL,
    ),
]

# What a command writes.

ModelOutput = Annotated[
    Path,
    option("--output -o", "MODEL", "The model file to write."),
]
MatchesOutput = Annotated[
    Path | None,
    option("--output -o", "FILE.csv", "The table to write, with the columns query,rank,identity,id,score,decision."),
]
Report = Annotated[
    Path | None,
    option("--report", "FILE.html", "Also write a report, as one self-contained HTML file."),
]
Thumbnails = Annotated[
    bool,
    switch("--thumbnails", "Put photos beside the report's worst errors."),
]
Force = Annotated[
    bool,
    switch("--force", "Replace an output file of another kind, unless it is a gallery."),
]
Json = Annotated[
    bool,
    switch("--json", "Print the answer as one JSON object. Warnings and notes still go to standard error."),
]
