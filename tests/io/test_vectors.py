"""Binary vector files, shard folders and label files."""

import json
import pickle
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.io import savemat

from samewise.core.errors import SamewiseError
from samewise.core.rows import StoredRows
from samewise.core.vectors import Recipe, Vectors
from samewise.engine.resources import resources
from samewise.io.formats import parquet
from samewise.io.formats import text_cells as cells
from samewise.io.formats.npz import write_vectors
from samewise.io.label_files import read_labels
from samewise.io.vector_files import holds_shards, read_vectors

X = np.arange(12, dtype=np.float32).reshape(4, 3) / 8
IDS, NAMES = ["007", "NA", "c", "d"], ["Zoë", "Zoë", "Bo", "Bo"]
RECIPE = Recipe("pixels", {"size": [3, 1]}, {"mean": np.asfortranarray(X[:2])})
WHOLE = Vectors(X, np.array(IDS), np.array(NAMES), {"site": np.array([*"nnss"])}, RECIPE, "X", ("u", "v", "w"))
VERSION_1 = Path(__file__).parent / "fixtures" / "vectors-v1.npz"
LARGE = np.random.default_rng(0).normal(size=(3000, 40)).astype(np.float32)


def assert_labelled(vectors):
    assert (vectors.features.dtype, vectors.features.tolist()) == (np.float32, X.tolist())
    assert (vectors.ids.tolist(), vectors.identities.tolist()) == (IDS, NAMES)


def write(path, text):
    path.write_text(text, "utf-8")
    return path


def test_version_1_is_still_read_whole():
    vectors = read_vectors(VERSION_1)
    assert_labelled(vectors)
    assert (vectors.recipe, vectors.feature_names) == (RECIPE, ("u", "v", "w"))
    assert vectors.column("site").tolist() == [*"nnss"]


def test_writing_is_repeatable_and_plain_numpy_reads_it(tmp_path):
    for vectors in (WHOLE, read_vectors(VERSION_1)):
        write_vectors(tmp_path / "v.npz", vectors)
        assert (tmp_path / "v.npz").read_bytes() == VERSION_1.read_bytes()
    with np.load(tmp_path / "v.npz") as arrays:
        assert (arrays["features"].tolist(), arrays["ids"].tolist()) == (X.tolist(), IDS)


def test_reading_an_npz_imports_no_table_library():
    code = (
        "import sys; import samewise.cli.inputs; from samewise.io import vector_files, dataframes;"
        f"vector_files.read_vectors({str(VERSION_1)!r});"
        "print({'pandas', 'pyarrow', 'openpyxl', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_numbers_become_text_labels(tmp_path):
    np.savez(tmp_path / "v.npz", X=X, y=np.array([7.0, 7.0, 8.0, 8.0]), ids=np.arange(4), mean=X[0])
    vectors = read_vectors(tmp_path / "v.npz", identity_column="y")
    assert (vectors.ids.tolist(), vectors.identities.tolist(), vectors.columns) == ([*"0123"], [*"7788"], {})


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"features": X, "samewise": json.dumps({"version": 2})}, "version 2.* upgrade"),
        ({"features": X, "ids": np.array(IDS, object)}, "pickled"),
        ({"features": X, "ids": IDS[:3]}, '4 vectors, but "ids"'),
        ({"features": X, "ids": [1, 1, np.nan, 2]}, "row 2 .* has no id"),
        ({"features": np.where(X == 0.625, np.nan, X)}, "row 1, column 2 .* NaN"),
        ({"train": X, "test": X}, "`variable`"),
        ({"features": X[:0]}, "no vectors"),
    ],
)
def test_unusable_arrays_are_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "v.npz", **arrays)
    with pytest.raises(SamewiseError, match=message):
        read_vectors(tmp_path / "v.npz")


@pytest.mark.parametrize("matrix", [X, np.asfortranarray(X), X.astype(">f4")])
def test_npy_in_any_layout(tmp_path, matrix):
    np.save(tmp_path / "v.npy", matrix)
    labels = write(tmp_path / "labels", "007 Zoë\nNA Zoë\nc Bo\nd Bo\n")
    assert_labelled(read_vectors(tmp_path / "v.npy", labels=labels))


