"""A GGUF's folder accounts for every key and tensor, or is absent. tests/real runs it."""

import json
import random

import pytest

from support.adapters import random_factors, write_peft
from support.gguf_files import Value, ramp, write_gguf
from support.pairs import PAIRS, take_apart, write_pair
from support.program import cat, run


@pytest.fixture
def varied(tmp_path):
    """varied(pair, keys, tensors) writes the pair's GGUF with those changes. None removes."""

    def write(name, keys=(), tensors=()):
        own_keys, own_tensors = take_apart(write_pair(name, tmp_path)[0])
        prefix = own_keys["general.architecture"].content + "."
        own_keys |= {
            key if key.startswith("prism.") else prefix + key: value
            for key, value in dict(keys).items()
        }
        return write_gguf(
            tmp_path / "varied.gguf",
            {key: value for key, value in own_keys.items() if value is not None},
            [tensor for tensor in (own_tensors | dict(tensors)).values() if tensor],
        )

    return write


def config_of(model, *flags):
    return json.loads(cat(model, "views/hf.f32/config.json", *flags))


def why_absent(model, *flags):
    assert b"hf.f32" not in run("ls", *flags, model, "views").stdout
    return run("info", *flags, model).stdout.decode().partition("are absent: ")[2]


LINEAR = {"rope_type": "linear", "factor": 8.0}
OLLAMA = dict.fromkeys(
    [
        "rope.freq_base", "rope.freq_base_swa", "rope.scaling.type", "rope.scaling.factor",
        "attention.layer_norm_rms_epsilon",
    ]
)  # fmt: skip
LONG = {"context_length": 131072}
SLIDING, FULL = "sliding_attention", "full_attention"


@pytest.mark.parametrize(
    ("name", "keys", "fields"),
    [
        ("llama", {"rope.freq_base": None}, {"rope_theta": 1e4, "is_causal": None}),
        ("llama", {"attention.causal": False}, {"is_causal": False}),
        ("llama", {"rope.scaling.factor": 8.0}, {"rope_scaling": LINEAR}),
        ("llama", {"rope.scale_linear": 8.0}, {"rope_scaling": LINEAR}),
        ("llama", {"rope.scaling.type": "longrope"}, {"rope_scaling": None}),
        ("llama-fused", {"rope.scaling.type": "none"}, {"rope_scaling": None}),
        ("llama", {"attention.head_count_kv": [2, 2]}, {"num_key_value_heads": 2}),
        ("llama", {"expert_count": 0, "attention.sliding_window": 64}, {"model_type": "llama"}),
        ("granite", {"ssm.state_size": 4, "residual_scale": 0.0}, {"residual_multiplier": 1}),
        ("gemma2", {"final_logit_softcapping": None}, {"final_logit_softcapping": 30}),
        ("gemma2", {"attention.sliding_window_pattern": 1}, {"layer_types": [FULL, FULL]}),
        ("gemma2", {"attention.sliding_window_pattern": [0, 1]}, {"layer_types": [FULL, SLIDING]}),
        ("gemma3_text", OLLAMA, {"rope_theta": 1e6, "rms_norm_eps": 1e-6, "rope_scaling": None}),
        ("gemma3_text", OLLAMA | LONG, {"rope_local_base_freq": 1e4, "rope_scaling": LINEAR}),
        ("gemma3_text", OLLAMA | LONG | {"rope.freq_base": 1e6}, {"rope_scaling": None}),
        (
            "gemma3_text",
            OLLAMA | {"rope.global.freq_base": 7e5, "rope.local.freq_base": 3e3},
            {"rope_theta": 7e5, "rope_local_base_freq": 3e3},
        ),
        ("qwen2_moe", {"expert_feed_forward_length": None}, {"moe_intermediate_size": 12}),
    ],
)
def test_keys_are_read_with_the_defaults_of_llama_cpp(varied, name, keys, fields):
    config = config_of(varied(name, keys))
    assert {field: config.get(field) for field in fields} == fields


def test_yarn_attn_factor_is_ignored(varied):
    config = config_of(varied("qwen2", {"rope.scaling.yarn_attn_factor": 0.9}))
    assert config == config_of(varied("qwen2"))


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("llama", "novelty", 1),
        ("llama", "attention.sliding_window", 4),
        ("llama", "attention.value_length", 4),
        ("llama", "attention.head_count_kv", [2, 1]),
        ("llama", "rope.dimension_count", 4),
        ("llama", "rope.freq_base", "1e6"),
        ("llama", "rope.scaling.type", "new"),
        ("llama", "rope.scaling.attn_factor", 2.0),
        ("llama", "pooling_type", 4),
        ("llama-3", "rope.scaling.factor", 2.0),
        ("smollm3", "attention.rope_pattern", Value("bool", [True])),
        ("gemma3_text", "attention.causal", False),
        ("gpt2", "attention.causal", False),
        ("granite", "rope.scaling.finetuned", False),
        ("mpt", "attention.max_alibi_bias", 4.0),
        ("mixtral", "expert_group_count", 3),
        ("deepseek_v2", "expert_weights_norm", True),
        ("glm4_moe", "expert_gating_func", 1),
    ],
)
def test_a_key_that_transformers_cannot_follow_leaves_no_folder(varied, name, key, value):
    assert key in why_absent(varied(name, {key: value}))


def test_a_rotated_basis_leaves_no_folder(varied):
    assert why_absent(varied("llama", {"prism.hadamard.version": 1}))


@pytest.mark.parametrize("name", PAIRS)
def test_a_missing_weight_leaves_no_folder(varied, tmp_path, name):
    _, tensors = take_apart(write_pair(name, tmp_path)[0])
    weights = [key for key in tensors if "blk.1." in key and not key.endswith(".bias")]
    assert why_absent(varied(name, tensors={random.Random(name).choice(weights): None}))


@pytest.mark.parametrize(
    ("name", "tensor"),
    [
        ("llama", "blk.0.attn_q_norm.weight"),
        ("llama", "blk.2.attn_norm.weight"),
        ("llama", "output.bias"),
        ("qwen2", "blk.0.attn_output.bias"),
    ],
)
def test_a_tensor_that_transformers_would_ignore_leaves_no_folder(varied, name, tensor):
    assert "has no place for" in why_absent(varied(name, tensors={tensor: ramp(tensor, 32)}))


def test_a_bias_that_llama_cpp_goes_without_is_zero(varied):
    model = varied("llama-fused", tensors={f"blk.{n}.attn_output.bias": None for n in (0, 1)})
    assert config_of(model)["attention_bias"]
    assert b"the biases that the file lacks are zero" in run("info", model).stdout


def test_the_config_follows_changed_keys(varied):
    assert config_of(varied("llama"), "--set", "llama.rope.freq_base=7")["rope_theta"] == 7


def test_what_llama_cpp_settles_is_no_assumption(varied):
    assert b"assume" not in run("info", varied("gemma2")).stdout
    assert b'assume: topk_method is "group' in run("info", varied("deepseek_v2")).stdout


@pytest.mark.parametrize("names", ["stored", "hf"])
def test_the_config_follows_what_an_adapter_adds(varied, tmp_path, names):
    model = varied("llama", tensors={"output.weight": None})
    assert config_of(model)["tie_word_embeddings"]
    tensors = random_factors({"model.layers.0.mlp.up_proj": (24, 32)}, 2)
    tensors["lm_head.weight"] = ramp("", 12, 32).data
    adapter = write_peft(tmp_path / "adapter", tensors, r=2)
    assert not config_of(model, "--names", names, "--lora", adapter)["tie_word_embeddings"]
