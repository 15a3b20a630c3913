"""Who is let in, what each token is shown, and the limits on a request."""

import io
import re
import socket
import subprocess
import sys
import time

import pytest
from PIL import Image
from serving import QUERY_TOKEN, TOKEN, serving

from samewise.server import access, limits
from samewise.server.errors import without_paths
from samewise.server.settings import ServerSettings

pytestmark = pytest.mark.filterwarnings("ignore::samewise.SamewiseWarning")


@pytest.fixture(scope="module")
def server(stock, tmp_path_factory):
    with serving(stock(tmp_path_factory.mktemp("access") / "g.gallery"), "--allow-host", "Faces.example") as running:
        yield running


def operations(server):
    paths = server.client(None).get("/openapi.json").json()["paths"]
    found = [(method, re.sub("{.*}", "1", path)) for path, methods in paths.items() for method in methods]
    assert len(found) > 25
    return [(method, path) for method, path in found if path != "/health"]


@pytest.mark.parametrize("token", [None, "wrong", TOKEN[:-1], TOKEN.upper()])
def test_every_route_refuses_a_missing_or_wrong_token_before_it_reads_the_body(server, token):
    client = server.client(token)
    assert client.get("/health").status_code == 200
    for method, path in operations(server):
        answer = client.request(method, path, content=b"{not json")
        assert (answer.status_code, answer.json()["code"]) == (401, "no-token"), path


def test_the_query_token_can_only_verify_and_identify(server):
    client = server.client(QUERY_TOKEN)
    allowed = [path for method, path in operations(server) if client.request(method, path).status_code != 403]
    assert allowed == ["/v1/verify", "/v1/identify"]


def test_the_query_token_is_shown_no_name_but_a_match(server, samples):
    client = server.client(QUERY_TOKEN)
    answer = client.post("/v1/identify", json={"vectors": samples[[0, 5], 7].tolist()})
    known, stranger = answer.json()["results"]
    assert [candidate["identity"] for candidate in known["candidates"]] == ["annabel"]
    assert (stranger["identity"], stranger["candidates"]) == (None, [])
    assert "bob" not in answer.text

    misspelt = {"name": "anabel", "vectors": samples[0, :1].tolist()}
    assert "annabel" in server.client().post("/v1/verify", json=misspelt).text
    refusal = client.post("/v1/verify", json=misspelt)
    assert refusal.status_code == 404
    assert "annabel" not in refusal.text


