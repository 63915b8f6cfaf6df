"""config.json as keys, against Python's own parser."""

import json
import os
import random

import numpy as np
import pytest

from support.program import keys_of, run, warnings_of
from support.safetensors_files import write_weights
from support.tree import read_summary, read_table


@pytest.fixture
def config(tmp_path):
    """The path of a config that is still to be written, beside a model."""
    write_weights(tmp_path / "model.safetensors", {"w": np.ones(2, "f4")})
    return tmp_path / "config.json"


def flatten(name, value):
    if not isinstance(value, dict) or not value:
        return {name: value}
    return {k: v for key, item in value.items() for k, v in flatten(f"{name}.{key}", item).items()}


def random_value(rng, depth):
    makers = [
        lambda: rng.choice([None, True, False]),
        lambda: rng.choice([1, -1]) * rng.getrandbits(rng.choice([8, 53, 63, 64, 100])),
        lambda: rng.uniform(-1, 1) * 10.0 ** rng.randint(-300, 15),
        lambda: "".join(rng.choices('a0u"\\/\0\n\x7f\u2028é😀,]}', k=rng.randrange(6))),
        lambda: [random_value(rng, depth + 1) for _ in range(rng.randrange(4))],
        lambda: {f"k\0{i}": random_value(rng, depth + 1) for i in range(rng.randrange(4))},
    ]
    return rng.choice(makers[: 4 if depth > 3 else 6])()


@pytest.mark.parametrize("ascii_only", [True, False])
def test_random_configs_keep_their_values(config, ascii_only):
    rng = random.Random(ascii_only)
    content = {f"key{i}": random_value(rng, 0) for i in range(3000)}
    config.write_text(json.dumps(content, ensure_ascii=ascii_only))
    expected = flatten("config", content) | {"format": "pt"}
    assert keys_of(config.parent) == expected


def test_types_and_texts(config, mount):
    expected = {
        "n": ("4096", "i64", "4096\n"),
        "top": ("18446744073709551615", "u64", "18446744073709551615\n"),
        "eps": ("1e-05", "f64", "1e-05\n"),
        "theta": ("500000.0", "f64", "500000\n"),
        "tied": ("false", "bool", "false\n"),
        "none": ("null", "string", "null\n"),
        "nan": ("NaN", "f64", "nan\n"),
        "word": ('"NaN Infinity"', "string", "NaN Infinity\n"),
        "limit": ("[0, Infinity, -Infinity]", "array[f64]", "0\ninf\n-inf\n"),
        "names": ('["a", "b\\n"]', "array[string]", "a\nb\\n\n"),
        "mixed": ('[{"a":[1,NaN]},"b"]', "array[string]", '{"a": [1, "nan"]}\n"b"\n'),
    }
    members = ",\n".join(f'"{key}": {text}' for key, (text, _, _) in expected.items())
    config.write_text(f"{{{members}}}\n", "utf-8-sig", newline="\r\n")
    root = mount(config.parent)
    types = {row["key"]: row["type"] for row in read_table(root / "metadata.tsv")}
    for key, (_, kind, text) in expected.items():
        assert types[f"config.{key}"] == kind
        assert (root / f"metadata/config.{key}.txt").read_text() == text
    assert (root / "warnings.txt").read_text() == ""


@pytest.mark.parametrize(
    ("text", "architecture"),
    [
        ('{"architectures": ["LlamaForCausalLM"], "model_type": "llama"}', "llama"),
        ('{"model_type": "old", "model_type": "new", "MODEL_TYPE": "other"}', "new"),
        ('{"architectures": ["BertModel"]}', "BertModel"),
        ('{"model_type": 3, "architectures": null}', "-"),
        ("{}", "-"),
    ],
)
def test_the_architecture(config, mount, text, architecture):
    config.write_text(text)
    assert read_summary(mount(config.parent))["architecture"] == architecture


@pytest.mark.parametrize("text", ["", "[1]", '{"a": 1,}', '{"a": 1} x', "{" + '"a":{' * 70, None])
def test_an_unusable_config_is_one_warning(config, text):
    if text is None:
        os.mkfifo(config)
    else:
        config.write_text(text)
    (warning,) = warnings_of(config.parent).splitlines()
    assert warning.startswith(f"{config}: ")
    assert keys_of(config.parent) == {"format": "pt"}


@pytest.mark.parametrize("text", ['{"model_type": "llama"}', "{broken"])
def test_a_lone_file_that_is_not_quantized_ignores_its_config(config, text):
    config.write_text(text)
    result = run("cat", config.with_name("model.safetensors"), "metadata.json")
    assert (json.loads(result.stdout), result.stderr) == ({"format": "pt"}, b"")


def test_a_long_name_is_not_repeated_for_each_member(config):
    members = {str(i): i for i in range(1000)}
    config.write_text(json.dumps({"k" * 100_000: members}))
    keys = keys_of(config.parent)
    assert keys["config." + "k" * 100_000] == members
