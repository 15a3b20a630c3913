"""Quick ways to read, check and number rows, against the obvious ones."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import samewise as sw
from samewise.data import rows as rows_module
from samewise.data.arrays import check_finite, encode
from samewise.data.rows import FileRows

X = np.random.default_rng(0).normal(size=(200, 5)).astype(np.float32)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    (path := tmp_path_factory.mktemp("rows") / "x").write_bytes(b"header" + X.tobytes())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rows_module, "WINDOW_BYTES", 150)
        yield FileRows(path, 6, X.shape, X.dtype)


@given(st.integers(0, 999), st.sampled_from([0, 0.05, 0.3, 0.9, 1]), st.booleans())
def test_any_rows_of_a_file_are_read_whatever_room_is_offered(stored, seed, share, shuffled):
    rng = np.random.default_rng(seed)
    wanted = np.flatnonzero(rng.random(len(X)) < share)
    wanted = rng.choice(wanted, len(wanted)) if shuffled else wanted
    assert np.array_equal(stored[wanted], X[wanted])
    for room in (X[wanted] * 0, np.empty((len(wanted), 5)), np.empty((len(wanted), 9), X.dtype)[:, :5], X[:1] * 0):
        assert np.array_equal(stored.read(wanted, room), X[wanted])


@pytest.mark.parametrize("wanted", [slice(190, 205), np.arange(190, 205, 2), np.array([3, 204])])
def test_a_file_that_ends_early_is_named(stored, wanted):
    with pytest.raises(sw.SamewiseError, match="ends early"):
        FileRows(stored.path, 6, (205, 5), X.dtype)[wanted]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_only_values_that_are_not_finite_are_refused(bad):
    huge = X * np.float32(1e37)
    check_finite(huge, "X")
    for rows in (X.copy(), huge):
        rows[199, 4] = bad
        with pytest.raises(sw.SamewiseError, match="row 199, column 4"):
            check_finite(rows, "X")


@given(st.lists(st.integers(-1, 12), max_size=40), st.sampled_from(["i1", "u1", "i8", "u8", ">i4"]))
def test_an_array_of_labels_is_numbered_as_a_list_is(labels, dtype):
    array = np.array(labels, np.int64).astype(dtype)
    (codes, names), (expected, expected_names) = encode(array, len(array)), encode(array.tolist(), len(array))
    assert (codes.tolist(), names) == (expected.tolist(), expected_names)
