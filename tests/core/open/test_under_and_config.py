"""--under and --config, which take a model out of a training checkpoint."""

import json

import numpy as np
import pytest
from safetensors.numpy import load, load_file

from support.hf_files import tiny_llama
from support.onnx_files import small_model, write_onnx
from support.program import cat, keys_of, refusal, run, tensor_names, warnings_of
from support.quantized import load as load_case
from support.quantized import without_f32
from support.safetensors_files import write_json, write_shards, write_weights
from support.torch_files import Call, floats, tensor_of, write_zip

CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 4,
    "intermediate_size": 6,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "num_hidden_layers": 2,
    "vocab_size": 8,
    "tie_word_embeddings": False,
}
WEIGHTS = {
    "model.embed_tokens.weight": floats(8, 4),
    **{f"model.layers.{n}.self_attn.k_proj.weight": floats(2, 4) + n for n in range(2)},
    **{f"model.layers.{n}.mlp.up_proj.weight": floats(6, 4) + n for n in range(2)},
    "lm_head.weight": -floats(8, 4),
}
UNDER = ("--under", "state_dict.model.")


def prefixed(prefix, weights):
    return {prefix + name: values for name, values in weights.items()}


def write_lightning(path, weights=WEIGHTS, **more):
    state = {name: tensor_of(values) for name, values in prefixed("model.", weights).items()}
    optimizer = [{"state": {0: {"exp_avg": tensor_of(floats(3))}}}]
    return write_zip(path, {"state_dict": state, "optimizer_states": optimizer, "epoch": 7, **more})


def write_base(folder, **changes):
    write_json(folder / "config.json", CONFIG | changes)
    write_json(folder / "tokenizer.json", {"of": folder.name})
    write_json(folder / "generation_config.json", {"eos_token_id": 3})
    return folder


@pytest.fixture
def ckpt(tmp_path):
    return write_lightning(tmp_path / "last.ckpt")


@pytest.fixture
def base(tmp_path):
    return write_base(tmp_path / "base")


def why_absent(model, *flags):
    """Returns "" if views/hf.* exist."""
    return run("info", *flags, model).stdout.decode().partition("hf.bf16 are absent: ")[2]


def exported(model, *flags):
    return run("ls", *flags, model, "views/hf.f32").stdout.decode().split()


def test_a_lightning_checkpoint_becomes_a_folder(ckpt, base, tmp_path):
    write_weights(base / "model.safetensors", WEIGHTS)
    write_weights(base / "other.safetensors", WEIGHTS)
    write_weights(base / "2_Dense/model.safetensors", WEIGHTS)
    write_json(base / "1_Pooling/config.json", {})
    run("cp", *UNDER, "--config", base, ckpt, "views/hf.f32", tmp_path / "out")
    files = {str(path.relative_to(tmp_path / "out")) for path in (tmp_path / "out").rglob("*.*")}
    assert files == {
        "config.json",
        "generation_config.json",
        "model.safetensors",
        "tokenizer.json",
        "1_Pooling/config.json",
    }
    np.testing.assert_equal(load_file(tmp_path / "out/model.safetensors"), WEIGHTS)
    keys = keys_of(ckpt, *UNDER, "--config", base)
    assert (keys["epoch"], keys["config.vocab_size"]) == (7, 8)
    assert keys["generation_config.eos_token_id"] == 3
    info = run("info", *UNDER, "--config", base, ckpt).stdout.decode()
    assert "llama" in info
    assert "have no 2_Dense/model.safetensors: --config takes no weights" in info
    assert "assume" not in info


def test_the_options_of_a_mount(ckpt, base, mount):
    root = mount(ckpt, f"under=state_dict.model,config={base}")
    np.testing.assert_equal(load_file(root / "views/hf.f32/model.safetensors"), WEIGHTS)


@pytest.mark.parametrize(
    ("prefix", "names"),
    [("model", ["w"]), ("model.", ["w"]), ("model_", ["ema.w"]), ("unet/", ["w"])],
)
def test_the_dot_may_be_left_out(tmp_path, prefix, names):
    weights = dict.fromkeys(["model", "model.w", "model_ema.w", "unet/w"], floats(1))
    model = write_weights(tmp_path / "m.safetensors", weights)
    assert tensor_names(model, "--under", prefix) == names


