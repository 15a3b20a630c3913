"""The API gives what the gallery gives."""

import io
import itertools
import sys
import threading
import time
from contextlib import suppress

import httpx
import numpy as np
import pandas as pd
import psutil
import pytest
from serving import serving

import samewise as sw
from samewise.server import findings

pytestmark = pytest.mark.filterwarnings("ignore::samewise.SamewiseWarning")


@pytest.fixture
def client(stock, tmp_path):
    with serving(stock(tmp_path / "g.gallery")) as server:
        yield server.client()


def finished(client, answer):
    assert answer.status_code == 202
    job = answer.json()
    while job["state"] in ("waiting", "running"):
        time.sleep(0.05)
        job = client.get(f"/v1/jobs/{job['id']}").json()
    return job


def current(client, path, **parameters):
    while True:
        page = client.get(path, params=parameters).json()
        if page["is_current"]:
            return page["items"]


def test_verdicts_are_the_gallerys_and_an_unusable_sample_spoils_no_other(client, samples, tmp_path):
    gallery = sw.Gallery(tmp_path / "g.gallery")
    X = np.stack([samples[0, 7], np.zeros_like(samples[0, 0]), samples[6, 0]])

    results = client.post("/v1/verify", json={"name": "annabel", "vectors": X.tolist()}).json()["results"]
    assert [(one["verdict"], one["same"]) for one in results] == [
        ("same", True),
        ("unusable", False),
        ("different", False),
    ]
    np.testing.assert_allclose([one["score"] for one in results], gallery.compare("annabel", X), rtol=1e-5)
    assert [one["reason"] for one in results] == gallery.model.check(X)

    results = client.post("/v1/identify", json={"vectors": X.tolist(), "k": 2}).json()["results"]
    matches = gallery.identify(X)
    assert [one["verdict"] for one in results] == matches.verdicts == ["match", "unusable", "unknown"]
    assert [one["identity"] for one in results] == matches.decisions
    np.testing.assert_allclose([one["score"] for one in results[2]["candidates"]], matches.scores[2], rtol=1e-5)

    for pair, verdict in (samples[4, :2], "same"), (samples[4:6, 0], "different"), (X[:2], "unusable"):
        assert client.post("/v1/compare", json={"vectors": pair.tolist()}).json()["results"][0]["verdict"] == verdict
    in_other_units = client.post("/v1/identify", json={"vectors": (1e4 * samples[0]).tolist()}).json()["results"]
    assert {one["verdict"] for one in in_other_units} == {"unusable"}


def test_enrolling_gives_the_new_numbers_and_says_what_was_left_out(client, samples):
    vectors = [samples[5, 0].tolist(), [None] * 40, samples[5, 1].tolist()]
    new = client.post("/v1/enrol", json={"name": "cy", "vectors": vectors}).json()
    assert (new["samples"], [one["id"] for one in new["skipped"]]) == ([19, 20], ["1"])
    assert client.post("/v1/enrol", json={"name": "cy", "vectors": vectors}).json()["samples"] == []
    refusal = client.post("/v1/enrol", json={"name": "di", "vectors": vectors[1:2]})
    assert (refusal.status_code, refusal.json()["verdict"]) == (422, "unusable")
    assert refusal.json()["reason"] == new["skipped"][0]["reason"]


def test_suggestions_follow_the_corrections(client, tmp_path):
    (known,) = current(client, "/v1/review/groups", kind="known")
    assert (known["identity"]["name"], sorted(one["sample"] for one in known["samples"])) == ("annabel", [9, 10])
    assert [group["size"] for group in current(client, "/v1/review/groups")] == [5, 3]

    client.post("/v1/assign", json={"samples": [9], "name": "annabel", "reject": [10]})
    client.post("/v1/assign", json={"samples": [11, 12], "name": "Zoë/Z"})
    client.post("/v1/assign", json={"samples": [13, 14, 15], "name": "=zoe"})
    client.post("/v1/assign", json={"samples": [1], "name": "bob"})
    assert current(client, "/v1/review/groups", kind="known") == []
    (couple,) = current(client, "/v1/review/lookalikes")
    assert {couple["identity"]["name"], couple["other"]["name"]} == {"Zoë/Z", "=zoe"}
    worst = current(client, "/v1/review/misfiled")[0]
    assert (worst["sample"]["sample"], worst["resembles"]["name"]) == (1, "annabel")
    assert "bob" in client.post("/v1/undo").json()["undone"]

    found = client.get("/v1/identities", params={"search": "ZOE", "limit": 1}).json()
    assert (found["total"], found["next_offset"], found["items"][0]["name"]) == (2, 1, "=zoe")
    table = pd.read_csv(io.BytesIO(client.get("/v1/names.csv").content))
    assert table.identity[[10, 12]].tolist() == ["Zoë/Z", "'=zoe"]

    client.post("/v1/merge", json={"name": "=zoe", "into": "Zoë/Z"})
    client.post("/v1/rename", json={"name": "Zoë/Z", "new_name": "zoe"})
    assert client.post("/v1/remove", json={"name": "bob"}).json()["erased"] == 4
    assert client.post("/v1/remove-samples", json={"samples": [15]}).json()["erased"] == 1
    (tmp_path / "copy").write_bytes(client.get("/v1/backup").content)
    assert sw.Gallery(tmp_path / "copy").identities == {"annabel": 5, "zoe": 4}
    (tmp_path / "copy.npz").write_bytes(client.get("/v1/vectors.npz").content)
    assert len(sw.read_vectors(tmp_path / "copy.npz")) == 13
    assert [path for path in tmp_path.glob("samewise-*/**/*") if path.is_file()] == []


