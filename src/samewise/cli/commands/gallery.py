"""The commands that keep a gallery file: `samewise enrol`, `samewise identify` and `samewise remove`."""

from pathlib import Path
from typing import Annotated

import samewise as sw
from samewise.cli import destinations, options, output
from samewise.cli.destinations import OutputFile
from samewise.cli.option_groups import ColumnOptions, ResourceOptions
from samewise.cli.options import argument, option
from samewise.core.files import is_sqlite

GalleryPath = Annotated[
    Path,
    argument("GALLERY", "A gallery file, such as staff.gallery."),
]


def enrol(
    gallery_path: GalleryPath,
    sample_paths: Annotated[
        list[Path],
        argument("SAMPLES", "Photos, a folder of them, or vectors."),
    ],
    *,
    name: Annotated[
        str | None,
        option("--name", "NAME", "Whose they are. By default, as their subfolders or labels say."),
    ] = None,
    model_path: Annotated[
        Path | None,
        option("--model", "MODEL", "Create the gallery, with a copy of this model."),
    ] = None,
    faces: Annotated[
        str,
        option("--faces", "one|central", "With central, also enrol photos that show several faces of similar size."),
    ] = "one",
    weights: options.Weights = None,
    as_json: options.Json = False,
    columns: ColumnOptions,
) -> None:
    """Add samples to a gallery, under a name that is new or known."""
    from samewise.cli import inputs
    from samewise.identification.enrolment import named_samples
    from samewise.model.model import input_only_model

    destinations.check_output_paths([gallery_path], inputs=[*sample_paths, model_path, columns.labels])
    model = _model_for_enrolment(gallery_path, model_path)
    samples = inputs.open_samples(sample_paths, columns, model=model, weights=weights)
    if model is None:
        model = input_only_model(samples)

    # The samples are checked before the gallery is created, so that a refusal leaves no file behind.
    accepted = named_samples(model, name, samples, faces)
    gallery = sw.Gallery(gallery_path, None if model_path is None else model)
    n_added = len(gallery.add_named_samples(accepted, inputs.album_at(sample_paths, samples, columns)))
    n_left_out = len(samples) + len(samples.skipped_ids) - len(accepted)

    if as_json:
        summary = {
            "added": n_added,
            "skipped": samples.skipped_ids,
            "left_out": n_left_out,
            "gallery": str(gallery_path),
        }
        output.print_json(summary)
    else:
        _show_enrolment(gallery_path, name, n_added, n_left_out)


def identify(
    gallery_path: GalleryPath,
    queries_path: options.QueriesPath,
    *,
    k: options.Top = 5,
    fpir: options.Fpir = None,
    miss_rate: options.MissRate = None,
    threshold: options.Threshold = None,
    destination: options.MatchesOutput = None,
    faces: options.Faces = "one",
    weights: options.Weights = None,
    force: options.Force = False,
    as_json: options.Json = False,
    columns: ColumnOptions,
    resources: ResourceOptions,
) -> None:
    """Say who each query is among the enrolled, or "doubtful" or "unknown". Labelled queries also give error rates."""
    from samewise.cli import inputs, search_results

    destinations.check_outputs(
        OutputFile(destination, destinations.MATCHES),
        inputs=[gallery_path, queries_path, columns.labels],
        force=force,
    )
    with resources.in_use():
        gallery = sw.Gallery(gallery_path)
        queries = inputs.open_samples([queries_path], columns, model=gallery.model, weights=weights, faces=faces)
        matches = gallery.identify(queries, k, fpir, threshold=threshold, miss_rate=miss_rate)

    outcome = search_results.SearchOutcome(
        matches,
        queries,
        gallery_size=describe_size(gallery.identities),
        target_fpir=search_results.target_fpir(fpir, threshold),
    )
    if destination is not None:
        search_results.write_matches(outcome, destination)
    if as_json:
        output.print_json(search_results.search_json(outcome))
    else:
        search_results.show_search(outcome, destination)


def remove(
    gallery_path: GalleryPath,
    name: Annotated[str, argument("NAME", "Whom to erase.")],
    *,
    as_json: options.Json = False,
) -> None:
    """Erase an identity from a gallery: its name and all of its samples."""
    n_removed = sw.Gallery(gallery_path).remove(name)
    if as_json:
        output.print_json({"removed": n_removed, "gallery": str(gallery_path)})
    else:
        samples = output.counted(n_removed, "sample", "samples")
        output.print_text(f'Erased "{name}" and {samples} from {gallery_path}, but not from copies.')


def describe_size(sample_counts: dict[str, int]) -> str:
    """Return the size of a gallery in words, given the number of samples of each identity.

    Examples
    --------
    >>> describe_size({"ann": 3, "bo": 1})
    '2 identities with 4 samples'
    """
    identities = output.counted(len(sample_counts), "identity", "identities")
    samples = output.counted(sum(sample_counts.values()), "sample", "samples")
    return f"{identities} with {samples}"


def _model_for_enrolment(gallery_path: Path, model_path: Path | None) -> "sw.Model | None":
    """Return the model that --model names, or else the gallery's own. A new gallery may have none yet."""
    if model_path is None:
        return sw.Gallery(gallery_path).input_model_if_any()

    model = sw.load(model_path)
    if is_sqlite(gallery_path):
        # Opening a gallery that holds another model fails. Let it fail now, because embedding photos can take minutes.
        sw.Gallery(gallery_path, model)
    return model


def _show_enrolment(gallery_path: Path, name: str | None, n_added: int, n_left_out: int) -> None:
    added = output.counted(n_added, "sample", "samples")
    if name is not None:
        added += f' of "{name}"'
    output.print_text(f"Enrolled {added} in {gallery_path}.")
    if n_left_out:
        samples_were = output.counted(n_left_out, "sample was", "samples were")
        output.print_text(f"{samples_were} left out.")
