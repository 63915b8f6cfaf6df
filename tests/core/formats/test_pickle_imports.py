"""views/imports.txt, the warning for a global that could run, and protocol 0.

No pickle is ever loaded here: pickletools, which only disassembles, is the reference.
"""

import io
import json
import pickle
import pickletools
import random
import sys
import zipfile

import numpy as np
import pytest

from support.containers import (
    export_entry,
    export_members,
    in_archive,
    npy_bytes,
    saved_bytes,
    zip_bytes,
)
from support.program import ROOT, cat, keys_of, refusal, run, tensor_names, warnings_of
from support.safetensors_files import write_json, write_weights
from support.torch_files import (
    MAGIC,
    Call,
    Global,
    floats,
    members_of,
    tensor_of,
    write_members,
    write_older,
    write_zip,
)

FIXTURES = ROOT / "tests/fixtures/pytorch"
SYSTEM = b"cos\nsystem\n(Vtrue\ntR"
WEIGHTS = members_of({"w": tensor_of(floats(2))})
MODULE_STATE = b"(V_parameters\n}V_buffers\n}V_modules\n}db"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m.pt"


def imports_of(model, *arguments):
    return cat(model, "views/imports.txt", *arguments).decode().splitlines()


def alarms_of(model, *arguments):
    """The globals that the warnings name."""
    lines = [line for line in warnings_of(model, *arguments).splitlines() if "may run" in line]
    assert all("torch.load" in line for line in lines)
    return [line.partition("a pickle names ")[2].partition(": torch")[0] for line in lines]


def disassembled_globals(stream):
    """A pickler names a STACK_GLOBAL by the last two strings that it pushed or recalled."""
    pushed, memo = [None], {}
    for opcode, operand, _ in pickletools.genops(stream):
        if opcode.name in ("GLOBAL", "INST"):
            yield operand.replace(" ", ".")
        elif opcode.name == "STACK_GLOBAL":
            yield ".".join(pushed[-2:])
        if opcode.name == "MEMOIZE" or opcode.name.endswith("PUT"):
            memo[len(memo) if operand is None else operand] = pushed[-1]
        elif opcode.name != "FRAME":
            pushed.append(memo[operand] if opcode.name.endswith("GET") else operand)


def globals_in_file(content):
    stream = io.BytesIO(content)
    if not content.startswith(b"PK"):
        return {name for _ in range(5) for name in disassembled_globals(stream)}
    found = set()
    with zipfile.ZipFile(stream) as archive:
        for name in archive.namelist():
            if name.endswith(".pkl"):
                found |= set(disassembled_globals(archive.read(name)))
            elif archive.read(name).startswith(b"PK"):
                found |= globals_in_file(archive.read(name))
    return found


CHECKPOINTS = [path for end in ("pt", "pt2", "jit") for path in sorted(FIXTURES.rglob(f"*.{end}"))]
ALARMS = {
    "searched.pt": {"__main__.Holder", "__main__.Pair", "__main__.Slotted"},
    "module-fx.pt": {
        "torch.fx.graph_module.reduce_graph_module",
        "torch.fx._symbolic_trace.Tracer",
    },
}


@pytest.mark.parametrize("model", CHECKPOINTS, ids=lambda path: path.name)
def test_what_torch_wrote_lists_as_in_pickletools_with_no_false_alarm(model):
    assert imports_of(model) == sorted(globals_in_file(model.read_bytes()))
    assert set(alarms_of(model)) == ALARMS.get(model.name, set())


def test_only_a_model_with_pickles_has_the_view(tmp_path, path):
    write_weights(tmp_path / "m.safetensors", {"w": floats(2)})
    np.savez(tmp_path / "m.npz", w=floats(2), record=np.zeros(2, [("O", "f4"), ("object", "i1")]))
    for name in ("m.safetensors", "m.npz"):
        assert b"imports.txt" not in run("ls", tmp_path / name, "views").stdout
    assert imports_of(write_zip(path, {"step": 1})) == []


PLACES = {
    "popped": SYSTEM + b"0",
    "popped with a mark": b"(" + SYSTEM + b"1",
    "left under the result": SYSTEM,
    "never called": b"cos\nsystem\n0",
    "STACK_GLOBAL": b"\x8c\x02os\x8c\x06system\x930",
    "from the memo": b"Vsystem\np200\n0Vos\np201\n0g201\ng200\n\x930",
    "escaped": b"S'\\x6f\\163'\nV\\u0073y\\U00000073tem\n\x930",
    "INST": b"(Vtrue\nios\nsystem\n0",
    "OBJ": b"(cos\nsystem\nVtrue\no0",
    "in _metadata": b"ccollections\nOrderedDict\n)R}V_metadata\n" + SYSTEM + b"sb0",
}


