"""With the GGUF of a checkpoint, llama-tokenize gives the ids of the checkpoint's own tokenizer."""

import json
import random
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import sentencepiece
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers
from transformers import AutoTokenizer

from real.conftest import MODELS
from real.converted import CONVERTER
from real.test_transformers import VOCABULARIES, texts
from support.gguf_files import Value
from support.hf_files import tiny_llama
from support.pairs import write_pair
from support.program import ROOT, cat, keys_of
from support.tokenizer_files import BYTES, GPT4_SPLIT, MARK, splitting, write_checkpoint

MANUAL = (ROOT / "docs/architecture.md").read_text()
JSON, CONFIG = "tokenizer.json", "tokenizer_config.json"


def varied_text(tokenizer, more):
    """Prose, code and mixed scripts, without what the manual lists as llama.cpp's differences."""
    text = "a".join([MANUAL, Path(__file__).read_text(), "|".join(texts()), *more, ""])
    if isinstance(tokenizer.model, models.WordPiece):
        text = " ".join(word for word in text.replace("한국어", "").split(" ") if len(word) < 100)
    return normalizers.NFC().normalize_str(text)


def convert(folder, files, tokenizer):
    rows = max(tokenizer.get_vocab().values()) + 9
    path = folder.with_suffix(".gguf")
    path.write_bytes(cat(write_checkpoint(folder, files, rows), "views/gguf/F32.gguf"))
    return path


def tokenized(llama_bin, path, text):
    command = [llama_bin / "llama-tokenize", "-m", path, "--stdin", "--ids", "--no-escape"]
    result = subprocess.run(command, input=text.encode(), capture_output=True, check=True)
    return json.loads(result.stdout.splitlines()[-1])


def assert_same_ids(llama_bin, path, tokenizer, more=()):
    tokenizer.no_padding()
    tokenizer.no_truncation()
    text = varied_text(tokenizer, more)
    ours, theirs = tokenized(llama_bin, path, text), tokenizer.encode(text)
    # llama-tokenize asks for the tokens around a text only if there is one before it.
    if theirs.special_tokens_mask[-1] and not theirs.special_tokens_mask[0]:
        keys = keys_of(path)
        assert keys.get("tokenizer.ggml.add_eos_token", keys["tokenizer.ggml.model"] == "t5")
        ours.append(keys["tokenizer.ggml.eos_token_id"])
    assert ours == theirs.ids


def published(repository):
    patterns = [JSON, CONFIG, "config.json", "special_tokens_map.json", "*.model", "vocab.*"]
    patterns.append("merges.txt")
    return Path(snapshot_download(repository, allow_patterns=patterns, cache_dir=MODELS / "hub"))


