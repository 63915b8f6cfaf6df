"""The tokenizer's keys in a checkpoint's GGUFs. tests/real/ has llama.cpp tokenize with them."""

import gguf
import pytest

from support import tokenizer_files as made
from support.program import cat, keys_of, refusal, run
from support.tokenizer_files import GPT4_SPLIT, MARK, PIECES, added, splitting, template

NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)
ENDS = {"bos_token": "<s>", "eos_token": "</s>"}


def tokenizer_keys(folder):
    keys = keys_of(folder, "--quantize", "F32")
    return {
        name.removeprefix("tokenizer.").removeprefix("ggml."): value
        for name, value in keys.items()
        if name.startswith("tokenizer.")
    }


@pytest.fixture
def converted(tmp_path):
    def convert(tokenizer, config=None, files=(), **options):
        files = dict(files) | {"tokenizer.json": tokenizer, "tokenizer_config.json": config}
        files = {name: content for name, content in files.items() if content is not None}
        return tokenizer_keys(made.write_checkpoint(tmp_path, files, **options))

    return convert


def test_each_pair_has_the_keys_of_the_converter(samples, tmp_path):
    def typed_keys(path):
        fields = gguf.GGUFReader(path).fields.items()
        return {
            name: (f.types, f.contents()) for name, f in fields if name.startswith("tokenizer.")
        }

    pairs = sorted(samples.glob("pairs/*/model.gguf"))
    assert len(pairs) > 20
    for pair in pairs:
        ours = tmp_path / "ours.gguf"
        ours.write_bytes(cat(pair.with_name("hf"), "views/gguf/F32.gguf"))
        assert typed_keys(ours) == typed_keys(pair), pair


def test_added_tokens_have_types_and_gaps_are_padded(converted):
    tokenizer = made.byte_level()
    tokenizer["added_tokens"] += [added(7, "<|plain|>"), added(9, f"{MARK}x"), added(11, "<late>")]
    keys = converted(tokenizer, rows=11)
    assert keys["tokens"][6:] == ["Ġab", "<|plain|>", "[PAD8]", f"{MARK}x", "[PAD10]"]
    assert keys["token_type"] == [CONTROL, *[NORMAL] * 6, CONTROL, UNUSED, USER_DEFINED, UNUSED]
    assert keys["merges"] == ["a b", "Ġ ab"]


@pytest.mark.parametrize(
    ("patterns", "unmerged", "ignores_merges", "name"),
    [
        ([], [], True, "gpt-2"),
        ([GPT4_SPLIT], ["bc"], True, "llama-bpe"),
        ([GPT4_SPLIT], ["bc"], False, "dbrx"),
        ([GPT4_SPLIT.replace("{1,3}", "")], [], False, "qwen2"),
        ([GPT4_SPLIT.replace("(?i:'s|'t|", "(?i:'[st]|")], [], False, "dbrx"),
    ],
)
def test_a_pre_tokenizer_is_known_by_what_it_does(
    converted, patterns, unmerged, ignores_merges, name
):
    tokenizer = made.byte_level(*unmerged, ignore_merges=ignores_merges)
    keys = converted(tokenizer | {"pre_tokenizer": splitting(*patterns)})
    assert keys["pre"] == name
    assert keys.get("add_bos_token") is (False if name == "llama-bpe" else None)


def test_scores_come_from_the_merges_without_a_model_of_sentencepiece(converted):
    keys = converted(made.over_characters())
    assert [keys["scores"][PIECES.index(text)] for text in ("ab", "bc", "abc")] == [0, -1, -2]
    assert keys["token_type"][:4] == [CONTROL, CONTROL, CONTROL, BYTE]


@pytest.mark.parametrize(("merges", "status"), [("ab bc abc", 0), ("bc ab abc", 1)])
def test_diff_knows_scores_that_came_from_the_merges(tmp_path, merges, status):
    """No merge joins a and bc, as the scores alone would allow."""
    listed = [f"{text[:-1]} {text[-1]}" for text in merges.split()]
    a, b = (
        made.write_checkpoint(
            tmp_path / name, {"tokenizer.json": tokenizer}, bos_token_id=1, eos_token_id=2
        )
        for name, tokenizer in {
            "a": made.over_characters(merges=listed),
            "b": made.over_characters(),
        }.items()
    )
    (tmp_path / "b.gguf").write_bytes(cat(b, "views/gguf/F32.gguf"))
    assert (b"merges" in run("diff", a, tmp_path / "b.gguf", status=status).stdout) == bool(status)


