"""Vectors in a cell, in JSON, in HDF5 and under gzip; and small files that would take much memory."""

import gzip
import json
import zipfile

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import samewise as sw
from samewise.io.formats import guards
from samewise.prepare.examples import gather

pytestmark = pytest.mark.filterwarnings("error::samewise.SamewiseWarning")

X = np.arange(-5.0, 7).reshape(4, 3) / 8
IDS, NAMES = ["007", "b", "c", "d"], ["Zoë", "Zoë", "Bo", "Bo"]
ROWS = [
    {"id": i, "identity": n, "embedding": x, "quality": 0.5} for i, n, x in zip(IDS, NAMES, X.tolist(), strict=True)
]


def assert_read(vectors):
    assert (vectors.features.tolist(), vectors.identities.tolist()) == (X.tolist(), NAMES)


PRINTINGS = {
    "list": lambda x: str(x.tolist()),
    "NumPy": lambda x: np.array2string(x, max_line_width=12),
    "NumPy scalars": lambda x: str(list(x.astype(np.float32))),
    "repr": lambda x: repr(x.astype(np.float32)),
    "batch of one": lambda x: str([x.tolist()]),
    "tensor": lambda x: f"tensor({x.tolist()}, device='cuda:0', grad_fn=<AddBackward0>)",
    "strings": lambda x: str(x.astype(str).tolist()),
    "tuple": lambda x: str(tuple(x.tolist())),
    "PostgreSQL": lambda x: "{" + ",".join(map(str, x)) + "}",
    "spaces": lambda x: " ".join(map(str, x)),
    "semicolons": lambda x: ";".join(map(str, x)),
    "commas": lambda x: ",".join(map(str, x)),
    "decimal commas": lambda x: "[" + "; ".join(map(str, x)).replace(".", ",") + "]",
}


@pytest.mark.parametrize("separator", ",\t;")
@pytest.mark.parametrize("printing", PRINTINGS)
def test_a_vector_printed_in_a_cell(write, printing, separator):
    frame = pd.DataFrame({"identity": NAMES, "face": map(PRINTINGS[printing], X), "confidence": X[:, 0]})
    assert_read(sw.read_vectors(write("v.csv", frame.to_csv(index=False, sep=separator))))
    assert_read(gather(frame).vectors)


@pytest.mark.parametrize("form", ["{},{}", "{} {}", "{}\t{}"])
def test_a_list_without_quotes_is_one_cell(write, form):
    text = "\n".join(form.format(name, x) for name, x in zip(NAMES, X.tolist(), strict=True))
    assert_read(sw.read_vectors(write("v.txt", text), identity_column="1"))


@pytest.mark.parametrize(
    ("cell", "message"),
    [("[0.5 0.25 ... 1.5]", "cut short"), ("[[0.5, 1], [2, 3]]", "several vectors"), ("[0.5, 1]", "has 2 values")],
)
def test_a_damaged_vector_is_refused_by_line(write, cell, message):
    with pytest.raises(sw.SamewiseError, match=f'line 3, column "face": .*{message}'):
        sw.read_vectors(write("v.csv", f'face,quality\n"[1, 2, 3]",0.5\n"{cell}",0.25\n'))


@pytest.mark.parametrize(
    "cells",
    [
        pa.FixedShapeTensorArray.from_numpy_ndarray(X),
        pa.FixedShapeTensorArray.from_numpy_ndarray(X.reshape(4, 1, 3)),
        pa.array(X[:, None].tolist()),
        pa.array(X[:, :, None].tolist()),
        pa.array(map(str, X.tolist())),
    ],
)
def test_tensors_in_parquet(tmp_path, cells):
    pq.write_table(pa.table({"identity": NAMES, "confidence": X[:, 0], "face": cells}), tmp_path / "v.parquet")
    assert_read(sw.read_vectors(tmp_path / "v.parquet"))