@pytest.mark.parametrize(
    ("repository", "names"),
    [
        ("HuggingFaceTB/SmolLM2-135M-Instruct", [JSON]),
        ("openai-community/gpt2", [JSON]),
        ("openai-community/gpt2", ["vocab.json", "merges.txt"]),
        ("FacebookAI/roberta-base", [JSON]),
        ("sentence-transformers/all-MiniLM-L6-v2", [JSON]),
        ("sentence-transformers/all-MiniLM-L6-v2", ["vocab.txt"]),
        ("FacebookAI/xlm-roberta-base", [JSON]),
        ("google-t5/t5-small", [JSON]),
        ("google-t5/t5-small", ["spiece.model"]),
        ("google/flan-t5-small", [JSON]),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_a_published_tokenizer_gives_the_ids_of_transformers(
    tmp_path, llama_bin, repository, names
):
    folder = published(repository)
    reference = AutoTokenizer.from_pretrained(folder)
    config = {"tokenizer_class": type(reference).__name__}
    files = {name: (folder / name).read_bytes() for name in names}
    files[CONFIG] = json.loads((folder / CONFIG).read_text()) | config
    tokenizer = reference.backend_tokenizer
    if names == [JSON]:
        tokenizer = Tokenizer.from_file(str(folder / JSON))
    specials = [token for token in reference.all_special_tokens if token != reference.mask_token]
    more = [f"a{token} b" for token in specials[-1:] if names == [JSON]]
    if reference.chat_template:
        chat = [{"role": "user", "content": "What is 12 + 345?"}]
        more.append(reference.apply_chat_template(chat, tokenize=False))
    assert_same_ids(llama_bin, convert(tmp_path / "hf", files, tokenizer), tokenizer, more)


def rebuilt(tmp_path, name):
    """The keys of one of llama.cpp's vocabularies, and the side files that are made from them."""
    keys = keys_of(CONVERTER / f"models/ggml-vocab-{name}.gguf")
    keys = {key: value for key, value in keys.items() if key.startswith("tokenizer.")}
    kinds = {"tokenizer.ggml.scores": "f32", "tokenizer.ggml.token_type": "i32"}
    typed = {key: Value(kinds[key], keys[key]) for key in kinds if key in keys}
    model = tiny_llama(tmp_path / "there.gguf", keys | typed)
    return keys, {name: cat(model, f"views/hf.f32/{name}") for name in (JSON, CONFIG)}


@pytest.mark.parametrize("name", VOCABULARIES)
def test_a_vocabulary_of_llama_cpp_goes_there_and_back(tmp_path, llama_bin, name):
    keys, files = rebuilt(tmp_path, name)
    tokenizer = Tokenizer.from_str(files[JSON].decode())
    path = convert(tmp_path / "hf", files, tokenizer)
    inputs = (CONVERTER / f"models/ggml-vocab-{name}.gguf.inp").read_bytes().decode()
    assert_same_ids(llama_bin, path, tokenizer, [inputs])
    back, count = keys_of(path), tokenizer.get_vocab_size()
    pairs = zip(back["tokenizer.ggml.tokens"][:count], keys["tokenizer.ggml.tokens"], strict=False)
    # Early converters did not mark the words in brackets, such as BERT's [unused0].
    assert all(new == old or (new, old[0]) == (MARK + old, "[") for new, old in pairs)
    if keys["tokenizer.ggml.model"] == "gpt2":
        assert back["tokenizer.ggml.merges"] == keys["tokenizer.ggml.merges"]


def test_falcon_needs_no_cuts_after_its_bytes(tmp_path, llama_bin):
    """Its published tokenizer.json has these steps, of which llama.cpp leaves out the third."""
    _, files = rebuilt(tmp_path, "falcon")
    tokenizer = Tokenizer.from_str(files[JSON].decode())
    original = tokenizer.pre_tokenizer
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([
        pre_tokenizers.Punctuation("contiguous"), pre_tokenizers.ByteLevel(add_prefix_space=False),
        pre_tokenizers.Digits(), original[2],
    ])  # fmt: skip
    folder = write_pair("falcon", tmp_path)[1]
    weights = load_file(folder / "model.safetensors")
    config = json.loads((folder / "config.json").read_text())
    rows, config["vocab_size"] = config["vocab_size"], tokenizer.get_vocab_size()
    for name in "transformer.word_embeddings.weight", "lm_head.weight":
        if name in weights:
            weights[name] = weights[name][np.arange(config["vocab_size"]) % rows]
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    tokenizer.save(str(folder / JSON))
    path = tmp_path / "m.gguf"
    path.write_bytes(cat(folder, "views/gguf/F32.gguf"))
    assert_same_ids(llama_bin, path, tokenizer)


def corpus():
    return [*MANUAL.splitlines(), *texts()]


@pytest.mark.parametrize("ignores_merges", [False, True])
def test_a_new_vocabulary_of_bytes_works(tmp_path, llama_bin, ignores_merges):
    """Some merges are dropped, so that it matters whether a whole word is looked up first."""
    tokenizer = Tokenizer(models.BPE())
    spec = json.loads(tokenizer.to_str()) | {"pre_tokenizer": splitting(f"(?:{GPT4_SPLIT})")}
    tokenizer = Tokenizer.from_str(json.dumps(spec))
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=1500, initial_alphabet=alphabet)
    tokenizer.train_from_iterator(corpus(), trainer)
    spec = json.loads(tokenizer.to_str())
    spec["model"] |= {"merges": spec["model"]["merges"][:-500], "ignore_merges": ignores_merges}
    tokenizer = Tokenizer.from_str(json.dumps(spec))
    assert_same_ids(llama_bin, convert(tmp_path / "hf", {JSON: spec}, tokenizer), tokenizer)


def test_a_new_vocabulary_of_characters_keeps_the_order_of_its_merges(tmp_path, llama_bin):
    """The ids are shuffled, so only the merges tell that order. The converter loses it."""
    tokenizer = Tokenizer(models.BPE(byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(MARK, "first", split=False)
    tokenizer.train_from_iterator(corpus(), trainers.BpeTrainer(vocab_size=3000))
    spec = json.loads(tokenizer.to_str())
    tokens = [*sorted(spec["model"]["vocab"]), *BYTES]
    random.Random(1).shuffle(tokens)
    spec["model"]["vocab"] = {token: number for number, token in enumerate(tokens)}
    tokenizer = Tokenizer.from_str(json.dumps(spec))
    assert_same_ids(llama_bin, convert(tmp_path / "hf", {JSON: spec}, tokenizer), tokenizer)


@pytest.mark.parametrize("adds_space", [False, True])
def test_a_model_of_sentencepiece_gives_its_own_ids(tmp_path, llama_bin, adds_space):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(corpus()), model_prefix=tmp_path / "tokenizer", vocab_size=1500,
        model_type="bpe", byte_fallback=True, normalization_rule_name="identity", minloglevel=2,
        remove_extra_whitespaces=False, add_dummy_prefix=adds_space, num_threads=1,
    )  # fmt: skip
    folder = write_checkpoint(tmp_path / "hf", {}, 1500, bos_token_id=1)
    reference = sentencepiece.SentencePieceProcessor(
        str(shutil.copy(tmp_path / "tokenizer.model", folder))
    )
    path = tmp_path / "m.gguf"
    path.write_bytes(cat(folder, "views/gguf/F32.gguf"))
    text = MANUAL + "".join(texts())
    assert tokenized(llama_bin, path, text) == reference.encode(text, add_bos=True)
