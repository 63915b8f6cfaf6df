"""The folder of each family in transformers, against its original and against llama.cpp."""

import json

import pytest
import torch
import transformers

from real.libllama import Llama
from support.gguf_files import Value, write_gguf
from support.pairs import PAIRS, take_apart, write_pair
from support.program import cat, run

IDS = torch.randint(12, (1, 40), generator=torch.manual_seed(1))


def outputs(folder, class_name=None, **options):
    """Insists that transformers finds every weight but BERT's pooler, and uses every one."""
    class_name = class_name or json.loads((folder / "config.json").read_text())["architectures"][0]
    model, report = getattr(transformers, class_name).from_pretrained(
        folder, output_loading_info=True, **options
    )
    assert not [name for name in report["missing_keys"] if not name.startswith("pooler.")]
    assert not report["unexpected_keys"]
    inputs = {"decoder_input_ids": IDS} if model.config.is_encoder_decoder else {}
    with torch.no_grad():
        return model(IDS, use_cache=False, **inputs)[0][0]


def distance(ours, theirs):
    return float((ours - theirs).abs().max() / theirs.abs().max())


def outputs_of_original(folder):
    """Some pairs have their class's name as it was first published."""
    name = json.loads((folder / "config.json").read_text())["architectures"][0]
    return outputs(folder, name.replace("MPT", "Mpt").replace("PhiMoE", "Phimoe"))


def outputs_of_view(model, **options):
    """None if the folder is absent."""
    if b"hf.f32" not in run("ls", model, "views").stdout:
        return None
    folder = model.with_suffix(".hf")
    folder.mkdir()
    for name in ("config.json", "model.safetensors"):
        (folder / name).write_bytes(cat(model, f"views/hf.f32/{name}"))
    return outputs(folder, **options)


@pytest.mark.parametrize("name", PAIRS)
def test_a_pair_gives_the_outputs_of_its_original(mount, tmp_path, name):
    model, original = write_pair(name, tmp_path)
    assert distance(outputs(mount(model) / "views/hf.f32"), outputs_of_original(original)) <= 2e-6


# The converter drops or misstates these settings, though it writes other keys for them.
MISCONVERTED = {
    "cohere": "factor", "cohere2": "factor", "nemotron": "yarn", "minimax_m2": "head_dim",
    "gemma2": "head_dim", "gemma3_text": "head_dim",
}  # fmt: skip


def content_of(path):
    keys, tensors = take_apart(path)
    return keys, {name: tensor.shape for name, tensor in tensors.items()}


@pytest.mark.parametrize("name", PAIRS)
def test_a_varied_config_gives_its_original_or_no_folder(variants, name):
    unvaried = content_of(variants / name / "0/model.gguf")
    distances = {}
    for path in (variants / name).glob("*/change.json"):
        change, model = path.read_text(), path.with_name("model.gguf")
        if change != "{}" and content_of(model) == unvaried:  # the converter drops the setting
            continue
        if name in MISCONVERTED and MISCONVERTED[name] in change:
            continue
        try:
            theirs = outputs_of_original(path.with_name("hf"))
        except (RuntimeError, ValueError, KeyError, TypeError):  # the class cannot run so
            continue
        if (ours := outputs_of_view(model)) is not None:
            distances[change] = distance(ours, theirs)
    assert "{}" in distances
    assert not {change: far for change, far in distances.items() if not far <= 1e-5}


# Keys that llama.cpp reads for some architecture.
KEYS = [
    {"attention.causal": False},
    {"attention.scale": 0.7},
    {"attention.clamp_kqv": 0.2},
    {"attention.max_alibi_bias": 4.0},
    {"attention.sliding_window_pattern": 3},
    {"attn_logit_softcapping": 1.0},
    {"final_logit_softcapping": 1.0},
    {"embedding_scale": 0.0},
    {"logit_scale": 0.3},
    {"rope.dimension_count": 4},
    {"rope.freq_base": 30.0},
    {"rope.scale_linear": 2.0},
    {"rope.scaling.factor": 0.5},
    {"rope.scaling.factor": 3.0, "rope.scaling.type": "none"},
    {"rope.scaling.factor": 3.0, "rope.scaling.type": "yarn", "rope.scaling.yarn_attn_factor": 0.5},
    {"rope.scaling.type": "longrope"},
    {"rope.scaling.attn_factor": 1.5},
    {"rope.scaling.finetuned": False},
    {"rope.scaling.yarn_log_multiplier": 0.5},
    {"expert_gating_func": 1},
    {"expert_gating_func": 2},
    {"expert_weights_norm": True},
    {"expert_weights_norm": False},
    {"expert_weights_scale": 3.0},
]


UNSCALED = {"rope.scaling.factor": 3.0, "rope.scaling.type": "none"}
OTHER_BASES = [{"rope.freq_base": 30.0}, {"rope.freq_base": None}]
NOT_COMPARED = {
    "gemma2": [UNSCALED],  # llama.cpp still scales the layers with a window
    "gpt_oss": [UNSCALED],
    "llama4_text": [UNSCALED],
    "gemma3_text": [{"rope.freq_base": None}],  # such a file is Ollama's, with its own default
    "llama-3": OTHER_BASES,  # reading the config fails, since rope_freqs no longer fits
    "llama-3-wide": OTHER_BASES,
    "phi3": [{"rope.scaling.original_context_length": None}],  # llama.cpp rounds up its context
}


@pytest.mark.parametrize("name", [name for name in PAIRS if "t5" not in name and name != "bert"])
def test_varied_keys_give_the_logits_of_llama_cpp_or_no_folder(tmp_path, llama_bin, name):
    keys, tensors = take_apart(write_pair(name, tmp_path)[0])
    architecture = keys["general.architecture"].content
    # The manual says where the folder follows the original rather than llama.cpp.
    keys = {key: value for key, value in keys.items() if "yarn_beta" not in key}
    keys[f"{architecture}.rope.scaling.yarn_truncate"] = True if name == "gpt_oss" else None
    keys |= {"tokenizer.ggml.model": "none", f"{architecture}.vocab_size": Value("u32", 12)}

    def compare(number, change):
        varied = keys | {f"{architecture}.{key}": value for key, value in change.items()}
        varied = {key: value for key, value in varied.items() if value is not None}
        path = write_gguf(tmp_path / f"{number}.gguf", varied, list(tensors.values()))
        if b"hf.f32" not in run("ls", path, "views").stdout:
            return None
        if (theirs := Llama(llama_bin).logits(path, IDS[0].tolist())) is None:
            return None
        return distance(outputs_of_view(path, attn_implementation="eager"), torch.tensor(theirs))

    tolerance = 3e-3  # ggml takes GELU from a table of F16
    plain = compare("plain", {})
    if plain is None or plain > tolerance:
        pytest.skip(f"llama.cpp does not compute the original: {plain}")
    own = [key.removeprefix(f"{architecture}.") for key in keys if key.startswith(architecture)]
    changes = [*KEYS, *({key: None} for key in own if "yarn_truncate" not in key)]
    changes = [change for change in changes if change not in NOT_COMPARED.get(name, [])]
    found = [(change, compare(number, change)) for number, change in enumerate(changes)]
    assert not [(change, far) for change, far in found if far is not None and far > tolerance]
