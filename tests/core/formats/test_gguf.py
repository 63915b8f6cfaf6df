"""Single GGUF files: the public samples, odd files, and damaged ones."""

import json
import os
import struct

import gguf
import numpy as np
import pytest

from support.gguf_files import Encoder, Tensor, Value, gguf_bytes, ramp, write_gguf
from support.program import cat, keys_of, refusal
from support.refusals import refusal_in_little_memory, write_sparse
from support.tree import assert_same_bits, read_f32, read_shape, read_summary, read_table

Q8_0 = gguf.GGMLQuantizationType.Q8_0
LAYOUTS = [{"version": v, "big_endian": big} for v in (1, 2, 3) for big in (False, True)]
V3 = Encoder()


def q8_0_blocks(count):
    values = np.random.default_rng(count).normal(size=(count, 32)).astype(np.float32)
    blocks = gguf.quantize(values, Q8_0)
    return blocks, gguf.dequantize(blocks, Q8_0)


def warnings_about(root, name):
    lines = (root / "warnings.txt").read_text().splitlines()
    return [line for line in lines if f"tensor {name}" in line]


def read_metadata(root):
    text = (root / "metadata.json").read_bytes()
    return json.loads(text, parse_int=lambda digits: -0.0 if digits == "-0" else int(digits))


def assert_whole(root, tensor):
    assert_same_bits(read_f32(root / "tensors" / tensor.name), tensor.data)
    assert not warnings_about(root, tensor.name)


def assert_same_tensors(root, twin):
    for folder in (twin / "tensors").iterdir():
        assert_same_bits(read_f32(root / "tensors" / folder.name), read_f32(folder))


@pytest.mark.parametrize(
    "name", ["stories260K.gguf", "mmproj-tinygemma3.gguf", "ratchet-dummy.gguf"]
)
def test_sample_agrees_with_gguf_py(samples, mount, name):
    root = mount(samples / "ggml" / name)
    reader = gguf.GGUFReader(samples / "ggml" / name)
    fields = {key: field for key, field in reader.fields.items() if not key.startswith("GGUF.")}
    metadata = read_metadata(root)
    assert metadata.keys() == fields.keys()
    for key, field in fields.items():
        if field.types[-1] == gguf.GGUFValueType.FLOAT32:
            assert_same_bits(metadata[key], field.contents())
        else:
            assert metadata[key] == field.contents(), key

    assert sorted(path.name for path in (root / "tensors").iterdir()) == sorted(
        tensor.name for tensor in reader.tensors
    )
    for tensor in reader.tensors:
        folder = root / "tensors" / tensor.name
        assert (folder / "dtype").read_text() == tensor.tensor_type.name + "\n"
        assert (folder / "raw").read_bytes() == tensor.data.tobytes()
        assert_same_bits(read_f32(folder), gguf.dequantize(tensor.data, tensor.tensor_type))
    assert (root / "warnings.txt").read_text() == ""


@pytest.mark.parametrize("name", ["ggml-vocab-bert-bge.gguf", "ggml-vocab-falcon.v2.gguf"])
def test_vocabulary_sample_can_be_rebuilt_from_its_keys(samples, mount, name):
    """gguf-py takes many seconds over these. They end before the padding, right after the keys."""
    contents = (samples / "ggml" / name).read_bytes()
    root = mount(samples / "ggml" / name)
    metadata = read_metadata(root)
    rebuilt = [
        V3.key(row["key"], Value(row["type"].split("[")[-1].rstrip("]"), metadata[row["key"]]))
        for row in read_table(root / "metadata.tsv")
    ]
    assert b"".join(sorted(rebuilt, key=contents.index)) == contents[len(V3.preamble(0, 0)) :]
    assert (root / "warnings.txt").read_text() == ""


def test_version_1_sample_equals_its_version_3_twin(samples, mount):
    root = mount(samples / "ggml/tinyllamas-stories-260k-f32.v1.gguf")
    twin = mount(samples / "ggml/stories260K.gguf")
    assert read_summary(root).items() >= {"version": "1", "keys": "18", "tensors": "48"}.items()

    def contents(tree):
        return sorted(path.read_bytes() for path in tree.glob("tensors/*/f32"))

    assert contents(root) == contents(twin)


