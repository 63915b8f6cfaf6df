"""In transformers, views/hf.* give the outputs and token ids of the original."""

import functools
import json
import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import torch
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, AutoTokenizer, Mxfp4Config

from real.converted import CONVERTER, REPOSITORIES, converted, original, quantized
from real.libllama import Llama
from support.gguf_files import Value
from support.hf_files import tiny_llama
from support.program import ROOT, cat

PAIRS = Path(os.environ.get("WEIGHTFS_SAMPLES", "/nonexistent")) / "pairs"
GGUFS = sorted(str(path.relative_to(PAIRS)) for path in PAIRS.glob("*/model*.gguf"))
WRONG_KEYS = "qwen3_5_text/model-older.gguf"  # its converter wrote a wrong rope.dimension_count
VOCABULARIES = [
    "bert-bge", "command-r", "deepseek-coder", "deepseek-llm", "falcon", "gemma-4", "gpt-2",
    "llama-bpe", "llama-spm", "mpt", "phi-3", "qwen2", "qwen35", "refact", "starcoder",
]  # fmt: skip

NO_NFC = {"tokenizer.ggml.normalizer.nfc": False}

PIECES = [
    "the", "The", "model", "weightfs", "I'm", "THEY'RE", "camelCase", "7", "2024", "1234567",
    "3.14", "½", " ", " ", " ", "  ", "     ", "\t", "\n", "\n\n", "\r\n", ".", "?!", "(", "--",
    "/", "$", "café", "cafe\u0301", "Übung", "naïve", "привет", "你好世界", "こんにちは", "한국어",
    "🙂", "👩\u200d🚀", "\u00a0",
]  # fmt: skip


def texts(extra=()):
    choose = random.Random(12)
    mixed = (
        "".join(choose.choices([*PIECES, *extra], k=choose.randint(2, 12))) for _ in range(400)
    )
    return ["", *PIECES, *mixed]


def assert_same_tokens(folder, reference_folder):
    reference = Tokenizer.from_file(str(reference_folder / "tokenizer.json"))
    reference.no_padding()
    reference.no_truncation()
    plain = Tokenizer.from_file(str(folder / "tokenizer.json"))
    plain.no_padding()
    ours = AutoTokenizer.from_pretrained(folder)
    rows = AutoConfig.from_pretrained(folder).vocab_size
    added = reference.get_added_tokens_decoder()
    for text in texts(token.content for number, token in added.items() if number < rows):
        ids = reference.encode(text).ids
        assert plain.encode(text).ids == ids, text
        assert ours(text).input_ids == ids, text
        assert plain.decode(ids, False) == reference.decode(ids, False), text
    pair = reference.encode("one text", "and another")
    assert plain.encode("one text", "and another").ids == pair.ids

    theirs = AutoTokenizer.from_pretrained(reference_folder)
    assert ours.chat_template == theirs.chat_template
    if theirs.cls_token:
        assert ours("one text", "and another").token_type_ids == pair.type_ids
        assert (ours.cls_token, ours.sep_token) == (theirs.cls_token, theirs.sep_token)
        assert (ours.pad_token, ours.mask_token) == (theirs.pad_token, theirs.mask_token)
    else:
        assert (ours.bos_token, ours.eos_token) == (theirs.bos_token, theirs.eos_token)


def load(folder, **options):
    """Insists that the folder has every weight, but for the pooler that a GGUF lacks."""
    config = AutoConfig.from_pretrained(folder, gguf_file=options.get("gguf_file"))
    kind = AutoModel if config.model_type == "bert" else AutoModelForCausalLM
    model, report = kind.from_pretrained(folder, output_loading_info=True, **options)
    assert not [name for name in report["missing_keys"] if not name.startswith("pooler.")]
    return model


def outputs(model):
    ids = torch.randint(5, 380, (1, 40), generator=torch.Generator().manual_seed(1))
    with torch.no_grad():
        return model(ids)[0]


