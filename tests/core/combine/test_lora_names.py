"""Adapters whose weights the base stores under other names, split, joined or stacked."""

import numpy as np
import pytest

from support.adapters import assert_merged, product, random_factors, values_of, write_peft
from support.gguf_files import Tensor, write_gguf
from support.pairs import write_pair
from support.program import cat, refusal, run
from support.safetensors_files import write_json, write_weights

EXPERTS, RANK, MLP = 3, 2, "model.layers.0.mlp"


def normal(*shape, seed=1):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def checkpoint(folder, weights, **config):
    write_weights(folder / "model.safetensors", weights)
    return write_json(folder / "config.json", config).parent


@pytest.mark.parametrize(
    ("stored", "trained"),
    [
        ("encoder.layer.0.attention.attention.query", "vit.layers.0.attention.q_proj"),
        ("vit.encoder.layer.0.output.dense", "vit.layers.0.mlp.fc2"),
        ("vit.layers.0.attention.o_proj", "vit.encoder.layer.0.attention.output.dense"),
        ("encoder.block.1.0.mlp.dense1", "stages.1.blocks.0.mlp.fc1"),
        ("vision_tower.vision_model.encoder.layers.0.fc", "model.vision_tower.encoder.layers.0.fc"),
        ("model.layers.0.block_sparse_moe.gate", "model.layers.0.mlp.gate"),
        ("embed_out", "lm_head"),
    ],
)
def test_renamed_modules(stored, trained, tmp_path):
    weights, factors = {f"{stored}.weight": normal(4, 6)}, random_factors({trained: (4, 6)}, 8)
    base = checkpoint(tmp_path / "base", weights, model_type="vit")
    changed = {f"{stored}.weight": normal(4, 6) + product(factors, trained)}
    assert_merged(values_of(base, "--lora", write_peft(tmp_path, factors)), weights, changed)


def test_parts_of_one_stored_matrix_and_its_bias(tmp_path):
    """The first adapter has K and V apart, with DoRA or a bias, and the second has all three."""
    fused, k, v = "encoder.layers.0.attn.Wqkv", *(f"layers.0.self_attn.{n}_proj" for n in "kv")
    weights = {f"{fused}.weight": normal(12, 5).astype(np.float16), f"{fused}.bias": normal(12)}
    parts, whole = random_factors({k: (4, 5), v: (4, 5)}, 8), random_factors({fused: (12, 5)}, 8, 2)
    keys, values = ({n: t for n, t in parts.items() if n.startswith(m)} for m in (k, v))
    adapters = [
        write_peft(tmp_path / "k", keys | {f"{k}.lora_magnitude_vector": normal(4)}, use_dora=True),
        write_peft(tmp_path / "v", values | {f"{v}.lora_B.bias": normal(4)}),
        write_peft(tmp_path / "all", whole),
    ]
    matrix, bias = weights[f"{fused}.weight"].astype(float), normal(12)
    matrix[4:] += np.vstack([product(parts, k), product(parts, v)])
    matrix[4:8] *= (normal(4) / np.linalg.norm(matrix[4:8], axis=1))[:, None]
    bias[8:] += normal(4)
    changed = {f"{fused}.weight": matrix + product(whole, fused), f"{fused}.bias": bias}
    arguments = [word for adapter in adapters for word in ("--lora", adapter)]
    assert_merged(values_of(write_weights(tmp_path / "m", weights), *arguments), {}, changed)


SINGLE = "single_transformer_blocks.0"
LINEAR1 = {f"{SINGLE}.attn.to_{name}": 4 for name in "qkv"} | {f"{SINGLE}.proj_mlp": 6}


def write_kohya(path, module, outputs, inputs, **more):
    tensors = {"lora_down.weight": normal(2, *inputs), "alpha": np.float32([1])} | more
    tensors["lora_up.weight"] = normal(outputs, 2, *[1] * (len(inputs) - 1))
    delta = np.tensordot(
        normal(*tensors["lora_up.weight"].shape).reshape(-1, 2), normal(2, *inputs), 1
    )
    return write_weights(
        path, {f"lora_unet_{module}.{n}": t for n, t in tensors.items()}
    ), delta / 2


@pytest.mark.parametrize("lengths", [None, (18, 1), (1, 4)], ids=["lora", "rows", "columns"])
def test_one_product_for_several_stored_matrices(lengths, tmp_path):
    weights = {
        f"{m}.weight": normal(rows, 4, seed=i) for i, (m, rows) in enumerate(LINEAR1.items())
    }
    more = {"dora_scale": normal(*lengths)} if lengths else {}
    adapter, delta = write_kohya(tmp_path / "a", "single_blocks_0_linear1", 18, [4], **more)
    joined = np.vstack(list(weights.values())) + delta
    if lengths:
        joined *= normal(*lengths) / np.linalg.norm(joined, axis=lengths.index(1), keepdims=True)
    changed = dict(zip(weights, np.split(joined, [4, 8, 12]), strict=True))
    base = write_weights(tmp_path / "m", weights)
    assert_merged(values_of(base, "--lora", adapter), {}, changed)
    if lengths == (1, 4):
        assert "all the parts of" in refusal(base, *["--lora", adapter] * 16)
    else:
        assert set(values_of(base, *["--lora", adapter] * 16)) == set(weights)


