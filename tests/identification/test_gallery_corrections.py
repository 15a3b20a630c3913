"""Correcting a gallery: every operation is checked against a plain dictionary."""

import copy
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from zlib import crc32

import numpy as np
import pytest
from synthetic import assert_close, people

import samewise as sw
from samewise.identification.gallery_store import connection

pytestmark = pytest.mark.filterwarnings("ignore::samewise.SamewiseWarning")

WIDTH = 40
NAMES = ["ann", "bob", "cy", "di", "Ann"]
FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(scope="module")
def model():
    return sw.fit(*people(300, 6, WIDTH), method="plda")


@pytest.fixture
def gallery(model, tmp_path):
    return sw.Gallery(tmp_path / "g", model)


def by_identity(n_identities, each):
    X, identities = people(n_identities, each, WIDTH, seed=1)
    return X[np.argsort(identities)].reshape(n_identities, each, WIDTH)


class PlainGallery:
    """The obvious gallery. A method returns False for what a real one must refuse."""

    def __init__(self):
        self.vectors = {}
        self.names = {}
        self.rejections = set()
        self.history = []
        self.last_number = 0

    def numbers_of(self, name):
        return [number for number, own in self.names.items() if own == name]

    def store(self, vector, name):
        self.last_number += 1
        self.vectors[self.last_number] = vector
        self.names[self.last_number] = name

    def remember(self):
        self.history.append(copy.deepcopy((self.names, self.rejections)))

    def tidy(self):
        self.rejections = {(name, number) for name, number in self.rejections if self.names.get(number, name) != name}
        return True

    def assign(self, numbers, name):
        self.remember()
        self.names.update(dict.fromkeys(numbers, name))
        return self.tidy()

    def reject(self, numbers, name):
        if not self.numbers_of(name):
            return False
        self.remember()
        self.names.update({number: None for number in numbers if self.names[number] == name})
        self.rejections.update((name, number) for number in numbers)
        return self.tidy()

    def move_all(self, name, new_name):
        self.remember()
        self.names.update(dict.fromkeys(self.numbers_of(name), new_name))
        self.rejections = {(new_name if own == name else own, number) for own, number in self.rejections}
        return self.tidy()

    def rename(self, name, new_name):
        return bool(self.numbers_of(name)) and not self.numbers_of(new_name) and self.move_all(name, new_name)

    def merge(self, name, into):
        return name != into and bool(self.numbers_of(name) and self.numbers_of(into)) and self.move_all(name, into)

    def undo(self):
        if not self.history:
            return False
        names, self.rejections = self.history.pop()
        self.names.update(names)
        return self.tidy()

    def remove_samples(self, numbers):
        for number in numbers:
            del self.names[number], self.vectors[number]
        self.history = []
        self.rejections = {(name, number) for name, number in self.rejections if self.numbers_of(name)}
        return self.tidy()

    def remove(self, name):
        return bool(self.numbers_of(name)) and self.remove_samples(self.numbers_of(name))


