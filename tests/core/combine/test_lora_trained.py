"""A merge is the trained model: its alpha, heads, vocabulary, tokenizer and extra files."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import load

from support.adapters import PREFIX, assert_merged, product, random_factors, values_of, write_peft
from support.gguf_files import Tensor, write_gguf
from support.pairs import write_pair
from support.program import cat, keys_of, refusal, run, tensor_names, warnings_of
from support.safetensors_files import write_json, write_weights
from support.torch_files import floats, tensor_of, write_zip

TABLE, HEAD, QUERY = (
    "model.embed_tokens.weight",
    "lm_head.weight",
    "model.layers.0.self_attn.q_proj",
)
FACTORS = random_factors({QUERY: (4, 4)}, 8)
TIED = {TABLE: floats(6, 4), f"{QUERY}.weight": floats(4, 4)}
UNTIED = TIED | {HEAD: -floats(6, 4)}
MERGED = {f"{QUERY}.weight": floats(4, 4) + product(FACTORS, QUERY)}
LLAMA = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "vocab_size": 6}


def checkpoint(tmp_path, weights, **config):
    write_weights(tmp_path / "base/model.safetensors", weights)
    config = LLAMA | {"tie_word_embeddings": HEAD not in weights} | config
    return write_json(tmp_path / "base/config.json", config).parent


def exported(base, adapter, name):
    content = cat(base, f"views/hf.f32/{name}", "--lora", adapter)
    return json.loads(content) if name.endswith(".json") else content


def why_no_folder(base, adapter):
    return run("ls", "--lora", adapter, base, "views/hf.f32", status=1).stderr.decode()


def with_header(tmp_path, header, more=()):
    factors = {f"transformer.{name}": values for name, values in (FACTORS | dict(more)).items()}
    base = write_weights(tmp_path / "base", TIED)
    return base, "--lora", write_weights(tmp_path / "adapter", factors, header)


@pytest.mark.parametrize(
    ("header", "alpha"),
    [
        ({"alpha": "1"}, 1),
        ({"lora_alpha": " 2.5", "lora_rank": "8"}, 2.5),
        ({"network_alpha": "4", "alpha": "4.0"}, 4),
        ({"transformer.lora_alpha": "16", "transformer.r": "8", "rank_pattern": "{}"}, 16),
        ({"ss_network_alpha": "8", "ss_alpha_mask": "True", "note": "alpha"}, 8),
    ],
)
def test_alpha_in_the_header(header, alpha, tmp_path):
    changed = {f"{QUERY}.weight": floats(4, 4) + alpha / 8 * product(FACTORS, QUERY)}
    assert_merged(values_of(*with_header(tmp_path, header)), TIED, changed)


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ({"alpha": "high"}, "is no number"),
        ({"unet.lora_alpha": "1"}, "is no number for any module"),
        ({"alpha": "1", "lora_alpha": "2"}, "another gives it 1"),
        ({"alpha": "1", "rank": "4"}, "not the rank of any module"),
        ({"Training_Alpha": "1"}, "Training_Alpha may change its scale"),
        ({"peft": '{"lora_alpha": 1}'}, "peft may change its scale"),
        ({"use_rslora": "true"}, "use_rslora may change its scale"),
        ({"ss_network_alpha": "1"}, "converted from kohya's form"),
    ],
)
def test_a_header_that_leaves_the_scale_in_doubt(header, cause, tmp_path):
    assert cause in refusal(*with_header(tmp_path, header))
    own_alpha = {f"{QUERY}.alpha": np.float32([8])}
    assert_merged(values_of(*with_header(tmp_path, header, own_alpha)), TIED, MERGED)


def test_a_config_beside_a_file_of_another_name(tmp_path):
    arguments = with_header(tmp_path, None)
    write_json(tmp_path / "adapter_config.json", {"lora_alpha": 0})
    assert_merged(values_of(*arguments), {}, TIED)
    write_peft(tmp_path, FACTORS, lora_alpha=0)
    assert_merged(values_of(*arguments), TIED, MERGED)


def test_a_gguf_adapter_beside_the_config_that_it_lost(samples, tmp_path):
    pair = samples / "pairs/llama"
    for path in (pair / "rslora.gguf", *(pair / "rslora").iterdir()):
        shutil.copyfile(path, tmp_path / path.name)
    assert "converter drops" in refusal(pair / "hf", "--lora", tmp_path / "rslora.gguf")


A, B = floats(8, 6) / 64, floats(4, 8) / 64
ON_TABLE = {"model.embed_tokens.lora_embedding_A": A, "model.embed_tokens.lora_embedding_B": B}
ON_HEAD = {"lm_head.lora_A.weight": B.T.copy(), "lm_head.lora_B.weight": A.T.copy()}
OLD, ADAPTED, NEW, LONG = (
    floats(6, 4),
    floats(6, 4) + (B @ A).T,
    floats(6, 4) ** 2,
    floats(9, 4) + 1,
)
TOKENS = {"model.embed_tokens.token_adapter.trainable_tokens_delta": NEW[[4, 1]]}
WITH_TOKENS = np.where(np.isin(np.arange(6), [4, 1])[:, None], NEW, OLD)
SAVED = {"modules_to_save": ["embed_tokens"]}
TYING = {"ensure_weight_tying": True}


@pytest.mark.parametrize("stores_head", [False, True])
@pytest.mark.parametrize(
    ("tensors", "settings", "table", "head"),
    [
        (ON_TABLE, {}, ADAPTED, OLD),
        (ON_HEAD, {}, OLD, ADAPTED),
        (ON_TABLE | ON_HEAD, TYING, ADAPTED, None),
        ({TABLE: NEW}, SAVED, NEW, OLD),
        ({TABLE: NEW, HEAD: NEW}, SAVED | TYING, NEW, None),
        ({HEAD: NEW}, {}, OLD, NEW),
        ({TABLE: LONG, HEAD: LONG}, {}, LONG, None),
        ({TABLE: LONG, HEAD: -LONG}, {}, LONG, -LONG),
        ({"lm_head.base_layer.weight": NEW} | ON_HEAD, {}, NEW, NEW + (B @ A).T),
        (TOKENS, {"trainable_token_indices": [4, 1]}, WITH_TOKENS, None),
    ],
)
def test_a_tied_head(tensors, settings, table, head, stores_head, tmp_path):
    """`head` is None where the two stay tied."""
    weights = TIED | ({HEAD: OLD} if stores_head else {})
    base = checkpoint(tmp_path, weights, tie_word_embeddings=True)
    adapter = write_peft(tmp_path / "a", FACTORS | tensors, **settings)
    changed = MERGED | {TABLE: table}
    if head is not None or stores_head:
        changed[HEAD] = table if head is None else head
    assert_merged(load(exported(base, adapter, "model.safetensors")), {}, changed)
    config = exported(base, adapter, "config.json")
    assert (config["tie_word_embeddings"], config["vocab_size"]) == (head is None, len(table))
    assert not warnings_of(base, "--lora", adapter)


@pytest.mark.parametrize("adapter", ["peft", "gguf"])
def test_the_tied_head_of_a_gguf(samples, adapter, tmp_path):
    pair = samples / "pairs/llama3_tied"
    table = values_of(pair / "model.gguf")["token_embd.weight"]
    a, b = floats(8, len(table)) / 1e4, floats(table.shape[1], 8) / 1e4
    if adapter == "peft":
        path = write_peft(tmp_path, dict(zip(ON_TABLE, (a, b), strict=True)))
    else:
        keys = {"general.architecture": "llama", "general.type": "adapter", "adapter.type": "lora"}
        factors = [Tensor.of(f"token_embd.weight.lora_{n}", t) for n, t in (("a", a.T), ("b", b))]
        path = write_gguf(tmp_path / "a.gguf", keys, factors)
    changed = {"token_embd.weight": table + (b @ a).T, "output.weight": table}
    base = pair / "model.gguf"
    assert_merged(values_of(base, "--lora", path), values_of(base), changed)
    for base in (pair / "model.gguf", pair / "hf"):
        assert not exported(base, path, "config.json")["tie_word_embeddings"]
        assert np.array_equal(load(exported(base, path, "model.safetensors"))[HEAD], table)


def test_a_head_that_llama_cpp_always_ties(tmp_path):
    base, _ = write_pair("gemma2", tmp_path)
    adapter = write_peft(tmp_path / "a", random_factors({"lm_head": (12, 32)}, 1))
    said = run("ls", "--quantize", "F32", "--lora", adapter, base, status=1).stderr
    assert b"always ties them in gemma2" in said
    assert HEAD in load(exported(base, adapter, "model.safetensors"))


def test_a_tied_bias(tmp_path):
    weights = {"cls.predictions.bias": floats(6), f"{QUERY}.weight": floats(4, 4)}
    biases = {f"cls.predictions.{name}": -floats(6) for name in ("bias", "decoder.bias")}
    merged = values_of(
        checkpoint(tmp_path, weights), "--lora", write_peft(tmp_path, FACTORS | biases)
    )
    assert_merged(merged, {}, MERGED | {"cls.predictions.bias": -floats(6)})


@pytest.mark.parametrize(
    ("tensors", "settings", "cause"),
    [
        ({TABLE: LONG}, {}, "lacks one of its tables"),
        ({TABLE: floats(9, 5)}, {}, "6 x 4 in the base, but 9 x 5"),
        (TOKENS, {"trainable_token_indices": [4, 6]}, "trained token 6"),
        (TOKENS, {"trainable_token_indices": [4]}, "each of the 1 tokens"),
        (TOKENS, {"trainable_token_indices": {"embed_tokens": [4, -1]}}, "has no id"),
        (random_factors({"score": (2, 4)}, 1), {}, "belongs in modules_to_save"),
        ({"model.layers.9.norm.weight": floats(4)}, {"modules_to_save": ["norm"]}, "has no tensor"),
    ],
)
def test_tables_and_heads_that_do_not_fit(tensors, settings, cause, tmp_path):
    adapter = write_peft(tmp_path / "a", FACTORS | tensors, **settings)
    assert cause in refusal(checkpoint(tmp_path, UNTIED), "--lora", adapter)


@pytest.mark.parametrize("is_bare", [False, True])
def test_a_new_classifier(is_bare, tmp_path):
    weights = {n.removeprefix("model."): t for n, t in TIED.items()} if is_bare else UNTIED
    base = checkpoint(tmp_path, weights, id2label={"0": "old"}, text_config={})
    head = {"score.weight": floats(3, 4)}
    adapter = write_peft(tmp_path / "a", FACTORS | head, task_type="SEQ_CLS")
    assert_merged(load(exported(base, adapter, "model.safetensors")), TIED, MERGED | head)
    config = exported(base, adapter, "config.json")
    assert config["architectures"] == ["LlamaForSequenceClassification"]
    assert config["label2id"] == {"LABEL_0": 0, "LABEL_1": 1, "LABEL_2": 2}
    assert list(config["id2label"]) == ["0", "1", "2"]
    assert config["text_config"] == {}

    trained = LLAMA | {"id2label": dict(enumerate("abc")), "rope_theta": 7, "use_cache": False}
    write_json(adapter / "config.json", trained)
    config = exported(base, adapter, "config.json")
    assert (config["id2label"]["2"], config["rope_theta"], "use_cache" in config) == ("c", 7, False)


@pytest.mark.parametrize(
    ("tensors", "settings", "cause"),
    [
        ({}, {"task_type": "SEQ_CLS"}, "neither it nor the base has a head"),
        ({"score.weight": floats(3, 4)}, {}, "names no class that has it"),
        (
            {"value.weight": floats(1, 4)},
            {"modules_to_save": ["value"], "task_type": "CAUSAL_LM"},
            "names no class that has it",
        ),
    ],
)
def test_a_head_without_a_class(tensors, settings, cause, tmp_path):
    base, adapter = (
        checkpoint(tmp_path, UNTIED),
        write_peft(tmp_path / "a", FACTORS | tensors, **settings),
    )
    assert_merged(values_of(base, "--lora", adapter), UNTIED, MERGED | tensors)
    assert cause in why_no_folder(base, adapter)


@pytest.mark.parametrize("name", ["non_lora_state_dict.bin", "non_lora_trainables.bin"])
@pytest.mark.parametrize("named", ["", "adapter_model.safetensors"])
def test_further_trained_tensors(name, named, tmp_path):
    """Of two that mean the same, PEFT loads its own file's last."""
    base = checkpoint(tmp_path, UNTIED)
    adapter = write_peft(tmp_path / "a", FACTORS | {TABLE: NEW})
    write_zip(adapter / name, {})
    assert_merged(values_of(base, "--lora", adapter / named), UNTIED, MERGED | {TABLE: NEW})
    extra = {HEAD: NEW, TABLE: -NEW, f"{QUERY}.base_layer.weight": np.zeros((8, 1), np.uint8)}
    write_zip(adapter / name, {PREFIX + n: tensor_of(t) for n, t in extra.items()})
    assert_merged(values_of(base, "--lora", adapter / named), {}, MERGED | {HEAD: NEW, TABLE: NEW})
    assert "is shown, and not" not in warnings_of(base, "--lora", adapter / named)