@pytest.mark.parametrize(
    "beside",
    [
        [row.tobytes() for row in X],
        [{"values": row} for row in X.tolist()],
        ["QUJD" * 99] * 4,
        [str({"v": row}) for row in X.tolist()],
    ],
)
def test_what_may_be_vectors_is_not_left_out_in_silence(tmp_path, beside):
    def saved(heading, features):
        pq.write_table(pa.table([NAMES, beside, *X.T], ["identity", heading, *features]), tmp_path / "v.parquet")
        return tmp_path / "v.parquet"

    series = ["f0", "f1", "f2"]
    for heading, features in [("face", ["age", "tilt", "blur"]), ("embedding", series)]:
        with pytest.raises(sw.SamewiseError, match=f'"{heading}" may hold vectors'):
            sw.read_vectors(saved(heading, features))
        assert_read(sw.read_vectors(saved(heading, features), ignore=[heading]))
    assert_read(sw.read_vectors(saved("thumbnail", series)))


def test_a_short_list_beside_a_series_is_left_out(write):
    frame = pd.DataFrame(X).add_prefix("f").assign(identity=NAMES, eye=[[10, 20]] * 4)
    assert_read(sw.read_vectors(write("v.csv", frame.to_csv(index=False))))


def test_mixed_separators_lose_no_number_in_silence(write):
    with pytest.raises(sw.SamewiseError, match="one separator"):
        sw.read_vectors(write("v.csv", "a 0.5,1.5,2.5\nb 0.25,3.5,4.5\n"))


def test_pandas_index_in_parquet_is_no_feature(tmp_path):
    pd.DataFrame(X, index=[9, 4, 7, 1], columns=[*"uvw"]).assign(identity=NAMES).to_parquet(tmp_path / "v.parquet")
    assert_read(sw.read_vectors(tmp_path / "v.parquet"))


def test_identities_that_a_spreadsheet_rounded_are_refused(write):
    with pytest.raises(sw.SamewiseError, match=r"line 2.* rounded"):
        sw.read_vectors(write("v.csv", "identity,x\n4.00638E+12,0.5\n4.00638E+12,1.5\n"))


