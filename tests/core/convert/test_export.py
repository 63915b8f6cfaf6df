"""views/gguf/ of a checkpoint, against what llama.cpp's converter made of it."""

import json
import random
import shutil
import subprocess

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from support.exporting import F32, content_of, differences, export, why_absent, write_checkpoint
from support.gguf_files import ramp, write_gguf
from support.pairs import PAIRS
from support.proc import bytes_read
from support.program import DEADLINE_SECONDS, cat, keys_of, mounted, preloading, run

# What weightfs writes where the converter's file makes llama.cpp fail or go wrong.
CORRECTED = {
    "deepseek_v3": {"expert_gating_func": 2},
    "minimax_m2": {"expert_gating_func": 2},
    "nemotron_h": {"attention.layer_norm_rms_epsilon": pytest.approx(2e-3)},
    "nemotron_h-experts": {"attention.layer_norm_rms_epsilon": pytest.approx(2e-3)},
    "ernie4_5_moe": {"expert_shared_feed_forward_length": 16},
}
# The converter joined tensors of these, by an option or in a way that llama.cpp b9222 cannot load.
JOINED = {
    "attn_qkv": ("attn_q", "attn_k", "attn_v"),
    "attn_qkv_gate": ("attn_qkv", "attn_gate"),
    "ssm_beta_alpha": ("ssm_beta", "ssm_alpha"),
    "ffn_gate_up_exps": ("ffn_gate_exps", "ffn_up_exps"),
}


