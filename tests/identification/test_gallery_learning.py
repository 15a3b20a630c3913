"""A gallery that starts with no model, takes photos, and is refitted."""

import os

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from synthetic import people

import samewise as sw
from samewise.identification import gallery_models
from samewise.photos import embedding

pytestmark = pytest.mark.filterwarnings("ignore::samewise.SamewiseWarning")


def eer(model, X, identities):
    upper = np.triu_indices(len(X), 1)
    return sw.metrics.eer((identities[:, None] == identities)[upper], model.compare_all(X, X)[upper])


def save_texture(path, seed):
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(256, size=(64, 64), dtype=np.uint8)).save(path)


def test_naming_a_few_groups_of_a_pile_and_refitting_lowers_the_eer(real_data, tmp_path):
    arrays = np.load(real_data / "fields/ivectors.npz")
    X, identities = arrays["features"], np.unique(arrays["identities"], return_inverse=True)[1]
    in_pile, is_fresh = identities % 3 > 0, identities % 3 == 0
    gallery = sw.Gallery.create(tmp_path / "g")
    identity_of = dict(zip(gallery.add(X[in_pile]), identities[in_pile], strict=True))
    before = eer(gallery.model, X[is_fresh], identities[is_fresh])

    # The user names the largest groups after their main identity, and takes out what does not belong.
    suggestions = gallery.suggest()
    for group in range(15):
        numbers = suggestions["sample"][suggestions.group == group].tolist()
        main_identity = np.bincount([identity_of[number] for number in numbers]).argmax()
        gallery.assign([number for number in numbers if identity_of[number] == main_identity], main_identity)
    report = gallery.refit()
    assert report.replaced
    assert report.n_identities >= 5
    assert eer(sw.Gallery(tmp_path / "g").model, X[is_fresh], identities[is_fresh]) < 0.9 * before


@pytest.mark.parametrize("n_names", [4, 12])
def test_a_better_model_is_kept(n_names, tmp_path):
    model = sw.fit(*people(500, 6, 24), method="plda")
    gallery = sw.Gallery(tmp_path / "g", model)
    X, identities = people(n_names, 3, 24, seed=1)
    gallery.enrol(identities, X)
    report = gallery.refit()
    assert not report.replaced
    assert "old one stays" in str(report)
    assert gallery.model.threshold == model.threshold


def test_another_handle_takes_up_a_new_model_but_not_one_for_other_vectors(tmp_path):
    X, identities = people(100, 4)
    gallery = sw.Gallery(tmp_path / "g", sw.fit(X, identities, method="cosine"))
    gallery.enrol("ann", X[0])
    gallery.identify(X[:5])
    other_model = sw.fit(X, identities, method="plda")
    sw.Gallery(tmp_path / "g").set_model(other_model)
    np.testing.assert_allclose(gallery.identify(X[:5]).scores, other_model.compare_all(X[:5], X[:1]), rtol=1e-5)
    with pytest.raises(sw.SamewiseError, match="another width"):
        gallery.set_model(sw.fit(X[:, :5], identities, method="cosine"))


def test_adding_a_folder_again_describes_only_new_and_changed_photos(tmp_path, monkeypatch):
    for seed in range(4):
        save_texture(tmp_path / f"album/{seed}.png", seed)
    gallery = sw.Gallery.create(tmp_path / "g")
    assert gallery.add(tmp_path / "album", features="lbp") == [1, 2, 3, 4]
    assert gallery.picture(1) is None

    described, embed = [], embedding.embed_usable
    monkeypatch.setattr(
        embedding, "embed_usable", lambda album, *rest: described.extend(album.photos) or embed(album, *rest)
    )
    assert gallery.add(tmp_path / "album") == []
    save_texture(tmp_path / "album/0.png", 10)
    os.utime(tmp_path / "album/0.png", (1, 1))
    save_texture(tmp_path / "album/4.png", 4)
    assert gallery.add(tmp_path / "album") == [5, 6]
    assert [photo.id for photo in described] == ["0.png", "4.png"]
    assert gallery.samples().source.tolist() == [str(tmp_path / f"album/{name}.png") for name in (1, 2, 3, 0, 4)]


