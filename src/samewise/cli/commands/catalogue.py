"""The commands that keep a gallery over time: adding unnamed samples, correcting names, and changing its model."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import samewise as sw
from samewise.cli import destinations, options, output
from samewise.cli.commands.gallery import GalleryPath
from samewise.cli.destinations import OutputFile
from samewise.cli.option_groups import ColumnOptions, PhotoOptions, ResourceOptions
from samewise.cli.options import argument, option, switch

if TYPE_CHECKING:
    import pandas as pd

MAX_ROWS_SHOWN = 40
"""That is about a screenful, and --output or --json gives every row."""

Numbers = Annotated[list[int], argument("NUMBERS", "The samples' numbers, as `samples` and `suggest` list them.")]
Name = Annotated[str, argument("NAME", "An identity.")]
TableOutput = Annotated[Path | None, option("--output -o", "FILE.csv", "Write the whole table to this file.")]


def create(
    gallery_path: GalleryPath,
    *,
    model_path: Annotated[
        Path | None, option("--model", "MODEL", "Its model. Without one, it uses a plain distance until a refit.")
    ] = None,
    pictures: Annotated[bool, switch("--pictures", "Keep a small picture of each sample.")] = False,
) -> None:
    """Create an empty gallery."""
    if model_path is None:
        sw.Gallery.create(gallery_path, pictures=pictures)
    else:
        sw.Gallery(gallery_path, sw.load(model_path), pictures=pictures)
    output.print_text(f"Created {gallery_path}.")


def add(
    gallery_path: GalleryPath,
    sample_paths: Annotated[list[Path], argument("SAMPLES", "Photos, a folder of them, or vectors.")],
    *,
    session_column: Annotated[
        str | None,
        option("--session-column", "COLUMN", "The column that says on which day or visit each sample was taken."),
    ] = None,
    as_json: options.Json = False,
    columns: ColumnOptions,
    photos: PhotoOptions,
    resources: ResourceOptions,
) -> None:
    """Add samples with no name yet. Each face of a photo is one, and photos that were added before are passed over."""
    from samewise.cli import inputs

    gallery = sw.Gallery(gallery_path)
    photo_options = photos.given
    has_photos = any(inputs.is_photo_folder(path) or inputs.is_photo_file(path) for path in sample_paths)
    if (session_column is not None or columns.any_given) and (has_photos or photos.any_given):
        raise sw.SamewiseError("--session-column and the column options apply only to vectors; leave them out")
    numbers = []
    with resources.in_use():
        if all(inputs.is_photo_file(path) for path in sample_paths):
            numbers = gallery.add(sample_paths, **photo_options)
            sample_paths = []
        for path in sample_paths:
            if inputs.is_photo_folder(path) or inputs.is_photo_file(path) or photos.any_given:
                numbers += gallery.add(path, **photo_options)
                continue
            model = gallery.input_model_if_any()
            vectors = inputs.open_vectors(path, columns, photos, model=model, keep=[session_column])
            if session_column is not None:
                vectors = replace(vectors, columns={**vectors.columns, "session": vectors.column(session_column)})
            numbers += gallery.add(vectors)
    if as_json:
        output.print_json({"added": numbers, "gallery": str(gallery_path)})
    else:
        output.print_text(f"Added {output.counted(len(numbers), 'sample', 'samples')} to {gallery_path}.")


def samples(
    gallery_path: GalleryPath,
    *,
    destination: TableOutput = None,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """List a gallery's samples, with their numbers and names."""
    _check_table(gallery_path, destination, force)
    _give_table(sw.Gallery(gallery_path).samples().drop(columns="has_picture"), destination, as_json)


def suggest(
    gallery_path: GalleryPath,
    *,
    destination: TableOutput = None,
    force: options.Force = False,
    as_json: options.Json = False,
    resources: ResourceOptions,
) -> None:
    """Suggest names for the unnamed samples that match someone, and group the rest."""
    _check_table(gallery_path, destination, force)
    with resources.in_use():
        table = sw.Gallery(gallery_path).suggest()
    _give_table(table.sort_values(["group", "identity", "sample"]), destination, as_json)


def review(gallery_path: GalleryPath, *, as_json: options.Json = False, resources: ResourceOptions) -> None:
    """List the named samples that look misfiled, and the pairs of names that look like one identity."""
    gallery = sw.Gallery(gallery_path)
    with resources.in_use():
        misfiled = gallery.misfiled()
        lookalikes = gallery.lookalikes()
    if as_json:
        output.print_json({"misfiled": _records(misfiled), "lookalikes": _records(lookalikes)})
        return
    for title, table in ("Samples that look misfiled", misfiled), ("Names that look like one identity", lookalikes):
        output.print_text(f"{title}: {len(table):,}", "bold")
        _show_table(table)