@pytest.mark.parametrize(
    ("model", "score"),
    [
        (made.sentencepiece(), (1 - len(PIECES)) / 2),
        (made.sentencepiece(PIECES[:-1]), -2),
        (b"IQ== 0\n", -2),
    ],
    ids=["same", "stale", "tiktoken"],
)
def test_a_model_of_sentencepiece_counts_if_it_has_the_same_tokens(converted, model, score):
    keys = converted(made.over_characters(), files={"tokenizer.model": model})
    assert keys["scores"][PIECES.index("abc")] == score


def test_a_model_of_sentencepiece_is_enough(converted):
    files = {"tokenizer.model": made.sentencepiece(), "added_tokens.json": {MARK * 2: 299}}
    keys = converted(None, ENDS | {"add_prefix_space": False}, files)
    assert (keys["model"], keys["add_space_prefix"]) == ("llama", False)
    assert (keys["unknown_token_id"], keys["bos_token_id"], keys["eos_token_id"]) == (0, 1, 2)
    assert keys["token_type"][:4] == [UNKNOWN, CONTROL, CONTROL, BYTE]
    assert [keys[name][299] for name in ("tokens", "token_type")] == ["  ", USER_DEFINED]


def test_unigram_keeps_its_table_and_scores(converted):
    keys = converted(made.unigram(), rows=5)
    assert (keys["model"], keys["scores"]) == ("t5", [0, -0.5, -1, -1.5, -2])
    assert bytes(keys["precompiled_charsmap"]) == b"\4\0\0\0\xff\xfe\xfd\xfca\0"
    assert keys["add_space_prefix"] is keys["remove_extra_whitespaces"] is True
    assert (keys["unknown_token_id"], keys["eos_token_id"]) == (0, 1)


def test_the_lines_of_an_older_wordpiece_are_enough(converted):
    config = {"tokenizer_class": "BertTokenizer", "do_lower_case": False}
    keys = converted(None, config, {"vocab.txt": "\r\n".join(made.WORDS).encode()}, rows=6)
    assert keys["tokens"] == [*made.WORDS[:4], f"{MARK}a", "b"]
    assert keys["normalizer.lowercase"] is False
    assert [keys[f"{role}_token_id"] for role in ("unknown", "bos", "seperator")] == [1, 2, 3]


def test_the_post_processor_decides_what_is_put_around_a_text(converted):
    tokenizer = made.over_characters() | {"post_processor": template("x $A y", x=2, y=0)}
    keys = converted(tokenizer, ENDS | {"add_bos_token": False})
    assert keys["add_bos_token"] is keys["add_eos_token"] is True
    assert [keys[f"{role}_token_id"] for role in ("bos", "eos", "eot")] == [2, 0, 2]


def test_a_second_first_token_is_left_to_a_chat_template_that_has_it(converted):
    tokenizer = made.over_characters() | {"post_processor": template("x y $A", x=1, y=2)}
    assert converted(tokenizer, {"chat_template": "<s></s>"})["bos_token_id"] == 1


def test_the_config_names_the_tokens_that_the_tokenizer_does_not(converted):
    options = {"bos_token_id": 3, "eos_token_id": [2, 1], "pad_token_id": -1}
    keys = converted(made.byte_level(), {"bos_token": {"content": "<|end|>"}}, **options)
    assert (keys["bos_token_id"], keys["eos_token_id"]) == (0, 2)
    assert "padding_token_id" not in keys


LISTED = [{"name": "default", "template": "a\n"}, {"name": "tool use", "template": "b"}]
NAMED = {"chat_template.tool_use": "b", "chat_templates": ["tool_use"]}