def test_big_endian_sample_equals_its_twin(samples, mount):
    big, little = (mount(samples / f"ggml/test-{order}-v3.gguf") for order in ("be", "le"))
    assert read_summary(big).items() >= {"byte_order": "big", "keys": "6"}.items()
    assert read_metadata(big) == read_metadata(little)
    assert [set(read_f32(path).flat) for path in (big / "tensors").iterdir()] == [
        {100},
        {101},
        {102},
    ]
    assert_same_tensors(big, little)
    assert "general.architecture" in (big / "warnings.txt").read_text()


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_every_value_type_in_every_layout(tmp_path, mount, layout):
    scalars = {
        "u8": 255, "i8": -128, "u16": 65534, "i16": -32767, "u32": 2**32 - 2, "i32": -(2**31),
        "u64": 2**64 - 2, "i64": -(2**63), "f32": 0.15625, "f64": 0.1, "bool": True, "string": "é",
    }  # fmt: skip
    keys = {kind: Value(kind, value) for kind, value in scalars.items()}
    keys |= {f"{kind}s": Value(kind, [value] * 2) for kind, value in scalars.items()}
    keys |= {"empty": Value("string", []), "nested": [[1, 2], ["a"], Value("i8", []), [[True]]]}
    tensors = [ramp(code, 2, 3, dtype=code) for code in ("f2", "f4", "f8", "i1", "i2", "i4", "i8")]
    root = mount(write_gguf(tmp_path / "m", keys, tensors, **layout))

    expected = scalars | {f"{kind}s": [value] * 2 for kind, value in scalars.items()}
    assert read_metadata(root) == expected | {"empty": [], "nested": [[1, 2], ["a"], [], [[True]]]}
    types = {row["key"]: row["type"] for row in read_table(root / "metadata.tsv")}
    assert all(types[kind] == kind and types[f"{kind}s"] == f"array[{kind}]" for kind in scalars)
    assert read_summary(root)["version"] == str(layout["version"])
    for tensor in tensors:
        assert_whole(root, tensor)


def test_big_endian_blocks_decode_only_where_their_order_is_settled(tmp_path, mount):
    blocks, values = q8_0_blocks(3)
    blocks[:, :2] = blocks[:, 1::-1].copy()
    tensors = [Tensor("q8", (3, 32), 8, blocks.tobytes()), Tensor("iq", (256,), 19, bytes(50))]
    root = mount(write_gguf(tmp_path / "m", {}, tensors, big_endian=True))
    assert_same_bits(read_f32(root / "tensors/q8"), values)
    assert (root / "tensors/q8/raw").read_bytes() == blocks.tobytes()
    assert not (root / "tensors/iq/f32").exists()
    assert "big-endian" in warnings_about(root, "iq")[0]


@pytest.mark.parametrize("alignment", [1, 24, 64, 4096])
def test_any_alignment_and_trailing_bytes(tmp_path, mount, alignment):
    blocks, values = q8_0_blocks(1)
    tensors = [ramp("a", 3, dtype="i1"), ramp("b", 5), Tensor("c", (1, 32), 8, blocks.tobytes())]
    (tmp_path / "m").write_bytes(gguf_bytes({}, tensors, alignment=alignment) + b"signature" * 999)
    root = mount(tmp_path / "m")
    assert_whole(root, tensors[0])
    assert_whole(root, tensors[1])
    assert_same_bits(read_f32(root / "tensors/c"), values)
    assert (root / "warnings.txt").read_text() == ""


