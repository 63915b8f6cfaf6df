"""Modules and other objects in pickles, TorchScript and torch.export, against their libraries."""

import enum
import hashlib
import json
import os
import random
import zipfile

import numpy as np
import pytest

from support.containers import Holder, Module, export_entry, export_members, saved_bytes
from support.program import ROOT, cat, keys_of, run, tensor_names, warnings_of
from support.refusals import refusal_in_little_memory
from support.torch_files import (
    Call,
    Global,
    Storage,
    floats,
    members_of,
    tensor_of,
    view,
    write_members,
    write_zip,
)
from support.tree import assert_same_bits, read_f32, read_shape, read_summary, read_table

FIXTURES = ROOT / "tests/fixtures/pytorch/objects"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())
FORMATS = {".pt": "pytorch", ".jit": "torchscript", ".pt2": "pt2"}
WARNED = {"searched.pt": "skipped all but the stored attributes", "dtensor.pt": "one rank's slice"}
WARNED |= {"module-fx.pt": "a pickle names torch.fx.graph_module.reduce_graph_module"}
WARNED |= {f"values{protocol}.pt": "arrays.c8 has no f32" for protocol in (2, 4, 5)}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.pt"


def weights_in(root):
    rows = read_table(root / "tensors.tsv")
    return {row["name"]: root / "tensors" / row["name"] for row in rows if row["part_of"] == "-"}


def digest(file):
    return hashlib.sha256(file.read_bytes()).hexdigest()[:16]


def zip_again(original, path):
    with zipfile.ZipFile(original) as old:
        members = {name: old.read(name) for name in old.namelist()}
    return write_members(path, members, "", zipfile.ZIP_DEFLATED)


@pytest.mark.parametrize("name", EXPECTED)
def test_fixture_reads_as_in_its_library(mount, name):
    root = mount(FIXTURES / name)
    assert read_summary(root)["format"] == FORMATS[(FIXTURES / name).suffix]
    found = weights_in(root)
    assert sorted(found) == sorted(EXPECTED[name]["tensors"])
    for tensor, facts in EXPECTED[name]["tensors"].items():
        assert read_shape(found[tensor]) == facts["shape"], tensor
        leaf = "f32" if "f32" in facts else "raw"
        assert digest(found[tensor] / leaf) == facts[leaf], tensor
        assert (
            "dtype" not in facts or (found[tensor] / "dtype").read_text() == facts["dtype"] + "\n"
        )
    assert (
        json.loads((root / "metadata.json").read_text()).items() >= EXPECTED[name]["keys"].items()
    )
    said = (root / "warnings.txt").read_text()
    assert WARNED[name] in said if name in WARNED else said == ""


@pytest.mark.parametrize("name", [name for name in EXPECTED if "older" not in name])
def test_fixture_that_was_zipped_again_is_the_same(tmp_path, name):
    again = zip_again(FIXTURES / name, tmp_path / name)
    for table in ("views/checksums.txt", "views/stats.tsv", "metadata.json"):
        assert cat(again, table) == cat(FIXTURES / name, table)


def test_public_modules_and_programs(mount, samples):
    counts = {
        "module/lume_sequential.pt": 8,
        "module/mlflow_cloudpickle.pth": 2,
        "module/chemprop_namespace.pt": 11,
        "torchscript/torchsharp_scripted.pt": 3,
        "torchscript/silero_micro.jit": 88,
    }
    found = {name: len(weights_in(mount(samples / name))) for name in counts}
    assert found == counts
    for name in counts:
        run("diff", samples / name, samples / name)


def qtensor(codes, *parameters):
    arguments = view(
        Storage(codes, class_name="torch.QUInt8Storage"), 0, codes.shape, codes.strides
    )
    return Call(
        "torch._utils._rebuild_qtensor", (*arguments.arguments[:4], parameters, False, None)
    )


def per_channel(codes, scales, zeros, axis):
    scheme = Global("torch.per_channel_affine")
    return qtensor(codes, scheme, tensor_of(scales), tensor_of(zeros), axis)


@pytest.mark.parametrize("axis", range(3))
def test_large_quantized_tensor_reads_right_in_any_range(mount, path, axis):
    generator = np.random.default_rng(axis)
    codes = generator.integers(256, size=np.roll([2500, 5, 7], axis), dtype=np.uint8)
    scales, zeros = generator.random(2500), generator.integers(256, size=2500)
    along = np.roll([-1, 1, 1], axis)
    expected = ((codes - zeros.reshape(along)) * scales.reshape(along)).astype("f4").tobytes()
    root = mount(write_zip(path, {"w": per_channel(codes, scales, zeros, axis)}), "cache=0")
    chance = random.Random(axis)
    with (root / "tensors/w/f32").open("rb") as file:
        for _ in range(20):
            start, length = chance.randrange(len(expected)), 1 << chance.randrange(18)
            assert os.pread(file.fileno(), length, start) == expected[start:][:length]
    assert (root / "tensors/w/raw").read_bytes() == codes.tobytes()
    assert [row["part_of"] for row in read_table(root / "tensors.tsv")] == ["-", "w", "w"]
    assert cat(path, "tensors/w/f32", "-o", "stored") == codes.astype("f4").tobytes()