@pytest.mark.parametrize(
    ("prefix", "hint"),
    [
        ("net", "optimizer_states., state_dict."),
        ("state_dict.net.", "state_dict.model."),
        ("model.", "state_dict.model."),
        ("state_dict.model.lm_head.weight", None),
    ],
)
def test_a_missing_prefix_is_refused_with_those_that_exist(ckpt, prefix, hint):
    ending = f"; try {hint}" if hint else ""
    assert refusal(ckpt, "--under", prefix).endswith(f"starts with {prefix}{ending}")


@pytest.mark.parametrize("flag", ["--under", "--config"])
def test_each_is_given_once(ckpt, flag):
    assert b"only once" in run("ls", flag, "a", flag, "b", ckpt, status=2).stderr


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"vocab_size": 9}, "has 8 rows, and the config's vocab_size asks for 9"),
        ({"hidden_size": 8}, "has 4 columns, and the config's hidden_size asks for 8"),
        ({"intermediate_size": 5}, "up_proj.weight has 6 rows"),
        ({"num_key_value_heads": 2}, "k_proj.weight has 2 rows"),
        ({"num_hidden_layers": 1}, "of 2 layers, and the config's num_hidden_layers is 1"),
        ({"num_hidden_layers": 4}, "of 2 layers"),
        ({"num_hidden_layers": 3, "model_type": "new"}, "of 2 layers"),
        ({"text_config": CONFIG, "vision_config": {}}, "for text alone"),
        ({"quantization_config": {"quant_method": "bitnet"}}, "a quantization that is not applied"),
    ],
)
def test_a_config_that_does_not_fit(ckpt, tmp_path, changes, reason):
    flags = (*UNDER, "--config", write_base(tmp_path / "base", **changes))
    assert reason in why_absent(ckpt, *flags)
    assert cat(ckpt, "tensors/lm_head.weight/f32", *flags) == WEIGHTS["lm_head.weight"].tobytes()


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ((), "a prefix that ends with state_dict.model."),
        (("--under", "state_dict"), "a prefix that ends with model."),
        (("--under", "state_dict.model.model"), "there is no lm_head.weight"),
        (("--under", "optimizer_states"), "no tensor has the name of the embeddings"),
    ],
)
def test_the_wrong_prefix(ckpt, base, flags, reason):
    assert reason in why_absent(ckpt, *flags, "--config", base)


def test_names_that_cannot_be_judged_are_assumed(tmp_path):
    model = write_lightning(tmp_path / "last.ckpt", {"conv.weight": floats(2, 2)})
    config = write_json(tmp_path / "resnet-18.json", {"model_type": "resnet"})
    write_json(tmp_path / "tokenizer.json", {})
    assert b"assume: the tensors are those" in run("info", *UNDER, "--config", config, model).stdout
    assert exported(model, *UNDER, "--config", config) == ["config.json", "model.safetensors"]


@pytest.mark.parametrize("is_tied", [True, False])
def test_a_head_that_was_trained_apart_is_untied(tmp_path, is_tied):
    head = {"lm_head.weight": WEIGHTS["model.embed_tokens.weight"]} if is_tied else {}
    model = write_lightning(tmp_path / "last.ckpt", WEIGHTS | head)
    flags = (*UNDER, "--config", write_base(tmp_path / "base", tie_word_embeddings=True))
    config = json.loads(cat(model, "views/hf.f32/config.json", *flags))
    assert config["tie_word_embeddings"] is is_tied


@pytest.mark.parametrize(
    "trouble",
    [
        {"lost": Call("torch._utils._rebuild_sparse_tensor")},
        {"codes.qweight": tensor_of(np.ones((2, 2), "i4"))},
        {"table.weight": tensor_of(np.ones((2, 2), "i4"))},
        {"empty.weight": tensor_of(floats(0))},
    ],
)
def test_only_the_trouble_under_the_prefix_counts(tmp_path, base, trouble):
    model = write_lightning(tmp_path / "last.ckpt", teacher=trouble)
    assert not why_absent(model, *UNDER, "--config", base)
    assert b"incomplete" not in cat(model, "summary.txt", *UNDER)
    state = {name: tensor_of(values) for name, values in WEIGHTS.items()}
    both = write_zip(tmp_path / "both.ckpt", {"teacher": trouble, "student": state | trouble})
    assert why_absent(both, "--under", "student", "--config", base)