def test_unknown_types_cost_only_their_own_f32(tmp_path, mount):
    ids = [4, 31, 36, 156, 2**32 - 1]
    odd = [Tensor(f"t{type_id}", (2, 32), type_id, os.urandom(64)) for type_id in ids]
    whole = [ramp("first", 8), ramp("middle", 8)]
    root = mount(write_gguf(tmp_path / "m", {}, [whole[0], *odd[:2], whole[1], *odd[2:]]))
    for tensor in odd:
        folder = root / "tensors" / tensor.name
        assert sorted(path.name for path in folder.iterdir()) == ["dtype", "raw", "shape"]
        assert (folder / "dtype").read_text() == f"UNKNOWN_{tensor.type}\n"
        assert (folder / "raw").read_bytes() == tensor.data
        assert warnings_about(root, f"{tensor.name} ")
    for tensor in whole:
        assert_whole(root, tensor)


def test_sizes_that_do_not_fit_their_room(tmp_path, mount):
    roomy = np.arange(32, dtype="<f4").tobytes()
    misfits = [
        Tensor("tight_blocks", (128,), 8, os.urandom(64)),
        Tensor("tight_plain", (64,), 0, os.urandom(64)),
        Tensor("roomy_blocks", (32,), 8, os.urandom(96)),
        Tensor("last_of_a_misfit_type", (32,), 8, os.urandom(96)),
    ]
    tensors = [Tensor("roomy_plain", (4,), 0, roomy), *misfits[:3], ramp("whole", 8), misfits[3]]
    root = mount(write_gguf(tmp_path / "m", {}, tensors))
    for tensor in misfits:
        assert (root / "tensors" / tensor.name / "raw").read_bytes() == tensor.data
        assert not (root / "tensors" / tensor.name / "f32").exists()
        assert warnings_about(root, tensor.name)
    assert_same_bits(read_f32(root / "tensors/roomy_plain"), [0, 1, 2, 3])
    assert (root / "tensors/roomy_plain/raw").read_bytes() == roomy[:16]
    assert warnings_about(root, "roomy_plain")
    assert_whole(root, tensors[4])


def test_entries_in_any_order_and_at_the_same_offset(tmp_path, mount):
    data = np.arange(16, dtype="<f4")
    tensors = [
        Tensor("late", (8,), 0, data.tobytes(), offset=32),
        Tensor("early", (8,), 0, b"", offset=0),
        Tensor("tied", (2, 4), 0, b"", offset=0),
    ]
    root = mount(write_gguf(tmp_path / "m", {}, tensors))
    assert_same_bits(read_f32(root / "tensors/late"), data[8:])
    assert_same_bits(read_f32(root / "tensors/early"), data[:8])
    assert_same_bits(read_f32(root / "tensors/tied"), data[:8].reshape(2, 4))
    assert "start at the same byte" in (root / "warnings.txt").read_text()


def test_rows_that_are_not_whole_blocks(tmp_path, mount):
    blocks, values = q8_0_blocks(3)
    tensors = [
        Tensor("runs_on", (2, 48), 8, blocks.tobytes()),
        Tensor("partial", (48,), 8, os.urandom(64)),
        ramp("whole", 2),
    ]
    root = mount(write_gguf(tmp_path / "m", {}, tensors))
    assert_same_bits(read_f32(root / "tensors/runs_on"), values.reshape(2, 48))
    assert not (root / "tensors/partial/f32").exists()
    assert (root / "tensors/partial/raw").read_bytes() == tensors[1].data
    assert warnings_about(root, "runs_on")
    assert warnings_about(root, "partial")
    assert_whole(root, tensors[2])


def test_odd_ranks_and_extents(tmp_path, mount):
    shapes = {
        "scalar": (),
        "none": (3, 0, 2),
        "five": (1, 2, 3, 2, 2),
        "most": (1,) * 32,
        "z": (0,),
    }
    tensors = [ramp(name, *shape) for name, shape in shapes.items()]
    root = mount(write_gguf(tmp_path / "m", {}, tensors))
    for tensor in tensors:
        assert_whole(root, tensor)


