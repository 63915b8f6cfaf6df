"""Which files of a checkpoint's folder views/hf.* hold, and that none comes from outside it."""

import json
import os
import shutil

import numpy as np
import pytest

from support.onnx_files import external, model_of, write_onnx
from support.program import cat, keys_of, refusal, run, warnings_of
from support.safetensors_files import write_json, write_shards, write_weights

OWN = {"config.json", "model.safetensors"}
MODULES = json.dumps([{"path": ""}, {"path": "1_Pooling"}, {"path": "2_Dense"}, {"path": ".."}])
SENTENCES = {
    "modules.json": MODULES, "sentence_bert_config.json": "{}", "1_Pooling/config.json": "{ }",
    "2_Dense/model.safetensors": "dense",
}  # fmt: skip
OTHERS = {
    "README.md": "read", "optimizer.py": "code", "a/b/c/é.txt": "deep", "a/b/empty": "",
    "original/params.json": "{}", "a/large": "x" * 300_000,
}  # fmt: skip
LEFT_OUT = [
    "pytorch_model.bin", "tf_model.h5", "onnx/model_O1.onnx", "original/consolidated.00.pth",
    "optimizer.pt", "rng_state_0.pth", "trainer_state.json", "checkpoint-500/config.json",
    "runs/a/events.out.tfevents.1", ".env", ".git/config", "a/.hidden", "quantize_config.json",
]  # fmt: skip


def checkpoint(folder, files=()):
    write_shards(folder, [{"a": np.ones(2, "f4")}, {"b": np.ones(2, "f4")}])
    write_json(folder / "config.json", {"model_type": "bert"})
    for name, text in dict(files).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def others_in(folder):
    files = {str(path.relative_to(folder)): path for path in folder.rglob("*") if path.is_file()}
    assert files.keys() >= OWN
    return {name: path.read_text() for name, path in files.items() if name not in OWN}


def listed(model, *flags):
    return set(run("ls", *flags, model, "views/hf.f32").stdout.decode().split()) - OWN


def test_all_but_weights_training_state_and_hidden_files(mount, tmp_path):
    model = checkpoint(tmp_path / "m", SENTENCES | OTHERS | dict.fromkeys(LEFT_OUT, "{}"))
    folder = mount(model) / "views/hf.f16"
    assert others_in(shutil.copytree(folder, tmp_path / "copy")) == SENTENCES | OTHERS
    assert (folder / "a/b/..").stat().st_ino == (folder / "a").stat().st_ino
    assert [(folder / name).stat().st_nlink for name in (".", "a/b", "a/b/c")] == [6, 3, 2]
    assert not (folder / "a/README.md").exists()
    assert cat(model, "views/hf.f32/a/b/c/é.txt") == b"deep"


def test_on_the_hub_they_cost_nothing_until_read(hub, mount, tmp_path):
    checkpoint(tmp_path / "org/m", SENTENCES | OTHERS | {"onnx/model.onnx": ""})
    folder = mount("hf://org/m") / "views/hf.f32"
    assert not [request for request in hub.take_log() if "README" in request.path]
    assert others_in(folder) == SENTENCES | OTHERS


def test_on_a_server_with_no_listing(web, mount, tmp_path):
    checkpoint(tmp_path / "m", SENTENCES | OTHERS)
    assert others_in(mount(f"{web.url}/m/") / "views/hf.f32") == SENTENCES | {"README.md": "read"}
    assert b"the server lists no others" in run("info", f"{web.url}/m/").stdout


def test_odd_entries_are_left_out(mount, tmp_path):
    model = checkpoint(tmp_path / "m", {"a/file": "x", "new\x1bline": ""})
    (model / "a/back").symlink_to("..")
    (model / "twin").symlink_to("a")
    os.mkfifo(model / "pipe")
    (model / "tree").mkdir()
    shutil.copytree(mount(model), model / "tree", dirs_exist_ok=True, ignore=lambda *_: ["views"])
    assert others_in(mount(model) / "views/hf.f32") == {"a/file": "x", "twin/file": "x"}
    info = run("info", model).stdout
    assert b"have no pipe: " in info
    assert b"have no new%1Bline: " in info


def test_the_limit_on_their_number(tmp_path):
    model = checkpoint(tmp_path, {"README.md": "", "data/0": ""})
    for number in range(1, 8200):
        (model / f"data/{number}").hardlink_to(model / "data/0")
    assert listed(model) == {"README.md"}
    assert b"have no data/*: the model's folder has more files" in run("info", model).stdout


@pytest.mark.parametrize(
    "text",
    [
        "",
        '{"a": [}',
        "version https://git-lfs",
        "<html>" + "x" * 200_000,
        '{"a": "' + "x" * 200_000,
    ],
    ids=len,
)
def test_a_tokenizer_that_cannot_be_parsed_warns(tmp_path, text):
    assert "tokenizer.json: " in warnings_of(checkpoint(tmp_path, {"tokenizer.json": text}))


