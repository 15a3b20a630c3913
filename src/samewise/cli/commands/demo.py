"""The command `samewise demo`."""

import shlex
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import samewise as sw
from samewise.cli import options, output
from samewise.cli.options import argument
from samewise.core.diagnostics import collecting

COMPARED_METHODS = ("cosine", "ec-rmml", "ec-xqda", "auto")
"""A baseline that learns nothing, two cascades, and the default method."""

FMR = 0.01
"""The letters are too few to measure the default of 0.001 well."""

Narrate = Callable[[str, str], None]


def demo(
    folder: Annotated[Path, argument("DIR", "Where to put its files.")] = Path("samewise-demo"),
    *,
    as_json: options.Json = False,
) -> None:
    """Run the whole job on built-in data, with no download. It learns to recognise a letter in another typeface."""
    from samewise.cli import demo_files
    from samewise.metrics.rates import POPULATION_CAVEAT

    # With --json, standard output is kept for the JSON object, so all else goes to standard error.
    narrate = output.print_to_stderr if as_json else output.print_text
    narrate("Is this the same letter in another typeface?", "bold")
    folder.mkdir(parents=True, exist_ok=True)
    demo_files.write_letters(folder)
    demo_files.write_pictures(folder / "pictures")
    demo_files.write_birds(folder / "birds")
    demo_files.write_glass(folder / "glass")
    narrate(f"{folder} now has letters as vectors and as pictures, and made-up tables of birds and of glass.", "")

    vectors = folder / "letters.npz"
    model = folder / "letters.samewise"
    report = folder / "report.html"
    with collecting(quiet=True):  # The report has the warnings that matter, beside their figures.
        _fit_and_verify(vectors, folder / "new-letters.npz", model, narrate)
        _compare_methods(vectors, report, narrate)
        gallery = _make_gallery(folder / "pictures", folder / "letters.gallery", narrate)

    narrate(f"\n{POPULATION_CAVEAT}", "dim")
    narrate(f"\nOpen {report} in a browser for the full report.", "bold")
    if gallery is not None:
        narrate(f"To name the rest of the gallery in your browser, run:\n  {_command('serve', gallery)}", "bold")
    if as_json:
        paths = {"vectors": vectors, "model": model, "report": report, "gallery": gallery}
        output.print_json({key: path and str(path) for key, path in paths.items()})


def _fit_and_verify(vectors: Path, new_vectors: Path, model_path: Path, narrate: Narrate) -> None:
    from samewise.metrics.rates import percent

    narrate("\n1. Learn from examples.", "bold")
    narrate(f"$ {_command('fit', vectors, '--fmr', FMR, '-o', model_path)}", "cyan")
    model = sw.fit(sw.read_vectors(vectors), fmr=FMR)
    model.save(model_path)
    point = model.operating_point
    assert point is not None
    narrate(
        f"For letters that it has never seen, it accepts {percent(point.fmr.value)} of different pairs, and rejects "
        f"{percent(point.fnmr.value)} of same pairs.",
        "",
    )

    narrate("\n2. Ask about two such letters.", "bold")
    letters = sw.read_vectors(new_vectors)
    vector_of = dict(zip(letters.names.tolist(), letters.features[:], strict=True))
    for first, second in ("R-DejaVuSans", "R-DejaVuSerif"), ("R-DejaVuSans", "B-DejaVuSerif"):
        narrate(f"$ {_command('verify', model_path, first, second, '--vectors', new_vectors)}", "cyan")
        is_same = model.verify(vector_of[first], vector_of[second]).item()
        narrate("same" if is_same else "different", "")


def _compare_methods(vectors: Path, report: Path, narrate: Narrate) -> None:
    from samewise.metrics.rates import percent

    narrate("\n3. Compare some methods.", "bold")
    methods = [word for method in COMPARED_METHODS for word in ("--method", method)]
    settings = ["--pca", 60, "--fmr", FMR, "--group-by", "family", "--report", report]
    narrate(f"$ {_command('evaluate', vectors, *methods, *settings)}", "cyan")
    evaluation = sw.evaluate(sw.read_vectors(vectors), methods=COMPARED_METHODS, pca=60, fmr=FMR, group_by="family")
    sw.write_report(evaluation, report)
    rates = ", ".join(f"{result.method} {percent(result.eer)}" for result in evaluation.results)
    narrate(f"The equal error rates are: {rates}.", "")


def _make_gallery(pictures: Path, path: Path, narrate: Narrate) -> Path | None:
    """Make a gallery in which some pictures have names. One that is there already may hold the user's work."""
    from samewise.cli.demo_files import PICTURE_SIZE

    narrate("\n4. Keep a gallery of pictures.", "bold")
    if find_spec("cv2") is None:
        narrate('This step needs the "serve" extra. In the Samewise folder, run: pip install ".[serve]"', "")
        return None
    if not path.exists():
        training = sw.embed(pictures / "train", "lbp", align="none", crop=PICTURE_SIZE).vectors
        model = sw.fit(training, method="ridge-plda", pca=100, fmr=FMR)
        with TemporaryDirectory(dir=path.parent) as folder:  # An interrupted demo leaves no half-made gallery.
            gallery = sw.Gallery(Path(folder, path.name), model, pictures=True)
            gallery.enrol(None, pictures / "enrol")
            gallery.add(pictures / "visitors")
            Path(folder, path.name).rename(path)
    status = sw.Gallery(path).status()
    narrate(f"{path} has {status.n_identities} named letters, and {status.n_unnamed} pictures with no name yet.", "")
    return path


def _command(*words: object) -> str:
    """Return the command line that does what the demo is about to do."""
    return shlex.join(["samewise", *map(str, words)])
