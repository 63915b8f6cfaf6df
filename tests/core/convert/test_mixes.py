"""views/gguf/ and --quantize on a GGUF, against a record of llama-quantize's bytes."""

import errno
import json
import os
import random

import gguf
import numpy as np
import pytest

from support.adapters import random_factors, write_peft
from support.gguf_files import Tensor, ramp, write_gguf
from support.mixes import (
    CASES,
    MIXES,
    RECORD,
    case_id,
    digest,
    importances,
    noise,
    write_case,
    write_imatrix,
    write_legacy_imatrix,
    write_model,
)
from support.program import cat, refusal, run

SEARCHING = ("Q2_K", "Q3_K_M", "Q4_K_M", "Q5_1", "IQ4_XS")


def write_matrix(path, values, name="blk.0.ffn_up.weight"):
    return write_gguf(path, {"general.architecture": "llama"}, [Tensor.of(name, values)])


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A matrix of several pieces of a copy, and an imatrix for it."""
    folder, generator = tmp_path_factory.mktemp("large"), np.random.default_rng(3)
    entries = {"blk.0.ffn_up.weight": (noise(generator, (1, 768)) ** 2, np.ones((1, 1), "f4"))}
    model = write_matrix(folder / "model.gguf", noise(generator, (4400, 768)))
    return model, write_imatrix(folder / "imatrix.gguf", entries)


@pytest.mark.parametrize("case", CASES, ids=case_id)
def test_each_mix_has_the_bytes_of_llama_quantize(mount, tmp_path, case):
    model, flags = write_case(tmp_path, case)
    pairs = zip(flags[::2], flags[1::2], strict=True)
    options = ",".join(f"{flag[2:].replace('-', '_')}={value}" for flag, value in pairs)
    folder = mount(model, options.replace("\\", "\\\\")) / "views/gguf"
    assert sorted(path.stem for path in folder.iterdir()) == MIXES
    expected = json.loads(RECORD.read_text())[case_id(case)].split()
    made = {mix: digest((folder / f"{mix}.gguf").read_bytes()) for mix in MIXES}
    assert made == dict(zip(MIXES, expected, strict=True))


@pytest.mark.parametrize("mix", SEARCHING)
def test_the_bytes_depend_on_neither_range_nor_threads(mount, large, mix):
    model, imatrix = large
    whole = cat(model, f"views/gguf/{mix}.gguf", "--imatrix", imatrix, "-o", "threads=16")
    path = mount(model, f"imatrix={imatrix},threads=3") / f"views/gguf/{mix}.gguf"
    generator = random.Random(mix)
    with path.open("rb", buffering=0) as file:
        for _ in range(20):
            offset, size = generator.randrange(len(whole)), generator.choice((1, 143, 9000))
            assert os.pread(file.fileno(), size, offset) == whole[offset : offset + size]
    assert path.read_bytes() == whole


def test_scalar_code_gives_the_same_bytes(tmp_path):
    model, flags = write_case(tmp_path, ("tied", True, ()))
    for mix in SEARCHING:
        path = f"views/gguf/{mix}.gguf"
        assert cat(model, path, *flags, "-o", "simd=scalar") == cat(model, path, *flags)


def test_quantize_shows_the_tree_of_that_file(mount, tmp_path):
    model = write_model(tmp_path / "model.gguf", "tied")
    written = tmp_path / "written.gguf"
    written.write_bytes(cat(model, "views/gguf/Q3_K_L.gguf"))
    root = mount(model, "quantize=q3_k_l")
    assert (root / "views/model.gguf").read_bytes() == written.read_bytes()
    for tensor in gguf.GGUFReader(written).tensors:
        folder = root / "tensors" / tensor.name
        assert (folder / "dtype").read_text() == tensor.tensor_type.name + "\n"
        assert (folder / "f32").read_bytes() == gguf.dequantize(
            tensor.data, tensor.tensor_type
        ).tobytes()


def test_a_single_row_is_not_quantized(tmp_path):
    model = write_matrix(tmp_path / "model.gguf", np.ones((1, 256), np.float32))
    assert cat(model, "tensors/blk.0.ffn_up.weight/dtype", "--quantize", "Q8_0") == b"F32\n"


def test_a_tensor_that_has_its_type_is_copied(tmp_path):
    model = write_model(tmp_path / "model.gguf", "grouped")
    once = tmp_path / "once.gguf"
    once.write_bytes(cat(model, "views/gguf/Q4_K_M.gguf"))
    assert cat(once, "views/gguf/Q4_K_M.gguf") == once.read_bytes()


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 3e38])
@pytest.mark.parametrize("mix", ["Q8_0", "Q4_0", "Q4_K_S", "Q6_K", "IQ4_NL", "F16"])
def test_a_value_that_cannot_be_encoded_fails_the_read(tmp_path, mix, value):
    values = np.ones((4, 256), np.float32)
    values[2, 77] = value
    model = write_matrix(tmp_path / "model.gguf", values)
    result = run("cat", model, f"views/gguf/{mix}.gguf", status=1)
    assert b"tensor blk.0.ffn_up.weight cannot become" in result.stderr


def test_the_log_of_a_mount_names_the_tensor_with_a_nan(serve, tmp_path):
    daemon = serve(write_matrix(tmp_path / "model.gguf", np.full((4, 256), np.nan, "f4")))
    with pytest.raises(OSError, match=os.strerror(errno.EIO)):
        (daemon.root / "views/gguf/Q4_K_M.gguf").read_bytes()
    assert "blk.0.ffn_up.weight" in daemon.log()


def test_a_legacy_imatrix_gives_the_same_bytes(tmp_path):
    model = write_model(tmp_path / "model.gguf", "three-experts")
    made = []
    for write in (write_imatrix, write_legacy_imatrix):
        imatrix = write(tmp_path / "imatrix.dat", importances("three-experts"))
        made.append(cat(model, "views/gguf/Q4_K_M.gguf", "--imatrix", imatrix))
    assert made[0] == made[1] != cat(model, "views/gguf/Q4_K_M.gguf")


@pytest.mark.parametrize(
    ("name", "columns", "reason"),
    [("blk.0.attn_q.weight", 128, "it has 128 values"), ("other.weight", 512, "it names none")],
)
def test_an_imatrix_of_another_model_is_refused(tmp_path, name, columns, reason):
    entries = {name: (np.ones((1, columns), "f4"), np.ones((1, 1), "f4"))}
    imatrix = write_imatrix(tmp_path / "imatrix.gguf", entries)
    message = refusal(write_model(tmp_path / "model.gguf", "tied"), "--imatrix", imatrix)
    assert f"is for another model: {reason}" in message


def test_a_model_is_no_imatrix(tmp_path):
    model = write_model(tmp_path / "model.gguf", "tied")
    assert "not an imatrix" in refusal(model, "--imatrix", model)


@pytest.mark.parametrize("value", [np.nan, -1])
def test_an_impossible_importance_fails_the_read(tmp_path, value):
    entries = {"blk.0.ffn_up.weight": (np.full((1, 256), value, "f4"), np.ones((1, 1), "f4"))}
    imatrix = write_imatrix(tmp_path / "imatrix.gguf", entries)
    model = write_matrix(tmp_path / "model.gguf", np.ones((2, 256), "f4"))
    result = run("cat", "--imatrix", imatrix, model, "views/gguf/Q6_K.gguf", status=1)
    assert b"negative or not finite" in result.stderr


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (("--quantize", "Q4"), "Q4_K_M"),
        (("--tensor-type", "attn_v"), "PATTERN=TYPE"),
        (("--tensor-type", "attn_v=IQ1_S"), "IQ4_XS"),
        (("--tensor-type", "(=Q8_0"), "parenthesis"),
    ],
)
def test_a_bad_flag_says_what_is_expected(flags, expected):
    assert expected in run("ls", *flags, "absent.gguf", status=2).stderr.decode()


@pytest.mark.parametrize(
    ("tensor", "layout", "reason"),
    [
        (ramp("a.weight", 2, 32), {"big_endian": True}, "a.weight is big-endian"),
        (Tensor("a", (999,), 0, bytes(32)), {}, "a is cut off"),
        (Tensor("a.weight", (2, 32), 199, bytes(32)), {}, "a.weight is UNKNOWN_199"),
    ],
)
def test_info_says_why_there_are_no_mixes(tmp_path, tensor, layout, reason):
    model = write_gguf(tmp_path / "model.gguf", {}, [tensor, ramp("b", 4)], **layout)
    assert b"gguf" not in run("ls", model, "views").stdout.split()
    assert f"views/gguf is absent: tensor {reason}" in run("info", model).stdout.decode()


def test_an_adapter_goes_into_the_ggufs(samples, tmp_path):
    model = samples / "pairs/llama/model.gguf"
    name = "blk.0.ffn_up.weight"
    shape = tuple(map(int, cat(model, f"tensors/{name}/shape").split()))
    factors = random_factors({"model.layers.0.mlp.up_proj": shape}, 2)
    flags = ("--lora", write_peft(tmp_path / "adapter", factors))
    merged = cat(model, f"tensors/{name}/f32", *flags)
    assert merged != cat(model, f"tensors/{name}/f32")
    for view in ("model.gguf", "gguf/F32.gguf"):
        path = tmp_path / view.replace("/", "-")
        path.write_bytes(cat(model, f"views/{view}", *flags))
        assert {t.name: t for t in gguf.GGUFReader(path).tensors}[name].data.tobytes() == merged