def differences_but_for_joins(ours, theirs):
    found = differences(ours, theirs)
    for name in [name for name, what in found.items() if what == "missing"]:
        stem = name.split(".")[2]
        parts = [name.replace(stem, part) for part in JOINED[stem]]
        whole = content_of(theirs)[1][name]
        joined = np.concatenate([content_of(ours)[1][part] for part in parts], whole.ndim // 3)
        assert np.array_equal(joined, whole)
        found = {key: what for key, what in found.items() if key not in (name, *parts)}
    return found


def change_tensors(folder, change):
    path = folder / "model.safetensors"
    save_file(change(load_file(path)), path)
    return folder


@pytest.mark.parametrize("name", PAIRS)
def test_each_family_equals_the_converters_file(tmp_path, name):
    folder = write_checkpoint(name, tmp_path)
    ours = export(folder, tmp_path / "ours.gguf")
    assert differences_but_for_joins(ours, folder.with_name("model.gguf")) == CORRECTED.get(
        name, {}
    )
    run("diff", "--tolerance", "1e-6", "--exclude", "pooler.*", folder, ours)


def test_each_sample_equals_the_converters_file(samples, tmp_path):
    folders = sorted(samples.glob("pairs/*/hf"))
    assert len(folders) > 20
    for folder in folders:
        ours = export(folder, tmp_path / "ours.gguf")
        windowed = {"context_length": 128} if folder.parent.name in "mistral starcoder2" else {}
        assert differences_but_for_joins(ours, folder.with_name("model.gguf")) == windowed, folder
        run("diff", "--tolerance", "1e-6", "--exclude", "pooler.*", folder, ours)


def test_a_mix_is_that_of_the_f32_conversion_from_any_dtype(tmp_path):
    folder = write_checkpoint("qwen2", tmp_path)
    change_tensors(folder, lambda tensors: {k: v.astype("f2") for k, v in tensors.items()})
    converted = folder.with_name("model.gguf")  # its values are exact in F16
    for mix in ("F16", "BF16", "Q8_0", "Q4_K_M"):
        path = "views/model.f32.safetensors"
        assert cat(folder, "tensors.tsv", "--quantize", mix).count(b"\tF32\t") == 11
        ours, theirs = (cat(m, path, "--quantize", mix) for m in (folder, converted))
        assert ours == theirs


def test_quantize_shows_the_tree_of_the_file(tmp_path):
    folder, path = write_checkpoint("qwen3_5_text-mtp", tmp_path), tmp_path / "a.gguf"
    path.write_bytes(cat(folder, "views/gguf/Q8_0.gguf"))
    for name in ("views/model.gguf", "metadata.json", "views/hf.f32/config.json"):
        assert cat(folder, name, "--quantize", "Q8_0") == cat(path, name)
    report = json.loads(run("diff", "--json", "--quantize", "Q8_0", folder, status=1).stdout)
    assert report["comparisons"][0]["settings"] == []
    assert 0 < report["comparisons"][0]["overall"]["rel_l2"] < 0.01


def test_an_adapter_is_merged_first(samples, tmp_path):
    pair = samples / "pairs/llama"
    merged = shutil.copytree(pair / "hf", tmp_path / "merged", copy_function=shutil.copyfile)
    change_tensors(merged, lambda tensors: tensors | load_file(pair / "merged/lora.safetensors"))
    ours = export(pair / "hf", tmp_path / "a.gguf", "--lora", pair / "lora")
    run("diff", "--tolerance", "1e-6", ours, export(merged, tmp_path / "b.gguf"))
    run("diff", "--tolerance", "1e-6", ours, export(pair / "hf", tmp_path / "c.gguf"), status=1)


def test_a_merge_is_made_first(tmp_path):
    a, b, mean = (write_checkpoint("gemma", tmp_path / name) for name in ("a", "b", "mean"))
    change_tensors(b, lambda tensors: {k: 3 * v for k, v in tensors.items()})
    change_tensors(mean, lambda tensors: {k: 2 * v for k, v in tensors.items()})
    assert cat(a, F32, "--merge", b) == cat(mean, F32)


def test_a_remote_checkpoint_or_a_trainers_gives_the_same_bytes(web, tmp_path):
    folder = write_checkpoint("mixtral", tmp_path)
    expected = cat(folder, F32)
    assert cat(f"{web.url}/mixtral/hf/", F32) == expected
    tensors = load_file(folder / "model.safetensors")
    save_file({f"ema.{k}": v for k, v in tensors.items()}, bare := tmp_path / "step.safetensors")
    assert cat(bare, F32, "--under", "ema.", "--config", folder) == expected


def renaming(old, new):
    return lambda tensors: {name.replace(old, new, 1): v for name, v in tensors.items()}


def adding(*names):
    return lambda tensors: tensors | {name: np.ones((12, 32), "f4") for name in names}


def dropping(name):
    return lambda tensors: {key: v for key, v in tensors.items() if key != name}


def fusing(module, gate, up, down):
    """The experts as transformers 5 holds them."""

    def change(tensors):
        for layer in range(2):
            old, new = (f"model.layers.{layer}.{each}." for each in (module, "mlp"))
            gates, ups, downs = (
                np.stack([tensors.pop(f"{old}experts.{i}.{part}.weight") for i in range(3)])
                for part in (gate, up, down)
            )
            tensors[new + "gate.weight"] = tensors.pop(old + "gate.weight")
            tensors[new + "experts.gate_up_proj"] = np.concatenate([gates, ups], 1)
            tensors[new + "experts.down_proj"] = downs
        return tensors

    return change


def copying_head(tensors):
    return tensors | {"lm_head.weight": tensors["model.embed_tokens.weight"].copy()}


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("gpt2", renaming("transformer.", "")),
        ("gpt2", adding("transformer.h.0.attn.bias", "transformer.h.1.attn.masked_bias")),
        ("bert", renaming("", "bert.")),
        ("bert", renaming("LayerNorm.weight", "LayerNorm.gamma")),
        ("llama", adding("model.layers.0.self_attn.rotary_emb.inv_freq")),
        ("llama", renaming("", "_orig_mod.")),
        ("deepseek_v3", adding("model.layers.2.eh_proj.weight")),
        ("gemma2", copying_head),
        ("mixtral", fusing("block_sparse_moe", "w1", "w3", "w2")),
        ("qwen3_5_moe_text", fusing("mlp", "gate_proj", "up_proj", "down_proj")),
    ],
)
def test_another_way_to_save_the_tensors_gives_the_same_bytes(tmp_path, name, change):
    folder = write_checkpoint(name, tmp_path)
    expected = cat(folder, F32)
    assert cat(change_tensors(folder, change), F32) == expected


@pytest.mark.parametrize("root", ["language_model.model.", "model.language_model."])
def test_the_language_model_is_taken_out_of_one_that_also_sees(tmp_path, root):
    folder = write_checkpoint("gemma3_text", tmp_path)
    expected, path = cat(folder, F32), folder / "config.json"
    path.write_text(
        json.dumps({"model_type": "gemma3", "text_config": json.loads(path.read_text())})
    )
    change_tensors(
        folder, lambda tensors: adding("vision_tower.w")(renaming("model.", root)(tensors))
    )
    assert cat(folder, F32) == expected


