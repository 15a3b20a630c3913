import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from samewise.core.errors import SamewiseError
from samewise.core.labels import tidy
from samewise.io.formats.csv_writer import write_table
from samewise.io.pair_lists import read_pairs
from samewise.io.vector_files import read_vectors


def read(tmp_path, text):
    (tmp_path / "pairs").write_text(text)
    return read_pairs(tmp_path / "pairs")


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("1 a b\n0 a c\n", [1, 2]),
        ("# made by a script\n+1 a b\n\n-1 a c\n", [2, 4]),
        ("a b target\na c nontarget\n", [1, 2]),
        ("a 3\nb 3\na 0\nc 0\n", [1, 3]),
        ("a,b,1\na,c,0\n", [1, 2]),
        ("Same,B,A,remark\nTRUE,b,a,\nFALSE,c,a,hard\n", [2, 3]),
        ("one,two,result\na,b,yes\na,c,no\n", [2, 3]),
    ],
)
def test_forms_are_recognised(tmp_path, text, lines):
    pairs = read(tmp_path, text)
    assert (pairs.a.tolist(), pairs.b.tolist(), pairs.same.tolist()) == ([*"aa"], [*"bc"], [True, False])
    assert (pairs.folds, pairs.lines.tolist()) == (None, lines)


@pytest.mark.parametrize("text", ["1 2\n1 3\n", "a,b\n1,2\n1,3\n"])
def test_a_list_may_have_no_labels(tmp_path, text):
    pairs = read(tmp_path, text)
    assert (pairs.a.tolist(), pairs.b.tolist(), pairs.same) == ([*"11"], [*"23"], None)


@pytest.mark.parametrize(
    "text",
    [
        "2\t1\nA_B\t1\t12\nA_B\t1\tC\t2\nC\t1\t2\nC\t1\tA_B\t3\n",
        "# A title\n2\n1\t1\nA B\t1\tA B\t12\nA B\t1\tC\t2\n1\t1\nC\t1\tC\t2\nC\t1\tA B\t3\n",
    ],
)
def test_lfw_and_pubfig(tmp_path, text):
    pairs = read(tmp_path, text)
    assert pairs.b.tolist() == ["A_B_0012", "C_0002", "C_0002", "A_B_0003"]
    assert (pairs.same.tolist(), pairs.folds.tolist()) == ([True, False] * 2, [1, 1, 2, 2])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("10 300\nA 1 2\nA 1 B 2\n", "promise 6,000 pairs, but the list has 2"),
        ("1\nA 1 2\nA x B 2\n", "line 3: expected"),
        ("x 1\ny 1\nz 0\n", "line 3: with two lines a pair"),
        ("x y 1\nx z 2\n", 'line 2, column "3": cannot tell if "2"'),
        ("x y\nx z target\ny z target\n", "line 1, .* empty"),
        ("x y 1\nx z 0\ny z -1\n", "both 0 and -1"),
    ],
)
def test_doubtful_lists_are_refused(tmp_path, text, message):
    with pytest.raises(SamewiseError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize(
    ("name", "same", "different", "n_folds"),
    [
        ("pair-lists/voxceleb1-o.txt", 18_860, 18_860, 0),
        ("pair-lists/pairs_CALFW.txt", 3000, 3000, 0),
        ("pair-lists/pubfig_full.txt", 10_000, 10_000, 10),
        ("lfw/pairs.txt", 3000, 3000, 10),
        ("lfw/pairsDevTest.txt", 500, 500, 0),
        ("omniglot/pairs.csv", 20_000, 20_000, 5),
    ],
)
def test_real_lists(real_data, name, same, different, n_folds):
    pairs = read_pairs(real_data / name)
    assert (pairs.same.sum(), (~pairs.same).sum()) == (same, different)
    assert (0 if pairs.folds is None else len(set(pairs.folds))) == n_folds


def test_lfw_names_find_vectors_of_the_right_people(real_data):
    pairs, vectors = (
        read_pairs(real_data / "lfw/pairs.txt"),
        read_vectors(real_data / "lfw/mobilefacenet.npz"),
    )
    first, second = vectors.identities[pairs.rows(vectors)].T
    np.testing.assert_array_equal(first == second, pairs.same)


ids = st.text("=+-@'\",;#\t\n 07.aé<", min_size=1, max_size=6).map(tidy).filter(bool)


@given(st.lists(st.tuples(ids, ids, st.booleans(), st.integers(0, 9)), min_size=1, max_size=5))
def test_any_ids_come_back(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "pairs.csv"
    write_table(path, dict(zip(["a", "b", "same", "fold"], zip(*rows, strict=True), strict=True)))
    pairs = read_pairs(path)
    assert list(zip(pairs.a, pairs.b, pairs.same, pairs.folds, strict=True)) == rows


def test_tables_disarm_formulas_and_keep_every_digit(tmp_path):
    write_table(tmp_path / "t.csv", {"a": ["=1+1", "@x", "007"], "score": [-1 / 3, np.nan, 1e-300]})
    rows = list(csv.reader((tmp_path / "t.csv").read_text().splitlines()))
    assert rows == [["a", "score"], ["'=1+1", repr(-1 / 3)], ["'@x", "nan"], ["007", "1e-300"]]


@pytest.mark.parametrize(
    "text", ["query,candidate,decision\nx,y,1\nx,z,0\n", "query,candidate,decision,gt\nx,y,1,0\nx,z,0,1\n"]
)
def test_decisions_are_the_truth_only_if_they_are_named(tmp_path, text):
    with pytest.raises(SamewiseError, match=r'"decision".*`pair_columns`'):
        read(tmp_path, text)
    assert read_pairs(tmp_path / "pairs", pair_columns="query,candidate,decision").same.tolist() == [True, False]
