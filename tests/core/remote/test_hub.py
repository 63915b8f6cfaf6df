"""hf://, against a mock hub that the hub's own client accepts too."""

import json
import os
import subprocess
import sys

import pytest

from support.hub import COMMIT, as_json
from support.program import cat, refusal, run
from support.remote import MODELS, assert_twins, write_checkpoint, write_models, write_plain
from support.server import Reply
from support.tree import raises_eio

QUANTS = [
    "m-F16",
    "m-BF16",
    "m.Q4_K",
    "m-Q4_K_M",
    "mmproj-F16",
    "m-Q8_0",
    "deep/m-q8_0",
    "in/m_IQ1_S",
    "Q6_K/model",
    "m-MTP-Q2_K",
    *("mtp-m-Q4_K_M", "m-dflash-F16", "eagle3-m-BF16", "dspark-m-Q2_K", "mtp-m-Q5_0"),
]
BUCKET_INFO = as_json(
    {
        "id": "org/b",
        "private": False,
        "createdAt": "2026-01-01T00:00:00.000Z",
        "size": 1,
        "totalFiles": 1,
    }
)


@pytest.fixture
def model(tmp_path):
    return write_checkpoint(tmp_path / "org/m")


def client(code):
    """Runs huggingface_hub, as `hub`, and gives what it prints."""
    command = [sys.executable, "-c", f"import huggingface_hub as hub\n{code}"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_the_real_client_agrees_with_the_stand_in(hub, model, tmp_path):
    write_checkpoint(tmp_path / "org/gated")
    hub.gated.add("org/gated")
    printed = client("""
info = hub.model_info("org/m", revision="refs/pr/7", files_metadata=True)
print(info.sha, sum(file.size for file in info.siblings), sum(bool(f.lfs) for f in info.siblings))
for arguments in [("org/no", "main"), ("org/m", "no"), ("org/gated", "main"), ("org/m", "main")]:
    try:
        hub.hf_hub_download(arguments[0], "absent", revision=arguments[1])
    except Exception as error:
        print(type(error).__name__)
""")
    size = sum(path.stat().st_size for path in model.iterdir())
    assert printed.split() == [
        *(COMMIT, str(size), "3", "RepositoryNotFoundError", "RevisionNotFoundError"),
        *("GatedRepoError", "RemoteEntryNotFoundError"),
    ]


def test_the_real_clients_cache_is_used(hub, model, mount, monkeypatch, home):
    snapshot = client("print(hub.snapshot_download('org/m'), end='')")
    hub.take_log(), hub.storage.take_log()
    assert_twins(mount("hf://org/m"), mount(model))
    assert (len(hub.log), hub.storage.log) == (1, [])

    monkeypatch.setenv("HF_HUB_OFFLINE", "On")
    assert_twins(mount("hf://org/m"), mount(model))
    assert snapshot.encode() in cat(f"hf://org/m@{COMMIT}", "views/locations.tsv")
    assert "HF_HUB_OFFLINE is set" in refusal("hf://org/m@v1.0")
    assert len(hub.log) == 1

    monkeypatch.delenv("HF_HUB_OFFLINE")
    moved = (home / ".cache/huggingface").rename(home / "moved")
    next(moved.rglob("model-00002-*")).write_bytes(b"cut short")
    for name, value in ("HF_HOME", moved), ("HF_HUB_CACHE", moved / "hub"):
        monkeypatch.setenv(name, str(value))
        run("diff", "hf://org/m", model)
        assert {r.path for r in hub.storage.take_log()} == {
            "/org/m/model-00002-of-00003.safetensors"
        }
        monkeypatch.delenv(name)


@pytest.mark.parametrize("status", [429, 503, 401])
def test_the_cache_serves_when_the_hub_does_not(hub, model, home, status):
    client("hub.snapshot_download('org/m')")
    hub.fault = lambda request: Reply(status)
    assert client("print(hub.snapshot_download('org/m'))").strip().endswith(COMMIT)
    hub.take_log()
    warning = run("diff", "hf://org/m", model).stderr.decode()
    assert f"commit {COMMIT} in the local cache" in warning and len(hub.log) == 1

    next(home.rglob("snapshots/*/config.json")).unlink()  # It is listed, so it cannot be left out.
    assert "config.json" in refusal("hf://org/m", "-o", "timeout=0.1")


def test_the_cache_of_single_files_serves_too(hub, tmp_path):
    for name in "m-F16", "in/m-Q8_0":
        write_plain(tmp_path / f"org/q/{name}.gguf", rows=1)
    (tmp_path / "org/q/README.md").write_text("A model")
    busy = Reply(429, {"Retry-After": 3600})
    client("hub.hf_hub_download('org/q', 'README.md')")
    hub.fault = lambda request: busy
    assert "HTTP 429" in refusal("hf://org/q")
    hub.fault = lambda request: None
    client("hub.hf_hub_download('org/q', 'in/m-Q8_0.gguf')")
    hub.fault = lambda request: busy
    assert b"as far as" in run("diff", "hf://org/q:Q8_0", tmp_path / "org/q/in/m-Q8_0.gguf").stderr
    for url in "hf://org/q:F16", "hf://org/q/m-F16.gguf", "hf://org/q@v1.0":
        assert "HTTP 429" in refusal(url)
    for reply in Reply(404, {"X-Error-Code": "RevisionNotFound"}), Reply(407):
        hub.fault = lambda request, reply=reply: reply
        assert "cache" not in refusal("hf://org/q:Q8_0")
    hub.__exit__()
    assert b"no reply from" in run("ls", "hf://org/q:Q8_0").stderr


def test_a_long_listing_and_a_long_commit(hub, model, monkeypatch):
    hub.max_siblings, hub.page_size, hub.commit = 2, 2, "0123456789abcdef" * 4
    run("diff", "hf://org/m", model)
    assert sum("/tree/" in request.path for request in hub.log) == 5
    client("hub.snapshot_download('org/m')")
    monkeypatch.setenv("TRANSFORMERS_OFFLINE", "1")
    hub.take_log()
    for url in "hf://org/m", f"hf://org/m@{hub.commit}":
        run("diff", url, model)
    assert hub.log == []


def test_pages_that_go_wrong(hub, web, model, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", hub.token)
    hub.page_size = 2
    hub.fault = lambda request: Reply(404) if "cursor" in request.query else None
    assert "HTTP 404" in refusal("hf://org/m")
    for reply, words in [
        (as_json([], Link="<?again>; rel=next"), "limit of 1000 pages"),
        (as_json({}), "not a list"),
        (as_json([], Link=f'<{web.url}/more>; rel="next"'), "HTTP 404"),
    ]:
        hub.fault = lambda request, reply=reply: reply if "/tree/" in request.path else None
        assert words in refusal("hf://org/m")
    assert ["authorization" in request.headers for request in web.log] == [False]


def test_a_mirror_needs_no_tree(hub, model):
    hub.fault = lambda request: Reply(404) if "/tree/" in request.path else None
    run("diff", "hf://org/m", model)


def test_buckets(hub, tmp_path):
    model = write_checkpoint(tmp_path / "org/b/runs/a b")
    hub.page_size = 3
    code = "print(hub.HfFileSystem().url('buckets/org/b/runs/a b/config.json'))"
    hub.fault = lambda request: BUCKET_INFO if request.path == "/api/buckets/org/b" else None
    assert client(code).strip() == f"{hub.url}/buckets/org/b/resolve/runs/a%20b/config.json"
    run("diff", "hf://buckets/org/b/runs/a b", model)
    run("diff", "https://huggingface.co/buckets/org/b/tree/runs/a%20b", model)
    run("diff", "hf://buckets/org/b/runs/a b/model-00001-of-00003.safetensors", model)


def test_a_file_of_a_bucket_may_not_change(hub, tmp_path, mount):
    write_plain(path := tmp_path / "org/b/m.gguf")
    root = mount("hf://buckets/org/b")
    os.utime(path, (1, 1))
    hub.storage.epoch += 1
    with raises_eio():
        (root / "tensors/t3/raw").read_bytes()


def test_each_format_equals_its_twin(hub, tmp_path, mount, home):
    (folder := tmp_path / "org/all").mkdir(parents=True)
    write_models(folder)
    for name in MODELS:
        assert_twins(mount(f"hf://org/all/{name}"), mount(folder / name))
    assert list(home.iterdir()) == []


@pytest.mark.parametrize(
    "url",
    [
        *("hf://org/m/", "HF://models/org/m", "hf://org/m@v1.0", "hf://org/m@refs/pr/7/"),
        *("hf://org/m@refs%2Fpr%2F7", f"hf://org/m@{COMMIT}/model-00001-of-00003.safetensors"),
        *("hf://datasets/org/m", "hf://kernels/org/m@v1.0", "https://hf.co/org/m/blame/main/"),
        *("https://huggingface.co/org/m", "https://hf.co/org/m/tree/v1.0"),
        "https://huggingface.co/org/m/blob/main/model.safetensors.index.json",
        "https://huggingface.co/org/m/resolve/main/model-00003-of-00003.safetensors?download=true",
    ],
)
def test_forms(hub, model, url):
    run("diff", url, model)
    assert all(f"/{COMMIT}" in request.path for request in hub.log[1:])


def test_the_hub_is_asked_once_for_each_file(hub, tmp_path):
    model = write_checkpoint(tmp_path / "org/m", rows=2048)
    run("diff", "hf://org/m", model)
    asked = [request.path for request in hub.log]
    assert len(asked) == len(set(asked)) and not any("README" in path for path in asked)
    assert len(hub.storage.log) > 6


@pytest.mark.parametrize(
    ("quant", "name"),
    [
        ("F16", "m-F16"),
        ("bf16", "m-BF16"),
        ("Q4_K", "m.Q4_K"),
        ("q4_k_m", "m-Q4_K_M"),
        ("IQ1_S", "in/m_IQ1_S"),
        ("Q6_K", "Q6_K/model"),
        ("Q2_K", "m-MTP-Q2_K"),
    ],
)
def test_quantizations(hub, tmp_path, quant, name):
    for each in QUANTS:
        write_plain(tmp_path / f"org/q/{each}.gguf", rows=1)
    assert f"\thf://org/q@v1.0/{name}.gguf\t".encode() in cat(
        f"hf://org/q@v1.0:{quant}", "views/locations.tsv"
    )


def test_refusals_say_what_to_do(hub, model, tmp_path):
    for each in QUANTS:
        write_plain(tmp_path / f"org/q/{each}.gguf", rows=1)
    for name in "private", "gated":
        write_checkpoint(tmp_path / "org" / name)
        getattr(hub, name).add(f"org/{name}")
    for url, words in {
        "hf://org/missing": "check its name, or set HF_TOKEN",
        "hf://org/private": "check its name, or set HF_TOKEN",
        "hf://org/gated": "ask for access on its page, and set HF_TOKEN",
        "hf://org/m@nowhere": "no such revision",
        "hf://org/m/nothing.gguf": "no such file",
        "hf://org/m/../q/m-F16.gguf": "no such file",
        "hf://org/m:Q4_0": "leave out :Q4_0",
        "hf://org/q": "by adding /FILE or :QUANT",
        "hf://org/q:Q5_0": "choose among",
        "hf://org/q:Q8_0": "several files have the tag",
        "hf://buckets/org/m@v1.0": "a bucket has no revisions",
        "hf://gpt2": "expected hf://ORG/NAME",
        "hf://../m": "expected hf://ORG/NAME",
        "hf://org/m@..": "expected hf://ORG/NAME",
    }.items():
        assert words in refusal(url)


@pytest.mark.parametrize("place", ["HF_TOKEN", "file"])
def test_the_token_goes_to_the_hub_alone(hub, model, mount, monkeypatch, home, place):
    hub.private.add("org/m")
    if place == "file":
        (home / ".cache/huggingface").mkdir(parents=True)
        (home / ".cache/huggingface/token").write_bytes(b"\xef\xbb\xbfhf_right\r\n")
    else:
        monkeypatch.setenv(place, "hf_right")
    root = mount("hf://org/m")
    assert root.stat().st_mode & 0o777 == 0o700
    assert b"secret" not in (root / "views/locations.tsv").read_bytes()
    assert hub.storage.log and not any("authorization" in r.headers for r in hub.storage.log)


def test_a_renewed_token_is_read_again(hub, tmp_path, serve, monkeypatch):
    values = write_plain(tmp_path / "org/m/m.gguf")
    hub.private.add("org/m")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_TOKEN_PATH", "token")
    (tmp_path / "first").write_text(hub.token)
    (tmp_path / "token").symlink_to("first")
    tensors = serve("hf://org/m").root / "tensors"
    hub.token = "hf_renewed"
    hub.storage.epoch += 1
    with raises_eio():
        (tensors / "t3/raw").read_bytes()
    (tmp_path / "token").unlink()
    hub.take_log()
    with raises_eio():
        (tensors / "t3/raw").read_bytes()
    assert hub.log and not any("authorization" in request.headers for request in hub.log)
    (tmp_path / "token").write_text("hf_renewed\n")
    assert (tensors / "t3/raw").read_bytes() == values["t3"].tobytes()


def test_bad_tokens(hub, model, monkeypatch):
    for token, words in ("hf_wrong", "does not accept the token"), ("hf_a\nX: wrong", "line break"):
        monkeypatch.setenv("HF_TOKEN", token)
        line = refusal("hf://org/m")
        assert words in line and "wrong" not in line
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    run("ls", "hf://org/m")


def test_names_in_a_listing_lead_nowhere_else(hub, model):
    hub.more_names = ["../x.gguf", "/x.gguf", "a//x.gguf", "a/../x.gguf", "x\0.gguf", "", "x" * 300]
    run("diff", "hf://org/m", model)
    assert not any("x.gguf" in request.path for request in hub.log)


def test_a_listed_file_that_is_missing_is_an_error(hub, model):
    hub.more_names = ["tokenizer_config.json"]
    assert "tokenizer_config.json: the server has no such file" in refusal("hf://org/m")


def test_bad_listings(hub):
    many = [{"rfilename": f"{i}/" + "a/" * 50 + "b"} for i in range(5000)]
    for reply, words in [
        (as_json({"sha": "../../x", "siblings": []}), "lacks its commit"),
        (as_json({"sha": COMMIT, "siblings": many}), "limit of 200000"),
        (Reply(200, body=b"[" * 100), "listing"),
        (Reply(200), "listing"),
        (Reply(200, body=json.dumps("x" * 16_000_001).encode()), "limit of 16000000"),
        (Reply(200, {"Content-Type": "text/html"}, b"<html>"), "web page"),
    ]:
        hub.fault = lambda request, reply=reply: reply
        assert words in refusal("hf://org/m")
