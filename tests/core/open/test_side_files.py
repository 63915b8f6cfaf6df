"""The files of settings beside a checkpoint, as keys."""

import json

import numpy as np
import pytest

from support.program import cat, keys_of, run
from support.safetensors_files import write_weights

STEMS = ["generation_config", "tokenizer_config", "adapter_config", "params"]


@pytest.fixture
def folder(tmp_path):
    write_weights(tmp_path / "model.safetensors", {"w": np.ones(2, "f4")})
    return tmp_path


def side_keys(model, *arguments):
    return {key: value for key, value in keys_of(model, *arguments).items() if key != "format"}


@pytest.mark.parametrize("stem", STEMS)
def test_each_member_is_a_key_even_with_no_config(folder, stem):
    members = {"alpha": 16, "ids": [1, 2], "nested": {"a": {"b": None}}, "text": "a\nb"}
    (folder / f"{stem}.json").write_text(json.dumps(members, indent=2))
    assert side_keys(folder) == {f"{stem}.{name}": value for name, value in members.items()}
    assert cat(folder, f"metadata/{stem}.nested.txt") == b'{"a": {"b": null}}\n'
    assert side_keys(folder / "model.safetensors") == side_keys(folder, "-o", "single") == {}


@pytest.mark.parametrize("saved", [b"{{ a }}\n\xc3\xa9", b"\xef\xbb\xbf{{ a }}\r\n\xc3\xa9"])
def test_the_chat_template(folder, saved):
    (folder / "chat_template.jinja").write_bytes(saved)
    assert side_keys(folder) == {"chat_template": "{{ a }}\né"}


def test_a_broken_one_is_a_warning(folder):
    (folder / "params.json").write_text("{")
    (folder / "chat_template.jinja").symlink_to("missing")
    assert side_keys(folder) == {}
    assert cat(folder, "warnings.txt").count(b"the file is ignored") == 2


@pytest.mark.parametrize("name", ["adapter_config.json", "chat_template.jinja"])
def test_diff_sees_them(tmp_path, name):
    for side, alpha in (("a", 8), ("b", 16)):
        (tmp_path / side).mkdir()
        write_weights(tmp_path / side / "adapter_model.safetensors", {"w": np.ones(2, "f4")})
        (tmp_path / side / name).write_text(json.dumps({"lora_alpha": alpha}))
    assert b"lora_alpha" in run("diff", tmp_path / "a", tmp_path / "b", status=1).stdout