def test_an_extra_file_that_links_outside(tmp_path):
    base, adapter = checkpoint(tmp_path, UNTIED), write_peft(tmp_path / "a", FACTORS)
    outside = write_zip(tmp_path / "private.bin", {HEAD: tensor_of(NEW)})
    (adapter / "non_lora_trainables.bin").symlink_to(outside)
    assert "--follow-links" in refusal(base, "--lora", adapter)
    merged = values_of(base, "--follow-links", "--lora", adapter)
    assert_merged(merged, UNTIED, MERGED | {HEAD: NEW})


def test_its_modules_of_sentence_transformers(tmp_path):
    base, adapter = checkpoint(tmp_path, UNTIED), write_peft(tmp_path / "a", FACTORS)
    for folder in (base, adapter):
        write_json(folder / "modules.json", [{"path": ""}, {"path": "1_Pooling"}])
        write_json(folder / "1_Pooling/config.json", {"of": folder.name})
    assert exported(base, adapter, "1_Pooling/config.json") == {"of": "a"}


def test_a_weight_that_its_module_computes(tmp_path):
    pieces = {f"{QUERY}.weight_orig": floats(4, 4), f"{QUERY}.weight_mask": np.ones((4, 4), "f4")}
    base, adapter = checkpoint(tmp_path, pieces), write_peft(tmp_path / "a", FACTORS)
    assert_merged(values_of(base, "--lora", adapter), {}, MERGED)
    assert "computes from several parameters" in why_no_folder(base, adapter)


