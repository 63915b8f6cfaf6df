"""A model on a web server equals its copy on disk, and only the bytes that are read are fetched."""

import os
import pty
import subprocess
from pathlib import Path
from urllib.parse import quote

import pytest

from support import quantized
from support.gguf_files import write_gguf
from support.nginx import nginx
from support.program import PROGRAM, cat, refusal, run
from support.remote import MODELS, assert_twins, noise, write_checkpoint, write_plain
from support.safetensors_files import write_json, write_weights
from support.server import Reply, file_reply, redirect
from support.torch_files import tensor_of, write_zip

pytestmark = pytest.mark.usefixtures("home")


@pytest.fixture(scope="module")
def running(each_format, tmp_path_factory):
    with nginx(each_format, tmp_path_factory.mktemp("nginx")) as server:
        yield server


@pytest.fixture
def site(running, home, monkeypatch):
    monkeypatch.setenv("CURL_CA_BUNDLE", str(running.certificate))
    return running


def sent(log):
    return sum(request.sent for request in log)


@pytest.mark.parametrize("name", MODELS)
def test_each_format_equals_its_twin(site, each_format, mount, name):
    assert_twins(mount(f"{site.https}/{quote(name)}"), mount(each_format / name))


def test_derivations_and_diff(web, tmp_path, samples, mount):
    (tmp_path / "llama").symlink_to(folder := samples / "pairs/llama")
    options = "names=hf,lora={0}/lora/,minus={0}/hf/"
    remote = mount(f"{web.url}/llama/model.gguf", options.format(f"{web.url}/llama"))
    assert_twins(remote, mount(folder / "model.gguf", options.format(folder)))
    run("diff", "--tsv", folder / "hf", f"{web.url}/llama/model.gguf")


@pytest.mark.parametrize(
    "form", ["{http}/plain.gguf", "{http}/up/plain.gguf", "{https}/plain.gguf#x"]
)
def test_ways_to_a_file(site, each_format, form):
    run("diff", form.format(**vars(site)).replace("http", "HTTP"), each_format / "plain.gguf")


def test_a_pasted_url_may_have_spaces(web, tmp_path):
    write_plain(tmp_path / "my models/é 1.gguf", rows=1)
    url = f"{web.url}/my models/é 1.gguf"
    assert f"\t{web.url}/my%20models/é 1.gguf\t" in cat(url, "views/locations.tsv").decode()


def test_what_nginx_does_wrong(site, monkeypatch):
    assert "not encrypted" in refusal(f"{site.https}/down/plain.gguf")
    assert "ignores range requests" in refusal(f"{site.http}/no-ranges/plain.gguf")
    assert "no such file" in refusal(f"{site.http}/missing.gguf")
    assert "any of the usual names" in refusal(f"{site.http}/missing/")
    assert "wants a valid login" in refusal(f"{site.http}/login/plain.gguf")
    assert "HTTP 403" in refusal(f"{site.http}/sharded")
    run("ls", f"{site.http}/gzip/plain.gguf")
    monkeypatch.delenv("CURL_CA_BUNDLE")
    assert "CURL_CA_BUNDLE" in refusal(f"{site.https}/plain.gguf")