def assert_agree(gallery, plain, query):
    table = gallery.samples()
    assert dict(zip(table["sample"], table.identity, strict=True)) == plain.names
    np.testing.assert_array_equal(gallery.vectors().features, np.reshape([*plain.vectors.values()], (-1, WIDTH)))
    with gallery._state.reading() as file:
        assert set(file.rejections()) == plain.rejections
    names = sorted(set(plain.names.values()) - {None})
    assert gallery.identities == {name: len(plain.numbers_of(name)) for name in names}
    if names:
        matches = gallery.identify(query, k=100, threshold=0)
        scores = dict(zip(matches.identities[0], matches.scores[0], strict=True))
        assert sorted(scores) == names
        for name in names:
            own = np.array([plain.vectors[number] for number in plain.numbers_of(name)])
            assert_close(scores[name], gallery.model.compare_sets(query[None], own).score, 1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_any_sequence_of_operations_agrees_with_a_dictionary(model, seed, tmp_path):
    rng = np.random.default_rng(seed)
    fresh_vectors = iter(by_identity(30, 6).reshape(-1, WIDTH)[rng.permutation(180)])
    query = next(fresh_vectors)
    handles = [sw.Gallery(tmp_path / "g", model) for _ in range(2)]
    plain = PlainGallery()
    for step in range(70):
        gallery = handles[rng.integers(2)]
        name, other = rng.choice(NAMES, 2).tolist()
        numbers = rng.permutation([*plain.names])[: rng.integers(1, 4)].tolist()
        arguments_of = {
            "assign": (numbers, None if rng.random() < 0.2 else name),
            "reject": (numbers, name),
            "rename": (name, other),
            "merge": (name, other),
            "undo": (),
            "remove_samples": (numbers[:1],),
            "remove": (name,),
        }
        operation = rng.choice([*arguments_of, "assign", "reject", "undo", "undo", "add", "add", "enrol"])
        if operation == "add" or not numbers:
            plain.store(vector := next(fresh_vectors), None)
            assert gallery.add(vector) == [plain.last_number]
        elif operation == "enrol":
            plain.store(vector := next(fresh_vectors), f"new {step}")
            assert gallery.enrol(f"new {step}", vector) == 1
        elif getattr(plain, operation)(*arguments_of[operation]):
            getattr(gallery, operation)(*arguments_of[operation])
        else:
            with pytest.raises(sw.SamewiseError):
                getattr(gallery, operation)(*arguments_of[operation])
        assert_agree(handles[rng.integers(2)], plain, query)
        if step % 10 == 9:
            assert_agree(sw.Gallery(tmp_path / "g"), plain, query)


def test_suggestions_name_the_known_group_the_rest_and_honour_rejections(gallery):
    X = by_identity(6, 6)
    gallery.enrol("ann", X[0, :3])
    of_ann = gallery.add(X[0, 3:])
    gallery.add(X[1:].reshape(-1, WIDTH))
    assert gallery.add(X[1]) == []
    table = gallery.suggest().set_index("sample")
    assert table.loc[of_ann, ["identity", "verdict", "group"]].values.tolist() == [["ann", "match", -1]] * 3
    groups = table.drop(of_ann).group.to_numpy().reshape(5, 6)
    assert (groups == groups[:, :1]).all()
    assert sorted(groups[:, 0]) == [0, 1, 2, 3, 4]

    gallery.reject(of_ann[0], "ann")
    gallery.rename("ann", "anna")
    assert gallery.suggest().set_index("sample").identity[of_ann].tolist() == [None, "anna", "anna"]


def test_misfiled_samples_and_doubled_names_are_listed(gallery):
    X = by_identity(8, 6)
    gallery.enrol(np.repeat(list("abcdefgh"), 6), X.reshape(-1, WIDTH))
    assert (len(gallery.misfiled()), len(gallery.lookalikes())) == (0, 0)
    gallery.assign(1, "b")
    assert gallery.misfiled()[["sample", "identity", "resembles"]].values.tolist() == [[1, "b", "a"]]
    gallery.undo()
    gallery.assign([13, 14, 15], "c again")
    assert gallery.lookalikes().values.tolist() == [["c", "c again", 1.0]]


def test_erasing_leaves_nothing_in_the_file_or_the_history(gallery, tmp_path):
    X = by_identity(3, 2)
    numbers = gallery.add(sw.Vectors(X.reshape(-1, WIDTH), [f"secret-{row}.jpg" for row in range(6)]))
    gallery.assign(numbers[0], "first-name")
    gallery.reject(numbers[1:], "first-name")
    gallery.rename("first-name", "second-name")
    assert gallery.remove_samples(numbers[0]) == 1
    left = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    for trace in b"first-name", b"second-name", b"secret-0", X[0, 0, :2].tobytes():
        assert trace not in left
    assert X[0, 1, :2].tobytes() in left
    with pytest.raises(sw.SamewiseError, match="nothing to undo"):
        gallery.undo()
    gallery.remove_samples(numbers[-1])
    assert gallery.add(X[2, 1]) == [numbers[-1] + 1]


def test_errors_can_be_told_apart(gallery, tmp_path, monkeypatch):
    X = by_identity(1, 2)[0]
    with pytest.raises(sw.EmptyGalleryError):
        gallery.identify(X)
    with pytest.raises(sw.NoSuchNameError):
        gallery.verify("ann", X)
    with pytest.raises(sw.UnusableSampleError):
        gallery.enrol("ann", np.zeros(WIDTH))
    monkeypatch.setattr(connection, "LOCK_TIMEOUT_SECONDS", 0)
    with closing(sqlite3.connect(tmp_path / "g", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(sw.GalleryLockedError):
            gallery.enrol("ann", X)
    (tmp_path / "g").write_bytes((tmp_path / "g").read_bytes()[:5_000])
    with pytest.raises(sw.DamagedGalleryError):
        gallery.identify(X)


def test_a_backup_is_whole_and_private_and_replaces_nothing(gallery, tmp_path):
    gallery.enrol("ann", by_identity(1, 3)[0])
    with closing(sqlite3.connect(tmp_path / "g", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        other.execute("DELETE FROM samples")
        gallery.backup(tmp_path / "copy")
    assert sw.Gallery(tmp_path / "copy").identities == {"ann": 3}
    assert (tmp_path / "copy").stat().st_mode & 0o077 == 0
    with pytest.raises(sw.SamewiseError, match="exists"):
        gallery.backup(tmp_path / "copy")


def test_format_1_is_read_untouched_and_keeps_every_name_when_it_is_migrated(tmp_path):
    path = Path(shutil.copy(FIXTURES / "v1.gallery", tmp_path))
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        rows = db.execute("SELECT number, id, vector FROM samples LIMIT 3").fetchall()
        for (number, sample_id, blob), name in zip(rows, ["unknown", "Anna", "anna"], strict=True):
            checksum = crc32(blob + name.encode() + (sample_id or "").encode())
            db.execute("UPDATE samples SET identity = ?, checksum = ? WHERE number = ?", [name, checksum, number])
    before = path.read_bytes()
    gallery = sw.Gallery(path)
    names, vectors = gallery.identities, gallery.vectors().features
    assert {"unknown", "Anna", "anna"} <= names.keys()
    assert gallery.identify(vectors[0], k=1).identities.tolist() == [["unknown"]]
    assert path.read_bytes() == before

    gallery.rename("unknown", "Ulla")
    gallery.undo()
    migrated = sw.Gallery(path)
    assert (migrated.format_version(), migrated.identities) == (2, names)
    np.testing.assert_array_equal(migrated.vectors().features, vectors)


def test_undo_never_mixes_a_newcomer_with_a_former_bearer_of_the_name(gallery):
    X = by_identity(3, 2)
    gallery.enrol(["a", "a", "b", "b"], X[:2].reshape(-1, WIDTH))
    gallery.merge("a", "b")
    assert gallery.remove_samples([]) == 0
    assert "merging" in gallery.undo()
    gallery.merge("a", "b")
    gallery.enrol("a", X[2])
    with pytest.raises(sw.SamewiseError, match="nothing to undo"):
        gallery.undo()
    assert gallery.identities == {"a": 2, "b": 4}


def test_inner_folders_may_be_sessions_but_not_different_identities(gallery):
    X = by_identity(3, 3)
    with pytest.raises(sw.SamewiseError, match='enrol the folder "herd" by itself'):
        gallery.enrol("herd", sw.Vectors(X[:, 0], [f"herd/{name}/1.jpg" for name in "abc"]))
    assert gallery.identities == {}
    assert gallery.enrol("ann", sw.Vectors(X[0], [f"ann/{day}/1.jpg" for day in "abc"])) == 3


def test_a_rejection_holds_when_its_name_goes_and_returns(gallery):
    first, second = gallery.add(by_identity(1, 2)[0])
    gallery.assign(first, "ann")
    gallery.reject(first, "ann")
    assert gallery.identities == {}
    gallery.assign(second, "ann")
    assert gallery.suggest().identity.tolist() == [None]
    assert len(gallery.candidates(first)) == 0


def test_naming_and_rejecting_together_are_one_step(gallery):
    numbers = gallery.add(by_identity(1, 4)[0])
    gallery.enrol("bob", by_identity(2, 2)[1])
    revision = gallery.status().revision
    gallery.assign(numbers[:2], "ann", reject=numbers[2])
    assert gallery.candidates(numbers[2:])[["sample", "identity"]].values.tolist() == [
        [3, "bob"],
        [4, "ann"],
        [4, "bob"],
    ]
    status = gallery.status()
    assert (status.n_identities, status.n_samples, status.n_unnamed) == (2, 6, 2)
    assert status.revision != revision
    assert gallery.undo() == status.last_correction == 'naming 2 samples "ann"'
    gallery.assign(numbers[0], "ann")
    assert gallery.candidates(numbers[2], k=1).identity.tolist() == ["ann"]


def test_samples_can_be_listed_in_parts(gallery):
    gallery.add(by_identity(2, 5).reshape(-1, WIDTH))
    gallery.assign([2, 4, 6, 8], "ann")
    assert gallery.samples("ann", start=1, limit=2)["sample"].tolist() == [4, 6]
    assert gallery.samples(unnamed=True, numbers=[9, 8, 1, 99])["sample"].tolist() == [1, 9]
    assert len(gallery.samples(limit=0)) == 0


def test_progress_reports_the_new_and_the_unusable(gallery):
    X = by_identity(2, 3)
    X[:, 1] = np.nan
    reports = []
    gallery.add(X[0], on_progress=reports.append)
    gallery.enrol("ann", X[1], on_progress=reports.append)
    assert [(one.n_done, one.numbers, [skipped.id for skipped in one.skipped]) for one in reports] == [
        (3, (1, 2), ["1"]),
        (3, (3, 4), ["1"]),
    ]


def test_undo_leaves_a_sample_that_was_enrolled_since(gallery):
    X = by_identity(2, 2)
    gallery.enrol("ann", X[0])
    (number,) = gallery.add(X[1, 0])
    gallery.assign(number, "ann")
    gallery.reject(number, "ann")
    gallery.enrol("bob", X[1, 0])
    gallery.undo()
    gallery.undo()
    assert gallery.identities == {"ann": 2, "bob": 1}


def test_a_correction_that_someone_else_has_overtaken_is_refused(gallery):
    numbers = gallery.add(by_identity(1, 3)[0])
    gallery.assign(numbers[0], "ann")
    mine = gallery.status().last_correction
    gallery.assign(numbers[1], "bob")
    with pytest.raises(sw.SamewiseError, match="nothing was undone"):
        gallery.undo(mine)
    with pytest.raises(sw.SamewiseError, match='named "bob" already'):
        gallery.assign(numbers[1:], "cy", only_unnamed=True)
    assert gallery.identities == {"ann": 1, "bob": 1}


def test_one_intruder_does_not_make_the_true_samples_look_misfiled(gallery):
    X = by_identity(2, 3)
    gallery.enrol("ann", X[0])
    gallery.enrol("ann", 2 * X[1, 0] - X[0, 0])
    assert gallery.misfiled()["sample"].tolist() == [4]