def test_a_tensor_that_the_index_lacks_counts_only_under_the_prefix(tmp_path):
    folder = write_base(tmp_path / "run")
    shards = write_shards(folder, [prefixed("a.", WEIGHTS), prefixed("b.", WEIGHTS)])
    rest = {name: values for name, values in WEIGHTS.items() if "up_proj" not in name}
    write_weights(shards[1], prefixed("b.", rest))
    assert not why_absent(folder, "--under", "a")
    assert "the index lists are missing" in why_absent(folder, "--under", "b")


def test_a_quantized_weight_keeps_its_pieces_and_its_own_settings(tmp_path):
    module = load_case("gptq-4-v2")
    model = module.write(tmp_path / "model", module.tensors("net.a") | module.tensors("other.a"))
    other = write_json(tmp_path / "other.json", {"model_type": "new"})
    flags = ("--under", "net", "--config", other)
    assert set(tensor_names(model, *flags)) == {module.name, *module.tensors()}
    weights = load(cat(model, "views/hf.f32/model.safetensors", *flags))
    np.testing.assert_equal(weights, {module.name: module.values})
    assert "starts with net.a.q" in refusal(model, "--under", "net.a.q")


def test_the_settings_of_another_quantization_are_not_guessed_at(tmp_path):
    module = load_case("fp8-tensor")
    lone = write_weights(tmp_path / "lone.safetensors", module.tensors())
    other = module.write(tmp_path / "other")
    write_json(other / "config.json", {"quantization_config": {"quant_method": "fp8"}})
    assert module.name not in without_f32(lone)
    assert module.name in without_f32(lone, "--config", other)
    assert "a quantization that is not applied" in why_absent(lone, "--config", other)
    assert not why_absent(other, "--config", other)


def test_a_quantizers_own_file_counts_too(ckpt, base):
    write_json(base / "hf_quant_config.json", {})
    assert "hf_quant_config.json of --config asks" in why_absent(ckpt, *UNDER, "--config", base)


def test_the_layout_of_mlx_is_not_forgotten(tmp_path):
    model = write_base(tmp_path / "mlx", model_type="new", quantization={"group_size": 64})
    write_weights(model / "model.safetensors", load_case("mlx-4").tensors())
    other = write_base(tmp_path / "base", model_type="new")
    assert why_absent(model, "--config", other)


def test_a_component_of_a_pipeline_is_like_its_folder(tmp_path):
    write_json(tmp_path / "model_index.json", {"unet": ["a", "b"], "vae": ["a", "b"], "n": 1})
    write_json(tmp_path / "unet/config.json", {"_class_name": "UNet2DModel"})
    write_weights(tmp_path / "unet/model.safetensors", {"w": floats(2)})
    write_json(tmp_path / "vae/config.json", {"quantization_config": {"quant_method": "new"}})
    write_weights(tmp_path / "vae/model.safetensors", {"w": floats(3)})
    for path in ("metadata.json", "views/hf.f32/config.json", "views/hf.f32/model.safetensors"):
        assert cat(tmp_path, path, "--under", "unet.") == cat(tmp_path / "unet", path)
    assert b"UNet2DModel" in cat(tmp_path, "summary.txt", "--under", "unet.")
    assert "not applied" in why_absent(tmp_path, "--under", "vae")
    assert "choose a component" in refusal(tmp_path, "--config", tmp_path / "unet")


def test_two_tokenizers_are_never_mixed(tmp_path, base):
    model = write_base(tmp_path / "tuned")
    write_weights(model / "model.safetensors", WEIGHTS)
    for name in ("added_tokens.json", "tokenizer_config.json", "preprocessor_config.json"):
        write_json(model / name, {"of": "tuned"})
    write_json(base / "adapter_config.json", {"r": 1})
    assert exported(model, "--config", base) == [
        "config.json",
        "generation_config.json",
        "model.safetensors",
        "preprocessor_config.json",
        "tokenizer.json",
    ]
    assert b"base" in cat(model, "views/hf.f32/tokenizer.json", "--config", base)
    assert {"tokenizer_config.of", "adapter_config.r"}.isdisjoint(keys_of(model, "--config", base))
    (base / "tokenizer.json").unlink()
    assert exported(model, "--config", base) == exported(model)


@pytest.mark.parametrize("name", ["", "config.json", "model.safetensors"])
def test_other_is_a_folder_or_a_file_in_it(ckpt, base, name):
    assert "tokenizer.json" in exported(ckpt, *UNDER, "--config", base / name)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("missing", "No such file"),
        ("", "there is no config.json"),
        ("base/tokenizer.json", "no model's config"),
        ("notes", "not a model"),
        ("broken", "broken/config.json"),
    ],
)
def test_other_has_no_config(ckpt, base, tmp_path, name, cause):
    (tmp_path / "notes").write_text("some words, and no model")
    write_base(tmp_path / "broken").joinpath("config.json").write_text("{")
    assert cause in refusal(ckpt, "--config", tmp_path / name)


