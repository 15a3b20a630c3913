"""The page, in Chromium, against a real server. Any error in the browser's console fails a test."""

import shutil
import tarfile
from collections import Counter

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright
from serving import TOKEN, serving

import samewise as sw

pytestmark = pytest.mark.filterwarnings("ignore::samewise.SamewiseWarning")
expect.set_options(timeout=60_000)

VIEWS = ["add", "name", "name/known", "check", "browse", "tidy", "try", "model"]
AWKWARD_NAME = '<img src=x onerror=alert(1)> a/b#c?d&e%f "Zoë"'
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.fixture
def errors():
    found = []
    yield found
    assert found == []


@pytest.fixture
def page(browser, errors):
    with browser.new_context() as context:
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        local = ("http://127.0.0.1:", "blob:")
        page.on("request", lambda request: request.url.startswith(local) or errors.append(request.url))
        yield page


@pytest.fixture
def letters(demo_folder, page, tmp_path):
    """The demo's gallery, which the page has open."""
    path = shutil.copy(demo_folder / "letters.gallery", tmp_path)
    with serving(path) as server:
        sign_in(page, server)
        yield sw.Gallery(path)
        page.close()


def sign_in(page, server):
    page.goto(f"{server.url}#token={TOKEN}")
    expect(page.get_by_role("navigation")).to_be_visible()
    assert TOKEN not in page.url


def visit(page, view):
    page.goto(f"{page.url.partition('#')[0]}#/{view}")
    page.reload()
    expect(page.get_by_role("heading", level=1)).to_be_visible()
    expect(page.get_by_text("Looking through the gallery")).to_have_count(0)


def press(place, label):
    place.get_by_role("button", name=label).first.click()


def answer_dialog(page, button, name=None):
    dialog = page.get_by_role("dialog")
    if name is not None:
        dialog.get_by_label("Name").fill(name)
    press(dialog, button)


def is_told(page, text):
    expect(page.get_by_role("status")).to_contain_text(text)


def ids_in(place):
    return [image.get_attribute("alt") for image in place.locator(".tile img").all()]


def test_a_group_is_named_without_what_does_not_belong_and_that_can_be_undone(page, letters):
    card = page.locator("form.card").first
    expect(card).to_be_visible()
    left_out, *kept = ids_in(card)
    card.locator(".tile").first.click()
    card.get_by_label("Who is this?").fill(AWKWARD_NAME)
    page.keyboard.press("Enter")
    is_told(page, AWKWARD_NAME)
    assert letters.samples(AWKWARD_NAME).id.tolist() == kept
    assert letters.suggest().set_index("id").identity[left_out] != AWKWARD_NAME

    visit(page, "browse")
    page.get_by_label("Search the names").fill("zoe")
    expect(page.locator(".person")).to_have_count(1)
    page.locator(".person").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(AWKWARD_NAME)
    press(page.get_by_role("banner"), "Undo")
    expect(page.get_by_text("No one has this name now")).to_be_visible()
    assert AWKWARD_NAME not in letters.identities


def test_matches_are_confirmed_or_rejected_together(page, letters):
    visit(page, "name/known")
    cards = page.locator("form.card")
    first, second = (ids_in(cards.nth(place)) for place in range(2))
    names = cards.locator("h2 bdi").all_inner_texts()
    press(cards, "Yes")
    is_told(page, "Named")
    press(cards, "None of these")
    is_told(page, "These are not")
    assert set(letters.samples().set_index("id").identity[first]) == {names[0]}
    assert names[1] not in set(letters.suggest().set_index("id").identity[second])


