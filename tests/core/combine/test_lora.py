"""Merged weights, against PEFT, diffusers, llama.cpp's converter and numpy."""

import os
import shutil

import gguf
import numpy as np
import pytest
from safetensors.numpy import load_file

from support import quantized
from support.adapters import (
    FIXTURES,
    assert_merged,
    product,
    random_factors,
    values_of,
    write_peft,
)
from support.gguf_files import Tensor, write_gguf
from support.onnx_files import small_model, write_onnx
from support.program import cat, run
from support.safetensors_files import write_json, write_weights
from support.tree import assert_same_bits, read_f32, read_table

PEFT, DIFFUSERS = FIXTURES / "peft", FIXTURES / "diffusers"
GGUF_KEYS = {"general.architecture": "llama", "general.type": "adapter", "adapter.type": "lora"}


def results_of(folder, case):
    pairs = load_file(folder / "merged.safetensors").items()
    return {name.split("/")[1]: values for name, values in pairs if name.split("/")[0] == case}


@pytest.mark.parametrize(
    "case",
    [
        *("plain", "dora", "patterns", "bias", "saved", "conv1d", "conv1d-dora"),
        *("dora*0.5", "plain*-2+dora+bias*0.25"),
    ],
)
def test_every_kind_of_layer_as_peft_merges_it(case):
    arguments = []
    for name, *scale in (term.split("*") for term in case.split("+")):
        arguments += ["--lora", PEFT / name, *(["--lora-scale", *scale] if scale else [])]
    base = PEFT / "base.safetensors"
    assert_merged(values_of(base, *arguments), load_file(base), results_of(PEFT, case))


@pytest.mark.parametrize("case", ["current", "older", "kohya", "kohya-sdxl"])
def test_a_pipeline_as_diffusers_fuses_it(case, tmp_path):
    base = load_file(DIFFUSERS / "base.safetensors")
    components = {name.split(".")[0] for name in base}
    write_json(tmp_path / "model_index.json", {name: ["diffusers", "Any"] for name in components})
    for component in components:
        own = {n.split(".", 1)[1]: t for n, t in base.items() if n.split(".")[0] == component}
        write_weights(tmp_path / component / "model.safetensors", own)
    merged = values_of(tmp_path, "--lora", DIFFUSERS / f"{case}.safetensors")
    assert_merged(merged, base, results_of(DIFFUSERS, case))


@pytest.mark.parametrize(
    "name",
    [
        "down_blocks.1.attentions.0.proj_in.weight",
        "model.diffusion_model.input_blocks.4.1.proj_in.weight",
    ],
)
def test_a_lone_unet_and_a_checkpoint_of_one_file(name, tmp_path):
    """In those two, the adapted matrix is a 1 x 1 convolution."""
    target = "unet.down_blocks.1.attentions.0.proj_in.weight"
    base = {name: load_file(DIFFUSERS / "base.safetensors")[target][..., None, None]}
    factors = load_file(DIFFUSERS / "kohya.safetensors")
    adapter = write_weights(tmp_path / "a", {n: t for n, t in factors.items() if "proj_in" in n})
    merged = values_of(write_weights(tmp_path / "b", base), "--lora", adapter)
    assert_merged(merged, base, {name: results_of(DIFFUSERS, "kohya")[target][..., None, None]})


def renamed_copy(model, adapter, folder):
    """Merges under the stored names, and renames a copy of the GGUF that holds the result."""
    merged, content = values_of(model, "--lora", adapter), bytearray(model.read_bytes())
    tensors = gguf.GGUFReader(model).tensors
    assert set(merged) == {tensor.name for tensor in tensors}
    for tensor in tensors:
        if tensor.tensor_type == gguf.GGMLQuantizationType.F32:
            start = tensor.data_offset
            content[start : start + tensor.n_bytes] = merged[tensor.name].tobytes()
    (folder / "merged.gguf").write_bytes(content)
    return values_of(folder / "merged.gguf", "--names", "hf")


