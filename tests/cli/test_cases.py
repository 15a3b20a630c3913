"""Made-up files of the kinds that are easily misread, through whole commands. The other tests vary each kind.

Each case is a folder. Its .npy and .jpg files are written here, and the rest are kept under cases/.
"""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from typer.testing import CliRunner

from samewise.cli.app import app

CASES = Path(__file__).with_name("cases")
EVALUATE = "evaluate --method cosine --fmr 0.1 --json"
ALL = "48 vectors of 12 identities, 6 wide"
LISTED = f"{ALL}, with 72 listed pairs"


def save_array(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, array)


def write_arrays(root):
    """Write the 48 vectors that most cases share, in each of the ways that people keep .npy files."""
    table = pd.read_csv(root / "pair-list-columns" / "vectors.csv")
    vectors = np.ascontiguousarray(table.drop(columns=["id", "identity"]))
    batches_of_one = vectors[:, np.newaxis, :].astype(np.float32)

    save_array(root / "label-file-headers" / "X.npy", vectors)
    save_array(root / "npy-shapes" / "batch.npy", batches_of_one)
    for sample_id, batch in zip(table["id"], batches_of_one, strict=True):
        save_array(root / "npy-per-sample-wrong-order" / "emb" / f"{sample_id}.npy", batch)
    for row in range(16):
        name = f"{table['id'][row]}.npy"
        save_array(root / "npy-shapes" / "flat" / name, vectors[row])
        save_array(root / "npy-shapes" / "nested" / table["identity"][row] / name, vectors[row])


def write_market_photos(market):
    """Write photos as Market-1501 does: a subfolder is a split, and only a file's name gives its identity."""
    rng = np.random.default_rng(0)
    looks = rng.uniform(0, 255, size=(4, 32, 32))
    for camera, split in enumerate(["bounding_box_train", "bounding_box_test", "query", "gt_bbox"], start=1):
        folder = market / split
        folder.mkdir(parents=True)
        frame = 100 * camera - 49
        for identity, look in enumerate(looks, start=1):
            pixels = np.clip(look + rng.normal(0, 3, look.shape), 0, 255).astype(np.uint8)
            photo = Image.fromarray(pixels).convert("RGB")
            photo.save(folder / f"{identity:04}_c{camera}s1_{frame:06}_00.jpg")


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    root = shutil.copytree(CASES, tmp_path_factory.mktemp("cli") / "cases")
    write_arrays(root)
    write_market_photos(root / "market-folders" / "market")
    return root


@pytest.fixture
def run(cases, monkeypatch, tmp_path):
    def in_case(case, command, status=0):
        monkeypatch.chdir(cases / case)
        words = [str(tmp_path / "model") if word == "MODEL" else word for word in shlex.split(command)]
        result = CliRunner().invoke(app, words, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return in_case


@pytest.mark.parametrize(
    ("case", "arguments", "data"),
    [
        ("npy-per-sample-wrong-order", "emb --labels labels.csv", ALL),
        ("list-in-a-cell", "with_confidence.csv", ALL),
        ("list-in-a-cell", "plain.csv", ALL),
        ("list-in-a-cell", "bare.csv --identity-column 1", ALL),
        ("parquet-tensors", "tensor.parquet", ALL),
        ("parquet-tensors", "nested.parquet", ALL),
        ("unlabelled-minus-one", "vectors.csv --skip-identity -1", ALL),
        ("market-folders", "market --features lbp --name-pattern {identity}_c{camera}s*", "16 vectors of 4 identities"),
        ("semicolon-in-a-cell", "vectors.csv", ALL),
        ("labels-identity-first", "reps.csv --labels labels.csv", ALL),
        ("labels-identity-first", "reps.csv --labels train_list.txt", ALL),
        ("labels-identity-first", "reps.csv --labels pid_cam.txt --label-columns 1", ALL),
        ("label-file-headers", "X.npy --labels image_id.csv", ALL),
        ("label-file-headers", "X.npy --labels series.csv", ALL),
        ("pair-list-columns", "vectors.csv --pairs pandas_index.csv", LISTED),
        ("pair-list-columns", "vectors.csv --pairs quora.csv", LISTED),
        ("pair-list-columns", "vectors.csv --pairs tar.lst", LISTED),
        ("cplfw-header", "vectors.csv --pairs pairs.txt", LISTED),
        ("enrolment-by-speaker", "vectors.csv --pairs trials", LISTED),
        ("json-vectors", "by_name.json", ALL),
        ("json-vectors", "rows.jsonl", ALL),
        ("npy-shapes", "nested", "16 vectors of 4 identities, 6 wide"),
        ("npy-shapes", "batch.npy --labels labels.txt", ALL),
        ("npy-shapes", "flat --labels flat-labels.txt", "16 vectors of 4 identities, 6 wide"),
    ],
)
def test_vectors_that_separate_are_read_so(run, case, arguments, data):
    printed = json.loads(run(case, f"{EVALUATE} {arguments}").stdout)
    assert printed["data"].startswith(data)
    assert printed["results"][0]["eer"] == 0


@pytest.mark.parametrize(
    ("case", "arguments"),
    [
        ("two-sided-trials", "scores.tsv --trials key.tsv"),
        ("spoof-pooled-with-nontarget", "asv.txt"),
        ("bob-csv-scores", "scores.csv"),
    ],
)
def test_scores_that_separate_are_read_so(run, case, arguments):
    printed = json.loads(run(case, f"metrics --json {arguments}").stdout)
    assert printed["eer"] == 0
    assert (printed["spoofs_accepted"] is not None) == (case != "two-sided-trials")


@pytest.mark.parametrize(
    ("case", "arguments", "status", "message"),
    [
        ("joined-scp", "xvector.scp", 2, 'has the key "e0" at byte 3, not "t0"'),
        ("labels-identity-first", "reps.csv --labels pid_cam.txt", 2, "pid_cam.txt: cannot tell which column"),
        ("unlabelled-minus-one", "vectors.csv", 0, '12 vectors have no label, since their identity is "-1"'),
        ("market-folders", "market --features lbp", 2, "give --name-pattern"),
        ("column-units", "vectors.csv --method kissme --method plda", 0, "kissme, plda. Standardise the columns"),
    ],
)
def test_the_cause_is_named(run, case, arguments, status, message):
    assert message in run(case, f"{EVALUATE} {arguments}", status).stderr


def test_an_id_with_a_dot_is_no_other_id(run):
    run("dotted-ids", "fit vectors.csv --method cosine -o MODEL")
    assert 'has the id "j.lee"' in run("dotted-ids", "verify MODEL j.lee j.doe --vectors vectors.csv", 2).stderr


def test_two_failed_embeddings_get_no_verdict(run):
    assert "2 of 48 vectors" in run("zero-vectors-match", "fit vectors.csv --method plda -o MODEL").stderr
    result = run("zero-vectors-match", "verify MODEL p00_1 p05_1 --vectors vectors.csv")
    assert result.stdout.startswith("cannot tell")
    assert "all zero" in result.stderr


def test_one_file_with_the_gallery_and_the_queries(run):
    case, gallery = "reid-mat-query-and-gallery", "--variable gallery_f --identity-column gallery_label"
    run(case, f"fit result.mat {gallery} --method cosine -o MODEL")
    search = f"search MODEL result.mat result.mat {gallery} --json"
    assert "the gallery's own vectors" in run(case, search).stderr
    rates = json.loads(run(case, f"{search} --query-variable query_f --query-identity-column query_label").stdout)[
        "rates"
    ]
    assert rates["rank_k"][0] == pytest.approx(7 / 24)