def test_doubtful_samples_are_decided_by_keyboard_and_by_mouse(page, letters):
    visit(page, "check")
    shown = page.locator(".beside > div > img")

    def decide(act):
        sample_id = shown.get_attribute("alt")
        candidates = page.locator(".candidate bdi").all_inner_texts()
        act()
        expect(shown).not_to_have_attribute("alt", sample_id)
        return letters.samples().set_index("id").loc[sample_id], candidates

    sample, candidates = decide(lambda: page.keyboard.press("2"))
    assert sample.identity == candidates[1]
    sample, candidates = decide(lambda: press(page, "This is"))
    assert sample.identity == candidates[0]
    sample, candidates = decide(lambda: page.keyboard.press("n"))
    assert set(letters.candidates(sample["sample"]).identity).isdisjoint(candidates)
    sample, _ = decide(lambda: page.keyboard.press("s"))
    assert sample.identity is None
    sample, _ = decide(lambda: (page.keyboard.press("e"), page.keyboard.type("sun 1\n")))
    assert sample.identity == "sun 1"
    page.keyboard.press("u")
    is_told(page, "Undid")
    assert "sun 1" not in letters.identities


def test_an_identity_is_shown_renamed_moved_merged_and_erased(page, letters):
    visit(page, "identity/capital-a")
    press(page, "Whole photo")
    expect(page.get_by_role("dialog").get_by_role("img")).to_have_js_property("naturalWidth", 56)
    page.keyboard.press("Escape")
    press(page, "Rename")
    answer_dialog(page, "Rename", "alpha")
    expect(page.get_by_role("heading", level=1)).to_have_text("alpha")

    for action, dialog, n_left in ("Move", ("Move", "beta"), 5), ("Take out", None, 4), ("Erase…", ("Erase",), 3):
        page.locator(".tile").first.click()
        press(page.locator(".selection"), action)
        if dialog:
            answer_dialog(page, *dialog)
        expect(page.locator(".tile")).to_have_count(n_left)
    assert (letters.count("alpha"), letters.count("beta")) == (3, 1)

    press(page, "Merge")
    answer_dialog(page, "Merge", "beta")
    expect(page.locator(".tile")).to_have_count(4)
    press(page, "Erase all")
    answer_dialog(page, "Cancel")
    assert letters.count("beta") == 4
    press(page, "Erase all")
    answer_dialog(page, "Erase")
    expect(page.get_by_text("Browse the names")).to_be_visible()
    assert {"beta", "alpha", "capital-a"}.isdisjoint(letters.identities)


def test_doubled_names_and_misfiled_samples_are_mended(page, letters):
    before = letters.identities
    letters.assign(letters.samples("capital-k")["sample"][::2], "kay")
    letters.assign(letters.samples("capital-a")["sample"][0], "small-e")
    visit(page, "tidy")
    press(page, "Merge as capital-k")
    is_told(page, "Merged")
    press(page, "Move to capital-a")
    is_told(page, "Moved")
    assert letters.identities == before


def test_photos_are_tried_and_added_and_the_names_are_exported(page, letters, demo_folder, tmp_path):
    (tmp_path / "notes.png").write_text("hello")
    status = letters.status()
    visit(page, "try")
    page.locator("input[type=file]").set_input_files(demo_folder / "pictures/enrol/capital-k/DejaVuSans.png")
    expect(page.get_by_text("This is capital-k")).to_be_visible()
    page.locator("input[type=file]").set_input_files(tmp_path / "notes.png")
    expect(page.get_by_text("Cannot tell")).to_be_visible()
    assert letters.status() == status

    visit(page, "add")
    photos = sorted((demo_folder / "pictures/train/capital-t").iterdir())
    page.locator("input[type=file]").first.set_input_files([*photos, tmp_path / "notes.png"])
    expect(page.get_by_text("Added 16 pictures from 17 photos")).to_be_visible()
    expect(page.get_by_role("listitem")).to_contain_text("notes.png: it is not a JPEG")

    visit(page, "model")
    expect(page.get_by_text("About 1 in 100", exact=True)).to_be_visible()
    with page.expect_download() as download:
        page.get_by_text("Export the names").click()
    assert Counter(pd.read_csv(download.value.path()).identity.dropna()) == letters.identities


