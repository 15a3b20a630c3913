"""The model file, as docs/reference/model-file.md describes it. Every release reads every version ever written."""

import re

import numpy as np

from samewise.core.arrays import Floats, Ints
from samewise.core.diagnostics import Diagnostic, Level
from samewise.core.unusable import Ranges
from samewise.io.formats.container import RECIPE, FileFormat, Layout, Node
from samewise.metrics.calibration import Calibration
from samewise.metrics.rates import OperatingPoint, Rate
from samewise.metrics.set_table import SetTable
from samewise.metrics.tail import Tail
from samewise.model.decision_rule import DecisionRule
from samewise.scoring import composite_heads, compression, heads, pair_classifier, steps, table_steps
from samewise.scoring.index_layout import IndexLayout
from samewise.scoring.scorer import Scorer

# For each type of record that a file may hold: the class that it becomes, and its keys.
PARTS = {
    "scorer": Layout(Scorer, "width", "steps", "head"),
    "affine": Layout(steps.Affine, "matrix", "center", "offset"),
    "shift": Layout(steps.Shift, "center"),
    "select": Layout(steps.Select, "columns"),
    "grouped": Layout(steps.Grouped, "matrices"),
    "signed-root": Layout(steps.SignedRoot),
    "unit-length": Layout(steps.UnitLength, "power"),
    "residual": Layout(steps.Residual, "steps"),
    "side-by-side": Layout(steps.SideBySide, "branches"),
    "warp": Layout(table_steps.Warp, "knots", "slopes", "start"),
    "kernel": Layout(table_steps.Kernel, "landmarks", "pooled"),
    "fill": Layout(
        table_steps.Fill, "to_scores", "from_scores", "to_normal", "waves", "phases", "correlating", "smoothing"
    ),
    "reduction": Layout(compression.Reduction, "center", "matrix", "squares", "constant"),
    "compressed": Layout(compression.Compressed, "signs", "exact"),
    "distance": Layout(heads.Distance, "signs"),
    "dot": Layout(heads.Dot, "weights", "constant"),
    "plda": Layout(heads.LikelihoodRatio, "variances"),
    "cohort": Layout(composite_heads.Cohort, "head", "rows", "top"),
    "sum": Layout(composite_heads.Sum, "heads", "widths", "weights"),
    "classifier": Layout(pair_classifier.Classifier, "features", "mean", "scale", "decision"),
    "pair-features": Layout(pair_classifier.PairFeatures, "parts", "distances", "blocks", "whiteners"),
    "linear": Layout(pair_classifier.Linear, "weights", "intercept"),
    "rbf": Layout(pair_classifier.RBF, "centers", "weights", "gamma", "intercept"),
    "diagnostic": Layout(Diagnostic, "code", "level", "text", "is_personal"),
    "decision-rule": Layout(DecisionRule, "operating_point", "calibration", "tail", "sets", "notes"),
    "calibration": Layout(Calibration, "center", "slope", "intercept", "width", "lowest", "highest"),
    "tail": Layout(Tail, "fmrs", "thresholds", "same_scores", "n_identities"),
    "set-table": Layout(SetTable, "smaller_counts", "larger_counts", "fmrs", "offsets", "calibrations", "same_scores"),
    "operating-point": Layout(OperatingPoint, "threshold", "target_fmr", "fmr", "fnmr", "confidence", "costs"),
    "rate": Layout(Rate, "errors", "pairs", "low", "high"),
    "ranges": Layout(Ranges, "quantiles", "widths", "margin", "floors"),
    "index-layout": Layout(IndexLayout, "center", "typical_bias", "bias_scale", "radius"),
    "recipe": RECIPE,
}


MODEL_KEYS = (
    "scorer",
    "method",
    "training_notes",
    "decision_rule",
    "feature_names",
    "recipe",
    "fingerprints",
    "name_filter",
    "most_gaps",
    "rejects_blanks",
    "ranges",
    "index_layout",
    "unlabelled_fingerprints",
)
VERSION = 3


def model_format(model_class: type) -> FileFormat:
    """Return the format of model files. The class is an argument, because its module imports this one."""
    layouts = {"model": Layout(model_class, *MODEL_KEYS)} | PARTS
    layouts["offsets-of-version-2"] = Layout(_set_table_of_version_2, "fmrs", "counts", "rises")
    return FileFormat("model", VERSION, layouts, migrations={1: _from_version_1, 2: _from_version_2})


_THRESHOLD_NOTE_OF_VERSION_1 = re.compile(
    "Threshold and calibration: |Calibrated anew |Warning: (an FMR of|this threshold|at least|[0-9]+ folds lack)"
)


def _from_version_1(model: Node) -> Node:
    """Migrate to version 2.

    Keys lose their leading underscores. A cohort becomes a head around the head. The notes that are about the
    threshold are listed, and version 1 shows those only by their first words.
    """
    fields = {key.removeprefix("_"): value for key, value in model["fields"].items()}
    scorer = fields["scorer"]["fields"]
    cohort = scorer.pop("cohort")
    if cohort is not None:
        scorer["head"] = {"type": "cohort", "fields": cohort["fields"] | {"head": scorer["head"]}}
    on_threshold = [text for text in fields["notes"]["tuple"] if _THRESHOLD_NOTE_OF_VERSION_1.match(text)]
    fields["threshold_notes"] = {"tuple": on_threshold}
    return {"type": "model", "fields": fields}


def _from_version_2(model: Node) -> Node:
    """Migrate to version 3. The threshold's state becomes one record, and notes become diagnostics."""
    fields = dict(model["fields"])
    on_threshold = fields.pop("threshold_notes")["tuple"]
    on_training = [text for text in fields.pop("notes")["tuple"] if text not in on_threshold]
    rule = {key: fields.pop(key) for key in ("operating_point", "calibration", "tail")}
    rule["sets"] = _take_offsets_from_tail(rule["tail"])
    rule["notes"] = {"tuple": [_diagnostic_of_version_2(text) for text in on_threshold]}
    fields["decision_rule"] = {"type": "decision-rule", "fields": rule}
    fields["training_notes"] = {"tuple": [_diagnostic_of_version_2(text) for text in on_training]}
    return {"type": "model", "fields": fields}


def _take_offsets_from_tail(tail: Node) -> Node:
    """Move the threshold offsets for means out of a tail, into a record that becomes a `SetTable` when it is read."""
    if tail is None:
        return None
    counts = tail["fields"].pop("counts", None)
    rises = tail["fields"].pop("rises", None)
    if rises is None:
        return None
    fields = {"fmrs": tail["fields"]["fmrs"], "counts": counts, "rises": rises}
    return {"type": "offsets-of-version-2", "fields": fields}


def _set_table_of_version_2(fmrs: Floats, counts: Ints, rises: Floats) -> SetTable:
    """Return the table for what version 2 measured, which is one sample against the mean of each of `counts`."""
    offsets = np.vstack([np.zeros(len(fmrs)), rises])
    return SetTable(np.array([1]), np.array([1, *counts]), fmrs, offsets[None])


def _diagnostic_of_version_2(note: str) -> Node:
    """Type a note. Version 2 marks a warning by its first word, and puts any name or id in quotation marks."""
    is_warning = note.startswith("Warning: ")
    fields = {
        "code": "from-earlier-format",
        "level": Level.WARNING if is_warning else Level.NOTE,
        "text": note.removeprefix("Warning: "),
        "is_personal": is_warning and '"' in note,
    }
    return {"type": "diagnostic", "fields": fields}
