"""The parts of the page: tables, verdicts and plots."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image


@dataclass(frozen=True)
class Claim:
    """That in each case the first figure is better than the second, or worse by less than `margin`."""

    text: str
    cases: Sequence[tuple[float, float]]
    unit: str = "EER"
    margin: float = 0.0
    higher_is_better: bool = False

    def row(self) -> list[str]:
        sign = -1 if self.higher_is_better else 1
        count, total = sum(sign * (one - other) < self.margin for one, other in self.cases), len(self.cases)
        verdict = "holds" if count == total else "mostly" if 2 * count > total else "does not hold"
        one, other = np.mean(self.cases, axis=0)
        return [self.text, f"**{verdict}**", f"{count} of {total}", f"{self.unit} {one:.3g} against {other:.3g}"]


Experiment = tuple[list[str], list[Claim]]
"""Blocks of Markdown, and the claims that they bear on."""


def verdicts(claims: Iterable[Claim]) -> str:
    heading = ["claim", "verdict", "true in", "on average"]
    return table(heading, [claim.row() for claim in claims], align="---")


def table(heading: Sequence[object], rows: Iterable[Sequence[object]], align: str = "--:") -> str:
    lines = [heading, ["---", *[align] * (len(heading) - 1)], *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def beside(ours: float, theirs: float | None, digits: int = 1) -> str:
    return f"{ours:.{digits}f}" + ("" if theirs is None else f" ({theirs:,.{digits}f})")


def panels(*titles: str, x: str = "", y: str = "") -> list[Axes]:
    """A row of plots in one figure."""
    figure = Figure(figsize=(max(3.4 * len(titles), 5.5), 3.3), layout="constrained")
    axes = list(figure.subplots(1, len(titles), squeeze=False)[0])
    for axis, title in zip(axes, titles, strict=True):
        axis.set_title(title, fontsize=10)
        axis.set_xlabel(x)
        axis.spines[["top", "right"]].set_visible(False)
    axes[0].set_ylabel(y)
    return axes


@dataclass(frozen=True)
class Plots:
    folder: Path

    def save(self, axes: Sequence[Axes], name: str, description: str) -> str:
        """Write the figure with few colours, which keeps it small, and return its Markdown."""
        for axis in axes:
            if axis.get_legend_handles_labels()[0]:
                axis.legend(frameon=False, fontsize=8)
        path = Path("plots") / f"papers-{name}.png"
        (self.folder / "plots").mkdir(parents=True, exist_ok=True)
        axes[0].figure.savefig(drawn := BytesIO(), dpi=90)
        Image.open(drawn).convert("RGB").quantize(64, Image.Quantize.MAXCOVERAGE).save(self.folder / path)
        return f"![{description}]({path.as_posix()})"
