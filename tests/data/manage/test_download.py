import hashlib
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from requests.adapters import HTTPAdapter

DRIVE = "https://drive.google.com/uc?id=1"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Range"]))
        self.wfile.write(self.do_HEAD())
        if self.server.breaks_once:
            self.server.stops_at = None

    def do_HEAD(self):
        server, wanted = self.server, self.headers["Range"]
        body = server.files.get(self.path, 404)
        if isinstance(body, int):
            self.send_error(body)
            return b""
        start = int(wanted[len("bytes=") : -1]) if wanted and server.resumes else 0
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(body) - 1}/{len(body)}")
        if server.states_length:
            self.send_header("Content-Length", str(len(body) - start))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        if not body.startswith(b"<"):
            self.send_header("Content-Disposition", 'attachment; filename="toy.zip"')
        self.end_headers()
        return body[start : server.stops_at]

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    """Answers for every host, so that no request leaves this computer."""
    send = HTTPAdapter.send

    def send_here(adapter, request, **options):
        request.url = server.url + request.path_url
        return send(adapter, request, **options | {"proxies": {}})

    monkeypatch.setattr(HTTPAdapter, "send", send_here)
    monkeypatch.setattr("dgbench.data.manage.download.RETRIES", 0)  # each waits before it starts
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        server.files, server.requests, server.breaks_once = {}, [], False
        server.resumes, server.states_length, server.stops_at = True, True, None
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.handle_error = lambda *arguments: None  # a client may hang up
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def archive(toy_files, pack):
    """Larger than two of gdown's chunks."""
    return pack({**toy_files, "README": b"x" * 1_200_000})


@pytest.fixture
def command(server, toy):
    def serving(body, **download):
        server.files["/toy.zip"] = body
        return ["data", "download", *toy(downloads=[{"url": f"{server.url}/toy.zip", "file": "toy.zip", **download}])]

    return serving


