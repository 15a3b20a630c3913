import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import samewise as sw


def samewise(*arguments, cwd):
    """Run the command line in a fresh process that may download nothing."""
    command = [sys.executable, "-c", "from samewise.cli import main; main()", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, env={**os.environ, "HF_HUB_OFFLINE": "1"})


def test_embed_writes_vectors_lists_what_it_skipped_and_tidies_up(folder, tmp_path):
    expected = sw.embed(folder, "lbp").vectors
    (folder / "ann/[red].jpg").write_text("no photo")
    run = samewise("embed", "photos", "--features", "lbp", "-o", "out.npz", "--json", cwd=tmp_path)
    assert run.returncode == 0, run.stderr
    assert [photo["id"] for photo in json.loads(run.stdout)["skipped"]] == ["ann/[red].jpg"]
    assert list(json.loads(run.stdout)["skipped"][0]) == ["id", "reason"]
    assert "Skipped ann/[red].jpg: it is not a JPEG" in run.stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.npz", "photos"]
    written = sw.read_vectors(tmp_path / "out.npz")
    assert written.recipe == expected.recipe
    np.testing.assert_array_equal(written.features, expected.features)


@pytest.mark.filterwarnings("ignore::samewise.SamewiseWarning")
@pytest.mark.parametrize("source", ["photos", "out.npz"])
def test_score_cannot_tell_for_a_skipped_photo_or_an_identity_with_no_other(folder, tmp_path, source):
    sw.fit(sw.embed(folder, "lbp").vectors, method="cosine").save(tmp_path / "m")
    (folder / "dee").mkdir()
    for name in ("dee/1.png", "ann/1.png"):
        (folder / name).write_text("no photo")
    vectors = sw.embed(folder, "lbp").vectors
    sw.write_vectors(tmp_path / "out.npz", vectors)
    ann, other = vectors.ids[0], vectors.ids[-1]
    pairs = f"a,b\ndee,{other}\ndee/1.png,{other}\nann,{ann}\nann,{other}\n"
    (tmp_path / "pairs.csv").write_text(pairs)
    run = samewise("score", "m", source, "--pairs", "pairs.csv", "-o", "scores.csv", cwd=tmp_path)
    assert run.returncode == 0, run.stderr
    scores = pd.read_csv(tmp_path / "scores.csv")
    assert (scores["decision"] == "cannot tell").tolist() == [True, True, True, False]
    assert scores["reason"][:3].str.contains("not a JPEG").all()

    (tmp_path / "pairs.csv").write_text(f"{pairs}nobody,{other}\n")
    assert samewise("score", "m", source, "--pairs", "pairs.csv", "-o", "scores.csv", cwd=tmp_path).returncode == 2


@pytest.mark.parametrize("name", ["e.csv", "e.PARQUET"])
def test_embed_refuses_the_name_of_another_format_before_any_work(folder, tmp_path, name):
    run = samewise("embed", "photos", "--features", "lbp", "-o", name, "--force", cwd=tmp_path)
    assert run.returncode == 2
    assert "end its name with .npz" in " ".join(run.stderr.split())
    assert list(tmp_path.iterdir()) == [folder]


def test_train_cnn_writes_a_network_that_embed_reads(folder, tmp_path):
    pytest.importorskip("torch")
    run = samewise("train-cnn", "photos", "-o", "net.onnx", "--epochs", "1", "--json", cwd=tmp_path)
    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout)["identities"] == 3
    assert sw.embed(folder, tmp_path / "net.onnx").vectors.features.shape == (6, 640)


@pytest.mark.filterwarnings("ignore::samewise.SamewiseWarning")
def test_a_model_file_lends_its_vocabulary(folder, tmp_path):
    first = sw.embed(folder, "fisher", crop=48, gaussians=2).vectors
    sw.fit(first, method="cosine").save(tmp_path / "model")
    later = sw.embed(folder / "cy", "fisher", vocabulary_from=tmp_path / "model").vectors
    np.testing.assert_array_equal(later.features, first.features[4:])


def test_fit_then_verify_in_a_fresh_process_from_another_folder(lfw, yunet, mobilefacenet, folder, tmp_path):
    people = sorted(person for person in lfw.iterdir() if len(list(person.iterdir())) > 1)
    for person in people[2:42]:
        shutil.copytree(person, tmp_path / "training" / person.name)
    shutil.copy(mobilefacenet, tmp_path / "net.onnx")
    options = ["--features", "net.onnx", "--detector", yunet]
    fitted = samewise("fit", "training", *options, "-o", "faces.samewise", cwd=tmp_path)
    assert fitted.returncode == 0, fitted.stderr
    (a, b, *_), (other, *_) = (sorted(person.iterdir()) for person in people[:2])
    same, different, faceless = (
        samewise("verify", "../faces.samewise", a, second, "--json", cwd=folder) for second in (b, other, "ann/1.png")
    )
    assert [json.loads(run.stdout)["decision"] for run in (same, different)] == ["same", "different"]
    answer = json.loads(faceless.stdout)
    assert (faceless.returncode, answer["decision"], answer["same"]) == (2, "cannot tell", False)
    assert answer["reason"] == "no face was found"
    assert "no face was found" in faceless.stderr


@pytest.mark.parametrize("parts", [("bounding_box_train", "query"), ("train", "test"), ("cam_a", "cam_b")])
def test_identities_and_cameras_may_come_from_file_names(folder, tmp_path, parts):
    for person in sorted(folder.iterdir()):
        for camera, photo in enumerate(sorted(person.iterdir())):
            (part := tmp_path / "market" / parts[camera]).mkdir(parents=True, exist_ok=True)
            shutil.copy(photo, part / f"{person.name}_c{camera}s1_000051{photo.suffix}")
    assert sw.embed(tmp_path / "market", "lbp").vectors.identities is None
    vectors = sw.embed(tmp_path / "market", "lbp", name_pattern="{identity}_c{camera}s*").vectors
    found = sorted(zip(vectors.identities, vectors.column("camera"), strict=True))
    assert found == [(person.name, camera) for person in sorted(folder.iterdir()) for camera in "01"]