@pytest.mark.parametrize(
    "adapter",
    [
        *("llama/lora", "llama/rslora", "llama/dora", "llama/lora_embed", "llama/lora_saved"),
        *("llama/lora.gguf", "llama/lora_embed.gguf", "gpt2/lora"),
    ],
)
def test_the_samples_on_either_base_under_either_names(samples, adapter, tmp_path):
    adapter = samples / "pairs" / adapter
    pair = adapter.parent
    merged = values_of(pair / "hf", "--lora", adapter)
    expected = load_file(pair / f"merged/{adapter.stem}.safetensors")
    assert_merged(merged, load_file(pair / "hf/model.safetensors"), expected)

    renamed = values_of(pair / "model.gguf", "--names", "hf", "--lora", adapter)
    for other in (renamed, renamed_copy(pair / "model.gguf", adapter, tmp_path)):
        assert set(other) == set(merged)
        for name, values in merged.items():
            assert_same_bits(other[name], values)


@pytest.mark.parametrize(
    "model",
    [
        *("bert/model.gguf", "deepseek_v3/model.gguf", "gpt_neox/model.gguf", "phi3/model.gguf"),
        *("llama_bias/model-fused.gguf", "mixtral/model.gguf", "qwen3_next/model-fused.gguf"),
        *("qwen3_5_text/model.gguf", "mamba/model.gguf", "gpt_oss_mxfp4/model.gguf"),
    ],
)
@pytest.mark.parametrize("step", [1, 2], ids=["all", "some"])
def test_matrices_that_a_gguf_splits_joins_or_transposes(samples, model, step, tmp_path):
    model = samples / "pairs" / model
    base = values_of(model, "--names", "hf")
    names = sorted(n for n, values in base.items() if n.endswith(".weight") and values.ndim == 2)
    names = [name for name in names if "embed" not in name]  # which would untie the head
    shapes = {name.removesuffix(".weight"): base[name].shape for name in names[::step]}
    factors = random_factors(shapes, 4)
    expected = {f"{m}.weight": base[f"{m}.weight"] + 2 * product(factors, m) for m in shapes}
    adapter = write_peft(tmp_path / "adapter", factors)
    assert_merged(renamed_copy(model, adapter, tmp_path), base, expected)


@pytest.mark.parametrize("alpha", [0.0, 3.0])
def test_a_gguf_adapter_with_experts_and_a_whole_norm(samples, alpha, tmp_path):
    pair, name = samples / "pairs/mixtral", "blk.1.ffn_up_exps.weight"
    base = values_of(pair / "model.gguf")
    experts, outputs, inputs = base[name].shape
    random = np.random.default_rng(2)
    a = random.standard_normal((experts, 2, inputs), np.float32)
    b = random.standard_normal((experts, outputs, 2), np.float32)
    sums = base[name] + (alpha / 2 or 1) * b.astype(float) @ a
    keys = GGUF_KEYS | {"adapter.lora.alpha": alpha}
    factors = [Tensor.of(f"{name}.lora_a", a), Tensor.of(f"{name}.lora_b", b)]

    norm = {"output_norm.weight": -base["output_norm.weight"]}
    adapter = write_gguf(
        tmp_path / "a.gguf", keys, [*factors, Tensor.of(*next(iter(norm.items())))]
    )
    assert_merged(values_of(pair / "model.gguf", "--lora", adapter), base, {name: sums} | norm)

    adapter = write_gguf(tmp_path / "b.gguf", keys, factors)
    changed = {
        f"model.layers.1.block_sparse_moe.experts.{i}.w3.weight": s for i, s in enumerate(sums)
    }
    assert_merged(values_of(pair / "hf", "--lora", adapter), values_of(pair / "hf"), changed)


def test_adapters_of_both_kinds_add_up(samples):
    """The second adapter's copy of the embeddings does not undo the first adapter."""
    pair = samples / "pairs/llama"
    base, once = values_of(pair / "model.gguf"), ["--lora", pair / "lora_embed.gguf"]
    merged = values_of(pair / "model.gguf", *once)
    changed = {n: 3 * t - 2 * base[n] for n, t in merged.items() if (t != base[n]).any()}
    twice = f"lora={pair / 'lora_embed'},lora_scale=2"
    assert_merged(values_of(pair / "model.gguf", *once, "-o", twice), base, changed)


def test_a_base_that_lacks_the_prefix(samples, tmp_path):
    def bare(path):
        return {name.removeprefix("transformer."): t for name, t in load_file(path).items()}

    pair = samples / "pairs/gpt2"
    base = bare(pair / "hf/model.safetensors")
    merged = values_of(write_weights(tmp_path / "m", base), "--lora", pair / "lora")
    assert_merged(merged, base, bare(pair / "merged/lora.safetensors"))