def assert_same_outputs(model, reference):
    ours, theirs = outputs(model), outputs(reference)
    assert (ours - theirs).abs().max() <= 1e-5 * theirs.abs().max()


def load_original(folder):
    if folder.name == "hf" and folder.parent.name == "gpt_oss_mxfp4":
        return load(folder, dtype=torch.float32, quantization_config=Mxfp4Config(dequantize=True))
    return load(folder, dtype=torch.float32)


def test_there_are_pairs(samples):
    assert len(GGUFS) > 20


@pytest.mark.parametrize("name", [name for name in GGUFS if name != WRONG_KEYS])
def test_a_pair_gives_its_original(mount, name):
    folder, reference = mount(PAIRS / name) / "views/hf.f32", (PAIRS / name).parent / "hf"
    assert_same_tokens(folder, reference)
    assert_same_outputs(load(folder), load_original(reference).float())


@pytest.mark.parametrize("name", REPOSITORIES)
def test_a_converted_model_gives_its_original(mount, name):
    folder = mount(converted(name)) / "views/hf.f32"
    assert_same_tokens(folder, original(name))
    assert_same_outputs(load(folder), load_original(original(name)))


def test_a_quantized_model_gives_the_logits_of_gguf_file(mount):
    path = quantized("smollm2", "Q4_K_M")
    reference = load(path.parent, gguf_file=path.name, dtype=torch.float32)
    assert_same_outputs(load(mount(path) / "views/hf.f32"), reference)


def test_a_copy_of_the_bf16_folder_chats_like_the_original(mount, tmp_path):
    def reply(folder):
        tokenizer, model = AutoTokenizer.from_pretrained(folder), load(folder)
        assert model.dtype == torch.bfloat16
        chat = [{"role": "user", "content": "What is the capital of France?"}]
        inputs = tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, return_tensors="pt"
        )
        return tokenizer.decode(model.generate(**inputs, max_new_tokens=10, do_sample=False)[0])

    folder = mount(converted("smollm2")) / "views/hf.bf16"
    ours = reply(shutil.copytree(folder, tmp_path / "plain"))
    assert "Paris" in ours
    assert ours == reply(original("smollm2"))


@pytest.mark.parametrize("name", ["gpt_oss_mxfp4", "gemma", "bert"])
def test_a_checkpoint_gives_itself(mount, samples, name):
    reference = samples / "pairs" / name / "hf"
    folder = mount(reference) / "views/hf.f32"
    assert_same_tokens(folder, reference)
    assert_same_outputs(load(folder), load_original(reference).float())


@pytest.mark.parametrize("source", [original, converted])
def test_sentence_transformers_gives_the_embeddings_of_the_original(mount, source):
    """GGUF records the pooling, but not that the original then normalizes."""
    sentences = ["A folder of weights.", "Two sentences, of other lengths, need padding."]
    theirs = SentenceTransformer(str(original("minilm"))).encode(sentences)
    ours = SentenceTransformer(str(mount(source("minilm")) / "views/hf.f32"))
    embeddings = ours.encode(sentences, normalize_embeddings=source is converted)
    assert abs(embeddings - theirs).max() <= 1e-6


@functools.cache
def tokenizer_keys(name):
    metadata = json.loads(cat(CONVERTER / f"models/ggml-vocab-{name}.gguf", "metadata.json"))
    keys = {key: value for key, value in metadata.items() if key.startswith("tokenizer.")}
    for key, kind in {"tokenizer.ggml.scores": "f32", "tokenizer.ggml.token_type": "i32"}.items():
        if key in keys:
            keys[key] = Value(kind, keys[key])
    return keys


def rebuilt(model):
    return Tokenizer.from_str(cat(model, "views/hf.f32/tokenizer.json").decode())