@pytest.mark.parametrize(
    ("files", "others"),
    [
        ({"tokenizer_config.json": {"chat_template": "a\n"}}, {}),
        ({"tokenizer_config.json": {"chat_template": LISTED}}, NAMED),
        ({"chat_template.json": {"chat_template": "a\n"}}, {}),
        ({"chat_template.jinja": b"a\r\n", "tokenizer_config.json": {"chat_template": "x"}}, {}),
        ({"chat_template.jinja": b"a\n", "additional_chat_templates/tool_use.jinja": b"b"}, NAMED),
    ],
)
def test_chat_templates_come_from_wherever_they_are_saved(tmp_path, files, others):
    folder = made.write_checkpoint(tmp_path, files | {"tokenizer.json": made.byte_level()})
    keys = {name: value for name, value in tokenizer_keys(folder).items() if "chat" in name}
    assert keys == {"chat_template": "a\n"} | others


def with_added(tokenizer, text, **flags):
    return tokenizer | {"added_tokens": [*tokenizer["added_tokens"], added(299, text, **flags)]}


LOWERCASE = {"normalizer": {"type": "Lowercase"}}
SPACE_FIRST = {"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": True}}
TWO_FIRST = {"post_processor": template("x y $A", x=1, y=2)}
BAD_TABLE = {"normalizer": {"type": "Precompiled", "precompiled_charsmap": "/wAAAGE="}}
REFUSED_JSON = {
    "no pre-tokenizer that splits": made.byte_level() | {"pre_tokenizer": splitting(r"\w+|\d\d")},
    "add_prefix_space": made.byte_level() | SPACE_FIRST,
    "normalizer like this one: Lowercase": made.byte_level() | LOWERCASE,
    'ignore_merges=true, which matters for the token "bc"': made.byte_level(
        "bc", ignore_merges=True
    ),
    "too long": made.byte_level("a" * 20000, ignore_merges=True),
    "dropout": made.byte_level(dropout=0.1),
    "only a whole word": with_added(made.byte_level(), "x", single_word=True),
    'two tokens with the text "ab"': with_added(made.byte_level(), "ab"),
    "NUL": made.byte_level("a\0b"),
    "307 tokens, but the embeddings have 300 rows": made.byte_level(*map(str, range(300))),
    '"ca", has no merge': made.over_characters("ca"),
    "byte_fallback": made.over_characters(byte_fallback=False),
    "no <0x00>": made.over_characters(vocab=made.numbered(PIECES[:3])),
    "the post_processor is 1 2 $A": made.over_characters() | TWO_FIRST,
    "byte_fallback=true": made.unigram(byte_fallback=True),
    "does not split at spaces": made.unigram(f"a{MARK}a"),
    "precompiled_charsmap is damaged": made.unigram() | BAD_TABLE,
    "continuing_subword_prefix": made.wordpiece(continuing_subword_prefix="@@"),
    "only one letter case": with_added(made.wordpiece(), "covid", normalized=True),
    "always puts tokens around": made.wordpiece() | {"post_processor": None},
    "not valid JSON": b'{"model": {"vocab": {"a": 0}',
}
REFUSED = {why: {"tokenizer.json": content} for why, content in REFUSED_JSON.items()} | {
    "normalizes a text": {"tokenizer.model": made.sentencepiece(merges_spaces=True)},
    "only as BPE or Unigram": {"tokenizer.model": made.sentencepiece(algorithm=3)},
    "cut short": {"tokenizer.model": made.sentencepiece()[:-1]},
    "not whole": {"tokenizer.model": made.sentencepiece()[:-8]},
    "does not say which token": {"tokenizer.model": made.sentencepiece()},
    "to tell the steps": {"vocab.json": {"a": 0}, "merges.txt": b""},
    "differ on token 1": {
        "tokenizer.json": made.byte_level(),
        "tokenizer_config.json": {"added_tokens_decoder": {"1": {"content": "x"}}},
    },
}


@pytest.mark.parametrize("why", REFUSED)
def test_what_llama_cpp_would_tokenize_differently_is_refused(tmp_path, why):
    assert why in refusal(made.write_checkpoint(tmp_path, REFUSED[why]), "--quantize", "F32")