def test_every_view_fits_a_phone(page, letters):
    letters.assign(letters.samples("capital-k")["sample"][::2], "K" * 80)
    page.set_viewport_size({"width": 360, "height": 700})
    for view in [*VIEWS, f"identity/{'K' * 80}"]:
        visit(page, view)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, view


def test_a_gallery_of_vectors_is_shown_by_its_numbers(page, stock, tmp_path):
    with serving(stock(tmp_path / "g.gallery")) as server:
        sign_in(page, server)
        for view in VIEWS:
            visit(page, view)
        visit(page, "add")
        expect(page.get_by_text("does not take photos")).to_be_visible()
        visit(page, "name")
        expect(page.locator(".tile").first).to_have_text("Number 11")
        page.get_by_label("Who is this?").first.fill("cy")
        press(page, "Name 5 samples")
        is_told(page, "Named 5 samples")
        page.close()
    assert sw.Gallery(tmp_path / "g.gallery").count("cy") == 5


def test_signing_in_and_the_empty_and_broken_states_say_what_to_do(page, errors, tmp_path):
    with serving(tmp_path / "new.gallery") as server:
        page.goto(server.url)
        for token, text in ("wrong", "was not accepted"), (TOKEN, "Drop photos"):
            page.get_by_label("Token").fill(token)
            press(page, "Sign in")
            expect(page.get_by_text(text)).to_be_visible()
        assert "401" in errors.pop()
        for view in VIEWS:
            visit(page, view)
        visit(page, "name")
        expect(page.get_by_text("The gallery is empty")).to_be_visible()
    page.get_by_role("link", name="Browse").click()
    expect(page.get_by_text("The server does not answer")).to_be_visible()
    errors[:] = [error for error in errors if "ERR_CONNECTION" not in error]


def test_a_folder_of_unlabelled_faces_becomes_a_named_gallery(page, real_data, tmp_path):
    """The files get names that say nothing. The test looks up who is in a group, as a user would see it."""
    with tarfile.open(real_data / "lfw/photos.tar.gz") as archive:
        members = sorted((one for one in archive if one.name.endswith(".jpg")), key=lambda one: one.name)
        photos = [(member.name.split("/")[-2], archive.extractfile(member).read()) for member in members]
    sizes = Counter(name for name, _ in photos)
    photos = [photo for photo in photos if sizes[photo[0]] > 2]
    new_photos = {name: content for name, content in photos if sizes[name] >= 8}
    (tmp_path / "album").mkdir()
    for number, (name, content) in enumerate(photos):
        if content != new_photos.get(name):
            (tmp_path / f"album/{number}.jpg").write_bytes(content)

    models = real_data / "models"
    network = ["--features", models / "mobilefacenet.onnx", "--normalize", "imagenet"]
    network += ["--detector", models / "face_detection_yunet_2023mar.onnx"]
    with serving(tmp_path / "album.gallery", *network) as server:
        sign_in(page, server)
        page.locator("input[webkitdirectory]").set_input_files(tmp_path / "album")
        expect(page.get_by_role("progressbar")).to_be_visible()
        page.get_by_role("link", name="Name them").click(timeout=200_000)
        for _ in range(12):
            card = page.locator("form.card").first
            expect(card).to_be_visible()
            who = [photos[int(sample_id.partition(".")[0])][0] for sample_id in ids_in(card)]
            ((name, _),) = Counter(who).most_common(1)
            for place in (place for place, one in enumerate(who) if one != name):
                card.locator(".tile").nth(place).click()
            card.get_by_label("Who is this?").fill(name)
            page.keyboard.press("Enter")
            is_told(page, name)

        visit(page, "model")
        press(page, "Learn from my names")
        answer_dialog(page, "Learn")
        expect(page.get_by_text("This was measured")).to_be_visible()
        files = [("photos", ("new.jpg", content)) for content in new_photos.values()]
        results = server.client().post("/v1/identify", files=files).json()["results"]
        page.close()
    assert [result["identity"] for result in results] == list(new_photos)