def test_diffusers_names_on_the_original_flux(tmp_path):
    shapes = {module: (rows, 4) for module, rows in LINEAR1.items()} | {"norm_out.linear": (6, 4)}
    factors = random_factors(shapes, 2)
    deltas = {
        "single_blocks.0.linear1.weight": np.vstack([product(factors, m) for m in LINEAR1]),
        "final_layer.adaLN_modulation.1.weight": np.roll(product(factors, "norm_out.linear"), 3, 0),
    }
    weights = {name: normal(*delta.shape) for name, delta in deltas.items()}
    adapter = write_weights(tmp_path / "a", {f"transformer.{n}": t for n, t in factors.items()})
    merged = values_of(write_weights(tmp_path / "m", weights), "--lora", adapter)
    assert_merged(merged, {}, {name: weights[name] + deltas[name] for name in weights})


def test_dora_for_each_input_of_a_convolution(tmp_path):
    weight, lengths = normal(5, 3, 2, 2), normal(1, 3, 1, 1)
    adapter, delta = write_kohya(tmp_path / "a", "conv_in", 5, [3, 2, 2], dora_scale=lengths)
    norms = np.sqrt(((weight + delta) ** 2).sum((0, 2, 3), keepdims=True))
    merged = values_of(write_weights(tmp_path / "m", {"conv_in.weight": weight}), "--lora", adapter)
    assert_merged(merged, {}, {"conv_in.weight": (weight + delta) * lengths / norms})


def stacked_factors(module, outputs, inputs):
    """As PEFT has them, and their product for each expert."""
    a, b = normal(EXPERTS * RANK, inputs), normal(outputs, RANK * EXPERTS)
    delta = np.einsum("ore,eri->eoi", b.reshape(-1, RANK, EXPERTS), a.reshape(EXPERTS, RANK, -1))
    return {f"{module}.lora_A.weight": a, f"{module}.lora_B.weight": b}, delta


def one_by_one(stacks):
    gate, up = np.split(stacks[f"{MLP}.experts.gate_up_proj"], 2, 1)
    matrices = {"gate": gate, "up": up, "down": stacks[f"{MLP}.experts.down_proj"]}
    return {
        f"{MLP}.experts.{index}.{name}_proj.weight": stack[index].copy()
        for name, stack in matrices.items()
        for index in range(EXPERTS)
    }


STACKS = {f"{MLP}.experts.gate_up_proj": normal(EXPERTS, 8, 5)}
STACKS |= {f"{MLP}.experts.down_proj": normal(EXPERTS, 5, 4)}
SETTINGS = {"r": RANK, "lora_alpha": RANK, "target_parameters": ["down_proj", "gate_up_proj"]}


@pytest.mark.parametrize("layout", [dict, one_by_one])
@pytest.mark.parametrize("is_older", [False, True])
def test_target_parameters(layout, is_older, tmp_path):
    factors, changed = {}, {}
    for (name, stack), wrapper, scale in zip(
        STACKS.items(), (".base_layer", ""), (3, 1), strict=True
    ):
        shape = stack.shape[:0:-1] if is_older else stack.shape[1:]
        own, delta = stacked_factors(f"{MLP}.experts{wrapper}", *shape)
        factors |= own
        changed[name] = stack + scale * (delta.swapaxes(1, 2) if is_older else delta)
    adapter = write_peft(tmp_path, factors, **SETTINGS, alpha_pattern={"gate_up_proj": 3 * RANK})
    base = checkpoint(tmp_path / "base", layout(STACKS))
    assert_merged(values_of(base, "--lora", adapter), {}, layout(changed))
    assert b"rank: 2\n" in run("info", adapter).stdout


@pytest.mark.parametrize(
    ("family", "version", "is_transposed"),
    [
        *(("gpt_oss", version, version != "0.19.0") for version in (None, "0.19.0", "0.22.0")),
        *(
            ("qwen3_moe", version, version != "0.19.1")
            for version in ("0.18.1", "0.19.0", "0.19.1")
        ),
    ],
)
def test_square_experts_go_by_pefts_version(family, version, is_transposed, tmp_path):
    weights = {f"{MLP}.experts.down_proj": normal(EXPERTS, 4, 4)}
    factors, delta = stacked_factors(f"{MLP}.experts", 4, 4)
    adapter = write_peft(tmp_path, factors, **SETTINGS, peft_version=version)
    base = checkpoint(tmp_path / "base", weights, model_type=family)
    delta = delta.swapaxes(1, 2) if is_transposed else delta
    assert_merged(
        values_of(base, "--lora", adapter), {}, {n: t + delta for n, t in weights.items()}
    )
    if version == "0.22.0":
        assert "name the base's folder" in refusal(base / "model.safetensors", "--lora", adapter)


