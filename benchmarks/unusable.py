"""Do strangers match when their samples are spoilt?    python benchmarks/unusable.py [faces|tables|sound]

SAMEWISE_DATA names the folder of data sets. It prints the tables of docs/background/unusable.md, and exits
with 1 if a target is missed. A refusal, a skipped photo and a false verdict all count as "no match".
"""

import io
import sys
import tarfile
import tempfile
import warnings
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from accuracy import DATA, heading, row
from fields import load
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from rates import rows_of

import samewise as sw

NETWORK = {
    "features": DATA / "models/mobilefacenet.onnx",
    "detector": DATA / "models/face_detection_yunet_2023mar.onnx",
    "normalize": "imagenet",
}
N_PEOPLE = 50
PHOTO_FMR, MAX_SPOILT_PHOTO_FMR = 0.001, 0.01
TABLE_FMR, MAX_SPOILT_TABLE_FMR, MAX_ROWS_LOST = 0.01, 0.03, 0.02
TABLES = ["glass-nfi", "glass-zadora", "handwriting", "gait", "leaves", "mice"]
EMBEDDINGS = ["fields/ivectors", "fields/groceries", "omniglot/cnn", "lfw/lbp", "cfp/mobilefacenet"]


def blurred(radius):
    return lambda photo: photo.filter(ImageFilter.GaussianBlur(radius))


def lit(share):
    return lambda photo: ImageEnhance.Brightness(photo).enhance(share)


def shrunk(side):
    return lambda photo: photo.resize((side, side), Image.LANCZOS)


def enlarged_from(side, method):
    return lambda photo: shrunk(side)(photo).resize(photo.size, method)