def test_a_picture_is_erased_with_its_sample(tmp_path):
    for seed in range(4):
        save_texture(tmp_path / f"album/{seed}.png", seed)
    gallery = sw.Gallery.create(tmp_path / "g", pictures=True)
    gallery.add(tmp_path / "album", features="lbp")
    picture = gallery.picture(2)
    assert picture.startswith(b"\xff\xd8")
    assert picture[-100:] in (tmp_path / "g").read_bytes()
    gallery.remove_samples(2)
    assert picture[-100:] not in (tmp_path / "g").read_bytes()
    assert b"1.png" not in (tmp_path / "g").read_bytes()
    assert gallery.add(tmp_path / "album") == []
    assert gallery.add(tmp_path / "album/1.png") == [5]


def test_a_renamed_photo_and_the_history_survive_a_change_under_the_old_name(tmp_path):
    album = tmp_path / "album"
    for seed in range(4):
        save_texture(album / f"{seed}.png", seed)
    gallery = sw.Gallery.create(tmp_path / "g")
    gallery.add(album, features="lbp")
    original = gallery.vectors().features[0]
    gallery.assign([2, 3], "ann")
    gallery.assign(2, None)
    (album / "0.png").rename(album / "old.png")
    gallery.add(album)
    for name in 0, 1:
        save_texture(album / f"{name}.png", 10 + name)
        os.utime(album / f"{name}.png", (1, 1))
    gallery.add(album)
    assert (gallery.vectors().features == original).all(axis=1).any()
    gallery.undo()
    assert gallery.identities == {"ann": 1}
    gallery.undo()
    assert gallery.identities == {}


def test_with_too_few_identities_for_an_fmr_nothing_is_a_match(tmp_path):
    X, identities = people(40, 4, 16)
    gallery = sw.Gallery.create(tmp_path / "g")
    assert gallery.add(np.zeros((0, 5))) == []
    gallery.enrol("ann", X[identities == 0])
    assert "match" not in gallery.identify(X).verdicts
    with pytest.raises(sw.SamewiseError, match="cannot verify"):
        gallery.verify("ann", X)


def test_a_provisional_model_forgets_what_is_erased(tmp_path):
    X, _ = people(10, 2, 16)
    gallery, fresh = sw.Gallery.create(tmp_path / "g"), sw.Gallery.create(tmp_path / "fresh")
    gallery.remove_samples(gallery.add(X)[:5])
    fresh.add(X[5:])
    np.testing.assert_array_equal(gallery.model.compare_all(X, X), fresh.model.compare_all(X, X))
    gallery.remove_samples(gallery.samples()["sample"])
    with pytest.raises(sw.EmptyGalleryError):
        gallery.suggest()


def test_the_sessions_and_photos_of_a_table_are_kept(tmp_path):
    table = pd.DataFrame(people(3, 2)[0]).add_prefix("f").assign(session=[1, 2] * 3, photo=list("aabbcc"))
    gallery = sw.Gallery.create(tmp_path / "g")
    gallery.enrol("ann", table[:2])
    gallery.add(table[2:])
    assert gallery.samples().session.tolist() == ["1", "2"] * 3
    assert gallery.samples().source.tolist() == list("aabbcc")


def test_the_copy_of_a_photo_from_memory_is_erased_with_its_sample(tmp_path):
    for seed in range(4):
        save_texture(tmp_path / f"album/{seed}.png", seed)
    photos = {path.name: path.read_bytes() for path in sorted((tmp_path / "album").iterdir())}
    gallery = sw.Gallery.create(tmp_path / "g", pictures=True)
    assert gallery.enrol("ann", photos, features="lbp") == 4
    assert gallery.samples().id.tolist() == list(photos)
    copy = gallery.picture(2, whole_photo=True)
    assert copy[-100:] in (tmp_path / "g").read_bytes()
    gallery.remove_samples(2)
    assert copy[-100:] not in (tmp_path / "g").read_bytes()


