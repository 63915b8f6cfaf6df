"""ONNX files: types, encodings, subgraphs, keys and external data, judged by onnx."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from support.onnx_files import (
    TYPES,
    external,
    field,
    graph_of,
    in_fields,
    initializers,
    is_noise,
    model_bytes,
    model_of,
    node,
    random_array,
    scales,
    stored_tensors,
    varint,
    write_onnx,
)
from support.program import cat, keys_of, refusal, run, tensor_names
from support.refusals import refusal_in_little_memory, write_sparse
from support.safetensors_files import write_weights
from support.tree import assert_same_bits, read_f32, read_summary, read_table


def as_f32(array):
    with np.errstate(over="ignore"):
        return array.astype(np.float32)


def written(folder, content):
    (folder / "m.onnx").write_bytes(content)
    return folder / "m.onnx"


def assert_like_onnx(root, path):
    arrays = {name: numpy_helper.to_array(t) for name, t in stored_tensors(onnx.load(path).graph)}
    arrays = {name: array for name, array in arrays.items() if not is_noise(array)}
    folders = {unquote(folder.name): folder for folder in (root / "tensors").iterdir()}
    assert arrays
    assert folders.keys() == arrays.keys()
    for name, array in arrays.items():
        assert (folders[name] / "raw").read_bytes() == numpy_helper.from_array(array).raw_data, name
        if array.dtype.kind == "c":
            assert not (folders[name] / "f32").exists()
        else:
            assert_same_bits(read_f32(folders[name]), as_f32(array))
    warnings = (root / "warnings.txt").read_text().splitlines()
    assert all("no views/model" in line and "C64" in line for line in warnings)


@pytest.mark.parametrize("name", ["kws_fp32.onnx", "silero_micro.onnx", "external/mnist.onnx"])
def test_public_files(mount, samples, name):
    root = mount(samples / "onnx" / name)
    assert_like_onnx(root, samples / "onnx" / name)
    assert read_summary(root)["format"] == "onnx"


def test_the_table_of_types_is_that_of_onnx():
    assert {*TYPES.values(), 0, TensorProto.STRING} == set(TensorProto.DataType.values())


@pytest.mark.parametrize("encoding", ["raw", "fields", "one file", "a file each"])
def test_every_type(mount, tmp_path, encoding):
    shapes = [(), (0, 3), (1,), (3, 11), (5, 7), (2, 3, 701)]
    arrays = {f"{t}.{i}": random_array(t, *shape) for t in TYPES for i, shape in enumerate(shapes)}
    tensors = [in_fields(*item) for item in arrays.items()] if encoding == "fields" else arrays
    options = {"one file": {"location": "data"}, "a file each": {"all_tensors_to_one_file": False}}
    path = write_onnx(tmp_path / "m.onnx", model_of([], tensors), **options.get(encoding, {}))
    root = mount(path)
    assert_like_onnx(root, path)
    assert all(
        row["name"].split(".")[0] == row["dtype"] for row in read_table(root / "tensors.tsv")
    )


@pytest.mark.parametrize(
    ("dtype", "number"), [("F32", 4), ("F64", 10), ("I8", 5), ("I64", 7), ("U32", 11)]
)
def test_numbers_unpacked_or_in_several_runs(mount, tmp_path, dtype, number):
    array = random_array(dtype, 2, 4500)
    flat = array.ravel()

    def packed(values):
        encoded = values.tobytes() if dtype[0] == "F" else b"".join(varint(int(v)) for v in values)
        return field(number, encoded)

    singly = b"".join(field(number, value) for value in flat[100:5000])
    data = packed(flat[:100]) + field(8, b"w") + singly + packed(flat[:0]) + packed(flat[5000:])
    tensor = data + field(99, b"new") + field(2, TYPES[dtype]) + field(1, varint(2) + varint(4500))
    path = written(tmp_path, model_bytes(field(5, tensor)))
    assert_like_onnx(mount(path), path)


@pytest.mark.parametrize("dtype", ["F16", "I32", "F6_E2M3"])
def test_varints_read_at_any_offset_by_many(mount, tmp_path, dtype):
    array = random_array(dtype, 100_003)
    path = write_onnx(tmp_path / "m.onnx", model_of([], [in_fields("w", array)]))
    root = mount(path, "threads=16,cache=0")
    raw = numpy_helper.from_array(array).raw_data
    ranges = np.random.default_rng(0).integers(1, [len(raw), 30_000], (200, 2)).tolist()
    with (root / "tensors/w/raw").open("rb") as file, ThreadPoolExecutor(8) as pool:
        found = pool.map(lambda r: os.pread(file.fileno(), r[1], r[0]), ranges)
        assert list(found) == [raw[offset : offset + size] for offset, size in ranges]
    assert read_table(root / "views/locations.tsv")[0]["offset"] == "-"


@pytest.mark.parametrize(("count", "word"), [(39, "fewer"), (41, "more")])
def test_a_wrong_count_of_varints_fails_at_open(mount, tmp_path, count, word):
    tensor = TensorProto(name="w", dims=[40], data_type=TYPES["I32"], int32_data=[300] * count)
    path = write_onnx(tmp_path / "m.onnx", model_of([], [tensor]))
    assert f"holds {word} values".encode() in run("cat", path, "tensors/w/raw", status=1).stderr
    with pytest.raises(OSError, match="Input/output"):
        (mount(path) / "tensors/w/f32").open("rb")


def test_odd_tensors_keep_their_bytes(mount, tmp_path):
    tensors = [
        TensorProto(name="short", dims=[3], data_type=1, raw_data=b"12345678"),
        TensorProto(name="few", dims=[3], data_type=1, float_data=[1]),
        TensorProto(name="none", dims=[2**40], data_type=TYPES["F16"]),
        TensorProto(name="new", dims=[3], data_type=99, raw_data=b"abc"),
        TensorProto(name="text", dims=[2], data_type=8, string_data=[b"a", b"bc"]),
    ]
    root = mount(write_onnx(tmp_path / "m.onnx", model_of([], tensors)))
    rows = {row["name"]: (row["dtype"], row["bytes"]) for row in read_table(root / "tensors.tsv")}
    assert rows == {
        "short": ("F32", "8"), "few": ("F32", "4"), "none": ("F16", "0"),
        "new": ("UNKNOWN_99", "3"), "text": ("STRING", "7"),
    }  # fmt: skip
    assert not list(root.glob("tensors/*/f32"))
    assert (root / "tensors/text/raw").read_bytes() == field(6, b"a") + field(6, b"bc")
    assert (root / "warnings.txt").read_text().count("has no f32: ") == 4


def test_constants_subgraphs_and_functions(mount, tmp_path):
    def constant(name, **value):
        return node("Constant", [], [name], **value)

    (matrix,) = initializers({"unused name": scales(2, 3)})
    deep = graph_of([constant("deep", value=matrix)], {"deep_initializer": scales(4)})
    branch = graph_of([node("Loop", [], ["l"], body=deep), constant("half", value_float=0.5)])
    nodes = [
        node(
            "If", ["c"], ["r"], then_branch=branch, else_branch=graph_of([], {"other": scales(1)})
        ),
        node("Many", [], ["m"], domain="mine", bodies=[graph_of([], {"listed": scales(2)})]),
        constant("floats", value_floats=[1.5, -2]),
        constant("ints", value_ints=list(range(-16, 16))),
        constant("few_ints", value_ints=list(range(31))),
        constant("one_int", value_int=3),
        node("ConstantOfShape", ["few_ints"], ["filled"], value=matrix),
        node("Constant", [], ["foreign"], domain="mine", value=matrix),
    ]
    model = model_of(nodes)
    body = [constant("local", value=matrix)]
    model.functions.append(helper.make_function("mine", "F", [], ["local"], body, []))
    expected = {
        "deep": scales(2, 3), "deep_initializer": scales(4), "half": 0.5, "other": scales(1),
        "listed": scales(2), "floats": [1.5, -2], "ints": range(-16, 16), "local": scales(2, 3),
    }  # fmt: skip
    root = mount(write_onnx(tmp_path / "m.onnx", model))
    assert {folder.name for folder in (root / "tensors").iterdir()} == expected.keys()
    for name, values in expected.items():
        assert_same_bits(read_f32(root / "tensors" / name), values)


def test_a_sparse_tensor_is_skipped(tmp_path):
    values, indices = initializers({"thin": scales(2), "at": np.array([0, 5])})
    model = model_of([], {"w": scales(2)})
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [3, 3]))
    path = write_onnx(tmp_path / "m.onnx", model)
    assert tensor_names(path) == ["w"]
    assert b"the sparse tensor thin is skipped" in cat(path, "warnings.txt")
    run("diff", path, path, status=2)


def test_keys(tmp_path):
    described = helper.make_tensor_value_info
    inputs = [described("ids", 7, ["batch", 3, None]), described("w", 1, [2])]
    outputs = [described("y", 10, []), helper.make_tensor_sequence_value_info("all", 1, None)]
    graph = helper.make_graph([], "main", inputs, outputs, initializers({"w": scales(2)}))
    graph.metadata_props.add(key="note", value="n")
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
    about = {
        "producer_name": "p",
        "producer_version": "1.2",
        "domain": "d",
        "doc_string": "x" * 40000,
    }
    model = helper.make_model(graph, ir_version=8, opset_imports=opsets, model_version=5, **about)
    helper.set_model_props(model, {"names": "{0: 'cat'}", "empty": ""})
    path = write_onnx(tmp_path / "m.onnx", model)
    assert keys_of(path) == {f"onnx.{k}": v for k, v in about.items()} | {
        "onnx.ir_version": 8, "onnx.model_version": 5, "onnx.graph_name": "main",
        "onnx.graph.note": "n", "onnx.opset.ai.onnx": 17, "onnx.opset.ai.onnx.ml": 3,
        "onnx.inputs": ["ids: I64 [batch, 3, ?]"], "onnx.outputs": ["y: F16 []", "all: sequence"],
        "names": "{0: 'cat'}", "empty": "",
    }  # fmt: skip
    assert b"version: 8\n" in cat(path, "summary.txt")


def test_external_data_mixed_unaligned_and_in_a_subfolder(mount, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/data").write_bytes(b"x" + scales(6).tobytes())
    tensors = [
        external("late", [2], location="sub/data", offset=17),
        *initializers({"inline": scales(3)}),
        external("early", [2, 2], location="sub/data", offset=1, length=16),
    ]
    path = write_onnx(tmp_path / "m.onnx", model_of([], tensors))
    root = mount(tmp_path)
    assert_like_onnx(root, path)
    assert read_summary(root)["files"] == "2"
    late = read_table(root / "views/locations.tsv")[2]
    assert (late["file"], late["offset"]) == (str(tmp_path / "sub/data"), "17")


def test_one_data_file_counts_once_however_it_is_named(tmp_path):
    (tmp_path / "data").write_bytes(bytes(1 << 20))
    (tmp_path / "here").symlink_to(".")
    for number in range(500):
        (tmp_path / f"{number}").hardlink_to(tmp_path / "data")
    names = [*map(str, range(500)), *("./" * n + "data" for n in range(500)), "here//here/data"]
    tensors = [external(f"w{n}", [1 << 18], location=name) for n, name in enumerate(names)]
    path = write_onnx(tmp_path / "m.onnx", model_of([], tensors))
    assert b"files: 2\n" in cat(path, "summary.txt")
    assert b"limit on expansion" in cat(path, "warnings.txt")


def test_copies_under_hf_names_stay_within_the_limit_on_expansion(tmp_path):
    nodes = [helper.make_node("Identity", ["a.weight"], [f"b{n}.weight"]) for n in range(2000)]
    path = write_onnx(tmp_path / "m.onnx", model_of(nodes, {"a.weight": scales(1 << 18)}))
    assert not cat(path, "warnings.txt")
    assert b"limit on expansion" in cat(path, "warnings.txt", "--names", "hf")
    assert cat(path, "views/checksums.txt", "--names", "hf").count(b"\n") < 600


def test_remote_data_files_are_opened_side_by_side(web, tmp_path):
    arrays = {f"w{number}": scales(4) for number in range(8)}
    write_onnx(tmp_path / "m.onnx", model_of([], arrays), all_tensors_to_one_file=False)
    pair, answer = threading.Barrier(2, timeout=10), web.answer

    def answer_in_pairs(request):
        if request.path.startswith("/w"):
            pair.wait()
        return answer(request)

    web.answer = answer_in_pairs
    assert tensor_names(f"{web.url}/m.onnx") == list(arrays)


def test_external_data_lies_beside_a_link_as_in_a_hub_cache(tmp_path):
    write_onnx(tmp_path / "blobs/1", model_of([], [external("w", [2], location="m.onnx_data")]))
    (tmp_path / "blobs/2").write_bytes(scales(2).tobytes())
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/m.onnx").symlink_to("../blobs/1")
    (tmp_path / "snapshot/m.onnx_data").symlink_to("../blobs/2")
    assert cat(tmp_path / "snapshot", "tensors/w/f32") == scales(2).tobytes()


@pytest.mark.parametrize("location", ["../data", "sub/../../data", "{folder}/data", "", "a\0b"])
def test_external_data_outside_the_folder_is_refused(tmp_path, location):
    (tmp_path / "data").write_bytes(bytes(8))
    (tmp_path / "model/sub").mkdir(parents=True)
    tensor = external("w", [2], location=location.format(folder=tmp_path))
    path = written(tmp_path / "model", model_of([], [tensor]).SerializeToString())
    assert "of tensor w is outside the folder" in refusal(path)


@pytest.mark.parametrize("offset", ["-1", "0x10", "1e3", str(2**64)])
def test_an_offset_that_is_no_number_is_refused(tmp_path, offset):
    model = model_of([], [external("w", [2], location="data", offset=offset)])
    assert "offset or length" in refusal(written(tmp_path, model.SerializeToString()))


def test_external_data_that_is_cut_or_missing(mount, tmp_path):
    tensors = [external(n, [2], location="data", offset=at) for n, at in (("a", 0), ("b", 8))]
    path = write_onnx(tmp_path / "m.onnx", model_of([], tensors + initializers({"c": scales(1)})))
    assert "external data is missing: data;" in refusal(path)
    assert tensor_names(path, "-o", "single") == ["c"]
    assert b"skipped: a, b" in cat(path, "warnings.txt", "-o", "single")

    (tmp_path / "data").write_bytes(scales(4).tobytes()[:-1])
    root = mount(path)
    assert "data: truncated: found 15 bytes, expected 16" in (root / "warnings.txt").read_text()
    assert_same_bits(read_f32(root / "tensors/a"), scales(4)[:2])
    with pytest.raises(OSError, match="Input/output"):
        (root / "tensors/b/raw").open("rb")


def test_folders(tmp_path):
    write_onnx(tmp_path / "model.onnx", model_of([], {"w": scales(2)}), location="model.onnx.data")
    assert tensor_names(tmp_path) == ["w"]
    assert cat(tmp_path, "warnings.txt") == b""
    write_weights(tmp_path / "model.safetensors", {"original": scales(2)})
    assert tensor_names(tmp_path) == ["original"]
    assert cat(tmp_path, "warnings.txt") == b""


def nested(depth):
    graph = field(5, initializers({"w": scales(1)})[0].SerializeToString())
    for _ in range(depth):
        graph = field(1, field(5, field(6, graph)))
    return model_bytes(graph)


def test_subgraphs_nest_up_to_the_limit(tmp_path):
    assert tensor_names(written(tmp_path, nested(64))) == ["w"]


def many_names():
    """A model with many names, which each of 64 nested subgraphs passes to its parent."""
    graph = field(1, b"".join(field(1, b"%d" % number) for number in range(20_000)))
    for _ in range(64):
        graph = field(1, field(5, field(6, graph)))
    return model_bytes(graph)


MEMORY = "pass the limit of 128 MiB"
REFUSED = {
    "cut": (lambda: nested(0)[:-1], "truncated: found 18 bytes, expected at least 19"),
    "no graph": (lambda: field(1, 8) + field(2, b"pytorch"), "no ONNX graph"),
    "zeros": (lambda: model_bytes(bytes(9)), "damaged at byte 5"),
    "long number": (lambda: model_bytes(b"\x08" + b"\xff" * 11), "longer than 10 bytes"),
    "long field": (lambda: model_bytes(b"\x0a\x7f") + field(2, b"x"), "longer than the message"),
    "negative": (lambda: model_bytes(field(5, field(1, -1))), "negative extent"),
    "rank": (lambda: model_bytes(field(5, field(1, 1) * 33)), "limit of 32"),
    "elements": (lambda: model_bytes(field(5, field(1, 2**30) * 2)), "limit of 2^58"),
    "nesting": (lambda: nested(65), "nested deeper than the limit of 64"),
    "deep nesting": (lambda: nested(5000), "nested deeper than the limit of 64"),
    "nodes": (lambda: model_bytes(field(1, b"") * 3_000_000), MEMORY),
    "inputs": (lambda: model_bytes(field(1, field(1, b"") * 9_000_000)), MEMORY),
    "tensors": (lambda: model_bytes(field(5, field(1, 0) + field(2, 1)) * 1_000_000), MEMORY),
    "ports": (lambda: model_bytes(field(11, b"") * 3_000_000), MEMORY),
    "keys": (lambda: model_bytes(b"") + field(14, b"") * 3_000_000, MEMORY),
    "names": (many_names, MEMORY),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refusals(tmp_path, case):
    content, message = REFUSED[case]
    assert message in refusal_in_little_memory(written(tmp_path, content()))


def test_a_huge_string_is_refused_unread(tmp_path):
    start = field(1, 8) + varint(6 << 3 | 2) + varint(2**33)
    assert MEMORY in refusal_in_little_memory(write_sparse(tmp_path / "m.onnx", start, 2**34))


@pytest.mark.parametrize("number", [9, 5])
def test_opening_reads_no_tensor_data(tmp_path, number):
    """The gigabytes of raw_data or of varints are a hole in the file."""
    size = 2**38 if number == 9 else 2**33
    start = field(1, size) + field(2, 2) + field(8, b"w") + varint(number << 3 | 2) + varint(size)
    for outer in (5, 7):
        start = varint(outer << 3 | 2) + varint(len(start) + size) + start
    start = field(1, 8) + start
    path = write_sparse(tmp_path / "m.onnx", start, len(start) + size)
    assert f"w\tU8\t{size}\t".encode() in cat(path, "tensors.tsv")