def test_granite_4_with_attention_in_every_layer_is_the_older_granite(tmp_path):
    def as_shared_expert(tensors):
        for old in ("model.layers.0.mlp.", "model.layers.1.mlp."):
            new = old.replace("mlp", "shared_mlp")
            gate, up, down = (tensors.pop(f"{old}{k}_proj.weight") for k in ("gate", "up", "down"))
            tensors[new + "input_linear.weight"] = np.concatenate([gate, up])
            tensors[new + "output_linear.weight"] = down
        return tensors

    members = {"model_type": "granitemoehybrid", "layer_types": ["attention"] * 2}
    members |= {"position_embedding_type": "rope", "shared_intermediate_size": 24}
    folder = write_checkpoint(
        "granite", tmp_path, num_local_experts=0, num_experts_per_tok=0, **members
    )
    ours = export(change_tensors(folder, as_shared_expert), tmp_path / "a.gguf")
    found = differences(ours, folder.with_name("model.gguf"))
    assert found.pop("rope.scaling.finetuned")
    assert all(name.startswith(("ssm.", "expert_")) for name in found)


def test_the_layer_that_predicts_a_further_token_is_kept_for_glm(tmp_path):
    names = ("eh_proj", "enorm", "hnorm", "embed_tokens", "shared_head.norm")
    folder = write_checkpoint("glm4_moe", tmp_path)
    change_tensors(folder, lambda tensors: tensors | renaming(".1.", ".2.")(tensors))
    change_tensors(folder, adding(*(f"model.layers.2.{name}.weight" for name in names)))
    keys, tensors = content_of(export(folder, tmp_path / "a.gguf"))
    assert (keys["block_count"][0], keys["nextn_predict_layers"][0]) == (3, 1)
    assert sum(name.startswith("blk.2.nextn.") for name in tensors) == len(names)


def rope(kind, **rest):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 5e4, **rest}}


YARN = {"factor": 4.0, "original_max_position_embeddings": 16}
OLDER_ROPE = {"rope_parameters": ..., "rope_theta": 300, "rope_scaling": {"type": "yarn", **YARN}}


@pytest.mark.parametrize(
    ("name", "members", "keys"),
    [
        ("llama", {"rms_norm_eps": ...}, {"attention.layer_norm_rms_epsilon": 1e-6}),
        ("llama", {"max_position_embeddings": ..., "head_dim": ...}, {"context_length": 2048}),
        ("llama", OLDER_ROPE, {"rope.freq_base": 300, "rope.scaling.factor": 4}),
        ("llama", rope("dynamic", factor=2.0), {"context_length": 64, "rope.scaling.factor": None}),
        ("qwen3", rope("yarn", attn_factor=0.5, **YARN), {"rope.scaling.yarn_attn_factor": 0.5}),
        ("mixtral", {"rope_parameters": ...}, {"rope.freq_base": 1e6}),
        ("mistral", {"sliding_window": 16}, {"context_length": 16}),
        (
            "mistral",
            {"sliding_window": ..., "max_position_embeddings": ...},
            {"context_length": 4096},
        ),
        ("phi3", {"sliding_window": 16}, {"context_length": 16, "attention.sliding_window": 16}),
        ("qwen2", {"sliding_window": 16}, {"context_length": 64}),
        ("qwen2", {"sliding_window": 16, "use_sliding_window": True}, {"context_length": 16}),
        ("phimoe", {"auto_map": {}}, {"block_count": 2}),
        ("gemma", rope("default"), {"rope.freq_base": 5e4}),
        ("gemma", {"hidden_act": "gelu"}, {"block_count": 2}),
        ("gpt_oss", {"rope_parameters": ...}, {"rope.scaling.original_context_length": 4096}),
        ("bloom", {"n_head": ..., "num_attention_heads": 4}, {"attention.head_count": 4}),
        ("hunyuan_v1_dense", rope("dynamic", alpha=32.0), {"rope.freq_base": 5e4 * 64}),
    ],
)
def test_a_config_gives_the_keys_that_transformers_would_follow(tmp_path, name, members, keys):
    folder = write_checkpoint(name, tmp_path, **members)
    found = keys_of(folder, "--quantize", "F32")
    ours = {key: found.get(f"{found['general.architecture']}.{key}") for key in keys}
    assert ours == pytest.approx(keys)
    run("diff", "--tolerance", "1e-6", "--quantize", "F32", folder)