@pytest.mark.parametrize("states_length", [True, False])
def test_a_download_is_verified_imported_and_not_repeated(dgbench, server, command, archive, stored, states_length):
    server.states_length = states_length
    arguments = command(archive, checksum=f"md5:{hashlib.md5(archive).hexdigest()}")
    result = dgbench.ok(*arguments)
    for text in ("Toy [red]", "Credit: Made for a test", "Terms: Research only", "toy is found"):
        assert text in result.out
    assert {name.partition("/")[0] for name in stored()} == {"toy"}
    assert "already there" in dgbench.ok(*arguments).err
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (403, "403: it refuses access"),
        (404, "404: the file is no longer there"),
        (500, "500: the fault is its own"),
        (b"<!doctype html><title>Sign in</title>", "what the server sent is a web page"),
        (b"", "is empty"),
        ("half", "damaged or cut short"),
        ("checksum", "but the published one is 00"),
    ],
)
def test_a_failure_gives_the_cause_and_the_manual_route(dgbench, server, command, archive, stored, body, cause):
    arguments = (
        command(archive, checksum="sha256:00")
        if body == "checksum"
        else command(archive[: len(archive) // 2] if body == "half" else body)
    )
    message = dgbench.refused(*arguments)
    assert cause in message
    assert f"{server.url}/toy.zip or http://127.0.0.1/toy.html" in message
    assert "dgbench data import ARCHIVE dataset=toy" in message
    assert not stored()


def test_a_broken_download_goes_on(dgbench, server, command, archive, stored):
    server.stops_at = 2**20
    assert "Repeat the command to go on" in dgbench.refused(*command(archive))
    assert all(name.startswith(".") for name in stored())
    server.stops_at = None
    assert "Resuming" in dgbench.ok(*command(archive, checksum=f"sha256:{hashlib.sha256(archive).hexdigest()}")).err
    assert ("/toy.zip", f"bytes={2**20}-") in server.requests
    assert {name.partition("/")[0] for name in stored()} == {"toy"}


def test_a_break_is_bridged_within_one_command(dgbench, server, command, archive, monkeypatch):
    monkeypatch.setattr("dgbench.data.manage.download.RETRIES", 1)
    server.stops_at, server.breaks_once = 2**20, True
    assert "toy is found" in dgbench.ok(*command(archive)).out
    assert [wanted for _, wanted in server.requests] == [None, f"bytes={2**20}-"]


def test_where_the_server_cannot_resume_the_message_names_what_to_delete(dgbench, server, command, archive):
    server.stops_at, server.resumes = 2**20, False
    dgbench.refused(*command(archive))
    server.stops_at = None
    shutil.rmtree(re.search("delete (.*) to start again", dgbench.refused(*command(archive)))[1])
    assert "toy is found" in dgbench.ok(*command(archive)).out


def test_a_download_that_broke_at_once_can_be_repeated(dgbench, server, command, archive):
    server.stops_at = 1000
    assert "Repeat the command to go on" in dgbench.refused(*command(archive))
    server.stops_at = None
    assert "toy is found" in dgbench.ok(*command(archive)).out


def test_a_file_that_changed_meanwhile_is_not_resumed(dgbench, server, command, archive):
    server.stops_at = 2**20
    dgbench.refused(*command(archive[::-1]))
    server.stops_at = None
    assert "toy is found" in dgbench.ok(*command(archive)).out
    assert [wanted for _, wanted in server.requests] == [None, None]


@pytest.mark.parametrize(
    "page",
    [
        '<form id="download-form" action="{url}/uc?export=download"><input type="submit" name="no" value="Go">'
        '<input type="hidden" name="id" value="1"><input type="hidden" name="confirm" value="t"></form>',
        '<a href="/uc?export=download&amp;id=1&amp;confirm=t">Go</a>',
    ],
    ids=["form", "link"],
)
def test_drives_confirmation_is_answered(dgbench, server, command, archive, page):
    server.files["/uc?export=download&id=1&confirm=t"] = archive
    server.files["/uc?id=1"] = f"<!DOCTYPE html>{page.format(url=server.url)}".encode()
    assert "toy is found" in dgbench.ok(*command(404, url=DRIVE)).out


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (403, "403: it refuses access"),
        (500, "500: the fault is its own"),
        (b'<html><title>Drive</title><p class="uc-error-subcaption">Quota spent.</p>', "Quota spent.\n"),
    ],
)
def test_drives_refusal_gives_the_cause_and_the_manual_route(dgbench, server, command, stored, body, cause):
    server.files["/uc?id=1"] = body
    message = dgbench.refused(*command(404, url=DRIVE))
    assert cause in message
    assert f"{DRIVE} or http://127.0.0.1/toy.html" in message
    assert not stored()


def test_a_download_past_the_limit_is_refused(dgbench, command, archive, stored, monkeypatch):
    monkeypatch.setattr("dgbench.data.manage.download.MAX_BYTES", 1000)
    assert "passes the limit" in dgbench.refused(*command(archive))
    assert not stored()


def test_of_two_archives_only_the_missing_one_is_fetched(dgbench, server, toy, toy_files, pack):
    parts = {f"/{d}.tar": pack({n: c for n, c in toy_files.items() if n[0] == d}, "tar") for d in "ab"}
    arguments = ["data", "download", *toy(downloads=[{"url": server.url + path, "file": path[1:]} for path in parts])]
    server.files = {**parts, "/b.tar": 500}
    assert "Cannot download b.tar" in dgbench.refused(*arguments)
    server.files = parts
    assert "toy is found" in dgbench.ok(*arguments).out
    assert [path for path, _ in server.requests] == ["/a.tar", "/b.tar", "/b.tar"]


def test_a_download_that_cannot_fit_is_refused(dgbench, command, archive, monkeypatch):
    monkeypatch.setattr("dgbench.data.manage.download.free_bytes", lambda folder: 1000)
    assert "Free some space" in dgbench.refused(*command(archive))


def test_a_dataset_without_links_gets_the_manual_route(dgbench, toy):
    message = dgbench.refused("data", "download", *toy())
    assert "http://127.0.0.1/toy.html" in message
    assert "dgbench data import ARCHIVE dataset=toy" in message


def test_a_mirror_can_be_named(dgbench, server, command, archive):
    server.files["/mirror?id=1&x=2"] = archive
    assert (
        "toy is found" in dgbench.ok(*command(404), f"dataset.about.downloads.0.url={server.url}/mirror?id=1&x=2").out
    )
