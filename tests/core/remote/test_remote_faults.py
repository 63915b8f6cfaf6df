"""Whatever a server does, a read gives the right bytes or an error that names the cause."""

import gzip
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.program import (
    DEADLINE_SECONDS,
    PROGRAM,
    cat,
    mounted,
    preloading,
    refusal,
    run,
    wait_until,
)
from support.remote import write_checkpoint, write_plain
from support.server import Reply, file_reply, redirect
from support.tree import raises_eio

PAGE = Reply(200, {"Content-Type": "text/html"}, b"<!DOCTYPE html><title>Log in</title>")
STALL = Reply(0, stalls=True)


def changed(reply, **changes):
    return Reply(**vars(reply) | changes)


def with_headers(reply, headers):
    return changed(reply, headers=reply.headers | headers)


def shortened(server, request):
    if not request.range:
        return None
    first, end = request.range
    request.headers["range"] = f"bytes={first}-{first + (end - first) // 3}"
    return server.answer(request)


# Each gets the server and a request, and returns a faulty reply that a retry overcomes.
PASSING = {
    "no reply": lambda server, request: Reply(0),
    "cut": lambda server, request: changed(server.answer(request), cut_after=70001),
    "cut at once": lambda server, request: changed(server.answer(request), cut_after=0),
    "short": shortened,
    "429": lambda server, request: Reply(429),
    "503": lambda server, request: Reply(503, body=b"busy"),
}

# Each turns a good reply into one that weightfs must refuse, with these words.
LASTING = {
    "ignores range": lambda r: Reply(
        200, {"ETag": r.headers["ETag"]}, (r.body[0], 0, r.body[0].stat().st_size)
    ),
    "compresses": lambda r: Reply(
        206, r.headers | {"Content-Encoding": "gzip"}, gzip.compress(b"x")
    ),
    "web page": lambda r: PAGE,
    "has changed": lambda r: with_headers(r, {"ETag": '"other"'}),
    "another range": lambda r: file_reply(r.body[0], (r.body[1] + 1, r.body[1] + r.body[2])),
    "not one range": lambda r: with_headers(r, {"Content-Range": "bytes 9-1/5"}),
    "disagree": lambda r: changed(r, body=(*r.body[:2], r.body[2] - 1)),
    "headers are over": lambda r: with_headers(r, {f"X-{i}": "x" * 1000 for i in range(270)}),
    "denies access": lambda r: Reply(403),
    "not an http or https": lambda r: redirect("file:///etc/passwd"),
    "HTTP 400": lambda r: Reply(400, body=b"\x1b[2J"),
}


def at(number, server, fault):
    return lambda request: fault(server, request) if request.number == number else None


@pytest.fixture
def plain(tmp_path):
    return write_plain(tmp_path / "m.gguf")


@pytest.mark.parametrize("name", PASSING)
@pytest.mark.parametrize("side", ["web", "hub", "storage"])
def test_a_passing_fault_in_each_request(web, hub, tmp_path, side, name):
    model = write_checkpoint(tmp_path / "org/m", shards=2)
    url = f"{web.url}/org/m/model.safetensors.index.json" if side == "web" else "hf://org/m"
    server = {"web": web, "hub": hub, "storage": hub.storage}[side]
    paths = ["views/checksums.txt", "metadata.json", "views/hf.f32/tokenizer.json"]
    expected = run("cat", model, *paths).stdout
    assert run("cat", url, *paths).stdout == expected
    for number in range(len(server.take_log())):
        server.fault = at(number, server, PASSING[name])
        assert run("cat", url, *paths).stdout == expected
        server.take_log()


def test_a_refusal_in_each_request_is_never_ignored(web, tmp_path):
    write_checkpoint(tmp_path, shards=2)
    command = [PROGRAM, "cat", f"{web.url}/", "metadata.json", "views/checksums.txt"]
    expected = subprocess.run(command, capture_output=True, check=True).stdout
    for path in {request.path for request in web.log}:
        web.fault = lambda request, path=path: Reply(403) if request.path == path else None
        result = subprocess.run(command, capture_output=True, check=False)
        if result.returncode == 0:  # the request was only a prefetch
            assert result.stdout == expected and not (tmp_path / path[1:]).exists()
        else:
            assert result.stderr.count(b"\n") == 1 and b"HTTP 403" in result.stderr


