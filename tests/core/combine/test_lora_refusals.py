"""An adapter that does not fit, is no plain sum or is not understood is refused, with the cause."""

import json
import os
import re

import numpy as np
import pytest

from support.adapters import PREFIX, product, random_factors, values_of, write_peft
from support.gguf_files import Tensor, write_gguf
from support.program import refusal, run
from support.safetensors_files import write_weights

FACTORS = random_factors({"a": (4, 6)}, 2)
A, B = FACTORS.values()
KOHYA = {"lora_unet_a.lora_down.weight": A, "lora_unet_a.lora_up.weight": B}


def ones(*shape):
    return np.ones(shape, np.float32)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    weights = {name: ones(4, 6) for name in ("a.weight", "b.c_d.weight", "b_c.d.weight")}
    weights["codes.weight"] = np.ones((4, 6), np.int8)
    return write_weights(tmp_path_factory.mktemp("base") / "base.safetensors", weights)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        *(
            ({"init_lora_weights": start}, f"not a plain sum: with init_lora_weights {start}")
            for start in ("pissa", "pissa_niter_4", "olora", "corda", "loftq", "lora_ga", "newer")
        ),
        ({"alora_invocation_tokens": [1]}, "only after certain tokens"),
        ({"layer_replication": [[0, 2]]}, "repeats layers"),
        ({"trainable_token_indices": {"embed": [0]}}, "trainable_token_indices"),
        ({"use_qalora": True}, "use_qalora"),
        ({"rank_pattern": ["a"]}, "not an object"),
        ({"peft_type": "ADALORA", "beta1": 0.85}, "peft_type is ADALORA"),
        ({"use_newest": True}, "setting use_newest is not known"),
        ({"use_rslora": "false"}, "neither true nor false"),
        ({"use_dora": True}, "a has no magnitude vector"),
        *(({"lora_alpha": alpha}, "not a finite number") for alpha in (None, "8", float("nan"))),
        ({"lora_alpha": 1e300}, "too large"),
        ({"alpha_pattern": ["a"]}, "not an object"),
        ({"alpha_pattern": {"a": "2"}}, "no finite number"),
        *(
            ({"alpha_pattern": {pattern: 1}}, "regular expression")
            for pattern in ("(a", "a)", "[a", "*a", "a\0", "a" * 2000)
        ),
    ],
)
def test_settings(base, settings, cause, tmp_path):
    assert cause in refusal(base, "--lora", write_peft(tmp_path, FACTORS, **settings))


def test_unknown_settings_that_are_off(base, tmp_path):
    adapter = write_peft(tmp_path, FACTORS, new=None, use_new=False, new_config={}, new_list=[])
    merged = values_of(base, "--lora", adapter)["a.weight"]
    assert np.allclose(merged, 1 + 4 * product(FACTORS, "a"))


def test_the_later_of_two_equal_settings_counts(base, tmp_path):
    config = write_peft(tmp_path, FACTORS) / "adapter_config.json"
    for members in ('"lora_alpha": 6, "lora_alpha": 2', '"alpha_pattern": {"a": 6, "a": 2}'):
        config.write_text(f"\ufeff{{{members}}}\r\n")
        merged = values_of(base, "--lora", tmp_path)["a.weight"]
        assert np.allclose(merged, 1 + product(FACTORS, "a"))


def test_patterns_match_as_in_python(tmp_path):
    modules = ["a.1.q_proj", "a.11.q_proj", "a.1.kq_proj", "b.a.1.q_proj", "q_proj", "a-1.q"]
    base = write_weights(tmp_path / "m", {f"{module}.weight": 0 * ones(1, 1) for module in modules})
    factors = {f"{module}.lora_{side}.weight": ones(1, 1) for module in modules for side in "AB"}
    for pattern in [
        *("q_proj", "1.q_proj", "^a.1.q_proj", "^q_proj", "a.1.q", "_proj", "", "^", r"a\-1\.q"),
        *(r"\d{2}\..*", r"[^q]q_\w+", "q|kq_proj$", r"(?:b\.)?a.1+?.q_proj", "^(a|b).*j", ".*"),
    ]:
        adapter = write_peft(tmp_path / "a", factors, lora_alpha=1, alpha_pattern={pattern: 2})
        merged = values_of(base, "--lora", adapter)
        expected = [1 + bool(re.match(rf"(.*\.)?({pattern})$", module)) for module in modules]
        assert [merged[f"{module}.weight"].item() for module in modules] == expected, pattern


