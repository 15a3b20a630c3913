"""What `samewise serve` adds to a call, and how it holds up under load: python benchmarks/server.py

SAMEWISE_DATA names the folder of data sets. It exits with 1 if a target is missed.
"""

import os
import re
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
from accuracy import DATA, heading, row

import samewise as sw

SIZE = 100_000
WIDTH = 128
SAMPLES_PER_IDENTITY = 4
CLIENTS = 8
SECONDS = 10
ROUNDS = 3
PHOTOS = 60

MAX_PHOTO_RATIO = 1.3
MAX_LATENCY_RATIO = 2
TOKEN = "benchmark"


@contextmanager
def serving(path):
    """Run a server, and yield a function that gives a new client of it."""
    command = [sys.executable, "-m", "samewise", "serve", path, "--port", "0"]
    environment = os.environ | {"SAMEWISE_TOKEN": TOKEN}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=environment) as process:
        try:
            url = re.search(r"http://\S+", process.stdout.readline().decode())[0]
            headers = {"Authorization": f"Bearer {TOKEN}"}
            yield lambda: httpx.Client(base_url=url, headers=headers, timeout=600, trust_env=False)
        finally:
            process.terminate()


def seconds_of(work, *arguments, **options):
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


def post(client, path, **options):
    client.post(path, **options).raise_for_status()


def photo(folder):
    """Identify each photo in turn in this process and over HTTP, and compare the median times."""
    with tarfile.open(DATA / "lfw/photos.tar.gz") as archive:
        photos = [archive.extractfile(member).read() for member in archive if member.name.endswith(".jpg")]
    network = {"features": DATA / "models/mobilefacenet.onnx", "normalize": "imagenet"}
    network["detector"] = DATA / "models/face_detection_yunet_2023mar.onnx"
    gallery = sw.Gallery.create(folder / "faces.gallery")
    for number in gallery.add(photos[:100], **network):
        gallery.assign(number, f"person {number}")
    queries = photos[100 : 100 + PHOTOS]
    queries = [query for query, reason in zip(queries, gallery.model.check(queries), strict=True) if reason is None]

    with serving(folder / "faces.gallery") as new_client:
        client = new_client()
        times = [
            (seconds_of(gallery.identify, query), seconds_of(post, client, "/v1/identify", files={"photos": query}))
            for query in queries * ROUNDS
        ]
    direct, served = np.median(times, axis=0)
    heading("identifying a photo", "in process", "over HTTP", "ratio")
    row("median", f"{1e3 * direct:.1f} ms", f"{1e3 * served:.1f} ms", f"{served / direct:.2f}")
    return served / direct <= MAX_PHOTO_RATIO


def made_up(n_identities, rng):
    identities = np.repeat(np.arange(n_identities), SAMPLES_PER_IDENTITY)
    noise = 0.7 * rng.normal(size=(len(identities), WIDTH))
    return (rng.normal(size=(n_identities, WIDTH))[identities] + noise).astype(np.float32), identities


def latencies(new_client, queries, newcomers):
    """Return the time of each query of all the clients. Meanwhile one of any newcomers is enrolled each second."""
    is_over = threading.Event()

    def ask(seed):
        client = new_client()
        rng = np.random.default_rng(seed)
        times = []
        while not is_over.is_set():
            times.append(seconds_of(post, client, "/v1/identify", json={"vectors": [rng.choice(queries).tolist()]}))
        return times

    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(ask, seed) for seed in range(CLIENTS)]
        enroller = new_client()
        try:
            for second in range(SECONDS):
                start = time.monotonic()
                if newcomers is not None:
                    body = {"name": f"new {start}", "vectors": [newcomers[second].tolist()]}
                    post(enroller, "/v1/enrol", json=body)
                time.sleep(max(start + 1 - time.monotonic(), 0))
        finally:
            is_over.set()
        return [seconds for client in clients for seconds in client.result()]


def load(new_client, queries, rng):
    """Any request that fails ends the benchmark."""
    post(new_client(), "/v1/identify", json={"vectors": queries[:1].tolist()})
    quiet = []
    busy = []
    for _ in range(ROUNDS):
        quiet += latencies(new_client, queries, None)
        busy += latencies(new_client, queries, made_up(SECONDS, rng)[0][::SAMPLES_PER_IDENTITY])
    heading(f"{CLIENTS} clients, {SIZE:,} samples", "queries a second", "median", "95th percentile")
    for name, times in ("with no enrolments", quiet), ("with one a second", busy):
        median, high = 1e3 * np.percentile(times, [50, 95])
        row(name, f"{len(times) / SECONDS / ROUNDS:.0f}", f"{median:.0f} ms", f"{high:.0f} ms")
    ratio = np.percentile(busy, 95) / np.percentile(quiet, 95)
    row("ratio", "", "", f"{ratio:.2f}")
    return ratio <= MAX_LATENCY_RATIO


def lists(client):
    """Time each list of the page: until it is first ready, and then just after a correction."""
    heading("list", "first ready", "after a correction")
    for number, path in enumerate(
        ["identities", "identities?search=12", "samples?name=7", "samples?unnamed=true", "gallery"]
        + [f"review/{name}" for name in ("groups", "groups?kind=known", "doubtful", "misfiled", "lookalikes")],
        start=1,
    ):

        def wait_until_current(path=path):
            while not client.get(f"/v1/{path}").raise_for_status().json().get("is_current", True):
                time.sleep(0.5)

        first = seconds_of(wait_until_current)
        post(client, "/v1/assign", json={"samples": [number], "name": None})
        row(path, f"{first:.2f} s", f"{seconds_of(client.get, f'/v1/{path}'):.2f} s")
        wait_until_current()  # The next list is then timed with nothing else running.


def main():
    warnings.simplefilter("ignore", sw.SamewiseWarning)
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        is_met = photo(folder)
        gallery = sw.Gallery(folder / "large.gallery", sw.fit(*made_up(500, rng), method="plda"))
        X, identities = made_up(SIZE // SAMPLES_PER_IDENTITY, rng)
        gallery.enrol(identities, X)
        with serving(folder / "large.gallery") as new_client:
            is_met &= load(new_client, X[:1_000] + np.float32(0.1), rng)
            # A fifth as many again have no name. Half of those are of enrolled identities.
            strangers = made_up(SIZE // 10 // SAMPLES_PER_IDENTITY, rng)[0]
            gallery.add(np.concatenate([strangers, X[: SIZE // 10] + np.float32(0.1)]))
            lists(new_client())
    return is_met


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