@pytest.mark.parametrize("words", LASTING)
def test_a_wrong_reply_is_never_served(web, plain, words):
    web.fault = lambda request: request.number and LASTING[words](web.answer(request))
    result = run("cat", f"{web.url}/m.gguf", "tensors/t2/raw", status=1)
    assert result.stdout == b""
    assert words in result.stderr.decode() and b"\x1b" not in result.stderr


def test_opening_fails_in_one_line(web):
    url = f"{web.url}/m.gguf"
    for reply, words in [
        (PAGE, "perhaps one to log in"),
        (redirect(url), "redirects more than 10 times"),
        (Reply(429, {"Retry-After": 3600}), "asks us to wait 3600 s"),
        (Reply(429, {"RateLimit": '"api";r=0;t=99'}), "asks us to wait 100 s"),
    ]:
        web.fault = lambda request, reply=reply: reply
        assert words in refusal(url)
    for reply in Reply(500), STALL:
        web.fault = lambda request, reply=reply: reply
        assert " 0.3 s" in refusal(url, "-o", "timeout=0.3")
    web.__exit__()
    assert "no reply from" in refusal(url)


def test_retries_back_off_and_obey_the_server(web, plain):
    replies = [Reply(503), Reply(503), Reply(503), Reply(429, {"Retry-After": 1})]
    web.fault = lambda request: replies[request.number] if request.number < 4 else None
    run("ls", f"{web.url}/m.gguf")
    times = [request.time for request in web.log]
    for before, after, least in zip(times, times[1:5], (0.05, 0.1, 0.2, 1), strict=False):
        assert after - before >= least
    assert len(times) >= 5


@pytest.mark.parametrize("how", ["rewritten", "longer", "shorter"])
def test_a_file_that_changes_fails_the_model(web, plain, serve, tmp_path, how):
    daemon = serve(f"{web.url}/m.gguf")
    model, before = tmp_path / "m.gguf", (tmp_path / "m.gguf").stat()
    etag = file_reply(model).headers["ETag"]
    os.truncate(model, {"rewritten": before.st_size, "longer": 1 << 23, "shorter": 1 << 20}[how])
    os.utime(model, (1, 1))
    if how != "rewritten":
        web.fault = lambda request: file_reply(model, request.range, ETag=etag)
    with raises_eio():
        (daemon.root / "tensors/t3/f32").read_bytes()
    with raises_eio():
        (daemon.root / "tensors/t0/f32").read_bytes()
    assert "has changed" in daemon.log()


@pytest.mark.parametrize(
    ("first", "later", "is_same"),
    [
        ((f'"{"x" * 999}a"', 1), (f'"{"x" * 999}b"', 1), False),
        ((f'"{"x" * 999}a"', 1), (f'W/"{"x" * 999}a"', 1), True),
        (('W/"a"', 1), ('W/"a"', 2), False),
        (('"a"', 1), ('W/"a"', 2), False),
        (('"a"', 1), ('"a"', 2), True),
        ((None, 1), (None, 2), False),
        ((None, 1), (None, 1), True),
    ],
)
def test_what_tells_versions_apart(web, plain, tmp_path, first, later, is_same):
    def answer(request):
        etag, day = later if request.number else first
        headers = {"ETag": etag, "Last-Modified": f"Thu, 0{day} Jan 2026 00:00:00 GMT"}
        return file_reply(tmp_path / "m.gguf", request.range, **headers)

    web.fault = answer
    result = run("cat", f"{web.url}/m.gguf", "tensors/t3/raw", status=0 if is_same else 1)
    assert result.stdout == plain["t3"].tobytes() if is_same else b"has changed" in result.stderr


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize(
    ("status", "words"), [(407, "proxy wants a valid login"), (403, "HTTP 403")]
)
def test_a_proxy_that_refuses_is_asked_once(web, monkeypatch, scheme, status, words):
    monkeypatch.setenv(f"{scheme}_proxy", web.url.replace("//", "//user:hush@"))
    web.fault = lambda request: Reply(status)
    line = refusal(web.url.replace("http", scheme) + "/m.gguf")
    assert words in line and "hush" not in line and len(web.log) == 1