def test_gpt2_is_transposed_whatever_the_config_says(samples, tmp_path):
    pair = samples / "pairs/gpt2"
    shutil.copyfile(pair / "lora/adapter_model.safetensors", tmp_path / "adapter_model.safetensors")
    config = (pair / "lora/adapter_config.json").read_text()
    assert '"fan_in_fan_out": true' in config
    (tmp_path / "adapter_config.json").write_text(config.replace('out": true', 'out": false'))
    expected = load_file(pair / "merged/lora.safetensors")
    assert_merged(values_of(pair / "hf", "--lora", tmp_path), values_of(pair / "hf"), expected)


@pytest.mark.parametrize(
    "case", ["gptq-4-shuffled", "awq", "bnb-nf4-nested", "fp8-blocks", "mlx-4"]
)
def test_a_quantized_base_loses_the_pieces_of_what_is_merged(case, tmp_path):
    module = quantized.load(case)
    base = module.write(tmp_path / "base", module.tensors("a") | module.tensors("b"))
    factors = random_factors({"a": module.values.shape}, 2)
    arguments = ["--lora", write_peft(tmp_path / "adapter", factors)]
    expected = {"a.weight": module.values + 4 * product(factors, "a")}
    assert_merged(values_of(base, *arguments), {"b.weight": module.values}, expected)

    before = run("ls", base, "tensors").stdout.split()
    after = run("ls", *arguments, base, "tensors").stdout.split()
    assert after == [b"a.weight", *(name for name in before if name.startswith(b"b."))]


def test_a_quantized_onnx_matrix_that_lost_its_name(tmp_path):
    base = write_onnx(tmp_path / "m.onnx", small_model())
    before, factors = values_of(base), random_factors({"fc": (2, 3)}, 8)
    changed = {"onnx::MatMul_1": before["onnx::MatMul_1"] + product(factors, "fc").T}
    assert_merged(values_of(base, "--lora", write_peft(tmp_path / "a", factors)), before, changed)


def test_what_the_tree_says_of_merged_tensors(mount, tmp_path):
    values = np.random.default_rng(3).standard_normal((5, 64), np.float32)
    blocks = gguf.quantize(values, gguf.GGMLQuantizationType.Q4_0)
    tensors = [Tensor(f"{name}.weight", (5, 64), 2, blocks.tobytes()) for name in "ab"]
    base = write_gguf(tmp_path / "base.gguf", {"general.architecture": "flux"}, tensors)
    factors = random_factors({"a": (5, 64)}, 2)
    write_peft(tmp_path / "with, comma", factors)
    root = mount(base, f"lora={tmp_path}/with\\, comma,lora_scale=0.25")

    merged, kept = root / "tensors/a.weight", root / "tensors/b.weight"
    expected = gguf.dequantize(blocks, gguf.GGMLQuantizationType.Q4_0) + product(factors, "a")
    assert_merged({"a": read_f32(merged)}, {}, {"a": expected})
    assert [(folder / "dtype").read_text() for folder in (merged, kept)] == ["F32\n", "Q4_0\n"]
    assert (merged / "raw").read_bytes() == (merged / "f32").read_bytes()
    assert (kept / "raw").read_bytes() == blocks.tobytes()
    assert [row["offset"] == "-" for row in read_table(root / "views/locations.tsv")] == [1, 0]
    assert (root / "metadata.json").read_bytes() == cat(base, "metadata.json")
    assert (root / "views/model.gguf").exists()
    assert not (root / "warnings.txt").read_bytes()