def test_a_daemon_in_the_background_keeps_its_certificate(
    site, each_format, tmp_path, fuse, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CURL_CA_BUNDLE", os.path.relpath(site.certificate))
    assert run(f"{site.https}/plain.gguf?key=1").stdout == b"plain\n"
    try:
        raw = Path("plain/tensors/t3/raw").read_bytes()
    finally:
        subprocess.run(["fusermount3", "-u", "plain"], check=True)
    assert raw == cat(each_format / "plain.gguf", "tensors/t3/raw")


@pytest.mark.parametrize(
    "form", ["http://user:pass%2Fhush@{}/login/sharded/", "http://{}/plain.gguf?hush"]
)
def test_secrets_stay_secret(site, serve, form):
    url = form.format(site.http.removeprefix("http://"))
    daemon = serve(url, "allow_other")
    assert daemon.root.stat().st_mode & 0o777 == 0o700
    texts = [(daemon.root / name).read_text() for name in ("views/locations.tsv", "warnings.txt")]
    texts += [daemon.log(), Path("/proc/self/mounts").read_text(), run("info", url).stdout.decode()]
    texts += [refusal(url.replace("sharded", "no").replace("plain", "no"))]
    texts += [run("ls", "--minus", url, "--minus", url, url, status=2).stderr.decode()]
    texts += [refusal(url.replace("%2F", "/").replace(".gguf", ""))]
    assert [text for text in texts if "hush" in text] == []


def test_a_public_model_is_readable_by_all(site, mount):
    assert mount(f"{site.http}/plain.gguf").stat().st_mode & 0o777 == 0o755


def test_a_url_with_a_query_is_one_file(web, tmp_path):
    write_checkpoint(tmp_path)
    result = run("ls", f"{web.url}/model-00002-of-00003.safetensors?a=%2B+b", "tensors")
    assert result.stdout == b"layers.1.w\n"
    assert b"other shards are not shown" in result.stderr
    assert {(request.path, request.query) for request in web.log} == {
        ("/model-00002-of-00003.safetensors", "a=%2B+b")
    }


def test_a_login_stays_with_its_origin(web, hub, tmp_path):
    write_plain(tmp_path / "m.gguf")
    web.fault = lambda request: redirect(f"{hub.storage.url}/m.gguf?Signature=secret0")
    cat(web.url.replace("//", "//user:pass@") + "/m.gguf", "views/checksums.txt")
    assert [request.headers["authorization"] for request in web.log] == ["Basic dXNlcjpwYXNz"]
    assert hub.storage.log and not any("authorization" in r.headers for r in hub.storage.log)


@pytest.mark.parametrize("name", ["../up", "/etc/passwd", "a/../../up"])
def test_an_index_cannot_leave_its_folder(web, tmp_path, name):
    write_json(tmp_path / "m/model.safetensors.index.json", {"weight_map": {"w": name}})
    assert "outside the folder" in refusal(f"{web.url}/m/")
    assert all(request.path.startswith("/m/") and ".." not in request.path for request in web.log)


@pytest.mark.parametrize(
    "name", ["http://127.0.0.1:1/x", "%2e%2e/x", "x?y#z", "..\\x", "x\r\nA: b"]
)
def test_a_name_in_an_index_is_only_a_name(web, tmp_path, name):
    write_weights(tmp_path / "m" / name, {"w": noise(2)})
    write_json(tmp_path / "m/model.safetensors.index.json", {"weight_map": {"w": name}})
    assert cat(f"{web.url}/m/", "tensors/w/raw") == noise(2).tobytes()


def test_too_many_files_are_refused_quickly(web, tmp_path):
    names = {f"w{i}": f"{i}.safetensors" for i in range(10001)}
    write_json(tmp_path / "model.safetensors.index.json", {"weight_map": names})
    assert "limit of 10000" in refusal(f"{web.url}/")
    assert len(web.log) < 100


def test_a_server_that_names_no_version_gets_a_warning(web, tmp_path):
    write_plain(tmp_path / "m.gguf", rows=1)
    web.fault = lambda request: file_reply(tmp_path / "m.gguf", request.range, ETag=None)
    assert b"would go unnoticed" in cat(f"{web.url}/m.gguf", "warnings.txt")


def test_small_files_may_come_whole(web, tmp_path):
    write_checkpoint(tmp_path)

    def whole(request):
        path = tmp_path / request.path[1:]
        if path.suffix == ".json" and path.exists():
            return Reply(200, {"Content-Length": None, "ETag": "1"}, path.read_bytes(), 1 << 20)
        return None

    web.fault = whole
    run("diff", f"{web.url}/", tmp_path)


def test_a_long_header_takes_few_requests(web, tmp_path):
    tokens = [f"token {i:030}" for i in range(170000)]
    model = write_gguf(tmp_path / "m.gguf", {"tokenizer.ggml.tokens": tokens})
    os.truncate(model, 100 << 20)
    run("ls", f"{web.url}/m.gguf")
    assert len(web.log) <= 12 and sent(web.log) <= 20e6


def test_a_row_takes_one_request(web, tmp_path, mount):
    values = write_plain(tmp_path / "m.gguf", rows=4096)
    root = mount(f"{web.url}/m.gguf")
    for name, row in ("t2", 1234), ("t1", 77), ("t2", 3000):
        web.take_log()
        with (root / f"tensors/{name}/f32").open("rb") as file:
            assert os.pread(file.fileno(), 4096, row * 4096) == values[name][row].tobytes()
        assert len(web.log) == 1 and sent(web.log) < 512 << 10


@pytest.mark.parametrize("kind", ["plain", "transposed", "gptq"])
def test_no_byte_is_fetched_twice(web, tmp_path, kind):
    if kind == "plain":
        write_plain(model := tmp_path / "m.gguf", count=8, rows=1024)
    elif kind == "transposed":
        base = noise(2048, 4096)
        model = write_zip(tmp_path / "m.pt", {"w": tensor_of(base.T, base)})
    else:
        model = quantized.tiled("gptq-4", 40, 20).write(tmp_path) / "model.safetensors"
    run("diff", "-o", "connections=5", f"{web.url}/{model.name}", model)
    assert sent(web.log) <= 1.02 * model.stat().st_size
    assert web.most_busy <= 5


def test_shards_are_asked_for_side_by_side(web, tmp_path):
    write_checkpoint(tmp_path, shards=40, rows=1)
    web.delay = 0.2
    run("ls", f"{web.url}/")
    shards = [request.path for request in web.log if "-of-" in request.path]
    assert len(shards) == len(set(shards)) == 40
    assert web.most_busy > 8


@pytest.mark.parametrize("command", [("cat", "tensors/t3/raw"), ("diff", "m.gguf")])
def test_progress_on_a_terminal(web, tmp_path, command):
    write_plain(tmp_path / "m.gguf")
    web.delay = 0.5
    screen, terminal = pty.openpty()
    words = [PROGRAM, command[0], f"{web.url}/m.gguf", command[1]]
    with os.fdopen(screen, "rb", 0) as shown, os.fdopen(terminal, "wb") as stderr:
        subprocess.run(words, stdout=subprocess.DEVNULL, stderr=stderr, cwd=tmp_path, check=True)
        os.set_blocking(screen, False)
        text = b"".join(iter(lambda: shown.read(4096), None)).decode()
    assert f"opening: 0.0 MB fetched, waiting for {web.url}" in text
    assert {"cat": "reading", "diff": "comparing ["}[command[0]] in text
    assert "0.1 MB fetched" in text
    assert text.endswith(" \r")


def test_local_use_loads_no_libcurl(each_format, monkeypatch):
    monkeypatch.setenv("LD_DEBUG", "files")
    log = run("ls", each_format / "plain.gguf").stderr
    assert b"libcjson" in log and b"libcurl" not in log


def test_other_schemes_are_named():
    assert "ftp:// is not supported" in refusal("ftp://127.0.0.1/m.gguf")


@pytest.mark.parametrize("option", ["connections=0", "connections=257", "timeout=0", "timeout=x"])
def test_bad_options(each_format, option):
    assert b"expected" in run("ls", "-o", option, each_format / "plain.gguf", status=2).stderr