TEXTS = {
    "by identity.json": json.dumps({"Zoë": X[:2].tolist(), "Bo": X[2:].tolist()}, indent=2),
    "rows.jsonl": "\n".join(map(json.dumps, ROWS)),
    "rows.txt": json.dumps(ROWS),
    "wrapped.json": json.dumps({"model": "m", "data": ROWS}),
    "deep.json": json.dumps({"id": 1, "result": {"points": ROWS, "next": None}, "time": 0.01}),
    "hits.json": json.dumps(
        {"took": 3, "shards": {"total": 1}, "hits": {"total": {"value": 4}, "hits": [{"a": 1} | row for row in ROWS]}}
    ),
    "warnings.json": json.dumps({"errors": [{"code": 5}], "tags": ["a"], "data": {"get": {"faces": ROWS}}}),
    "photo.json": json.dumps({"file": "a.jpg", "size": [640], "faces": ROWS}),
    "fetched.json": json.dumps({"vectors": {row["id"] + "_": row for row in ROWS}, "usage": {"units": 1}}),
    "wrapped columns.json": json.dumps({"time": 0.5, "result": {"identities": NAMES, "embeddings": X.tolist()}}),
    "collection.json": json.dumps(
        {"identity": NAMES, "embeddings": X.tolist(), "facts": [{"site": "a"}] * 4, "included": ["embeddings"]}
    ),
    "table.json": pd.DataFrame(ROWS).to_json(orient="table", index=False),
    "by id.json": json.dumps(
        {row["id"] + "_": {"identity": row["identity"], "face": {"v": row["embedding"]}} for row in ROWS}
    ),
    "columns.json": json.dumps({"identities": NAMES, "embeddings": X.tolist(), "model": "m"}),
    "two levels.json": json.dumps(
        {"Zoë": {"a": X[0].tolist(), "b": X[1].tolist()}, "Bo": {"c": X[2].tolist(), "d": X[3].tolist()}}
    ),
    "faces by file.json": json.dumps({row["id"]: [row] for row in ROWS}),
    "typed arrays.json": json.dumps([row | {"embedding": dict(enumerate(row["embedding"]))} for row in ROWS]),
    "pandas.json": pd.DataFrame(ROWS).to_json(),
    "split.json": pd.DataFrame(ROWS).to_json(orient="split"),
    "v.csv": pd.DataFrame(ROWS).to_csv(index=False),
    "v.ark": "".join(f"{id_}  [ {' '.join(map(str, x))} ]\n" for id_, x in zip(IDS, X, strict=True)),
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_formats_with_and_without_gzip(write, name):
    write("utt2spk", "".join(f"{id_} {who}\n" for id_, who in zip(IDS, NAMES, strict=True)))
    assert_read(sw.read_vectors(write(name, TEXTS[name])))
    assert_read(sw.read_vectors(write(f"{name}.gz", gzip.compress(TEXTS[name].encode()))))


def test_a_record_with_a_list_of_objects_is_still_one_record(write):
    record = {"id": "a", "embedding": [0.5, 1.5], "tags": [{"name": "x", "rank": "first"}] * 9}
    for content in (record, {"a": record}):
        vectors = sw.read_vectors(write("v.json", json.dumps(content)))
        assert (vectors.ids.tolist(), vectors.features.tolist()) == (["a"], [[0.5, 1.5]])
    path = write("v.json", json.dumps({"id": "a", "face": {"embedding": [0.5, 1.5, 2.5], "eyes": [[1, 2], [3, 4]]}}))
    assert sw.read_vectors(path, feature_columns="face.embedding").features.tolist() == [[0.5, 1.5, 2.5]]


@pytest.mark.parametrize("rows", [X.tolist(), X[:, None].tolist()])
def test_json_from_ids_to_vectors(write, rows):
    vectors = sw.read_vectors(write("v.json", json.dumps(dict(zip(IDS, rows, strict=True)))))
    assert (vectors.features.tolist(), vectors.ids.tolist(), vectors.identities) == (X.tolist(), IDS, None)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("v.json", '{"a": [1, 2],\n"a": [3, 4]}', 'key "a" twice'),
        ("v.jsonl", '{"v": [1, 2]}\n{"v": [1, 2}', "line 2: not valid JSON"),
        ("v.json", '{"a": [1, 2], "b": null}', "entry 2"),
        ("v.json", json.dumps({"train": ROWS, "test": ROWS[:1]}), "parts of a data set"),
        ("v.json", json.dumps({"ids": IDS[:2], "vectors": X.tolist(), "names": NAMES}), "differ in length"),
        ("v.json", json.dumps({"time": 0.5, "old": {"rows": ROWS}, "new": {"rows": ROWS}}), "which rows to read"),
        ("v.json", json.dumps({"images": [{"id": 1}], "annotations": [{"image_id": 1}]}), "lists photos"),
        ("v.json", json.dumps({"time": 0.5, "result": {"points": []}}), "list of rows is empty"),
        ("v.json", "[" * 100_000, "nested too deeply"),
        ("v.csv.gz", gzip.compress(b"1,2\n" * 999)[:-9], "not a readable gzip"),
        ("v.npy.gz", gzip.compress(b"\x93NUMPY"), "unpack it"),
        ("v.csv.xz", b"\xfd7zXZ\0", "unpack it"),
    ],
    ids=range(12),
)
def test_the_cause_is_named(write, name, content, message):
    with pytest.raises(sw.SamewiseError, match=message):
        sw.read_vectors(write(name, content))