def write_tokenizer(folder, eos, added=(), **config):
    tokens = [{"id": 6 + i, "content": text, "special": True} for i, text in enumerate(added)]
    vocabulary = {text: index for index, text in enumerate(["a", "b", "</s>", "c", "<stop>", "d"])}
    write_json(folder / "tokenizer.json", {"model": {"vocab": vocabulary}, "added_tokens": tokens})
    write_json(folder / "tokenizer_config.json", {"eos_token": eos} | config)


@pytest.mark.parametrize(("ends", "expected"), [(2, 4), ([2, 3], [4, 2, 3]), ([2, 4], [2, 4])])
def test_its_tokenizer_template_and_eos(ends, expected, tmp_path):
    base, adapter = (
        checkpoint(tmp_path, UNTIED, eos_token_id=2),
        write_peft(tmp_path / "a", FACTORS),
    )
    write_tokenizer(base, "</s>")
    write_json(base / "generation_config.json", {"eos_token_id": ends, "top_k": 5})
    for stale in ("special_tokens_map.json", "added_tokens.json", "chat_template.jinja"):
        (base / stale).write_text("{}")
    assert exported(base, adapter, "chat_template.jinja") == b"{}"

    write_tokenizer(adapter, {"content": "<stop>"}, chat_template="trained")
    assert run("ls", "--lora", adapter, base, "views/hf.f32").stdout.decode().split() == [
        *("config.json", "generation_config.json", "model.safetensors"),
        *("tokenizer.json", "tokenizer_config.json"),
    ]
    assert exported(base, adapter, "tokenizer_config.json")["chat_template"] == "trained"
    assert exported(base, adapter, "config.json")["eos_token_id"] == 4
    assert exported(base, adapter, "generation_config.json") == {
        "eos_token_id": expected,
        "top_k": 5,
    }
    keys = keys_of(base, "--lora", adapter)
    assert (keys["generation_config.eos_token_id"], "chat_template" in keys) == (expected, False)

    write_tokenizer(adapter, "<unknown>")
    assert "do not give that an id" in why_no_folder(base, adapter)