def test_an_adapter_for_one_expert_of_a_stack(tmp_path):
    module = f"{MLP}.experts.1.up_proj"
    factors, stack = random_factors({module: (4, 5)}, 8), normal(EXPERTS, 8, 5)
    stack[1, 4:] += product(factors, module)
    merged = values_of(
        checkpoint(tmp_path / "base", STACKS), "--lora", write_peft(tmp_path, factors)
    )
    assert_merged(merged, STACKS, {f"{MLP}.experts.gate_up_proj": stack})


@pytest.mark.parametrize(
    ("settings", "missing", "cause"),
    [
        ({}, "1.up_proj.weight", "only some parts of"),
        ({"r": 4}, "", "no multiple of its rank of 4"),
        ({"r": 1}, "", "is 3 x 8 x 5 in the base, but 6 x"),
        ({"target_parameters": ["experts.a", "experts.b"]}, "", "which of its target_parameters"),
    ],
)
def test_experts_that_do_not_fit(settings, missing, cause, tmp_path):
    weights = {n: t for n, t in one_by_one(STACKS).items() if n != f"{MLP}.experts.{missing}"}
    factors, _ = stacked_factors(f"{MLP}.experts", 8, 5)
    settings = SETTINGS | {"target_parameters": ["gate_up_proj"]} | settings
    adapter = write_peft(tmp_path, factors, **settings)
    assert cause in refusal(checkpoint(tmp_path / "base", weights), "--lora", adapter)


def write_mlx(folder, tensors, parameters=None, **settings):
    write_weights(folder / "adapters.safetensors", tensors)
    settings["lora_parameters"] = {"rank": RANK, "scale": 3} | (parameters or {})
    return write_json(folder / "adapter_config.json", settings | {"iters": 10}).parent


@pytest.mark.parametrize("layout", [dict, one_by_one])
def test_mlx(layout, tmp_path):
    """Its embeddings are its head too, so they stay tied."""
    a, b, stack = normal(4, RANK), normal(RANK, 4), normal(EXPERTS, 8, 5)
    tensors = {
        f"{m}.lora_{n}": t for m in ("model.embed_tokens", "q") for n, t in (("a", a), ("b", b))
    }
    tensors[f"{MLP}.switch_mlp.up_proj.lora_a"] = down = normal(EXPERTS, RANK, 5)
    tensors[f"{MLP}.switch_mlp.up_proj.lora_b"] = up = normal(EXPERTS, 4, RANK)
    stack[:, 4:] += 3 * up @ down
    plain = {"model.embed_tokens.weight": normal(4, 4), "q.weight": normal(4, 4)}
    changed = dict(zip(plain, normal(4, 4) + 3 * np.stack([a @ b, (a @ b).T]), strict=True))
    changed |= layout(STACKS | {f"{MLP}.experts.gate_up_proj": stack})
    base = checkpoint(tmp_path / "base", plain | layout(STACKS))
    adapter = write_mlx(tmp_path / "a", tensors, {"alpha": 16}, fine_tune_type="lora")
    step = write_weights(adapter / "0000100_adapters.safetensors", tensors)
    for named in (adapter, step):
        assert_merged(values_of(base, "--lora", named), {}, changed)
        assert not cat(base, "warnings.txt", "--lora", named)


@pytest.mark.parametrize(
    ("parameters", "settings", "cause"),
    [
        ({"scale": None}, {}, "its scale is not known"),
        ({"alpha": 16}, {}, "early versions of mlx-lm"),
        ({}, {"fine_tune_type": "full"}, "fine_tune_type is full"),
    ],
)
def test_settings_of_mlx(parameters, settings, cause, tmp_path):
    tensors = {"q.lora_a": normal(4, RANK), "q.lora_b": normal(RANK, 4)}
    adapter = write_mlx(tmp_path / "a", tensors, parameters, **settings)
    assert cause in refusal(
        write_weights(tmp_path / "m", {"q.weight": normal(4, 4)}), "--lora", adapter
    )


def test_pefts_adapter_on_a_gpt2_that_mlx_has_transposed(tmp_path):
    name, factors = "model.h.0.attn.c_proj.weight", random_factors({"h.0.attn.c_proj": (4, 4)}, 8)
    write_weights(tmp_path / "base/model.safetensors", {name: normal(4, 4)}, {"format": "mlx"})
    base = write_json(tmp_path / "base/config.json", {"model_type": "gpt2"}).parent
    merged = values_of(base, "--lora", write_peft(tmp_path, factors))
    assert_merged(merged, {}, {name: normal(4, 4) + product(factors, "h.0.attn.c_proj")})


def test_a_gguf_adapter_on_a_base_that_joins_its_projections(tmp_path):
    base, _ = write_pair("llama-fused", tmp_path)
    before, name = values_of(base), "blk.0.attn_qkv.weight"
    a, b = normal(RANK, 32), normal(24, RANK)
    keys = {"general.architecture": "llama", "general.type": "adapter", "adapter.type": "lora"}
    factors = [Tensor.of(f"blk.0.attn_k.weight.lora_{n}", t) for n, t in (("a", a), ("b", b))]
    joined = before[name].copy()
    joined[48:72] += b @ a
    merged = values_of(base, "--lora", write_gguf(tmp_path / "a.gguf", keys, factors))
    assert_merged(merged, before, {name: joined})