@pytest.mark.parametrize("size", [1, 200_000])
def test_a_whole_tokenizer_does_not(tmp_path, size):
    text = "\ufeff" + json.dumps({"a": "x" * size}) + "\r\n"
    assert not warnings_of(checkpoint(tmp_path, {"tokenizer.json": text}))


@pytest.mark.parametrize(
    "name",
    ["vocab.txt", "chat_template.jinja", "params.json", "config.json", "README.md", "a/b.txt"],
)
@pytest.mark.parametrize("target", ["secret", "m2/secret", "m/.git/config"])
def test_a_link_that_leads_out_is_left_out(mount, tmp_path, name, target):
    def tells_secret(root):
        files = [root / "metadata.json", *root.glob("views/hf.f32/**/*.*")]
        return any(b"swordfish" in path.read_bytes() for path in files if path.is_file())

    model = checkpoint(tmp_path / "m", {name: ""})
    (model / name).unlink()
    (model / name).symlink_to(write_json(tmp_path / target, {"password": "swordfish"}))
    assert not tells_secret(mount(model))
    assert warnings_of(model).count(f"{name}: a link leads out") == 1
    assert tells_secret(mount(model, "follow_links"))
    assert not warnings_of(model, "--follow-links")


def test_a_link_to_a_folder_outside(tmp_path):
    write_json(tmp_path / "private/key", "secret")
    (checkpoint(tmp_path / "m") / "sub").symlink_to("../private")
    assert not listed(tmp_path / "m")
    assert cat(tmp_path / "m", "views/hf.f32/sub/key", "--follow-links") == b'"secret"'


def link_all(folder, target_of):
    """Moves each file to its target, and leaves a link."""
    for number, path in enumerate(sorted(path for path in folder.rglob("*") if path.is_file())):
        target = target_of(number, path)
        target.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(os.path.relpath(path.rename(target), path.parent))


@pytest.mark.parametrize("layout", ["cache", "shared blobs", "farm", "annex"])
def test_links_that_stay_with_the_model(mount, tmp_path, layout):
    repository = tmp_path / "hub/models--org--m"
    model = checkpoint(repository / "snapshots/abc", SENTENCES)
    targets = {
        "cache": lambda number, _: repository / f"blobs/{number}",
        "shared blobs": lambda number, _: tmp_path / f"hub/blobs/{number:02}/{number}",
        "farm": lambda _, path: tmp_path / "real" / path.relative_to(model),
        "annex": lambda number, _: model / f".git/annex/objects/{number}/{number}",
    }
    link_all(model, targets[layout])
    assert others_in(mount(model) / "views/hf.f32") == SENTENCES
    assert not warnings_of(model)


def test_a_cache_allows_only_its_blobs(tmp_path):
    model = checkpoint(tmp_path / "hub/models--org--m/snapshots/abc")
    (model.parents[1] / "blobs").symlink_to(write_json(tmp_path / "private/key", 1).parent)
    (model / "a.txt").symlink_to("../../blobs/key")
    (model / "b.txt").symlink_to(write_json(tmp_path / "hub/token", 1))
    assert not listed(model)


def test_a_copy_of_a_tree_cannot_lead_out(mount, tmp_path):
    model = write_weights(tmp_path / "m.safetensors", {"w": np.ones(2, "f4")})
    copy = shutil.copytree(mount(model), tmp_path / "copy")
    (tmp_path / "secret").write_text("8 bytes.")
    (copy / "tensors/w").chmod(0o755)
    (copy / "tensors/w/raw").unlink()
    (copy / "tensors/w/raw").symlink_to(tmp_path / "secret")
    assert "a link leads out" in refusal(copy)


@pytest.mark.parametrize("location", ["link", ".private/key", "a/./.key"])
def test_external_data_from_outside_is_refused(tmp_path, location):
    folder = tmp_path / "m"
    model = write_onnx(folder / "m.onnx", model_of([], [external("w", [2], location=location)]))
    (folder / location).parent.mkdir(exist_ok=True)
    if location == "link":
        (folder / location).symlink_to("../secret")
    (folder / location).write_text("8 bytes.")
    assert "--follow-links" in refusal(model)
    assert cat(model, "tensors/w/raw", "--follow-links") == b"8 bytes."


def test_a_component_s_config_cannot_lead_out(tmp_path):
    write_json(tmp_path / "m/model_index.json", {"unet": ["diffusers", "UNet"]})
    config = checkpoint(tmp_path / "m/unet") / "config.json"
    config.symlink_to(config.rename(tmp_path / "secret"))
    assert "unet.config.model_type" not in keys_of(tmp_path / "m")
    assert "unet.config.model_type" in keys_of(tmp_path / "m", "--follow-links")
    index = tmp_path / "m/model_index.json"
    index.symlink_to(index.rename(tmp_path / "other"))
    assert "a link leads out" in refusal(tmp_path / "m")