@pytest.mark.parametrize("shape", [(4, 1, 3), (4, 3, 1, 1), (1, 4, 3)])
def test_spare_axes_are_dropped(tmp_path, shape):
    np.save(tmp_path / "v.npy", np.asfortranarray(X.reshape(shape)))
    np.save(tmp_path / "labels.npy", NAMES)
    np.savez(tmp_path / "v.npz", features=X.reshape(shape), identities=NAMES)
    assert_read(sw.read_vectors(tmp_path / "v.npy", labels=tmp_path / "labels.npy"))
    assert_read(sw.read_vectors(tmp_path / "v.npz"))


def test_hdf5(tmp_path):
    with h5py.File(tmp_path / "v.h5", "w") as file:
        file["train/x"], file["test/x"], file["identities"] = X.astype(">f8"), -X, NAMES
        file["link"] = h5py.ExternalLink("elsewhere.h5", "/")
    assert_read(sw.read_vectors(tmp_path / "v.h5", variable="train/x"))
    with h5py.File(tmp_path / "each.h5", "w") as file:
        for id_, name, row in zip(IDS, ["Bo", "Bo", "Cy", "Cy"], X, strict=True):
            file[f"{name}/{id_}"] = row
    vectors = sw.read_vectors(tmp_path / "each.h5")
    assert (vectors.features.tolist(), vectors.identities.tolist()) == (X.tolist(), ["Bo", "Bo", "Cy", "Cy"])


def test_matlab_7_3(tmp_path):
    def store(name, array, kind):
        file[name] = np.asarray(array).T
        file[name].attrs["MATLAB_class"] = np.bytes_(kind)
        return file[name].ref

    def codes(*texts):
        return np.array([[*map(ord, text)] for text in texts], np.uint16)

    with h5py.File(tmp_path / "v.mat", "w", userblock_size=512) as file:
        store("fea", X, "double")
        store("ids", codes(*(id_.ljust(3) for id_ in IDS)), "char")
        cells = [store(f"#refs#/{i}", codes(name), "char") for i, name in enumerate(NAMES)]
        store("identities", np.array([cells], h5py.ref_dtype), "cell")
    with (tmp_path / "v.mat").open("r+b") as raw:
        raw.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    assert_read(vectors := sw.read_vectors(tmp_path / "v.mat"))
    assert vectors.ids.tolist() == IDS