def test_odd_names(tmp_path, mount):
    shown = {"": "%", "..": "%2E.", "a/b": "a%2Fb", "n" * 100: "n" * 100, b"\xff\n": "%FF%0A"}
    names = [*shown, "x" * 300]
    tensors = [ramp(name, index + 1) for index, name in enumerate(names)]
    root = mount(write_gguf(tmp_path / "m", {name: i + 1 for i, name in enumerate(names)}, tensors))
    (long,) = (path.name for path in (root / "tensors").glob("x*"))
    for index, name in enumerate([*shown.values(), long]):
        assert read_shape(root / "tensors" / name) == [index + 1]
        assert (root / "metadata" / f"{name}.txt").read_text() == f"{index + 1}\n"


def test_the_first_of_two_equal_names_keeps_it(tmp_path, mount):
    root = mount(write_gguf(tmp_path / "m", [("k", 1), ("k", 2)], [ramp("t", 1), ramp("t", 2)]))
    assert read_metadata(root) == {"k": 1, "k~2": 2}
    assert [read_shape(root / "tensors" / name) for name in ("t", "t~2")] == [[1], [2]]
    assert len((root / "warnings.txt").read_text().splitlines()) == 2


def test_nothing_but_a_preamble(tmp_path, mount):
    summary = read_summary(mount(write_gguf(tmp_path / "m")))
    assert summary.items() >= {"architecture": "-", "keys": "0", "tensors": "0"}.items()


def test_unusual_values_of_usual_keys_are_shown_as_stored(tmp_path, mount):
    keys = {"general.architecture": [1], "llama.block_count": [2, 3], "general.alignment": [4]}
    root = mount(write_gguf(tmp_path / "m", keys))
    assert read_metadata(root) == keys
    assert read_summary(root)["architecture"] == "-"


def test_each_token_is_one_line(tmp_path):
    model = write_gguf(tmp_path / "m", {"tokens": [b"", b"a\nb", b"\0", b"\xc3", b"\\n", b" "]})
    assert cat(model, "metadata/tokens.txt") == b"\na\\nb\n\\x00\n\\xc3\n\\\\n\n \n"


def test_values_that_straddle_the_parser_s_window(tmp_path):
    tokens = ["x" * (index % 7) for index in range(30000)] + ["y" * 100000, "end"]
    model = write_gguf(tmp_path / "m", {"tokens": tokens, "after": 7})
    assert keys_of(model) == {"tokens": tokens, "after": 7}


def test_download_cut_in_the_data(tmp_path, mount):
    tensors = [ramp("whole", 8), ramp("cut", 64), Tensor("unknown", (32,), 99, bytes(32))]
    tensors.append(ramp("absent", 8))
    complete = gguf_bytes({}, tensors)
    (tmp_path / "m").write_bytes(complete[:-100])
    root = mount(tmp_path / "m")
    warnings = (root / "warnings.txt").read_text()
    assert f"found {len(complete) - 100} bytes, expected {len(complete)}" in warnings
    assert_whole(root, tensors[0])
    assert read_shape(root / "tensors/cut") == [64]
    for path in ("cut/raw", "cut/f32", "unknown/raw", "absent/raw", "absent/f32"):
        with pytest.raises(OSError, match="Input/output error"):
            (root / "tensors" / path).open()