@pytest.mark.parametrize(
    "names",
    [["007", "7", "NA", "7"], ["A Lee", "A Lee", "B Ray", "B Ray"], ["Lee, A", "Lee, A", "Ray, B", "Cher"]],
)
@pytest.mark.parametrize("header", ["", "Identity\n"])
def test_one_identity_a_line(tmp_path, names, header):
    np.save(tmp_path / "v.npy", X)
    vectors = read_vectors(tmp_path / "v.npy", labels=write(tmp_path / "labels", header + "\n".join(names)))
    assert (vectors.ids, vectors.identities.tolist()) == (None, names)


def test_labels_are_matched_by_id_and_counted(tmp_path):
    np.savez(tmp_path / "v.npz", features=X, ids=IDS)
    table = "identity,id\nBo,d\nBo,c\nCy,e\nZoë,NA\nZoë,007\n"
    assert_labelled(read_vectors(tmp_path / "v.npz", labels=write(tmp_path / "l.csv", table)))
    with pytest.raises(SamewiseError, match=r'row 3 .* has no identity: no line of .* "d"'):
        read_vectors(tmp_path / "v.npz", labels=write(tmp_path / "l.csv", table.replace("Bo,d\n", "")))
    with pytest.raises(SamewiseError, match=r"2 labels, but .* 4 vectors"):
        read_vectors(tmp_path / "v.npz", labels=write(tmp_path / "l.csv", "a\nb\n"))


@pytest.mark.parametrize("matrix", [X, X.T])
@pytest.mark.parametrize("compressed", [False, True])
def test_mat_samples_lie_as_the_labels_do(tmp_path, matrix, compressed):
    variables = {"fea": matrix, "ids": np.array(IDS, object), "identity": NAMES, "options": {"k": 1}}
    savemat(tmp_path / "v.mat", variables, do_compression=compressed)
    assert_labelled(read_vectors(tmp_path / "v.mat"))


def test_mat_without_labels_must_be_told(tmp_path):
    savemat(tmp_path / "v.mat", {"fea": X.T, "other": X})
    with pytest.raises(SamewiseError, match="`samples_in="):
        read_vectors(tmp_path / "v.mat", variable="fea")
    assert read_vectors(tmp_path / "v.mat", variable="fea", samples_in="columns").features.tolist() == X.tolist()


@pytest.mark.parametrize("name", ["v.ark", "v.scp"])
@pytest.mark.parametrize(
    "encode",
    [
        lambda row: b"\0BFV \4" + struct.pack("<i", 3) + row.tobytes(),
        lambda row: b"\0BDM " + struct.pack("<bibi", 4, 1, 4, 3) + row.astype("<f8").tobytes(),
        lambda row: f" [ {' '.join(map(str, row))} ]\n".encode(),
    ],
)
def test_kaldi_with_the_utt2spk_beside_it(tmp_path, name, encode):
    archive, script = b"", ""
    for key, row in zip(IDS, X, strict=True):
        archive += f"{key} ".encode()
        script += f"{key} exp/moved/v.ark:{len(archive)}\n"
        archive += encode(row)
    (tmp_path / "v.ark").write_bytes(archive)
    write(tmp_path / "v.scp", script)
    write(tmp_path / "utt2spk", "NA Zoë\n007 Zoë\nc Bo\nd Bo\n")
    vectors = read_vectors(tmp_path / name)
    assert (vectors.features.tolist(), vectors.ids.tolist(), vectors.identities.tolist()) == (
        X.tolist(),
        IDS,
        NAMES,
    )


def test_kaldi_commands_and_frames_are_refused(tmp_path):
    with pytest.raises(SamewiseError, match=r"line 1: .* never run"):
        read_vectors(write(tmp_path / "v.scp", f"a touch {tmp_path}/ran |\n"))
    assert not (tmp_path / "ran").exists()
    with pytest.raises(SamewiseError, match="matrix of frames"):
        read_vectors(write(tmp_path / "v.ark", "a  [\n 1 2\n 3 4 ]\n"))


def as_table(matrix, form, **labels):
    features = {"vector": list(matrix)} if form == "list" else {f"f{i}": c for i, c in enumerate(matrix.T)}
    return pa.table(labels | features)