def test_diff_sees_a_scale_that_alone_has_changed(tmp_path):
    codes, scheme = np.arange(6, dtype=np.uint8), Global("torch.per_tensor_affine")
    models = [
        write_zip(tmp_path / f"{s}.pt", {"w": qtensor(codes, scheme, s, 0)}) for s in (1.0, 2.0)
    ]
    assert b"\nw\tchanged\t" in run("diff", "--tsv", *models, status=1).stdout


CODES = np.zeros((2, 3), np.uint8)
LOST = {
    "do not fit": per_channel(CODES, np.ones(3), np.ones(3, "i8"), 0),
    "malformed": per_channel(CODES, np.ones(2), np.ones(2, "i8"), 2),
    "scheme of quantization is unknown": qtensor(CODES, Global("torch.other"), 1.0, 0),
    "a storage without a tensor": Call("torch._utils._rebuild_new", (Storage(floats(2)),)),
    "not a plain number": np.zeros(2, "i4,f4"),
    "past the end": Holder(w=view(Storage(floats(2)), 0, [3], [1])),
}


@pytest.mark.parametrize("cause", LOST)
def test_lost_tensor_data_keeps_diff_from_saying_equal(path, cause):
    write_zip(path, {"lost": LOST[cause], "w": tensor_of(floats(2))})
    assert cause in warnings_of(path)
    assert tensor_names(path) == ["w"]
    run("diff", path, path, status=2)


def test_object_without_tensors_does_not_keep_diff_from_saying_equal(path):
    write_zip(
        path, {"notes": Holder(text="a"), "names": np.array(["a"]), "w": tensor_of(floats(2))}
    )
    assert warnings_of(path).count("skipped") == 2
    run("diff", path, path)


class Strategy(enum.Enum):
    NO = "no"
    STEPS = "steps"


def arguments(**changes):
    """As in training_args.bin, where the members of an enum are shared."""
    attributes = {"rate": 5e-5, "eval": Strategy.NO, "save": Strategy.STEPS, "log": Strategy.STEPS}
    attributes |= {"inner": Holder(devices=["cpu"], tags={"b", "a"}, loss=abs), "none": None}
    return Holder(**attributes | changes)


def test_the_plain_attributes_of_any_object_are_keys(path, tmp_path):
    write_zip(path, arguments())
    assert keys_of(path) == {
        "rate": 5e-5, "eval": "no", "save": "steps", "log": "steps", "inner.devices.0": "cpu",
        "inner.tags.a": True, "inner.tags.b": True, "inner.loss": "__builtin__.abs",
    }  # fmt: skip
    run("diff", path, write_zip(tmp_path / "same.pt", arguments()))
    for change in {"rate": 1e-4}, {"log": Strategy.NO}:
        run("diff", path, write_zip(tmp_path / "other.pt", arguments(**change)), status=1)


def test_the_attributes_of_a_module_are_keys():
    keys = keys_of(FIXTURES.parent / "unknown.pt")
    assert (keys["module.__class__"], keys["module.in_features"]) == (
        "torch.nn.modules.linear.Linear",
        2,
    )


def test_an_object_with_a_data_set_opens_and_equals_only_the_same_file(path, tmp_path):
    shared = [[]]
    for _ in range(50):
        shared = [shared, shared]
    for file, last in (path, 1), (tmp_path / "other.pt", 2):
        write_zip(
            file, Holder(shared=shared, samples=[0] * 250_000 + [last], w=tensor_of(floats(2)))
        )
    assert tensor_names(path) == ["w"]
    run("diff", path, path)
    assert b"were skipped, so" in run("diff", path, file, status=2).stderr
    run("diff", "--tolerance", 0, path, file)


def test_tensors_of_other_devices(path):
    rest = (Global("torch.float32"), "xla:0", False)
    saved = {
        "new": Call(
            "torch._utils._rebuild_device_tensor_from_cpu_tensor", (tensor_of(floats(2)), *rest)
        ),
        "old": Call("torch._utils._rebuild_device_tensor_from_numpy", (floats(2), *rest)),
    }
    write_zip(path, saved)
    assert [cat(path, f"tensors/{name}/f32") for name in saved] == [floats(2).tobytes()] * 2


def nest(depth, wrap):
    value = Module({"w": tensor_of(floats(1))})
    for _ in range(depth):
        value = wrap(value)
    return value


def test_modules_nest_and_are_shared_up_to_the_limits(path):
    assert tensor_names(write_zip(path, nest(63, lambda m: Module((), {"m": m})))) == [
        "m." * 63 + "w"
    ]
    write_zip(path, nest(64, lambda m: Module((), {"m": m})))
    assert "limit of 64" in refusal_in_little_memory(path)
    write_zip(path, nest(50, lambda m: Module((), {"a": m, "b": m})))
    assert "unfold" in refusal_in_little_memory(path)