def shaken(length, degrees):
    line = np.zeros((length, length), np.float32)
    line[length // 2] = 1
    turn = cv2.getRotationMatrix2D((length // 2, length // 2), degrees, 1)
    kernel = cv2.warpAffine(line, turn, (length, length))
    return lambda photo: Image.fromarray(cv2.filter2D(np.asarray(photo), -1, kernel / kernel.sum()))


def compressed(kind, quality):
    def spoil(photo):
        file = io.BytesIO()
        photo.save(file, kind, quality=quality)
        return Image.open(file).convert("RGB")

    return spoil


def noisy(deviation):
    rng = np.random.default_rng(0)
    return lambda photo: Image.fromarray(np.clip(rng.normal(photo, deviation), 0, 255).astype(np.uint8))


def covered(box, colour):
    def spoil(photo):
        photo = photo.copy()
        photo.paste(colour, box)
        return photo

    return spoil


PHOTO_SPOILS = {
    "none": lambda photo: photo,
    "sideways": lambda photo: photo.rotate(90),
    "upside down": lambda photo: photo.rotate(180),
    "tilted by 45 degrees": lambda photo: photo.rotate(45, Image.BICUBIC),
    "25% of the light": lit(0.25),
    "8% of the light": lit(0.08),
    "3 times the light": lit(3),
    "blur of 2 pixels": blurred(2),
    "blur of 3 pixels": blurred(3),
    "blur of 4 pixels": blurred(4),
    "sharp, 90 pixels wide": shrunk(90),
    "sharp, 64 pixels wide": shrunk(64),
    "enlarged from 36 pixels": enlarged_from(36, Image.BICUBIC),
    "pixelated to 40 pixels": enlarged_from(40, Image.NEAREST),
    "shaken sideways by 15 pixels": shaken(15, 0),
    "JPEG quality 5": compressed("JPEG", 5),
    "noise of 30 levels": noisy(30),
    "negative": ImageOps.invert,
    "mask": covered((85, 128, 165, 185), (190, 210, 230)),
    "shaken diagonally by 13 pixels": shaken(13, 120),
    "shaken vertically by 25 pixels": shaken(25, 80),
    "WebP quality 0": compressed("WEBP", 0),
    "JPEG quality 8, 100 pixels wide": lambda photo: compressed("JPEG", 8)(shrunk(100)(photo)),
    "36 pixels wide": shrunk(36),
    "median filter of 9 pixels": lambda photo: photo.filter(ImageFilter.MedianFilter(9)),
    "box blur of 5 pixels": lambda photo: photo.filter(ImageFilter.BoxBlur(5)),
    "15% of the contrast": lambda photo: ImageEnhance.Contrast(photo).enhance(0.15),
    "4% of the light": lit(0.04),
    "dark and noisy": lambda photo: noisy(6)(lit(0.1)(photo)),
    "sideways and blurred": lambda photo: blurred(3)(photo.rotate(270)),
    "tilted by 135 degrees": lambda photo: photo.rotate(135, Image.BICUBIC),
    "two grey levels": lambda photo: photo.convert("L").point(lambda level: 255 * (level > 127)).convert("RGB"),
    "left half covered": covered((0, 0, 125, 250), (40, 40, 40)),
}
"""The limits were chosen with these spoils, mostly on other people than are tested here."""
UNTRIED_PHOTO_SPOILS = {
    "shaken by 11 pixels, and noisy": lambda photo: noisy(8)(shaken(11, 25)(photo)),
    "shaken diagonally by 31 pixels": shaken(31, 150),
    "AVIF quality 5": compressed("AVIF", 5),
    "blurred, then JPEG quality 30": lambda photo: compressed("JPEG", 30)(blurred(3.5)(photo)),
    "bilinear from 42 pixels": enlarged_from(42, Image.BILINEAR),
    "solarised": ImageOps.solarize,
    "upside down and dark": lambda photo: lit(0.1)(photo.rotate(180)),
    "tilted by 60 degrees": lambda photo: photo.rotate(-60, Image.BICUBIC),
}
"""These played no part in choosing the limits."""


def accepted(model, A, B):
    """Return the (len(A), len(B)) verdicts, which are all false if the model refuses a batch."""
    try:
        return model.compare_all(A, B) >= model.threshold
    except sw.UnusableSampleError:
        return np.zeros((len(A), len(B)), bool)


def faces():
    with tempfile.TemporaryDirectory() as folder:
        with tarfile.open(DATA / "lfw/photos.tar.gz") as archive:
            archive.extractall(folder, filter="data")
        people = [sorted(person.iterdir()) for person in sorted(Path(folder, "photos").iterdir())]
        tested = [photos for photos in people if len(photos) > 1][:N_PEOPLE]
        firsts, seconds = ([Image.open(photos[place]).convert("RGB") for photos in tested] for place in (0, 1))
        for photos in tested:
            for path in photos:
                path.unlink()
        model = sw.fit(sw.embed(Path(folder, "photos"), **NETWORK).vectors, method="cosine", fmr=PHOTO_FMR)

    heading("spoil", "usable", "FMR", "match a sound photo of themselves")
    clean, worst = model.gallery_vectors(seconds), 0
    for name, spoil in (PHOTO_SPOILS | UNTRIED_PHOTO_SPOILS).items():
        spoilt = [spoil(photo) for photo in firsts]
        queries, gallery = model.query_vectors(spoilt), model.gallery_vectors(spoilt)
        among_spoilt = queries @ gallery.T >= model.threshold
        fmr = among_spoilt[np.triu_indices(N_PEOPLE, 1)].mean()
        matched = np.mean(np.sum(queries * clean, axis=1) >= model.threshold)
        mark = " †" if name in UNTRIED_PHOTO_SPOILS else ""
        row(name + mark, f"{among_spoilt.diagonal().mean():.0%}", f"{fmr:.1%}", f"{matched:.0%}")
        worst = max(worst, fmr)
    return worst <= MAX_SPOILT_PHOTO_FMR


def in_one_column(spoil):
    return lambda table, column: table.assign(**{column: spoil(table[column])})


TABLE_SPOILS = {
    "none": lambda table, column: table,
    "-999 in a column": in_one_column(lambda values: -999.0),
    "9999 in a column": in_one_column(lambda values: 9999.0),
    "-1 in a column": in_one_column(lambda values: -1.0),
    "0 in a column": in_one_column(lambda values: 0.0),
    "a column times 100": in_one_column(lambda values: 100 * values),
    "a column times 10": in_one_column(lambda values: 10 * values),
    "a column times 2.54": in_one_column(lambda values: 2.54 * values),
    "a column over 1,000": in_one_column(lambda values: values / 1000),
    "a column in Fahrenheit": in_one_column(lambda values: 1.8 * values + 32),
    "a column with the wrong sign": in_one_column(lambda values: -values),
    "all times 1,000": lambda table, column: 1000 * table,
    "all times 2.54": lambda table, column: 2.54 * table,
    "all over 1,000": lambda table, column: table / 1000,
    "a third of the rows times 1,000": lambda table, column: table.mul(
        1000 ** (np.arange(len(table)) % 3 == 0), axis=0
    ),
    "40% of the columns empty": lambda table, column: table.assign(
        **dict.fromkeys(table.columns[: table.shape[1] * 2 // 5], np.nan)
    ),
}


def split(identities, n_trained, rng):
    """Return up to 6 rows each of the training identities, and up to 4 each of at most 150 others."""
    order = rng.permutation(identities.max() + 1)
    trained, fresh = order[:n_trained], order[n_trained : n_trained + 150]
    return rows_of(trained, identities, 6, rng), rows_of(fresh, identities, 4, rng)


def tables():
    """For each spoil and table, the highest FMR over up to ten choices of the spoilt column."""
    fmrs = {spoil: [] for spoil in TABLE_SPOILS}
    for name in TABLES:
        X, identities = load(f"fields/{name}")
        train, fresh = split(identities, min(80, identities.max() // 2), np.random.default_rng(0))
        table = pd.DataFrame(X).add_prefix("column ")
        model = sw.fit(table.iloc[train], identities[train], fmr=TABLE_FMR)
        different = identities[fresh, None] != identities[fresh]
        columns = table.columns[:: max(X.shape[1] // 10, 1)][:10]
        for spoil_name, spoil in TABLE_SPOILS.items():
            batches = [spoil(table.iloc[fresh], column) for column in columns]
            rates = [accepted(model, batch, batch)[different].mean() for batch in batches]
            fmrs[spoil_name].append(max(rates))
    heading("spoil", *TABLES)
    for spoil_name, rates in fmrs.items():
        row(spoil_name, *(f"{rate:.1%}" for rate in rates))
    return max(map(max, fmrs.values())) <= MAX_SPOILT_TABLE_FMR


def sound():
    """How much sound data is lost, over ten draws each of 8, 20 and 60 training identities."""
    heading("set", "rows lost: 8 identities", "20", "60", "batches refused")
    is_met = True
    for name in [*(f"fields/{table}" for table in TABLES), *EMBEDDINGS]:
        X, identities = load(name)
        X = pd.DataFrame(X) if np.isnan(X).any() else X
        lost, refused = {}, []
        for n_trained in (n for n in (8, 20, 60) if n < 0.9 * identities.max()):
            shares = []
            for seed in range(10):
                rng = np.random.default_rng(seed)
                train, fresh = split(identities, n_trained, rng)
                model = sw.fit(X.take(train, axis=0), identities[train], method="euclidean", fmr=0.1)
                shares.append(np.mean([reason is not None for reason in model.check(X.take(fresh, axis=0))]))
                # A user also brings all the rows of one identity, or of a few.
                for n_identities in (1, 1, 1, 2, 3, 5, 10, 30):
                    chosen = rng.permutation(np.unique(identities[fresh]))[:n_identities]
                    batch = X.take(np.flatnonzero(np.isin(identities, chosen)), axis=0)
                    refused.append(is_refused(model, batch))
            lost[n_trained] = np.mean(shares)
        cells = [f"{lost[n_trained]:.1%}" if n_trained in lost else "" for n_trained in (8, 20, 60)]
        row(name, *cells, f"{sum(refused)} of {len(refused)}")
        is_met &= max(lost.values()) <= MAX_ROWS_LOST
    return is_met


def is_refused(model, batch):
    try:
        model.compare(batch, batch)
    except sw.UnusableSampleError:
        return True
    return False


if __name__ == "__main__":
    warnings.simplefilter("ignore", sw.SamewiseWarning)
    parts = {"faces": faces, "tables": tables, "sound": sound}
    are_met = [parts[name]() for name in sys.argv[1:] or parts]
    sys.exit(0 if all(are_met) else 1)