@pytest.mark.parametrize("program", PLACES.values(), ids=PLACES)
def test_a_global_is_found_wherever_it_stands(path, program):
    write_members(path, WEIGHTS | {"data.pkl": program + WEIGHTS["data.pkl"]})
    assert "os.system" in imports_of(path)
    assert alarms_of(path) == ["os.system"]
    assert tensor_names(path) == ["w"]


@pytest.mark.parametrize("program", [b"\x82\x07", b"\x83\x07\0", b"\x84\x07\0\0\0"])
def test_an_extension_code_is_a_warning(path, program):
    write_members(path, {"data.pkl": program + b"0N."})
    assert alarms_of(path) == ["a global only by its extension code, 7"]


@pytest.mark.parametrize("number", range(5))
def test_each_pickle_of_the_older_format_counts(path, number):
    pickles = [pickle.dumps(value, 2) for value in (MAGIC, 1001, {}, {"step": 1}, [])]
    pickles[number] = b"\x80\x02cos\nsystem\n0" + pickles[number][2:]
    path.write_bytes(b"".join(pickles))
    assert imports_of(path) == alarms_of(path) == ["os.system"]


def array_of_objects(program, descr="|O"):
    header = io.BytesIO()
    fields = {"descr": descr, "fortran_order": False, "shape": (1,)}
    np.lib.format.write_array_header_1_0(header, fields)
    return header.getvalue() + program


TRAP = saved_bytes(Call("os.system", ("true",)))
CUSTOM = {"o": export_entry("weight_1", [], [], tensor_meta=None, use_pickle=True)}
FILES = {
    "constants": in_archive(WEIGHTS | {"constants.pkl": SYSTEM + b"0)."}),
    "a further member": in_archive(WEIGHTS | {"extra/DATA.PKL": SYSTEM + b"."}),
    "sample inputs": in_archive(export_members() | {"data/sample_inputs/model.pt": TRAP}),
    "a pickled weight": in_archive(export_members() | {"data/weights/weight_1": TRAP}),
    "a custom object": in_archive(
        export_members(CUSTOM) | {"data/weights/weight_1": SYSTEM + b"."}
    ),
    "npy": array_of_objects(SYSTEM + b"."),
    "a record": array_of_objects(SYSTEM + b".", [("a", "<f4"), ("b", [("c", "object")])]),
    "npz": zip_bytes({"a.npy": array_of_objects(SYSTEM + b".")}, deflated=True),
}


@pytest.mark.parametrize("content", FILES.values(), ids=FILES)
def test_each_pickle_of_a_file_counts(path, content):
    path.write_bytes(content)
    assert "os.system" in imports_of(path)
    assert alarms_of(path) == ["os.system"]


def test_numpy_s_own_objects_raise_no_alarm(path):
    content = npy_bytes(np.array([{"a": floats(2)}, np.float32(1), {1}, b"x"], object))
    path.write_bytes(content)
    assert imports_of(path) == sorted(set(disassembled_globals(content[128:])))
    assert alarms_of(path) == []


def test_shards_and_other_inputs_count(tmp_path):
    names = [f"pytorch_model-0000{i}-of-00002.bin" for i in (1, 2)]
    write_zip(tmp_path / names[0], {"a": tensor_of(floats(2)), "x": Global("posix.system")})
    write_older(tmp_path / names[1], {"b": tensor_of(floats(2)), "y": Global("builtins.eval")})
    index = {"weight_map": dict(zip("ab", names, strict=True))}
    write_json(tmp_path / "pytorch_model.bin.index.json", index)
    expected = sorted(set().union(*(globals_in_file((tmp_path / n).read_bytes()) for n in names)))
    assert imports_of(tmp_path) == expected
    assert alarms_of(tmp_path) == ["posix.system", "builtins.eval"]
    other = write_weights(tmp_path / "other/m.safetensors", {"a": floats(2), "b": floats(2)})
    assert imports_of(other, "--minus", tmp_path) == expected


DISGUISES = {
    "my.Net": (b"cmy\nNet\n)\x81" + MODULE_STATE, False),
    "my.Settings": (b"cmy\nSettings\n)RVa\nK\x01s", False),
    "torch.nn.modules.batchnorm.BatchNorm2d": (
        b"ctorch.nn.modules.batchnorm\nBatchNorm2d\n",
        False,
    ),
    "my.run": (b"cmy\nrun\n(Vcode\ntR" + MODULE_STATE, True),
    "my.keywords": (b"cmy\nkeywords\n)}\x92" + MODULE_STATE, True),
    "my.twice": (b"cmy\ntwice\n(Vcode\ntR0cmy\ntwice\n)\x81" + MODULE_STATE, True),
    "my.passed": (b"cmy\npassed\n\x850cmy\npassed\n)\x81" + MODULE_STATE, True),
    "my.old": (b"(Vcode\nimy\nold\n0cmy\nold\n)\x81" + MODULE_STATE, True),
    "my.os.abort": (b"Vmy\nVos.abort\n\x93)R" + MODULE_STATE, True),
    "subprocess.Popen": (b"csubprocess\nPopen\n)\x81" + MODULE_STATE, True),
    "_ctypes.Array": (b"c_ctypes\nArray\n)RVa\nK\x01s", True),
    "torch.nn.modules.module.os.Popen": (b"Vtorch.nn.modules.module\nVos.Popen\n\x93", True),
    "torch.jit._pickle.warnings.warn": (b"Vtorch.jit._pickle\nVwarnings.warn\n\x93)R", True),
    "torch.storage._load_from_bytes": (b"ctorch.storage\n_load_from_bytes\n", True),
}