@pytest.mark.parametrize(
    ("tensors", "cause"),
    [
        (random_factors({"z": (4, 6)}, 2), "the base has no tensor z.weight"),
        ({f"z.lora_{side}.weight": ones(0) for side in "AB"}, "under DeepSpeed ZeRO-3"),
        (
            random_factors({"a": (6, 4)}, 2),
            "a.weight is 4 x 6 in the base, but 6 x 4 in the adapter",
        ),
        (random_factors({"codes": (4, 6)}, 2), "codes.weight is I8 in the base"),
        (random_factors({"b.c.d": (4, 6)}, 2), "any of several tensors"),
        (random_factors({"model.a": (4, 6)}, 2), "is also a.weight"),
        (random_factors({"a": (4, 6)}, 16385), "over the limit of 16384"),
        (random_factors({"a": (4, 6)}, 0), "make no product"),
        ({"a.lora_B.weight": ones(4, 3)}, "make no product"),
        ({"a.lora_B.weight": ones(4, 2, 3, 3)}, "make no product"),
        ({"b.c_d.lora_A.weight": A}, "without its B (up) matrix"),
        ({"b.c_d.weight": ones(5, 6)}, "4 x 6 in the base, but 5 x 6"),
        ({"z.weight": ones(2, 6)}, "the base has no tensor z.weight"),
        ({"a.lora_B.bias": ones(4)}, "the base has no tensor a.bias"),
        ({"a.lora_E": ones(2, 1)}, "a.lora_E is no part of a plain LoRA"),
        ({"a.lora_magnitude_vector": ones(4)}, "use_dora is false"),
        ({"a.lora_down.weight": A}, "mean the same"),
    ],
)
def test_tensors_of_peft(base, tensors, cause, tmp_path):
    assert cause in refusal(base, "--lora", write_peft(tmp_path, FACTORS | tensors))


@pytest.mark.parametrize(
    ("tensors", "cause"),
    [
        ({"lora_unet_a.hada_w1_a": A}, "hada_w1_a is no part of a plain LoRA"),
        ({"lora_unet_a.lora_mid.weight": A}, "lora_mid.weight is no part"),
        ({"a.weight": ones(4, 6)}, "not a LoRA adapter"),
        ({"lora_unet_a.alpha": ones(2)}, "not one finite number"),
        ({"lora_unet_a.alpha": np.inf * ones(1)}, "not one finite number"),
        ({"lora_unet_z.alpha": ones(1)}, "without its A (down) matrix"),
        ({"lora_unet_a.dora_scale": ones(1, 4)}, "one length for each of 6 inputs"),
        ({"lora_unet_a.dora_scale": ones(6, 1)}, "one length for each of 4 outputs"),
    ],
)
def test_tensors_of_kohya(base, tensors, cause, tmp_path):
    assert cause in refusal(base, "--lora", write_weights(tmp_path / "a", KOHYA | tensors))


@pytest.mark.parametrize(
    ("text", "cause"),
    [(json.dumps({"unet.use_qalora": True}), "use_qalora"), ("{", "lora_adapter_metadata")],
)
def test_settings_of_diffusers(base, text, cause, tmp_path):
    factors = {f"unet.{name}": values for name, values in FACTORS.items()}
    adapter = write_weights(tmp_path / "a", factors, {"lora_adapter_metadata": text})
    assert cause in refusal(base, "--lora", adapter)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"adapter.type": "control_vector"}, "adapter.type is not lora"),
        ({"adapter.alora.invocation_tokens": [1, 2]}, "only after certain tokens"),
        ({"adapter.lora.newest": 1}, "adapter.lora.newest is not known"),
        ({"adapter.lora.alpha": "8"}, "not a finite number"),
        ({"general.architecture": "qwen2"}, "for the architecture qwen2, and the base is llama"),
    ],
)
def test_keys_of_gguf(keys, cause, tmp_path):
    llama = {"general.architecture": "llama"}
    base = write_gguf(tmp_path / "base.gguf", llama, [Tensor.of("a.weight", ones(4, 6))])
    keys = llama | {"general.type": "adapter", "adapter.type": "lora"} | keys
    factors = [Tensor.of("a.weight.lora_a", A), Tensor.of("a.weight.lora_b", B)]
    assert cause in refusal(base, "--lora", write_gguf(tmp_path / "a.gguf", keys, factors))


def test_the_converters_adapter_for_gpt2(samples):
    pair = samples / "pairs/gpt2"
    assert "transposed" in refusal(pair / "model.gguf", "--lora", pair / "lora-transposed.gguf")


@pytest.mark.parametrize("config", [None, "{", "{}"])
def test_alpha_is_never_guessed(base, config, tmp_path):
    write_weights(
        tmp_path / "adapter_model.safetensors", {PREFIX + n: t for n, t in FACTORS.items()}
    )
    if config:
        (tmp_path / "adapter_config.json").write_text(config)
    assert "adapter_config.json" in refusal(base, "--lora", tmp_path)


def test_what_is_no_whole_adapter(base, tmp_path):
    assert "not a LoRA adapter" in refusal(base, "--lora", base)
    assert "No such file" in refusal(base, "--lora", tmp_path / "absent")
    path = write_peft(tmp_path, FACTORS) / "adapter_model.safetensors"
    os.truncate(path, path.stat().st_size - 1)
    assert "the adapter is truncated" in refusal(base, "--lora", tmp_path)


def test_info_says_why(tmp_path):
    output = run("info", write_peft(tmp_path, FACTORS, use_qalora=True)).stdout.decode()
    assert "\nadapter: cannot be merged: not a plain sum: with use_qalora" in output


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--lora-scale", "2", "--lora", "a"], "must follow the adapter"),
        (["-o", "lora=a,lora_scale=nan"], "expected a number"),
        (["--lora", "a", "--lora-scale", "0,5"], "expected a number"),
        (["--lora", ""], "expected an adapter"),
        (["--lora", "a"] * 17, "limit of 16"),
    ],
)
def test_usage(base, arguments, cause):
    assert cause in run("ls", *arguments, base, status=2).stderr.decode()