def test_a_source_that_is_only_a_text_in_a_table_is_never_read(tmp_path):
    save_texture(tmp_path / "private.png", 0)
    gallery = sw.Gallery.create(tmp_path / "g", pictures=True)
    gallery.add(pd.DataFrame(people(3, 2)[0]).add_prefix("f").assign(photo=str(tmp_path / "private.png")))
    assert gallery.picture(1, whole_photo=True) is None


@pytest.mark.parametrize(("n_names", "each"), [(0, 5), (3, 8), (6, 1)])
def test_a_refit_on_too_few_names_is_refused_and_verifying_still_is(n_names, each, tmp_path):
    X, identities = people(max(n_names, 1), each, 16)
    gallery = sw.Gallery.create(tmp_path / "g")
    gallery.enrol(identities, X) if n_names else gallery.add(X)
    with pytest.raises(sw.SamewiseError, match="too few named samples"):
        gallery.refit()
    assert gallery.status().is_provisional


def test_a_sample_that_is_erased_during_a_refit_is_in_no_model(tmp_path, monkeypatch):
    X, identities = people(30, 4, 16)
    gallery = sw.Gallery.create(tmp_path / "g")
    gallery.enrol(identities, X)
    refit = gallery_models.refit
    monkeypatch.setattr(gallery_models, "refit", lambda *given: (gallery.remove(0), refit(*given))[1])
    with pytest.raises(sw.SamewiseError, match="erased while"):
        gallery.refit()
    assert gallery.status().is_provisional


def test_an_emptied_gallery_takes_any_kind_of_sample_again(tmp_path):
    gallery = sw.Gallery.create(tmp_path / "g")
    gallery.remove_samples(gallery.add([[1.0, 2, 3]]))
    assert gallery.add([[1.0, 2]]) == [2]


def test_a_photo_is_no_longer_shown_once_a_sample_of_it_is_erased(tmp_path):
    save_texture(tmp_path / "two.png", 0)
    gallery = sw.Gallery.create(tmp_path / "g", pictures=True)
    boxes = pd.DataFrame({"path": str(tmp_path / "two.png"), "x": [0, 32], "y": 0, "width": 32, "height": 64})
    boxes.to_csv(tmp_path / "boxes.csv", index=False)
    assert gallery.add(tmp_path / "boxes.csv", features="lbp") == [1, 2]
    assert gallery.picture(2, whole_photo=True) is not None
    gallery.remove_samples(1)
    assert gallery.picture(2, whole_photo=True) is None
    gallery.remove_samples(2)
    assert b"two.png" not in (tmp_path / "g").read_bytes()


def test_photos_by_name_are_enrolled_and_identified_with_a_model_of_photos(demo_folder, tmp_path):
    gallery = sw.Gallery(tmp_path / "g", sw.Gallery(demo_folder / "letters.gallery").model)
    photos = {path.name: path.read_bytes() for path in (demo_folder / "pictures/enrol/capital-k").iterdir()}
    assert gallery.enrol("kay", photos) == 6
    assert gallery.identify(photos).query_ids.tolist() == list(photos)


@pytest.mark.parametrize("fmr", [0.02, 0.0005])
def test_a_refit_keeps_the_target_of_a_measured_model(fmr, tmp_path):
    gallery = sw.Gallery(tmp_path / "g", sw.fit(*people(60, 4, 16), method="euclidean", fmr=fmr))
    gallery.enrol(*people(60, 4, 16, seed=1)[::-1])
    assert gallery.refit().replaced
    assert gallery.model.operating_point.target_fmr == fmr