def assign(
    gallery_path: GalleryPath,
    numbers: Numbers,
    *,
    name: Annotated[str | None, option("--name", "NAME", "Whose they are.")] = None,
    no_name: Annotated[bool, switch("--no-name", "Take their names off.")] = False,
) -> None:
    """Give samples a name, or take it off."""
    if no_name == (name is not None):
        raise sw.SamewiseError("give either --name or --no-name")
    sw.Gallery(gallery_path).assign(numbers, name)
    _confirm(gallery_path)


def reject(
    gallery_path: GalleryPath,
    numbers: Numbers,
    *,
    name: Annotated[str, option("--name", "NAME", "Who they are not.")],
) -> None:
    """Say that samples are not of an identity, so that it is never suggested for them."""
    sw.Gallery(gallery_path).reject(numbers, name)
    _confirm(gallery_path)


def rename(gallery_path: GalleryPath, name: Name, new_name: Annotated[str, argument("NEW", "Its new name.")]) -> None:
    """Give an identity a new name."""
    sw.Gallery(gallery_path).rename(name, new_name)
    _confirm(gallery_path)


def merge(gallery_path: GalleryPath, name: Name, into: Annotated[str, argument("INTO", "The name to keep.")]) -> None:
    """Make one identity part of another."""
    sw.Gallery(gallery_path).merge(name, into)
    _confirm(gallery_path)


def undo(gallery_path: GalleryPath) -> None:
    """Take back the last assign, reject, rename or merge."""
    output.print_text(f"Undid {sw.Gallery(gallery_path).undo()}.")


def remove_samples(gallery_path: GalleryPath, numbers: Numbers) -> None:
    """Erase samples from a gallery. This cannot be undone."""
    n_erased = sw.Gallery(gallery_path).remove_samples(numbers)
    output.print_text(
        f"Erased {output.counted(n_erased, 'sample', 'samples')} from {gallery_path}, but not from copies."
    )


def vectors(
    gallery_path: GalleryPath,
    *,
    destination: Annotated[Path, option("--output -o", "FILE.npz", "The file of vectors to write.")],
    force: options.Force = False,
) -> None:
    """Write a gallery's vectors, with their names, to a file."""
    destinations.check_outputs(OutputFile(destination, destinations.VECTORS), inputs=[gallery_path], force=force)
    sw.write_vectors(destination, sw.Gallery(gallery_path).vectors())
    output.print_text(f"Wrote {destination}.")


def set_model(gallery_path: GalleryPath, model_path: options.ModelPath) -> None:
    """Give a gallery another model, or another threshold, for the same kind of vectors."""
    sw.Gallery(gallery_path).set_model(sw.load(model_path))
    output.print_text(f"{gallery_path} now uses a copy of {model_path}.")


def refit(
    gallery_path: GalleryPath,
    *,
    fmr: Annotated[float | None, option("--fmr", "RATE", "The FMR to aim at; by default the present model's.")] = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
    resources: ResourceOptions,
) -> None:
    """Fit a model on a gallery's own samples, and use it unless it is worse."""
    from samewise.verification.results import plain

    with resources.in_use():
        report = sw.Gallery(gallery_path).refit(fmr, seed=seed)
    if as_json:
        output.print_json(plain(report))
        return
    for line in str(report).splitlines():
        output.print_text(line)


def backup(gallery_path: GalleryPath, destination: Annotated[Path, argument("COPY", "The new file to write.")]) -> None:
    """Copy a gallery safely, even while it is in use."""
    sw.Gallery(gallery_path).backup(destination)
    output.print_text(f"Wrote {destination}.")


def _confirm(gallery_path: Path) -> None:
    output.print_text(f"Done. `{shlex.join(['samewise', 'undo', str(gallery_path)])}` takes it back.")


def _check_table(gallery_path: Path, destination: Path | None, force: bool) -> None:
    destinations.check_outputs(OutputFile(destination, destinations.SAMPLES), inputs=[gallery_path], force=force)


def _records(table: "pd.DataFrame") -> list[dict[Any, Any]]:
    """Return the rows of a table, with None for each missing value."""
    return table.astype(object).where(table.notna(), None).to_dict("records")


def _give_table(table: "pd.DataFrame", destination: Path | None, as_json: bool) -> None:
    from samewise.io.formats.csv_writer import write_table

    records = _records(table)
    if destination is not None:
        write_table(destination, {heading: [record[heading] for record in records] for heading in table.columns})
    if as_json:
        output.print_json({"samples": records})
    elif destination is None:
        _show_table(table)
    else:
        output.print_text(f"Wrote {len(table):,} rows to {destination}.")


def _show_table(table: "pd.DataFrame") -> None:
    if len(table) == 0:
        return
    shown = _records(table[:MAX_ROWS_SHOWN].dropna(axis="columns", how="all"))
    output.print_table(list(shown[0]), [[_cell_text(value) for value in record.values()] for record in shown])
    if len(table) > MAX_ROWS_SHOWN:
        output.print_text(f"... and {len(table) - MAX_ROWS_SHOWN:,} more; --json lists them all.", "dim")


def _cell_text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.4g}"
    return str(value)