def test_a_slow_finding_is_served_as_it_was_until_the_next_is_ready(stock, tmp_path, monkeypatch):
    gallery = sw.Gallery(stock(tmp_path / "g"))
    may_finish = threading.Semaphore(1)

    def count_unnamed(handle):
        may_finish.acquire()
        return handle.status().n_unnamed

    finding = findings.Finding(str(tmp_path / "g"), count_unnamed)

    def when_current():
        while not finding.get(gallery.status().revision)[1]:
            time.sleep(0.01)
        return finding.get(gallery.status().revision)[0]

    monkeypatch.setattr(findings, "PATIENCE_SECONDS", 0)
    assert when_current() == 10
    gallery.assign(9, "annabel")
    assert finding.get(gallery.status().revision) == (10, False)
    may_finish.release()
    assert when_current() == 9


def test_a_new_gallery_takes_photos_in_the_background(texture, tmp_path):
    (tmp_path / "album").mkdir()
    (tmp_path / "album/old.png").write_bytes(texture(99))
    with serving(tmp_path / "new.gallery", "--features", "lbp", "--crop", 48, "--add", tmp_path / "album") as server:
        client = server.client()
        files = [("photos", (f"C:\\me\\{seed}.png", texture(seed))) for seed in range(5)]
        job = finished(client, client.post("/v1/jobs/add", files=[*files, ("photos", ("notes.txt", b"hello"))]))
        assert (job["state"], job["n_done"], job["n_total"]) == ("done", 6, 6)
        assert job["added"]["samples"] == [2, 3, 4, 5, 6]
        assert [one["id"] for one in job["added"]["skipped"]] == ["notes.txt"]
        listed = client.get("/v1/samples", params={"limit": 2})
        assert [one["id"] for one in listed.json()["items"]] == ["old.png", "0.png"]
        assert str(tmp_path) not in listed.text
        (tmp_path / "all.npz").write_bytes(client.get("/v1/vectors.npz").content)
        assert sorted(sw.read_vectors(tmp_path / "all.npz", keep=["photo"]).columns["photo"]) == list("012345")
        for path in "1/picture", "1/photo", "2/picture", "2/photo":
            assert client.get(f"/v1/samples/{path}").content.startswith(b"\xff\xd8")

        assert client.post("/v1/enrol", data={"name": "ann"}, files={"photos": texture(7)}).json()["samples"] == [7]
        answer = client.post("/v1/identify", files=[("photos", ("a", b"hello")), ("photos", ("a", texture(7)))])
        unusable, own = answer.json()["results"]
        assert (unusable["verdict"], own["index"], own["candidates"][0]["identity"]) == ("unusable", 1, "ann")
        assert client.get("/v1/gallery").json()["n_samples"] == 7


def test_a_refit_reports_its_outcome_or_its_refusal(client):
    assert client.get("/v1/model").json()["basis"] == "measured"
    job = finished(client, client.post("/v1/jobs/refit"))
    assert (job["state"], job["error"]["code"]) == ("failed", "no-error-rates")
    for name, numbers in ("cy", [11, 12, 13, 14, 15]), ("di", [16, 17, 18]):
        client.post("/v1/assign", json={"samples": numbers, "name": name})
    job = finished(client, client.post("/v1/jobs/refit"))
    assert (job["state"], job["refit"]["replaced"]) == ("done", False)
    assert [one["state"] for one in client.get("/v1/jobs").json()["items"]] == ["done", "failed"]


@pytest.mark.parametrize("n_workers", [1, 2])
def test_every_acknowledged_change_survives_a_kill(n_workers, stock, samples, tmp_path):
    acknowledged = []

    def enrol_and_rename(server, writer):
        client = server.client()
        rng = np.random.default_rng(writer)
        with suppress(httpx.TransportError):
            for count in itertools.count():
                name = f"{writer}-{count}"
                vector = rng.permuted(samples[:, 0], axis=0)[0].tolist()
                if client.post("/v1/enrol", json={"name": f"new {name}", "vectors": [vector]}).is_success:
                    client.post("/v1/rename", json={"name": f"new {name}", "new_name": name}).raise_for_status()
                    acknowledged.append(name)

    with serving(stock(tmp_path / "g.gallery"), "--workers", n_workers) as server:
        writers = [threading.Thread(target=enrol_and_rename, args=(server, writer)) for writer in range(3)]
        for writer in writers:
            writer.start()
        while len(acknowledged) < 30 and any(writer.is_alive() for writer in writers):
            time.sleep(0.01)
        server.process.kill()
        for writer in writers:  # They end only once every worker has gone too.
            writer.join()
    assert len(acknowledged) >= 30
    assert set(acknowledged) <= sw.Gallery(tmp_path / "g.gallery").identities.keys()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM that a process can handle")
@pytest.mark.parametrize("n_workers", [1, 2])
def test_stopping_leaves_nothing_behind(n_workers, stock, tmp_path):
    with serving(stock(tmp_path / "g.gallery"), "--workers", n_workers) as server:
        server.client().get("/health")
        workers = psutil.Process(server.process.pid).children()
        server.process.terminate()
        server.process.wait(30)
        psutil.wait_procs(workers, 10)
        assert not any(worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE for worker in workers)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["g.gallery", "g.log"]
    assert "Traceback" not in server.log.read_text()