def tokenized(llama_bin, model, text):
    command = [
        llama_bin / "llama-tokenize",
        "-m",
        model,
        "--stdin",
        "--ids",
        "--no-bos",
        "--no-escape",
    ]
    result = subprocess.run(command, input=text.encode(), capture_output=True, check=False)
    if b"unknown pre-tokenizer" in result.stderr:
        pytest.skip("the name is newer than this llama.cpp")
    return json.loads(result.stdout.splitlines()[-1])


def pre_tokenizer_names():
    table = (ROOT / "core/convert/tokenizer/pre_tokenizers.c").read_text().partition("rows[] =")[2]
    names = " ".join(re.findall(r'"([a-z][-\w. ]* )"', table)).split()
    # For these, llama.cpp groups digits otherwise than the regexes that it quotes.
    others = {"deepseek-llm", "tiny_aya", "cohere2moe", "afmoe"}
    others.add("pixtral")  # later versions of llama.cpp take it for tekken, as it is
    over_characters = {"gemma4", "granite-embed-multi-311m", "sarvam-moe", "domyn-small"}
    return [name for name in names if name not in others | over_characters]


# llama.cpp's regexes for these know neither marks nor the cases of letters beyond ASCII.
BY_CASE = {"tekken", "gpt-4o", "llama4", "minimax-m2", "kanana2", "talkie", "youtu", "kimi-k2"}


@pytest.mark.parametrize("name", pre_tokenizer_names())
def test_a_pre_tokenizer_cuts_as_llama_cpp_does(tmp_path, llama_bin, name):
    """Any vocabulary shows where words are cut. This one has long numbers, and many scripts."""
    keys = tokenizer_keys("llama-bpe") | {"tokenizer.ggml.pre": name} | NO_NFC
    model = tiny_llama(tmp_path / "m.gguf", keys)
    text = "".join(texts())
    if name in BY_CASE:
        text = text.encode("ascii", "ignore").decode()
    ids = rebuilt(model).encode(text, add_special_tokens=False).ids
    assert ids == tokenized(llama_bin, model, text)


@pytest.mark.parametrize("name", VOCABULARIES)
def test_a_published_vocabulary_gives_the_ids_that_llama_cpp_recorded(tmp_path, name):
    """The recorded ids come from each model's own tokenizer."""
    path = CONVERTER / f"models/ggml-vocab-{name}.gguf"
    # Those of qwen35 lack the NFC that transformers gives that tokenizer.
    keys = tokenizer_keys(name) | (NO_NFC if name == "qwen35" else {})
    tokenizer = rebuilt(tiny_llama(tmp_path / "m.gguf", keys))
    separator = "\n__ggml_vocab_test__\n"
    inputs = Path(f"{path}.inp").read_bytes().decode().removesuffix(separator).split(separator)
    lines = Path(f"{path}.out").read_text().splitlines()
    assert len(inputs) > 40
    for text, line in zip(inputs, lines, strict=True):
        ids = tokenizer.encode(text, add_special_tokens=False).ids
        assert ids == [int(word) for word in line.split()], text


@pytest.mark.parametrize("name", VOCABULARIES)
def test_a_turn_ends_at_the_tokens_of_llama_cpp(tmp_path, llama_bin, name):
    keys = tokenizer_keys(name)
    model = tiny_llama(tmp_path / "m.gguf", keys, rows=len(keys["tokenizer.ggml.tokens"]))
    ends = json.loads(cat(model, "views/hf.f32/generation_config.json"))["eos_token_id"]
    assert sorted(ends) == Llama(llama_bin).ends_of_turn(model)


@pytest.mark.parametrize("name", ["gemma4", "sarvam-moe"])
def test_a_bpe_over_characters_cuts_as_llama_cpp_does(tmp_path, llama_bin, name):
    keys = tokenizer_keys("gemma-4") | {"tokenizer.ggml.model": "gpt2", "tokenizer.ggml.pre": name}
    model, text = tiny_llama(tmp_path / "m.gguf", keys), "".join(texts())
    assert rebuilt(model).encode(text, add_special_tokens=False).ids == tokenized(
        llama_bin, model, text
    )
