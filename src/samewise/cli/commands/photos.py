"""The commands that start from photos alone: `samewise embed` and `samewise train-cnn`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import samewise as sw
from samewise.cli import destinations, options, output
from samewise.cli.destinations import OutputFile
from samewise.cli.option_groups import PhotoOptions
from samewise.cli.options import argument, option
from samewise.core.diagnostics import note

if TYPE_CHECKING:
    from samewise.photos.outcomes import Skipped


def embed(
    folder: Annotated[
        Path,
        argument("FOLDER", "A folder of photos, or a table that lists some."),
    ],
    *,
    destination: Annotated[
        Path,
        option("--output -o", "VECTORS", "The vector file to write, in .npz format."),
    ],
    photos: PhotoOptions,
    faces: options.Faces = "one",
    identity_column: Annotated[
        str | None,
        option("--identity-column", "NAME", "The column of identities, in a table of photos."),
    ] = None,
    sheet: options.Sheet = None,
    name_pattern: options.NamePattern = None,
    checkpoint: Annotated[
        Path | None,
        option("--checkpoint", "FILE", "Keep the work here, so that a later run embeds only what changed."),
    ] = None,
    seed: options.Seed = 0,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Turn a folder of photos into vectors. If interrupted, the same command resumes."""
    from samewise.verification.results import plain

    network_path = Path(photos.features)  # If it names a built-in kind of features instead, there is no such file.
    destinations.check_outputs(
        OutputFile(destination, destinations.VECTORS),
        inputs=[folder, network_path, photos.detector, photos.vocabulary_from, photos.weights],
        force=force,
    )
    resume_file = checkpoint or destination.with_name(f".{destination.name}.resume")
    embedded = sw.embed(
        folder,
        **asdict(photos),
        faces=faces,
        identity_column=identity_column,
        seed=seed,
        checkpoint=resume_file,
        sheet=sheet,
        name_pattern=name_pattern,
    )
    sw.write_vectors(destination, embedded.vectors)
    if checkpoint is None:
        resume_file.unlink()  # It is a second copy of personal data, which nobody asked to keep.

    _note_skipped(embedded.skipped)
    n_vectors, width = embedded.vectors.features.shape
    if as_json:
        summary = {
            "output": str(destination),
            "vectors": n_vectors,
            "width": width,
            "several_faces": embedded.several_faces,
            "skipped": plain(embedded.skipped),
        }
        output.print_json(summary)
    else:
        n_skipped = len(embedded.skipped)
        output.print_text(f"Wrote {n_vectors:,} vectors of width {width:,} to {destination}; skipped {n_skipped:,}.")


def train_cnn(
    folder: Annotated[
        Path,
        argument("FOLDER", "Photos, in a subfolder for each identity."),
    ],
    *,
    destination: Annotated[
        Path,
        option("--output -o", "FILE.onnx", "The network to write."),
    ],
    epochs: Annotated[
        int,
        option("--epochs", "N", "How many passes to make over the photos; by default 20."),
    ] = 20,
    align: options.Align = None,
    crop: options.Crop = None,
    detector: options.Detector = None,
    weights: options.Weights = None,
    name_pattern: options.NamePattern = None,
    device: Annotated[
        str | None,
        option("--device", "NAME", "A PyTorch device, such as cuda."),
    ] = None,
    seed: options.Seed = 0,
    force: options.Force = False,
    as_json: options.Json = False,
) -> None:
    """Train the ECML paper's small CNN on a folder of photos, for use as --features FILE.onnx."""
    from samewise.photos import cnn
    from samewise.verification.results import plain

    destinations.check_outputs(OutputFile(destination, destinations.NETWORK), inputs=[detector, weights], force=force)
    with sw.resources(device=device):
        trained = cnn.train_cnn(
            folder,
            destination,
            epochs=epochs,
            align=align,
            crop=crop,
            detector=detector,
            weights=weights,
            seed=seed,
            name_pattern=name_pattern,
        )

    _note_skipped(trained.skipped)
    if as_json:
        output.print_json({"output": str(destination), **plain(trained)})
    else:
        output.print_text(
            f"Trained on {trained.photos:,} photos of {trained.identities:,} identities, to a loss of "
            f"{trained.losses[-1]:.2f}, and wrote {destination}. Measure it only on other identities."
        )


def _note_skipped(skipped: Sequence["Skipped"]) -> None:
    """Name each photo that was left out, with the reason."""
    for photo in skipped:
        note("photo-not-in-output", f"Skipped {photo}")