def test_a_cookie_stands_for_the_token_only_on_the_servers_own_page(server):
    browser = server.client(None)
    cookie = browser.post("/session", headers={"Authorization": f"Bearer {TOKEN}"}).headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert "SameSite=strict" in cookie
    assert TOKEN not in cookie
    own_page = {"Origin": server.url.rstrip("/"), "Sec-Fetch-Site": "same-origin"}
    assert browser.get("/v1/gallery", headers=own_page).status_code == 200
    assert browser.post("/session").status_code == 401
    for foreign in (
        {"Origin": "https://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ):
        assert browser.post("/v1/undo", headers=foreign).json()["code"] == "foreign-site"
    browser.delete("/session")
    assert browser.get("/v1/gallery").status_code == 401


def test_an_old_or_forged_cookie_is_refused(server):
    settings = ServerSettings(str(server.log.with_suffix(".gallery")), "", TOKEN)
    past, future = str(int(time.time()) - 1), str(int(time.time()) + 99)

    def status_with(session):
        cookie = f"{access.cookie_name(settings)}={session}"
        return server.client(None).get("/v1/gallery", headers={"Cookie": cookie}).status_code

    assert status_with(access._signed(future, settings)) == 200
    assert status_with(access._signed(past, settings)) == 401
    assert status_with(access._signed(past, settings).replace(past, future)) == 401


@pytest.mark.parametrize(
    ("host", "status"),
    [("other.example", 400), ("localhost.other.example", 400), ("localhost:80", 200), ("faces.example", 200)],
)
def test_only_known_host_names_are_answered(server, host, status):
    for path in "/", "/v1/gallery":
        assert server.client().get(path, headers={"Host": host}).status_code == status


def test_a_body_that_says_it_is_too_large_is_refused_before_it_is_sent(server):
    with socket.create_connection(("127.0.0.1", server.client().base_url.port), timeout=20) as connection:
        head = f"POST /v1/identify HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n"
        connection.sendall(f"{head}Content-Length: {10**12}\r\n\r\n".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize("path", ["/v1/identify", "/v1/rename"])
def test_a_body_of_no_stated_length_is_cut_off_at_the_limit(server, path):
    blocks = (b" " * 2**20 for _ in range(limits.MAX_JSON_BYTES // 2**20 + 1))
    answer = server.client().post(path, content=blocks, headers={"Content-Type": "application/json"})
    assert (answer.status_code, answer.json()["code"]) == (413, "too-large")


def test_batches_and_pixels_have_limits(server, samples):
    client = server.client()
    vector = samples[0, 0].tolist()
    assert client.post("/v1/identify", json={"vectors": [vector] * limits.MAX_VECTORS}).status_code == 200
    assert client.post("/v1/identify", json={"vectors": [vector] * (limits.MAX_VECTORS + 1)}).status_code == 422
    assert client.get("/v1/samples", params={"limit": limits.MAX_PAGE_SIZE + 1}).status_code == 422
    many = client.post("/v1/add", files=[("photos", ("a.png", b"x"))] * (limits.MAX_PHOTOS + 1))
    assert "Too many files" in many.json()["message"]
    large = io.BytesIO()
    Image.new("1", (8_000, 8_000)).save(large, "PNG")
    assert client.post("/v1/add", files=[("photos", ("a.png", large.getvalue()))] * 7).status_code == 413


def test_no_text_of_a_request_is_taken_for_a_path(server, texture, tmp_path):
    (tmp_path / "a.png").write_bytes(texture(0))
    client = server.client()
    path = str(tmp_path / "a.png")
    for body in {"vectors": path}, {"vectors": [path]}, {"vectors": [[path]]}, {"photos": [path]}:
        assert client.post("/v1/add", json=body).status_code == 422
    assert client.post("/v1/add", files={"photos": (None, path)}).status_code == 422
    assert client.get("/page/..%2Fapp.py").status_code == 404


def test_neither_errors_nor_the_log_hold_secrets(server, samples):
    client = server.client()
    refusals = [
        client.post("/v1/rename", json={"name": "bob", "new_name": "annabel"}),
        client.post("/v1/assign", json={"samples": [999], "name": "bob"}),
        client.get("/v1/samples", params={"name": "annabelle"}),
        client.get(f"/v1/annabel/{TOKEN}"),
        client.post("/v1/identify", json={"vectors": [[0.123456]]}),
    ]
    codes = [(answer.status_code, answer.json()["code"]) for answer in refusals]
    assert codes == [
        (409, "name-taken"),
        (404, "no-such-sample"),
        (404, "no-such-name"),
        (404, "not-found"),
        (422, "bad-input"),
    ]
    assert not any(str(server.log.parent) in answer.text or "g.gallery" in answer.text for answer in refusals)
    client.get("/health")
    log = server.log.read_text()
    assert "POST /v1/rename 409" in log
    assert re.findall(f"annabel|bob|0.123456|{TOKEN}|{QUERY_TOKEN}", log) == []


@pytest.mark.parametrize("path", ["/home/ann lee/nets/a.onnx", "C:\\Users\\ann\\a.onnx"])
def test_the_path_of_a_network_is_hidden_too(path):
    message = without_paths(f"{path}: cannot read 1/2 of it", ServerSettings("/g", "", ""))
    assert message == "(a file on the server): cannot read 1/2 of it"


def test_a_generated_token_is_printed_and_shared_by_all_workers(stock, tmp_path):
    with serving(stock(tmp_path / "g.gallery"), "--workers", 2, tokens={}) as server:
        assert server.url.startswith("http://127.0.0.1:")
        token = server.address.partition("#token=")[2]
        assert len(token) >= 32
        job = server.client(token).post("/v1/jobs/refit").json()
        # Each client has a connection of its own, which either worker may accept.
        assert {server.client(token).get(f"/v1/jobs/{job['id']}").status_code for _ in range(20)} == {200}
        assert server.client(None).get("/v1/gallery").status_code == 401
        assert token not in server.log.read_text()


def test_equal_tokens_are_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMEWISE_TOKEN", "same")
    monkeypatch.setenv("SAMEWISE_QUERY_TOKEN", "same")
    command = [sys.executable, "-m", "samewise", "serve", tmp_path / "g", "--port", "0"]
    assert subprocess.run(command, capture_output=True, timeout=60).returncode == 2
    assert list(tmp_path.iterdir()) == []
