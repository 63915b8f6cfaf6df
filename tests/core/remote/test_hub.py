"""hf://, against a mock hub that the hub's own client accepts too."""

import json
import subprocess
import sys

import pytest

from support.hub import COMMIT, as_json
from support.program import cat, refusal, run
from support.remote import MODELS, assert_twins, write_checkpoint, write_models, write_plain
from support.server import Reply

QUANTS = [
    "m-F16",
    "m-BF16",
    "m.Q4_K",
    "m-Q4_K_M",
    "mmproj-F16",
    "m-Q8_0",
    "deep/m-q8_0",
    "in/m_IQ1_S",
]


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
        *("hf://datasets/org/m", "https://huggingface.co/org/m", "https://hf.co/org/m/tree/v1.0"),
        "https://huggingface.co/org/m/blob/main/model.safetensors.index.json",
        "https://huggingface.co/org/m/resolve/main/model-00003-of-00003.safetensors?download=true",
    ],
)
def test_forms(hub, model, url):
    run("diff", url, model)
    assert all(f"/{COMMIT}/" in request.path for request in hub.log[1:])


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
