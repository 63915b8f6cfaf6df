"""No password, token or signed query is shown, wherever a URL is given and however it is typed."""

import subprocess
from pathlib import Path

import pytest

from support.program import PROGRAM, cat, refusal, run
from support.remote import write_plain
from support.server import Reply, file_reply

# Every part of a secret has the word "hush" in it.
URLS = [
    "http://user:hush@{host}/m.gguf",
    "HTTP://hush@{host}/m.gguf",
    *(f"http://user:hush{odd}hush@{{host}}/m.gguf" for odd in [*'/?#@, ="\n', ": ", "://", "@x/"]),
    *(f"http://user:{start}hush@{{host}}/m.gguf" for start in ("/", "12/", "12?", "12#", "12,")),
    "http://first.last:hush/hush@{host}/m.gguf",
    "http://user:" + "hush" * 2000 + "@{host}/m.gguf",
    "http://" + "hush" * 2000 + "@{host}/m.gguf",
    *(f"http://{{host}}/m.gguf?a=hush{odd}b=hush" for odd in ("&", ",", " ", "; ", "@", "://")),
    "http://{host}/my models/m.gguf?hush",
    "http://{host}/m.gguf?a=" + "hush" * 400,
    "http://{host}/m.gguf#token=hush",
    "http://user:hush@{host}/m.gguf?a=hush@hush&b=hush",
    "http:/user:hush@{host}/m.gguf?hush",
    " http://user:hush@{host}/m.gguf?hush",
    *("ftp://user:hush@{host}/m", "ollama://user:hush@{host}/m", "s3://id:hush/hush@bucket/m"),
    *("s3://bucket/m?X-Amz-Signature=hush", "hf://user:hush@org/m", "hf://org/m?token=hush"),
    *("hf://org/m/m.gguf?token=hush", "hf://org/m@main?token=hush"),
]
MAIN_PLACES = ["info URL", "cat m.gguf URL", "ls m.gguf -o lora=URL", "ls m.gguf -o cache=URL"]
PLACES = [
    *("URL nowhere", "m.gguf URL", "ls m.gguf URL"),
    *("diff URL m.gguf", "diff m.gguf URL", "diff --tolerance URL m.gguf m.gguf"),
    *(f"ls m.gguf {flag} URL" for flag in ("--lora", "--minus", "--names", "-o")),
    *(f"ls m.gguf -o {name}=URL" for name in ("minus", "single", "unknown")),
    *(f"ls m.gguf {flag} URL" for flag in ("--quantize", "--imatrix", "--tensor-type", "--unset")),
    *("ls m.gguf --set-file k=URL", "ls m.gguf --set k:u32=URL"),
    *("ls m.gguf --unknown=URL", "ls m.gguf --minus URL --minus URL"),
]


@pytest.fixture
def host(web, hub, tmp_path, monkeypatch):
    write_plain(tmp_path / "m.gguf", count=1, rows=1)
    write_plain(tmp_path / "org/m/m.gguf", count=1, rows=1)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AWS_ENDPOINT_URL", web.url)
    # Even a URL that is misread can then reach nothing but this server.
    monkeypatch.setenv("http_proxy", web.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return web.url.removeprefix("http://")


@pytest.mark.parametrize("place", [*MAIN_PLACES, *PLACES])
def test_no_message_has_a_secret(host, web, place):
    web.fault = lambda request: Reply(403)
    for url in URLS if place in MAIN_PLACES else URLS[PLACES.index(place) % 7 :: 7]:
        words = [word.replace("URL", url.format(host=host)) for word in place.split()]
        result = subprocess.run([PROGRAM, *words], capture_output=True, check=False)
        assert result.returncode in (1, 2) and result.stderr, url
        assert b"hush" not in result.stdout + result.stderr, url


@pytest.mark.parametrize("url", ["user:hush@{}/m", "{}/m.gguf?a=hush", "http//user:hush@{}/m"])
def test_a_url_without_its_scheme_is_not_repeated(host, url):
    line = refusal(url.format(host))
    assert "starts with https://" in line and "hush" not in line


def test_a_password_is_not_taken_for_a_host(host, web):
    for login in "user:12/hush", "user:/hush", "user:a@x/hush", "user:12?hush":
        assert "%2F" in refusal(f"http://{login}@{host}/m.gguf")
    assert web.log == []


def test_what_is_no_secret_stays(host, tmp_path):
    write_plain(tmp_path / "@scope/m@2.gguf", rows=1)
    url = f"http://{host}/@scope/m@2.gguf"
    assert f"\t{url}\t".encode() in cat(url, "views/locations.tsv")
    for name in f"{url}.x", "hf://org/m@v1.0/a#1.gguf", "what?.gguf", "a@b:c":
        assert f"{name}: " in refusal(name)
    assert "hf://, https://, s3:// or ollama://" in refusal("ftp://x")
    assert b"-o typo;" in run("ls", "-o", "lora=hf://a/b,typo", "m.gguf", status=2).stderr


@pytest.mark.parametrize("form", ["http://user:hush@{}/m.gguf", "http://{}/m.gguf?a=hush hush"])
def test_a_mount_shows_no_secret(host, web, serve, tmp_path, form):
    web.fault = lambda request: file_reply(tmp_path / "m.gguf", request.range, ETag=None)
    url = form.format(host)
    daemon = serve(url, f"minus={url}")
    arguments = Path(f"/proc/{daemon.process.pid}/cmdline").read_bytes()
    assert arguments.count(f"http://{host}/m.gguf\0".encode()) == 2
    texts = [path.read_bytes() for path in daemon.root.rglob("*") if path.is_file()]
    texts += [arguments, daemon.log().encode(), Path("/proc/self/mounts").read_bytes()]
    for result in run("info", url), run("diff", "--all", url, url), run("diff", "--tsv", url, url):
        texts += [result.stdout, result.stderr]
    assert not any(b"hush" in text for text in texts)
