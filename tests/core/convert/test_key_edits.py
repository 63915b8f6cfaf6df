"""--set, --set-file and --unset, as gguf-py reads the result."""

import json

import gguf
import pytest

from support.gguf_files import Value, ramp, write_gguf
from support.program import cat, keys_of, refusal

KEYS = {
    "general.architecture": "llama",
    "small": Value("u8", 7),
    "signed": Value("i16", -7),
    "wide": Value("u64", 7),
    "real": 0.5,
    "flag": True,
    "text": "7",
    "ids": Value("i32", [1, 2]),
}


@pytest.fixture
def model(tmp_path):
    return write_gguf(tmp_path / "model.gguf", KEYS, [ramp("a.weight", 3, 32), ramp("b", 5)])


def rewritten(model, *flags, view="model.gguf"):
    path = model.with_name("rewritten.gguf")
    path.write_bytes(cat(model, f"views/{view}", *flags))
    return gguf.GGUFReader(path)


@pytest.mark.parametrize(
    ("edit", "types", "value"),
    [
        ("small=255", "UINT8", 255),
        ("signed=-32768", "INT16", -32768),
        ("wide=18446744073709551615", "UINT64", 2**64 - 1),
        ("wide=1e6", "UINT64", 10**6),
        ("real=1e6", "FLOAT32", 1e6),
        ("flag=false", "BOOL", False),
        ("text=a=b, \\c", "STRING", "a=b, \\c"),
        ("text=", "STRING", ""),
        ("ids=[3, -4, 5]", "ARRAY INT32", [3, -4, 5]),
        ("new=12", "STRING", "12"),
        ("new:u32=12", "UINT32", 12),
        ("small:f64=0.1", "FLOAT64", 0.1),
        ('new:array[string]=["a", "\\u00e9"]', "ARRAY STRING", ["a", "é"]),
    ],
)
def test_a_key_keeps_its_type_unless_one_is_given(model, edit, types, value):
    name = edit.partition("=")[0].partition(":")[0]
    assert keys_of(model, "--set", edit)[name] == value
    for view in ("model.gguf", "gguf/Q8_0.gguf"):
        field = rewritten(model, "--set", edit, view=view).fields[name]
        assert ([kind.name for kind in field.types], field.contents()) == (types.split(), value)


@pytest.mark.parametrize(
    "edit",
    [
        "small=256",
        "small=-1",
        "small=1.5",
        "small=x",
        "signed=32768",
        "wide=18446744073709551616",
        "real=1e39",
        "real=1e-50",
        "flag=1",
        "ids=3",
        "ids=[1.5]",
        'ids=["a"]',
    ],
)
def test_a_value_that_does_not_fit_is_refused(model, edit):
    assert "does not fit the type" in refusal(model, "--set", edit)


def test_a_file_is_taken_byte_for_byte(model, tmp_path):
    template = tmp_path / "chat.jinja"
    template.write_bytes("\ufeff{{ é }}\r\n\n".encode())
    field = rewritten(model, "--set-file", f"tokenizer.chat_template={template}").fields
    assert field["tokenizer.chat_template"].contents().encode() == template.read_bytes()
    assert "absent.jinja" in refusal(model, "--set-file", f"text={tmp_path}/absent.jinja")


def test_edits_apply_in_order_and_leave_the_rest(model):
    before = model.read_bytes()
    reader = rewritten(model, "--unset", "small", "--set", "real=2", "--unset=text", "--set=text=x")
    names = [name for name in reader.fields if not name.startswith("GGUF.")]
    assert names == [name for name in KEYS if name not in ("small", "text")] + ["text"]
    originals = gguf.GGUFReader(model).tensors
    assert [t.data.tobytes() for t in reader.tensors] == [t.data.tobytes() for t in originals]
    assert model.read_bytes() == before


def test_a_key_that_is_not_there_cannot_be_removed(model):
    assert "key smal: the model has no such key" in refusal(model, "--unset", "smal")


def test_the_tensors_follow_a_new_alignment(model):
    reader = rewritten(model, "--set", "general.alignment:u32=4096")
    assert [tensor.data_offset for tensor in reader.tensors] == [4096, 8192]
    assert reader.tensors[1].data.tolist() == [1, 2, 3, 4, 5]
    assert "power of two" in refusal(model, "--set", "general.alignment=64")


def test_the_config_that_is_made_from_a_gguf_follows(samples):
    flags = ("--set", "llama.context_length=77")
    config = cat(samples / "pairs/llama/model.gguf", "views/hf.f32/config.json", *flags)
    assert json.loads(config)["max_position_embeddings"] == 77