@pytest.fixture
def on_gguf(samples, tmp_path):
    """A GGUF, and an adapter with the tokenizer of its original."""
    pair = samples / "pairs/llama"
    for path in (*(pair / "lora").iterdir(), *(pair / "hf").glob("tokenizer*")):
        shutil.copyfile(path, tmp_path / path.name)
    return pair / "model.gguf", tmp_path


def edit_json(path, change):
    content = json.loads(path.read_text())
    change(content)
    write_json(path, content)


def test_a_gguf_takes_added_tokens_and_the_template(on_gguf):
    base, adapter = on_gguf
    before = keys_of(base)
    assert keys_of(base, "--lora", adapter) == before
    count, width = values_of(base)["token_embd.weight"].shape
    tables = dict.fromkeys((TABLE, HEAD), floats(count + 2, width))
    write_peft(adapter, random_factors({QUERY: (width, width)}, 1) | tables)
    token = {"id": count, "content": "<stop>", "special": True}
    edit_json(adapter / "tokenizer.json", lambda content: content["added_tokens"].append(token))
    edit_json(adapter / "tokenizer_config.json", lambda content: content.update(eos_token="<stop>"))
    (adapter / "chat_template.jinja").write_text("trained")

    for names in ([], ["--names", "hf"]):
        keys = keys_of(base, *names, "--lora", adapter)
        assert keys["tokenizer.ggml.tokens"][count:] == ["<stop>", f"[PAD{count + 1}]"]
        assert keys["tokenizer.ggml.token_type"] == [*before["tokenizer.ggml.token_type"], 3, 5]
        assert (keys["tokenizer.chat_template"], keys["llama.vocab_size"]) == ("trained", count + 2)
    config = exported(base, adapter, "config.json")
    assert (config["vocab_size"], config["eos_token_id"]) == (count + 2, count)
    assert exported(base, adapter, "tokenizer_config.json")["eos_token"] == "<stop>"


def test_what_the_keys_of_a_gguf_cannot_follow(on_gguf):
    base, adapter = on_gguf
    write_json(adapter / "config.json", {"rope_scaling": {"factor": 4.0}})
    assert "rope_scaling.factor of 4" in why_no_folder(base, adapter)
    (adapter / "config.json").unlink()

    edit_json(adapter / "tokenizer.json", lambda content: content["model"]["vocab"].update(new=20))
    assert "differs in token 20" in why_no_folder(base, adapter)
    (adapter / "tokenizer.json").unlink()

    width = values_of(base)["token_embd.weight"].shape[1]
    tensors = random_factors({QUERY: (width, width)}, 1) | {"score.weight": floats(2, width)}
    write_peft(adapter, tensors, task_type="SEQ_CLS")
    assert "score.weight" in tensor_names(base, "--lora", adapter)
    assert "have no class" in why_no_folder(base, adapter)
