"""Making a model of a trained scorer, by recording what its input should look like."""

from dataclasses import replace

from samewise.core.table_cells import count_gaps, is_table, why_no_gaps
from samewise.core.vectors import Vectors
from samewise.engine.view import View
from samewise.learners.training.column_steps import gap_filler
from samewise.learners.training.training_set import TrainingSet
from samewise.model.model import Model
from samewise.prepare.data_check import Checked
from samewise.scoring.scorer import Scorer
from samewise.verification.deployment import with_index_layout
from samewise.verification.screening import measure_ranges

MAX_WIDTH_READY_FOR_GAPS = 256
"""Up to this width, a model of a complete table also learns to fill missing cells. That adds at most 2 MB to it."""


def build_model(scorer: Scorer, name: str, checked: Checked, seed: int) -> Model:
    """Return a model of this scorer, which knows what its input should look like. It has no threshold yet."""
    examples = checked.examples
    vectors = examples.vectors
    model = Model(
        scorer,
        name,
        feature_names=vectors.feature_names,
        recipe=vectors.recipe,
        rejects_blanks=checked.dense,
    )
    model = with_index_layout(model, examples, seed)
    model = _ready_for_gaps(model, vectors, seed)
    if vectors.recipe is not None:
        # Photos are judged by their pixels, so a model of photos needs no ranges.
        return model
    return replace(model, ranges=measure_ranges(examples))


def _ready_for_gaps(model: Model, vectors: Vectors, seed: int) -> Model:
    """Let the model of a table accept rows with missing cells, if it can. Any other model is returned as it is."""
    if not is_table(vectors) or why_no_gaps(vectors):
        return model

    gaps_per_row, _ = count_gaps(vectors)
    most_gaps = int(gaps_per_row.max())
    if most_gaps > 0:
        # The scorer has already learned to fill gaps, from those in the training data.
        return replace(model, most_gaps=most_gaps)

    width = model.scorer.width
    if width > MAX_WIDTH_READY_FOR_GAPS:
        return model
    sampled_rows = TrainingSet(View(vectors.features)).sample_rows()
    scorer = model.scorer.after(width, gap_filler(sampled_rows, seed))
    return replace(model, scorer=scorer, most_gaps=0)