@pytest.mark.parametrize("name", DISGUISES)
def test_only_a_plain_class_passes_for_a_module_or_a_dict(path, name):
    program, is_alarming = DISGUISES[name]
    write_members(path, {"data.pkl": program + b"."})
    assert alarms_of(path) == [name] * is_alarming


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="the list is that of Python 3.11")
def test_nothing_of_python_s_own_passes_for_a_module(path):
    modules = sorted(name for name in sys.stdlib_module_names if not name.startswith("__"))
    objects = b"".join(f"c{name}\nX\n)\x81".encode("latin1") + MODULE_STATE for name in modules)
    write_members(path, {"data.pkl": b"(" + objects + b"l."})
    assert alarms_of(path) == [f"{name}.X" for name in modules]


def test_damage_hides_no_global_before_it(path):
    message = refusal(write_members(path, {"data.pkl": SYSTEM + b"\xfe"}))
    assert "0xfe is not an opcode" in message
    assert "os.system: torch.load" in message
    path.write_bytes(array_of_objects(SYSTEM + b"\xfe"))
    assert imports_of(path) == ["os.system"]
    assert "that views/imports.txt lacks" in warnings_of(path)


def test_names_stay_text(path):
    write_members(path, {"data.pkl": b"Va\\u000ab\nV\x1b[2J\n\x93cc\0d\ne\n."})
    assert imports_of(path) == [r"a\nb.\x1b[2J", r"c\x00d.e"]


def test_limits(path):
    names = b"".join(b"h\0V%0255d\n\x930" % i for i in range(33_000))
    write_members(path, {"data.pkl": b"V" + b"m" * 255 + b"\nq\0" + names + b"."})
    assert "globals pass the limit of 16 MiB" in refusal(path)
    padded = array_of_objects(b"B\0\0\0\x01" + bytes(1 << 24) + b"0" + SYSTEM + b".")
    path.write_bytes(zip_bytes({"a.npy": padded, "b.npy": padded}, deflated=True))
    assert "b: the pickles pass the limit of 16 MiB and 64 times" in warnings_of(path)


def test_protocol_0_gives_the_values_of_the_others(path):
    chance = random.Random(0)
    alphabet = "\\uU0a\n\r\0\x1a'\"\xe9\xff\u20ac\U0001f600 "
    values = {f"s{i}": "".join(chance.choices(alphabet, k=i)) for i in range(200)}
    values |= {"long": "\u20ac\\" * 20_000, "true": True, "big": 2**63, "low": -(2**40)}
    values |= {f"f{i}": chance.uniform(-1, 1) * 10.0**i for i in range(-30, 30)}
    values["again"] = values["s9"]
    write_members(path, {"data.pkl": pickle.dumps(values | {"array": floats(70, 90)}, 0)})
    assert keys_of(path) == json.loads(json.dumps(values))
    assert cat(path, "tensors/array/f32") == floats(70, 90).tobytes()
    assert warnings_of(path) == ""


@pytest.mark.parametrize("text", [rb"'a\n\\\'\x41\101\7\q'", b'"it\'s"', b"''"])
@pytest.mark.filterwarnings("ignore:invalid escape")
def test_strings_of_python_2(path, text):
    program = b"S" + text + b"\n."
    write_members(path, {"data.pkl": program})
    assert keys_of(path) == {"value": next(pickletools.genops(program))[1]}


@pytest.mark.parametrize("printed", ["'0', 'cpu', 2", "u'0', 'cpu', 2L, None"])
def test_a_storage_whose_id_protocol_0_printed(path, printed):
    storage = f"P('storage', <class 'torch.FloatStorage'>, {printed})\n"
    program = f"ctorch._utils\n_rebuild_tensor_v2\n({storage}I0\n(I2\nt(I1\nttR."
    write_members(path, WEIGHTS | {"data.pkl": program.encode()})
    assert cat(path, "tensors/tensor/f32") == floats(2).tobytes()
    assert imports_of(path) == ["torch._utils._rebuild_tensor_v2"]