@pytest.mark.parametrize("address", ["hf://org/base", "{}/org/base", "{}/org/base/config.json"])
def test_no_weights_are_fetched(ckpt, tmp_path, web, hub, address):
    write_weights(write_base(tmp_path / "org/base") / "model.safetensors", WEIGHTS)
    write_weights(tmp_path / "org/base/head.safetensors", WEIGHTS)
    run("cp", *UNDER, "--config", address.format(web.url), ckpt, "views/hf.f32", tmp_path / "out")
    assert json.loads((tmp_path / "out/tokenizer.json").read_text()) == {"of": "base"}
    assert not [each.path for each in web.log + hub.log if "safetensors" in each.path]


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json"])
def test_links_may_not_lead_out_of_other(ckpt, base, tmp_path, name):
    elsewhere = write_base(tmp_path / "elsewhere")
    (base / name).unlink()
    (base / name).symlink_to(elsewhere / name)
    flags = (*UNDER, "--config", base)
    for _ in range(2):
        assert "a link leads out" in (refusal if "config" in name else warnings_of)(ckpt, *flags)
        (base / "model.safetensors").unlink(missing_ok=True)
        (base / "model.safetensors").symlink_to(elsewhere / "generation_config.json")
    assert "tokenizer.json" in exported(ckpt, *flags, "--follow-links")
    write_weights(elsewhere / "model.safetensors", WEIGHTS)
    (base / "model.safetensors").unlink()
    (base / "model.safetensors").symlink_to(elsewhere / "model.safetensors")
    assert "tokenizer.json" in exported(ckpt, *flags)


def test_cp_does_not_replace_other(ckpt, base):
    result = run("cp", "--force", *UNDER, "--config", base, ckpt, "views/hf.f32", base, status=1)
    assert b"holds a file of the model" in result.stderr


def test_a_gguf_gives_what_its_own_folder_has(samples, tmp_path):
    gguf = samples / "pairs/llama/model.gguf"
    weights = load(cat(gguf, "views/hf.f32/model.safetensors"))
    model = write_lightning(tmp_path / "last.ckpt", weights)
    flags = (*UNDER, "--config", gguf)
    assert exported(model, *flags) == exported(gguf)
    for name in exported(gguf):
        ours, theirs = cat(model, f"views/hf.f32/{name}", *flags), cat(gguf, f"views/hf.f32/{name}")
        assert json.loads(ours) == json.loads(theirs) if ".json" in name else ours == theirs


def test_a_gguf_keeps_its_config_and_a_part_is_no_model(tmp_path, base):
    gguf = tiny_llama(tmp_path / "model.gguf")
    assert "a GGUF holds its own" in refusal(gguf, "--config", base)
    assert "attn_q.weight" in tensor_names(gguf, "--under", "blk.0")
    assert b"gguf" not in run("ls", "--under", "blk.0", gguf, "views").stdout


def test_onnx_is_renamed_first(tmp_path, base):
    model = write_onnx(tmp_path / "model.onnx", small_model())
    name = next(name for name in tensor_names(model, "--names", "hf") if "." in name)
    prefix, _, rest = name.partition(".")
    assert rest in tensor_names(model, "--names", "hf", "--under", prefix)
    assert "add --names hf" in refusal(model, "--config", base)


def test_minus_takes_the_prefix_of_another_step_but_not_of_the_base(tmp_path):
    def step(name, shift):
        shifted = {name: values + shift for name, values in WEIGHTS.items()}
        return write_weights(tmp_path / name, prefixed("model.", shifted) | prefixed("a.", WEIGHTS))

    plain = write_weights(tmp_path / "plain.safetensors", WEIGHTS)
    for other, change in ((step("1.safetensors", 1), 2), (plain, 3)):
        flags = ("--under", "model", "--minus", other)
        values = cat(step("3.safetensors", 3), "tensors/lm_head.weight/f32", *flags)
        assert set(np.frombuffer(values, "f4")) == {change}


def test_diff_changes_b(ckpt, base):
    write_weights(base / "model.safetensors", WEIGHTS)
    run("diff", "--tolerance", "0", *UNDER, "--config", base, base, ckpt)
