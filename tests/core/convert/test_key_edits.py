"""--set, --set-file and --unset, as gguf-py reads the result."""

import json

import gguf
import pytest

from support.gguf_files import Value, ramp, write_gguf
from support.hf_files import tiny_llama
from support.program import cat, keys_of, refusal, tensor_names
from support.tokenizer_files import byte_level, write_checkpoint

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


CONFIG = {"rope_scaling": None, "a.b": {"c": 1}, "ids": [1], "none": [], "name": "x"}


@pytest.fixture
def checkpoint(tmp_path):
    files = {"tokenizer.json": byte_level(), "tokenizer_config.json": {"chat_template": "old"}}
    return write_checkpoint(tmp_path / "hf", files, **CONFIG)


def converted(checkpoint, *flags):
    """The keys of one of its GGUFs, which are also those of the tree under --quantize."""
    fields = rewritten(checkpoint, *flags, view="gguf/Q8_0.gguf").fields
    keys = {name: field.contents() for name, field in fields.items() if name[:5] != "GGUF."}
    assert keys_of(checkpoint, "--quantize", "Q8_0", *flags).keys() == keys.keys()
    return keys


@pytest.mark.parametrize(
    ("edit", "changes"),
    [
        ("rope_theta=500000", {"rope_theta": 500000.0}),
        ("max_position_embeddings=1e3", {"max_position_embeddings": 1000}),
        ("name=12", {"name": "12"}),
        ("ids=[2, 3]", {"ids": [2, 3]}),
        ("ids:array[f64]=[2, 0.5]", {"ids": [2.0, 0.5]}),
        ("none=[[1]]", {"none": [[1]]}),
        ("a.b.c=2", {"a.b": {"c": 2}}),
        ('a.b={"d": null}', {"a.b": {"d": None}}),
        ("rope_scaling.type=linear", {"rope_scaling": {"type": "linear"}}),
        ('rope_scaling={"factor": 2}', {"rope_scaling": {"factor": 2}}),
        ('new."deep":bool=true', {"new": {'"deep"': True}}),
    ],
)
def test_a_key_of_the_config_changes_that_file(checkpoint, edit, changes):
    before = json.loads(cat(checkpoint, "views/hf.f32/config.json"))
    after = json.loads(cat(checkpoint, "views/hf.f32/config.json", "--set", f"config.{edit}"))
    assert json.dumps(after, sort_keys=True) == json.dumps(before | changes, sort_keys=True)


@pytest.mark.parametrize(
    ("flag", "edit", "why"),
    [
        ("--set", "config.vocab_size=0.5", "does not fit the type i64"),
        ("--set", "config.a.b=x", "write it as JSON"),
        ("--set", "config.name.x=1", "name has no members"),
        ("--set", "config." + "a." * 99 + "a=1", "limit"),
        ("--set", "config.name=\udcff", "only hold UTF-8"),
        ("--set", "chat_template:u32=1", "holds a string"),
        ("--set", "llama.context_length=-1", "does not fit the type u32"),
        ("--unset", "config.absent", "no such key"),
        ("--unset", "chat_template", "no such key"),
        ("--unset", "llama.absent", "no such key"),
    ],
)
def test_a_wrong_edit_of_a_checkpoint_is_refused(checkpoint, flag, edit, why):
    assert why in refusal(checkpoint, flag, edit)


def test_the_keys_and_ggufs_follow_the_side_files(checkpoint):
    before = {path: path.read_bytes() for path in checkpoint.iterdir()}
    flags = ("--set=config.rope_theta=5e5", "--set=tokenizer_config.chat_template=new")
    flags += ("--unset=config.a.b",)
    keys = keys_of(checkpoint, *flags)
    assert (keys["config.rope_theta"], keys["tokenizer_config.chat_template"]) == (5e5, "new")
    assert "config.a.b.c" not in keys
    for keys in converted(checkpoint, *flags), keys_of(checkpoint, "--quantize=F16", *flags):
        assert (keys["llama.rope.freq_base"], keys["tokenizer.chat_template"]) == (5e5, "new")
    assert {path: path.read_bytes() for path in checkpoint.iterdir()} == before


def test_a_side_file_is_made_or_removed(checkpoint, mount, tmp_path):
    (tmp_path / "chat").write_bytes(b"{{ x }}\n")
    options = f"set_file=chat_template={tmp_path}/chat,set=generation_config.top_k:i64=5"
    folder = mount(checkpoint, options) / "views/hf.bf16"
    assert (folder / "chat_template.jinja").read_bytes() == b"{{ x }}\n"
    assert json.loads((folder / "generation_config.json").read_text()) == {"top_k": 5}

    (checkpoint / "chat_template.jinja").write_text("in a file")
    assert not (
        mount(checkpoint, "unset=chat_template") / "views/hf.f32/chat_template.jinja"
    ).exists()
    assert converted(checkpoint, "--unset", "chat_template")["tokenizer.chat_template"] == "old"


def test_any_other_key_of_a_checkpoint_goes_into_its_ggufs(checkpoint):
    flags = ("--set=llama.context_length=77", "--set=general.url=u")
    flags += ("--unset=tokenizer.chat_template",)
    keys = converted(checkpoint, *flags)
    assert (keys["llama.context_length"], keys["general.url"]) == (77, "u")
    assert "tokenizer.chat_template" not in keys
    own = keys_of(checkpoint, *flags)
    assert (own["llama.context_length"], own["config.max_position_embeddings"]) == (77, 64)
    assert own["format"] == "pt"
    assert "format" not in keys_of(checkpoint, "--unset=format")
    assert cat(checkpoint, "views/gguf/F16.gguf", "--unset=format")


def test_a_gguf_under_other_names_has_its_own_keys(tmp_path):
    model, flags = tiny_llama(tmp_path / "m.gguf"), ("--names=hf", "--set=llama.context_length=77")
    config = json.loads(cat(model, "views/hf.f32/config.json", *flags))
    assert config["max_position_embeddings"] == keys_of(model, *flags)["llama.context_length"] == 77
    assert "model.norm.weight" in tensor_names(model, *flags)
    assert converted(model, *flags)["llama.context_length"] == 77