@pytest.mark.parametrize(
    ("name", "members", "cause"),
    [
        ("llama", {"model_type": "other"}, "model type other"),
        (
            "llama",
            {"hidden_act": "relu"},
            'hidden_act: it is "relu", where llama.cpp would take "silu"',
        ),
        ("llama", {"auto_map": {}, "architectures": ["LlamaEncoderModel"]}, "code of its own"),
        ("llama", {"num_attention_heads": 3}, "q_proj.weight: its shape does not fit"),
        ("llama", rope("longrope"), "rope_scaling.rope_type"),
        ("llama", rope("yarn", attention_factor=0.5, **YARN), "attention_factor"),
        ("llama", rope("yarn", mscale=1.0, mscale_all_dim=0.5, **YARN), "mscale_all_dim"),
        ("llama", rope("llama3", factor=-1), "no usable factors"),
        ("llama", {"rope_theta": 7.0}, "two values for rope_theta"),
        ("llama", {"rms_norm_eps": "small"}, "no usable rms_norm_eps"),
        ("llama", {"num_hidden_layers": 1}, "no place for the tensor model.layers.1."),
        ("llama", {"num_hidden_layers": 1000}, "limit of 512"),
        ("llama", {"max_position_embeddings": 2**40}, "no usable max_position_embeddings"),
        ("llama", {"num_key_value_heads": 1}, "k_proj.weight has an extent of 16 where"),
        ("llama", {"vocab_size": 13}, "embed_tokens.weight has an extent of 12 where"),
        ("qwen2", rope("llama3", **YARN), "rope_scaling.rope_type"),
        ("qwen3_moe", {"norm_topk_prob": ...}, "norm_topk_prob"),
        ("gemma2", {"query_pre_attn_scalar": 9}, "query_pre_attn_scalar"),
        ("gemma2", {"attn_logit_softcapping": None}, "attn_logit_softcapping"),
        ("gemma2", {"layer_types": ["full_attention"] * 2}, "layer_types: in layer 0"),
        ("gemma3_text", {"use_bidirectional_attention": True}, "is_causal"),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx"),
        ("gpt_oss", {"swiglu_limit": 5.0}, "swiglu_limit"),
        ("bert", {"position_embedding_type": "relative_key"}, "position_embedding_type"),
        ("falcon", {"alibi": True}, "alibi"),
        ("mamba2", {"time_step_limit": [0.0, 0.5]}, "time_step_limit"),
    ],
)
def test_a_config_that_gguf_cannot_hold_leaves_no_folder(tmp_path, name, members, cause):
    folder = write_checkpoint(name, tmp_path, **members)
    assert cause in why_absent(folder)
    assert cause.encode() in run("ls", "--quantize", "Q8_0", folder, status=1).stderr
    assert b"gguf" not in run("ls", folder, "views").stdout


ODD_VALUES = [
    0,
    -1,
    1,
    3,
    0.5,
    2**31,
    2**63,
    1e300,
    float("nan"),
    True,
    None,
    "x",
    [],
    [0],
    [[1]],
    {},
]


@pytest.mark.parametrize("name", PAIRS)
def test_odd_members_give_a_whole_file_or_a_reason(tmp_path, name):
    chance, folder = random.Random(name), write_checkpoint(name, tmp_path)
    whole = (folder / "config.json").read_text()
    for _ in range(2):
        config = json.loads(whole)
        for _ in range(2):
            rope = config.get("rope_parameters")
            place = rope if isinstance(rope, dict) and rope and chance.random() < 0.25 else config
            place[chance.choice(list(place))] = chance.choice(ODD_VALUES)
        (folder / "config.json").write_text(json.dumps(config))
        assert why_absent(folder) or cat(folder, F32).startswith(b"GGUF")


EXPERT = "model.layers.1.block_sparse_moe.experts.2.w3.weight"


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("llama", adding("score.weight"), "no place for the tensor score.weight"),
        ("llama", adding("vision_tower.w"), "no place for the tensor vision_tower.w"),
        ("llama", adding("embed_tokens.weight"), "no place for the tensor model.embed_tokens"),
        ("llama", dropping("lm_head.weight"), "needs the tensor lm_head.weight"),
        ("mixtral", dropping(EXPERT), f"needs the tensor {EXPERT}"),
        ("gemma", adding("lm_head.weight"), "always ties them in gemma"),
        ("gemma2", adding("lm_head.weight"), "always ties them in gemma2"),
        ("cohere", adding("lm_head.weight"), "always ties them in command-r"),
        ("llama", lambda t: t | {"model.norm.weight": np.ones(32, "c8")}, "model.norm.weight"),
    ],
)
def test_tensors_that_are_not_the_classes_leave_no_folder(tmp_path, name, change, cause):
    assert cause in why_absent(change_tensors(write_checkpoint(name, tmp_path), change))