@pytest.mark.parametrize("form", ["list", "columns"])
def test_parquet(tmp_path, form):
    pq.write_table(as_table(X, form, id=IDS, identity=NAMES, site=[1, 1, 2, 2]), tmp_path / "v.parquet")
    vectors = read_vectors(tmp_path / "v.parquet", keep=["site"])
    assert_labelled(vectors)
    assert vectors.column("site").tolist() == [*"1122"]


def test_parquet_vectors_of_two_widths_are_refused(tmp_path):
    pq.write_table(pa.table({"vector": [[0.5, 1.5], [2.5]]}), tmp_path / "v.parquet")
    with pytest.raises(SamewiseError, match=r"row 1 .* has 1 values, but the first has 2"):
        read_vectors(tmp_path / "v.parquet")


@pytest.mark.parametrize("form", ["npy", "list", "columns"])
def test_large_shards_stay_on_disk_in_natural_order(tmp_path, form, monkeypatch):
    monkeypatch.setattr(parquet, "BATCH_VALUES", 5000)
    for number, part in zip([1, 2, 10], np.split(LARGE, 3), strict=True):
        if form == "npy":
            np.save(tmp_path / f"part-{number}.npy", part)
        else:
            table = as_table(part, form, identity=[number] * 1000)
            pq.write_table(table, tmp_path / f"part-{number}.parquet", row_group_size=400)
    np.testing.assert_array_equal(read_vectors(tmp_path).features, LARGE)
    with resources(client=object()):
        assert isinstance(read_vectors(tmp_path).features, StoredRows)
    with resources(memory="1MB"):
        vectors = read_vectors(tmp_path)
    stored = pickle.loads(pickle.dumps(vectors.features))
    assert stored.seekable == (form == "npy")
    assert form == "npy" or vectors.identities[::1000].tolist() == ["1", "2", "10"]
    for rows in [slice(10, 50), slice(50, 1700), slice(0, 3), np.array([2999, 5, 5, 1400, 130])]:
        np.testing.assert_array_equal(stored[rows], LARGE[rows])


def test_a_photo_folder_is_no_shard_folder(tmp_path):
    assert not holds_shards(tmp_path)
    np.save(tmp_path / "0.npy", X)
    assert holds_shards(tmp_path)
    (tmp_path / "ann").mkdir()
    (tmp_path / "ann" / "1.JPG").touch()
    assert not holds_shards(tmp_path)


def test_other_formats_that_cannot_fit_are_refused_with_the_cure(tmp_path):
    np.savez(tmp_path / "v.npz", features=LARGE)
    np.savetxt(tmp_path / "v.csv", LARGE[:200])
    savemat(tmp_path / "v.mat", {"features": LARGE})
    for path in tmp_path.iterdir():
        with resources(memory="100kB"), pytest.raises(SamewiseError, match=r"\.npy or Parquet"):
            read_vectors(path)


def test_long_label_files_are_read_in_parts_and_share_their_strings(tmp_path, monkeypatch):
    monkeypatch.setattr(cells, "BLOCK_CHARACTERS", 20)
    names = ["Bo", "Cy"] * 20 + ["Ann Lee"]
    identities = read_labels(write(tmp_path / "labels", "\n".join(names))).identities
    assert identities.tolist() == names
    assert identities[0] is identities[38]


def test_quoted_labels_lose_their_quotes(tmp_path):
    labels = read_labels(write(tmp_path / "labels", '"identity"\n"Lee, A"\nBo\n'))
    assert labels.identities.tolist() == ["Lee, A", "Bo"]


def test_columns_named_id_and_identity_do_not_displace_the_saved_ones(tmp_path):
    columns = {"ID": [*"1234"], "identity": [*"wxyz"]}
    saved = Vectors(X, np.array(IDS), np.array(NAMES), {name: np.array(cells) for name, cells in columns.items()})
    write_vectors(tmp_path / "v.npz", saved)
    vectors = read_vectors(tmp_path / "v.npz")
    assert_labelled(vectors)
    assert {name: cells.tolist() for name, cells in vectors.columns.items()} == columns