def test_small_files_do_not_unpack_without_limit(tmp_path, write, monkeypatch):
    monkeypatch.setattr(guards, "SMALL_ENOUGH", 1_000_000)
    write("v.csv.gz", gzip.compress(b"0,0\n" * 2_000_000))
    with h5py.File(tmp_path / "v.h5", "w") as file:
        file.create_dataset("features", (10**6, 10**3), "f4", chunks=True)
    pq.write_table(
        pa.table({"identity": ["a" * 100_000] * 100, "x": [0.5] * 100}), tmp_path / "v.parquet", compression="zstd"
    )
    openpyxl.Workbook().save(tmp_path / "empty.zip")
    space = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    kind = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    rows = '<row><c t="s"><v>0</v></c></row>' * 200
    with zipfile.ZipFile(tmp_path / "empty.zip") as empty:
        parts = {name: empty.read(name).decode() for name in empty.namelist()}
    parts["xl/worksheets/sheet1.xml"] = f"<worksheet {space}><sheetData>{rows}</sheetData></worksheet>"
    parts["xl/sharedStrings.xml"] = f"<sst {space}><si><t>{'n' * 32_000}</t></si></sst>"
    override = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{kind}"/></Types>'
    parts["[Content_Types].xml"] = parts["[Content_Types].xml"].replace("</Types>", override)
    with zipfile.ZipFile(tmp_path / "v.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        for name, text in parts.items():
            book.writestr(name, text)
    for name in ("v.csv.gz", "v.h5", "v.parquet", "v.xlsx"):
        with pytest.raises(sw.SamewiseError, match="over 200 times its size"):
            sw.read_vectors(tmp_path / name)


def test_one_long_name_does_not_pad_the_others():
    names = ["x" * 50_000, *map(str, range(99))]
    examples = gather(sw.Vectors(np.zeros((100, 1)), names, names))
    assert examples.vectors.ids.nbytes + examples.given_identities.names.nbytes < 10_000


def test_json_may_be_nested_as_deeply_as_the_manual_says(write):
    assert_read(sw.read_vectors(write("v.json", '{"a": ' * 97 + json.dumps(ROWS) + "}" * 97)))


@pytest.mark.parametrize("columns", [None, ["wing", "tail", "bill"]])
def test_an_unnamed_index_of_text_gives_the_ids(write, columns):
    ids = ["ann", "bo", "cy", "di"]
    frame = pd.DataFrame(X, index=ids, columns=columns)
    labels = pd.DataFrame({"identity": NAMES}, index=ids)[::-1]
    for path in (write("v.csv", frame.to_csv()), write("v.json", frame.to_json(orient="split"))):
        assert sw.read_vectors(path).ids.tolist() == ids
        assert_read(sw.read_vectors(path, labels=write("labels.csv", labels.to_csv())))
        assert_read(sw.read_vectors(path, labels=write("labels.json", labels.to_json(orient="split"))))


def test_an_unnamed_index_gives_no_ids_if_it_repeats_or_a_column_does(write):
    assert sw.read_vectors(write("v.csv", pd.DataFrame(X, index=NAMES).to_csv())).ids is None
    frame = pd.DataFrame(ROWS, index=list("wxyz"))
    assert sw.read_vectors(write("v.json", frame.to_json(orient="split"))).ids.tolist() == IDS


@pytest.mark.parametrize("orient", ["columns", "index"])
@pytest.mark.parametrize("index", [None, ["ann", "bo", "cy", "di"]])
@pytest.mark.parametrize("columns", [None, ["wing", "tail", "bill"]])
def test_json_that_could_be_read_transposed_is_refused(write, orient, index, columns):
    frame = pd.DataFrame(X, index=index, columns=columns)
    with pytest.raises(sw.SamewiseError, match='orient="split"'):
        sw.read_vectors(write("v.json", frame.to_json(orient=orient)))


@pytest.mark.parametrize("orient", ["columns", "index"])
@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(X, index=[f"{name}.jpg" for name in IDS]),
        pd.DataFrame(X, index=IDS).add_prefix("f"),
        pd.DataFrame(X, index=IDS).assign(identity=NAMES),
        pd.DataFrame(X, index=IDS).assign(who=NAMES),
    ],
    ids=["files", "features", "heading", "text"],
)
def test_json_is_read_in_either_orientation_if_its_keys_or_values_show_which(write, orient, frame):
    vectors = sw.read_vectors(write("v.json", frame.to_json(orient=orient)))
    assert (vectors.features.tolist(), vectors.ids.tolist()) == (X.tolist(), frame.index.tolist())


@pytest.mark.parametrize("content", [{"embeddings": {"float": X.tolist()}}, {"output": X.tolist()}])
def test_a_single_key_above_vectors_is_no_identity(write, content):
    vectors = sw.read_vectors(write("v.json", json.dumps(content)))
    assert (vectors.features.tolist(), vectors.identities) == (X.tolist(), None)


def test_an_index_of_numbers_is_no_feature(write):
    frame = pd.DataFrame(X, index=[-1.5, 0.5, 2, 3]).assign(identity=NAMES)
    assert_read(sw.read_vectors(write("v.json", frame.to_json())))


def test_a_chosen_number_is_not_dropped_beside_chosen_vectors(write):
    path = write("v.csv", 'emb,age\n"[1.5, 2]",3.5\n"[1, 2.5]",4.5\n')
    with pytest.raises(sw.SamewiseError, match='cannot join the vectors in "emb"'):
        sw.read_vectors(path, feature_columns=["emb", "age"])