def test_an_adapter_that_changes_gives_errors(mount, tmp_path):
    base = write_weights(tmp_path / "base", {"a.weight": np.ones((2, 2), np.float32)})
    adapter = write_peft(tmp_path / "adapter", random_factors({"a": (2, 2)}, 1))
    root = mount(base, f"lora={adapter}")
    assert read_f32(root / "tensors/a.weight").shape == (2, 2)
    os.truncate(adapter / "adapter_model.safetensors", 10)
    with pytest.raises(OSError, match="Input/output"):
        (root / "tensors/a.weight/raw").read_bytes()


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("dora", [False, True])
@pytest.mark.parametrize(("shape", "rank"), [((131, 523), 130), ((3, 17001), 5)])
def test_bits_depend_on_no_range_or_option(mount, shape, rank, dora, transposed, tmp_path):
    """The factors have several panels each, and the long rows are summed in several pieces."""
    random = np.random.default_rng(4)
    weight = random.standard_normal(shape, np.float32)
    factors = random_factors({"a": shape}, rank)
    expected = weight + 8 / rank * product(factors, "a")
    if dora:
        factors["a.lora_magnitude_vector"] = lengths = random.random(shape[0], np.float32)
        expected *= (lengths / np.linalg.norm(expected, axis=1))[:, None]
    if transposed:
        weight, expected = weight.T.copy(), expected.T
    base = write_weights(tmp_path / "base", {"a.weight": weight})
    adapter = write_peft(tmp_path / "adapter", factors, use_dora=dora, fan_in_fan_out=transposed)

    whole = cat(base, "tensors/a.weight/f32", "--lora", adapter, "-o", "simd=scalar,threads=1")
    assert_merged({"a": np.frombuffer(whole, "<f4").reshape(weight.shape)}, {}, {"a": expected})
    for options in ("threads=16", "cache=0"):
        path = mount(base, f"lora={adapter},{options}") / "tensors/a.weight/raw"
        with path.open("rb", buffering=0) as file:
            for size in 3 ** np.arange(12):
                offset = random.integers(len(whole))
                assert os.pread(file.fileno(), size, offset) == whole[offset : offset + size]


@pytest.mark.parametrize("pair", ["llama", "deepseek_v3", "qwen3_5_text"])
def test_any_range_under_the_stored_names(mount, samples, pair, tmp_path):
    model = samples / "pairs" / pair / "model.gguf"
    weights = load_file(model.parent / "hf/model.safetensors")
    shapes = {n[:-7]: t.shape for n, t in weights.items() if n.endswith("proj.weight")}
    adapter = write_peft(tmp_path, random_factors(shapes, 2))
    whole = cat(model, "views/model.f32.safetensors", "--lora", adapter)
    random = np.random.default_rng(6)
    root = mount(model, f"lora={adapter},cache=0")
    with (root / "views/model.f32.safetensors").open("rb", buffering=0) as file:
        for offset, size in random.integers(1, [len(whole), 3000], (300, 2)):
            assert os.pread(file.fileno(), size, offset) == whole[offset : offset + size]


def test_a_whole_tensor_is_not_weighted_and_says_so():
    arguments = ["--lora", PEFT / "saved", "--lora-scale", "0"]
    merged = values_of(PEFT / "base.safetensors", *arguments)
    assert_same_bits(merged["head.weight"], results_of(PEFT, "saved")["head.weight"])
    warnings = cat(PEFT / "base.safetensors", "warnings.txt", *arguments).decode()
    assert "head.weight is replaced whole, whatever the scale" in warnings


def test_the_file_of_a_peft_folder_opens_the_folder():
    base = PEFT / "base.safetensors"
    merged = values_of(base, "--lora", PEFT / "patterns/adapter_model.safetensors")
    assert_merged(merged, load_file(base), results_of(PEFT, "patterns"))


@pytest.mark.parametrize(
    ("adapter", "lines"),
    [
        (
            "llama/rslora",
            "adapter: rsLoRA on 8 modules\nrank: 2 to 8\nalpha: 3 to 10\nscale: 1.5 to 5\n"
            "targets: down_proj, k_proj, q_proj, v_proj\nbase: tiny-llama\n",
        ),
        ("llama/lora.gguf", "rank: 4\nalpha: 6\nscale: 1.5\ntargets: attn_k, attn_output, attn_q"),
        ("llama/lora_saved", "\nreplaces: lm_head.weight"),
        ("llama/dora", "adapter: DoRA on "),
        (DIFFUSERS / "kohya.safetensors", "alpha: 1.5\nscale: 0.5 to 0.75\ntargets: mlp_fc1, "),
    ],
)
def test_info(samples, adapter, lines):
    assert lines in run("info", samples / "pairs" / adapter).stdout.decode()


def test_info_calls_no_model_an_adapter():
    output = run("info", "--lora", PEFT / "plain", PEFT / "base.safetensors").stdout
    assert b"adapter:" not in output
