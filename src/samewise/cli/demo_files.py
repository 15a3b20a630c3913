"""The files that `samewise demo` writes. The manual's examples run on them.

Each kind of data comes in separate sets, as it should in real use. One trains the model. The identities of another are
enrolled. The visitors are further samples of those identities, and samples of strangers.
"""

import unicodedata
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from samewise.core.arrays import Bools, Floats
from samewise.core.glyphs import CHARACTERS, FULL_INK, TYPEFACES, draw_glyphs
from samewise.core.vectors import Vectors
from samewise.io.formats.csv_writer import write_table
from samewise.io.formats.npz import write_vectors

PICTURE_SIZE = 56
"""In pixels. The LBP vector of a larger picture would be wider, and the demo slower."""

ENROLLED_CHARACTERS = "ABGKRSeh3&"
STRANGE_CHARACTERS = "Mdk7Σ§"
"""No model of the demo is trained on these two sets of characters."""

ENROLLED_TYPEFACES = TYPEFACES[::3]

BIRD_MEANS = {"wing": 74.0, "tail": 62.0, "tarsus": 19.5, "bill": 11.2, "bill_depth": 4.6, "skull": 30.1, "mass": 18.0}
GLASS_MEANS = {"Mg": 4.3, "Al": 3.5, "K": 3.1, "Ti": 2.4, "Mn": 1.9, "Fe": 3.4, "Sr": 1.7, "Zr": 1.6}
"""The tables are made up. A bird has lengths in mm and a mass in g, and glass has logarithms of concentrations."""


@dataclass(frozen=True)
class _Population:
    """Made-up identities. Their columns vary together, and so does the noise between two samples of one of them."""

    means: dict[str, float]
    spread: float
    noise: float

    def samples(self, identities: Any, rng: np.random.Generator) -> dict[str, Floats]:
        """Return a column for each measure, with a sample of each of these identities, which are numbers."""
        width = len(self.means)
        own_traits = np.array([np.random.default_rng([width, one]).normal(size=width + 1) for one in identities])
        chance = rng.normal(size=own_traits.shape)
        # The first column is shared by all the measures: a bird's size, or the drift of an instrument.
        traits = own_traits[:, 1:] + own_traits[:, :1]
        deviations = self.spread * traits + self.noise * (chance[:, 1:] + chance[:, :1])
        values = np.array(list(self.means.values())) * (1 + deviations)
        return dict(zip(self.means, values.round(2).T, strict=True))


def write_letters(folder: Path) -> None:
    """Write the pixels of letters as vectors: some to train on, and others of letters that the model will not know."""
    letters = draw_glyphs()
    is_new = np.isin(np.asarray(letters.identities), list(ENROLLED_CHARACTERS + STRANGE_CHARACTERS))
    write_vectors(folder / "letters.npz", _rows(letters, ~is_new))
    # A model would take the name "A" for its own "a", and refuse to be tested on it.
    named_in_words = replace(letters, identities=np.array([_name_of(one) for one in np.asarray(letters.identities)]))
    write_vectors(folder / "new-letters.npz", _rows(named_in_words, is_new))


def write_pictures(folder: Path) -> None:
    """Write letters as pictures, with a folder for each identity. The visitors are all in one folder."""
    from PIL import Image

    ink = draw_glyphs(PICTURE_SIZE).features[:].reshape(len(TYPEFACES), len(CHARACTERS), PICTURE_SIZE, PICTURE_SIZE)
    paper = np.round(FULL_INK * (1 - ink)).astype(np.uint8)
    for row, typeface in enumerate(TYPEFACES):
        for column, character in enumerate(CHARACTERS):
            name = _name_of(character)
            if character not in ENROLLED_CHARACTERS + STRANGE_CHARACTERS:
                path = folder / "train" / name / f"{typeface}.png"
            elif character in ENROLLED_CHARACTERS and typeface in ENROLLED_TYPEFACES:
                path = folder / "enrol" / name / f"{typeface}.png"
            else:
                path = folder / "visitors" / f"{name}-{typeface}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(paper[row, column]).save(path)


def write_birds(folder: Path) -> None:
    """Write made-up measurements of birds: ringed ones to train on, a catalogue, and new sightings."""
    folder.mkdir(exist_ok=True)
    birds = _Population(BIRD_MEANS, spread=0.04, noise=0.008)
    rng = np.random.default_rng(0)
    for name, identities in ("train", np.repeat(range(100, 400), 4)), ("enrol", np.repeat(range(1, 21), 3)):
        ids = [f"{name[0]}{row + 1}" for row in range(len(identities))]
        rings = [f"ring-{identity:03}" for identity in identities]
        write_table(folder / f"{name}.csv", {"id": ids, "identity": rings, **birds.samples(identities, rng)})
    visitors = [3, 7, 12, 18, 21, 21, 21, 22]
    ids = [f"v{row + 1}" for row in range(len(visitors))]
    write_table(folder / "visitors.csv", {"id": ids, **birds.samples(visitors, rng)})


def write_glass(folder: Path) -> None:
    """Write made-up measurements of glass: a reference collection, a broken window, and fragments from two garments."""
    folder.mkdir(exist_ok=True)
    glass = _Population(GLASS_MEANS, spread=0.04, noise=0.02)
    rng = np.random.default_rng(1)
    panes = np.repeat(range(100, 400), 8)
    names = [f"pane-{pane}" for pane in panes]
    write_table(folder / "reference.csv", {"identity": names, **glass.samples(panes, rng)})
    for name, pane, n_fragments in ("window", 1, 5), ("jacket", 1, 3), ("shoe", 2, 3):
        write_table(folder / f"{name}.csv", glass.samples([pane] * n_fragments, rng))


def _rows(vectors: Vectors, is_kept: Bools) -> Vectors:
    assert vectors.ids is not None
    assert vectors.identities is not None
    return replace(
        vectors,
        features=vectors.features[:][is_kept],
        ids=vectors.ids[is_kept],
        identities=vectors.identities[is_kept],
        columns={heading: values[is_kept] for heading, values in vectors.columns.items()},
    )


def _name_of(character: str) -> str:
    """Return a name that any file system keeps apart from the others.

    Examples
    --------
    >>> [_name_of(character) for character in "Aa7?"]
    ['capital-a', 'small-a', 'digit-seven', 'question-mark']
    """
    words = unicodedata.name(character).lower().split()
    return "-".join(word for word in words if word not in ("latin", "greek", "letter"))