def test_a_tied_head_is_written_where_llama_cpp_needs_one(tmp_path):
    folder = write_checkpoint("olmo2", tmp_path, tie_word_embeddings=True)
    change_tensors(folder, dropping("lm_head.weight"))
    _, tensors = content_of(export(folder, tmp_path / "a.gguf"))
    assert np.array_equal(tensors["output.weight"], tensors["token_embd.weight"])


def test_pooling_and_sampling_come_from_the_side_files(tmp_path):
    folder = write_checkpoint("qwen3", tmp_path)
    (folder / "generation_config.json").write_text('{"top_k": 20, "temperature": 0.5}')
    (folder / "1_Pooling").mkdir()

    def pool(modes, *kinds):
        modules = [
            {"path": "1_Pooling", "type": f"sentence_transformers.models.{k}"} for k in kinds
        ]
        (folder / "modules.json").write_text(json.dumps(modules))
        (folder / "1_Pooling/config.json").write_text(json.dumps(modes))
        return why_absent(folder)

    last = {"pooling_mode_cls_token": False, "pooling_mode_lasttoken": True}
    assert "Dense" in pool(last, "Pooling", "Dense")
    assert "pooling_mode" in pool({"pooling_mode_max_tokens": True}, "Pooling")
    assert pool(last, "Transformer", "Pooling", "Normalize") is None
    keys, _ = content_of(export(folder, tmp_path / "a.gguf"))
    assert keys["pooling_type"] == (3, "UINT32")
    assert keys["general.sampling.top_k"] == (20, "INT32")
    assert keys["general.sampling.temp"] == (0.5, "FLOAT32")


def test_only_a_look_for_the_folder_reads_the_tokenizer_and_none_reads_tensors(serve, tmp_path):
    folder = write_checkpoint("llama-3", tmp_path)
    padding = 1_000_000
    with (folder / "tokenizer.json").open("a") as file:
        file.write(" " * padding)
    daemon = serve(folder)
    start = bytes_read(daemon)
    assert all(path.stat() for path in daemon.root.iterdir())
    assert (daemon.root / "views/hf.f32/config.json").read_bytes()
    assert bytes_read(daemon) - start < padding
    sizes = {path.name: path.stat().st_size for path in (daemon.root / "views/gguf").iterdir()}
    assert (
        0 < bytes_read(daemon) - start - padding < (folder / "model.safetensors").stat().st_size / 2
    )
    assert sizes["Q4_0.gguf"] == len((daemon.root / "views/gguf/Q4_0.gguf").read_bytes())


def test_a_stalled_tokenizer_holds_up_nothing_else(fuse, tmp_path):
    folder, flag = write_checkpoint("llama", tmp_path.resolve()), tmp_path / "flag"
    program = preloading("stall", STALL_FLAG=flag, STALL_FILES=f":{folder}/tokenizer.json:")
    with mounted(folder, tmp_path / "root", "threads=1", program) as daemon:
        flag.touch()
        paths = [daemon.root / "views", daemon.root / "views/gguf"]
        readers = [subprocess.Popen(["ls", path], stdout=subprocess.PIPE) for path in paths]
        try:
            with pytest.raises(subprocess.TimeoutExpired):
                readers[-1].wait(0.2)
            command = ["cat", daemon.root / "metadata/config.model_type.txt"]
            assert subprocess.check_output(command, timeout=DEADLINE_SECONDS) == b"llama\n"
        finally:
            flag.unlink()
            listings = [reader.communicate(timeout=DEADLINE_SECONDS)[0] for reader in readers]
        assert all(b"gguf" in listing for listing in listings)


def test_a_tokenizer_that_has_changed_leaves_the_other_views(mount, tmp_path):
    folder = write_checkpoint("llama", tmp_path)
    views = mount(folder) / "views"
    (folder / "tokenizer.json").write_text("{}")
    assert {"gguf", "hf.f32"} & {path.name for path in views.iterdir()} == {"hf.f32"}


def test_a_part_of_a_model_has_no_folder(tmp_path):
    (tmp_path / "model_index.json").write_text('{"unet": ["a", "B"], "vae": ["a", "C"]}')
    for name in ("unet", "vae"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.json").write_text("{}")
    write_gguf(tmp_path / "vae/a.gguf", {}, [ramp("a", 2)])
    assert "component are missing" in why_absent(tmp_path)