def test_sparse_terabyte_model(tmp_path, mount):
    count, each_bytes = 256, 1 << 32
    last = ramp("last", 4, 8)
    last.offset = count * each_bytes
    tensors = [Tensor(f"t{i}", (1 << 15, 1 << 16), 1, b"", i * each_bytes) for i in range(count)]
    contents = gguf_bytes({}, [*tensors, last])
    with (tmp_path / "m").open("wb") as model:
        model.write(contents[: -last.data.nbytes])
        model.seek(last.offset, os.SEEK_CUR)
        model.write(last.data.tobytes())
    root = mount(tmp_path / "m")
    assert_whole(root, last)
    assert (root / "tensors/t255/f32").stat().st_size == 2 * each_bytes
    assert not np.memmap(root / "tensors/t255/f32", "<f4", "r")[-1000:].any()
    assert read_summary(root)["parameters"] == str(count * each_bytes // 2 + 32)


def nested(depth):
    return [1] if depth == 1 else [nested(depth - 1)]


def test_deepest_nesting(tmp_path):
    model = write_gguf(tmp_path / "m", {"k": nested(64)})
    assert keys_of(model) == {"k": nested(64)}


def one_key(*value):
    return V3.preamble(0, 1) + V3.string("k") + b"".join(value)


REFUSED = {
    "version 4": (gguf_bytes(version=4), "version 4"),
    "version 4, big-endian": (gguf_bytes(version=4, big_endian=True), "version 4"),
    "version 0": (gguf_bytes(version=0), "version 0"),
    "cut in the counts": (gguf_bytes()[:20], "truncated: the file ends at byte 20"),
    "cut in a key": (gguf_bytes({"k": "value"})[:-1], "truncated: the file ends at byte 49"),
    "cut in an entry": (gguf_bytes({}, [ramp("t", 1)])[:50], "tensor 1 of 1: truncated"),
    "value type": (one_key(V3.number("u32", 13)), "unknown value type 13"),
    "element type": (one_key(V3.tag("array"), V3.number("u32", 99), V3.length(0)), "type 99"),
    "nesting": (gguf_bytes({"k": nested(65)}), "limit of 64"),
    "rank": (gguf_bytes({}, [ramp("t", *[1] * 33)]), "limit of 32"),
    "elements": (gguf_bytes({}, [Tensor("t", (2**40, 2**40), 0, b"")]), "limit of 2^58"),
    "offset": (gguf_bytes({}, [Tensor("t", (1,), 0, b"", 2**64 - 32)]), "offset"),
    "alignment 0": (gguf_bytes({"general.alignment": 0}, [ramp("t", 1)]), "general.alignment"),
    "alignment as text": (gguf_bytes({"general.alignment": "8"}, [ramp("t", 1)]), "alignment"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refused(tmp_path, case):
    contents, cause = REFUSED[case]
    (tmp_path / "m").write_bytes(contents)
    assert cause in refusal(tmp_path / "m")


GREEDY = {
    "tensors": (V3.preamble(4_000_001, 0), "limit of 4000000"),
    "keys": (V3.preamble(0, 2**63), "limit of 4000000"),
    "name": (V3.preamble(0, 1) + V3.length(2**64 - 1), "limit of 1 GiB"),
    "string": (one_key(V3.tag("string"), V3.length(1 << 30)), "limit of 1 GiB|truncated"),
    "numbers": (one_key(V3.tag("array"), V3.tag("f64"), V3.length(1 << 61)), "limit of 1 GiB"),
    "strings": (one_key(V3.tag("array"), V3.tag("string"), V3.length(1 << 28)), "limit of 1 GiB"),
    "arrays": (one_key(V3.tag("array"), V3.tag("array"), V3.length(1 << 27)), "limit of 1 GiB"),
}


@pytest.mark.parametrize("file_bytes", [4096, 1 << 40])
@pytest.mark.parametrize("case", GREEDY)
def test_greedy_header_is_refused_before_allocating(tmp_path, case, file_bytes):
    contents, causes = GREEDY[case]
    line = refusal_in_little_memory(write_sparse(tmp_path / "m", contents, file_bytes))
    assert any(cause in line for cause in causes.split("|")), line


def test_fault_after_a_huge_value_is_found_without_loading_it(tmp_path):
    start = V3.preamble(0, 2) + V3.string("k") + V3.tag("string") + V3.length(900 << 20)
    model = write_sparse(tmp_path / "m", start, len(start) + (900 << 20))
    with model.open("ab") as file:
        file.write(V3.string("next") + struct.pack("<I", 77))
    assert "key 2 of 2: damaged: unknown value type 77" in refusal_in_little_memory(model)


def test_a_fork_may_have_taken_the_id_of_fp8(tmp_path, mount):
    tensors = [Tensor("fork", (256,), 43, bytes(320)), ramp("last", 8)]
    assert not (mount(write_gguf(tmp_path / "m", {}, tensors)) / "tensors/fork/f32").exists()