def test_web_of_unknown_objects_is_searched_once(path):
    assert tensor_names(write_zip(path, nest(50, lambda m: Holder(a=m, b=m)))) == ["a." * 50 + "w"]
    write_zip(path, {"deep": nest(70, lambda m: Holder(a=m)), "w": tensor_of(floats(1))})
    assert tensor_names(path) == ["w"]
    assert "limit of 64" in warnings_of(path)


PAST_A_LIMIT = {
    "lists": (b"]" * 10_000_000 + b".", "limit of 512 MiB"),
    "stack": (b"N" * 34_000_000 + b".", "limit of 512 MiB"),
    "keys": (b"(" + b"K\x01" * 4_000_001 + b"t.", "limit of 4000000"),
    "unfolding": (b"B\0\0\x40\0" + bytes(4 << 20) + b"0K\x01" + b"2\x86" * 60 + b".", "unfold"),
}


@pytest.mark.unsanitized
@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_limit_is_named_though_memory_runs_out_first(path, case):
    program, cause = PAST_A_LIMIT[case]
    assert cause in refusal_in_little_memory(write_members(path, {"data.pkl": program}))


def expansions():
    large = Storage(floats(1 << 16))
    return {
        "stride 0": [view(large, 0, [1 << 30, 1 << 27], [0, 0])],
        "overlap": [view(large, 0, [1 << 13] * 4, [1] * 4)],
        "one storage": [view(large, 0, [1 << 16], [1])] * 20_000,
    }


@pytest.mark.parametrize("case", expansions())
def test_expansion_is_limited(path, case):
    write_zip(path, {"a": tensor_of(floats(2)), "b": expansions()[case]})
    assert "limit on expansion" in warnings_of(path)
    assert b"limit on expansion" in run("diff", "--tsv", path, path, status=2).stderr
    for table in ("views/stats.tsv", "views/checksums.txt"):
        assert 1 <= cat(path, table).count(b"\n") < 2000


def test_older_exports_and_several_programs(path):
    state = saved_bytes({"w": tensor_of(floats(2))})
    older = {"serialized_state_dict.pt": state, "serialized_constants.pt": b""}
    assert tensor_names(write_members(path, older, "")) == ["w"]
    assert tensor_names(
        write_members(path, {"archive_format": b"pt2", "data/weights/model.pt": state})
    ) == ["w"]
    write_members(path, export_members(program="a") | export_members(program="b"))
    assert tensor_names(path) == ["a.p", "a.w", "b.p", "b.w"]
    assert cat(path, "tensors/b.w/f32") == floats(2, 3).T.tobytes()


def test_flawed_entry_of_an_export_costs_only_itself(path):
    config = {
        "past the end": export_entry("weight_0", [7], [1]),
        "malformed": export_entry("weight_0", [2], [1, 1]),
        "not in the file": export_entry("../weight_0", [2], [1]),
        "type is unknown": export_entry("weight_0", [], [], tensor_meta={"dtype": 99}),
        "custom class": export_entry("weight_1", [], [], tensor_meta=None),
    }
    write_members(path, export_members(config | {"w": export_entry("weight_0", [6], [1])}))
    assert tensor_names(path) == ["w"]
    for line, cause in zip(warnings_of(path).splitlines(), config, strict=True):
        assert cause in line.rpartition(": ")[2]


def test_bad_exports_are_refused_in_little_memory(path):
    config = "data/weights/model_weights_config.json"
    shared = {str(i): export_entry("weight_1", [], [], use_pickle=True) for i in range(100)}
    large = {"data/weights/weight_1": saved_bytes(tensor_of(floats(100_000)))}
    cases = {
        "limit of 16 times": export_members(shared) | large,
        'no object "config"': export_members() | {config: b"[]"},
        "truncated": export_members() | {"data/weights/weight_1": b"PK\3\4"},
        "AOTInductor": {"archive_format": b"pt2"},
    }
    for cause, members in cases.items():
        assert cause in refusal_in_little_memory(write_members(path, members))


def test_shards_that_were_zipped_again(mount, tmp_path):
    for name in "ab":
        members = members_of({name: tensor_of(floats(3))})
        write_members(tmp_path / f"{name}.bin", members, compression=zipfile.ZIP_DEFLATED)
    index = {"weight_map": {"a": "a.bin", "b": "b.bin"}}
    (tmp_path / "pytorch_model.bin.index.json").write_text(json.dumps(index))
    root = mount(tmp_path / "a.bin")
    assert read_summary(root)["files"] == "2"
    assert (root / "warnings.txt").read_text() == ""
    assert_same_bits(read_f32(root / "tensors/b"), floats(3))
    assert {row["offset"] for row in read_table(root / "views/locations.tsv")} == {"-"}