def test_a_lookup_that_hangs_ends_in_time_and_holds_up_no_other_read(web, plain, tmp_path, fuse):
    slow = redirect(web.url.replace("127.0.0.1", "slow.invalid") + "/m.gguf")
    program = preloading("slow_dns")
    with mounted(f"{web.url}/m.gguf", tmp_path / "m", "timeout=1", program) as daemon:
        web.fault = lambda request: slow if request.range[0] >= 3 << 20 else None
        with raises_eio():
            (daemon.root / "tensors/t3/raw").read_bytes()
        assert "slow.invalid" in daemon.log() and "has stalled for 1 s" in daemon.log()
        assert (daemon.root / "tensors/t1/raw").read_bytes() == plain["t1"].tobytes()


def stall_from(offset):
    return lambda request: STALL if request.range[0] >= offset else None


def test_a_stall_ends_blocks_nothing_and_is_tried_again(web, plain, serve):
    daemon = serve(f"{web.url}/m.gguf", "timeout=5")
    tensors = daemon.root / "tensors"
    web.fault = stall_from(3 << 20)
    web.take_log()
    with ThreadPoolExecutor() as pool:
        stalled = pool.submit((tensors / "t3/raw").read_bytes)
        wait_until(lambda: web.log)
        assert (tensors / "t1/raw").read_bytes() == plain["t1"].tobytes()
        assert len(list(tensors.iterdir())) == 4
        assert not stalled.done()
        with raises_eio():
            stalled.result()
    assert "has stalled for 5 s" in daemon.log()
    web.fault = lambda request: None
    assert (tensors / "t3/raw").read_bytes() == plain["t3"].tobytes()


def test_a_trickle_counts_as_a_stall(web, plain):
    web.fault = lambda request: changed(web.answer(request), cut_after=1)
    assert " 0.5 s" in refusal(f"{web.url}/m.gguf", "-o", "timeout=0.5")


@pytest.mark.parametrize("who", ["opening", "cat", "diff", "reader"])
def test_an_interrupt_always_works(web, plain, mount, tmp_path, who):
    url = f"{web.url}/m.gguf"
    command = {
        "opening": [PROGRAM, url, tmp_path],
        "cat": [PROGRAM, "cat", url, "tensors/t3/f32"],
        "diff": [PROGRAM, "diff", url, tmp_path / "m.gguf"],
        "reader": ["cat", mount(url, "timeout=600") / "tensors/t3/f32"],
    }[who]
    web.take_log()
    web.fault = stall_from(0 if who == "opening" else 1)
    with subprocess.Popen(["env", "--default-signal=INT", *command]) as process:
        wait_until(lambda: len(web.log) >= (2 if who in ("cat", "diff") else 1))
        process.send_signal(signal.SIGINT)
        assert process.wait(DEADLINE_SECONDS) == -signal.SIGINT


def test_an_expired_link_is_resolved_once(hub, tmp_path, mount):
    values = write_plain(tmp_path / "org/m/m.gguf", rows=2048)
    root = mount("hf://org/m")
    hub.storage.epoch += 1
    hub.take_log()
    for name, expected in values.items():
        assert (root / f"tensors/{name}/raw").read_bytes() == expected.tobytes()
    assert len(hub.log) == 1


def test_a_link_that_stays_refused_is_an_error(hub, tmp_path):
    write_plain(tmp_path / "org/m/m.gguf")
    hub.storage.fault = lambda request: Reply(403) if request.number else None
    result = run("cat", "hf://org/m", "tensors/t3/raw", status=1)
    assert b"HTTP 403" in result.stderr and b"secret" not in result.stderr
    assert hub.storage.url.encode() in result.stderr and b"TOKEN" not in result.stderr
    assert len(hub.log) < 20


@pytest.mark.parametrize("denied", [(0,), (0, 1), (1, 2)])
def test_a_fresh_link_may_be_denied_for_a_moment(hub, tmp_path, denied):
    values = write_plain(tmp_path / "org/m/m.gguf", rows=16)
    hub.storage.fault = lambda request: Reply(403) if request.number in denied else None
    assert cat("hf://org/m", "tensors/t3/raw") == values["t3"].tobytes()


def test_a_plain_url_may_lead_to_a_link_for_one_range(hub, tmp_path):
    values = write_plain(tmp_path / "org/m/m.gguf")
    assert cat(f"{hub.url}/org/m/resolve/main/m.gguf", "tensors/t3/raw") == values["t3"].tobytes()
    assert len(hub.log) == 2
