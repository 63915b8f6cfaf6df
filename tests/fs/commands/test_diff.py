"""`weightfs diff`, against numpy in float64."""

import itertools
import json
import os
import pty
import subprocess

import gguf
import numpy as np
import pytest
from safetensors.numpy import save_file

from support.figures import assert_distance, diff_rows, statuses
from support.gguf_files import Tensor, Value, ramp, write_gguf
from support.program import PROGRAM, ROOT, run

generator = np.random.default_rng(7)
WEIGHTS = generator.standard_normal((1100, 1024), np.float32)
NOISE = generator.standard_normal(WEIGHTS.shape, np.float32)


@pytest.fixture
def write(tmp_path):
    def write(name, arrays, keys=(), **layout):
        tensors = [
            array if isinstance(array, Tensor) else Tensor.of(tensor, np.asarray(array))
            for tensor, array in arrays.items()
        ]
        return write_gguf(tmp_path / name, keys, tensors, **layout)

    return write


def report(a, b, *arguments, status=1):
    return run("diff", *arguments, a, b, status=status).stdout.decode()


def test_figures_agree_with_numpy_across_formats_and_dtypes(write, tmp_path):
    spoiled = WEIGHTS[:40].copy()
    spoiled[0, :3] = np.nan, np.inf, -np.inf
    pairs = {
        "quantized": (WEIGHTS, None),
        "half": (WEIGHTS[:3, :7].copy(), WEIGHTS[:3, :7].astype(np.float16)),
        "close": (1e6 + WEIGHTS, 1e6 + WEIGHTS + NOISE / 16),
        "huge": (np.float32([3e38, -3e38, 1]), np.float32([-3e38, 3e38, 2])),
        "tiny": (WEIGHTS[0] * np.float32(1e-42), NOISE[0] * np.float32(1e-42)),
        "spoiled": (spoiled, spoiled[::-1] + 1),
        "double": (WEIGHTS[:40].astype(float) + 1e-10, WEIGHTS[:40]),
        "integer": (np.arange(40_000, dtype=np.int32) - 9, np.arange(40_000, dtype=np.int64)),
    } | {f"small.{count}": (WEIGHTS[1, :count], NOISE[1, :count]) for count in range(1, 200)}
    save_file({name: a for name, (a, _) in pairs.items()}, tmp_path / "a.safetensors")
    kind = gguf.GGMLQuantizationType.Q4_0
    blocks = gguf.quantize(WEIGHTS, kind)
    second = {name: b for name, (_, b) in pairs.items()}
    model = write("b", second | {"quantized": Tensor("quantized", WEIGHTS.shape, kind, blocks)})
    pairs["quantized"] = WEIGHTS, gguf.dequantize(blocks, kind)

    rows = diff_rows(tmp_path / "a.safetensors", model)
    assert statuses(rows) == dict.fromkeys(pairs, "changed")
    assert (rows["quantized"]["dtype_a"], rows["quantized"]["dtype_b"]) == ("F32", "Q4_0")
    for name, (a, b) in pairs.items():
        assert_distance(rows[name], a, b)
    for options in ("threads=1,simd=scalar", "threads=5"):
        assert diff_rows(tmp_path / "a.safetensors", model, "-o", options) == rows


def test_what_counts_as_the_same(write):
    nan, inf, f32 = np.nan, np.inf, np.float32
    cases = {
        "other_dtype": (f32([1, 2]), np.int8([1, 2]), "same"),
        "signed_zero": (f32([0]), f32([-0.0]), "same"),
        "both_nan": (f32([nan, inf, 1]), f32([-nan, inf, 1]), "same"),
        "double_nan": (np.float64([nan, inf, 1]), f32([nan, inf, 1]), "same"),
        "empty": (f32([]), f32([]), "same"),
        "new_nan": (f32([1, 1]), f32([nan, 1]), "changed"),
        "other_infinity": (f32([inf]), f32([-inf]), "changed"),
        "double_infinity": (np.float64([1e300]), np.float64([inf]), "changed"),
        "past_f32": (np.int32([1 << 24]), np.int32([(1 << 24) + 1]), "changed"),
        "past_f64": (np.int64([-(1 << 62)]), np.int64([1 - (1 << 62)]), "changed"),
        "least_double": (np.float64([0]), np.float64([5e-324]), "changed"),
        "largest_double": (np.float64([1e308, 1e308]), np.float64([5e307, 5e307]), "changed"),
        "transposed": (np.ones((2, 3), f32), np.ones((3, 2), f32), "shape"),
        "other_rank": (np.ones((1, 3), f32), np.ones(3, f32), "shape"),
    }
    a = write("a", {name: case[0] for name, case in cases.items()} | {"gone": f32([1])})
    second = {name: case[1] for name, case in cases.items()} | {"new": f32([2])}
    rows = diff_rows(a, write("b", second, big_endian=True))
    expected = {name: case[2] for name, case in cases.items()}
    assert statuses(rows) == expected | {"gone": "only_a", "new": "only_b"}
    assert list(rows) == sorted(rows)
    assert list(rows["new"].values()) == [
        "new",
        "only_b",
        "-",
        "F32",
        *["nan"] * 5,
        "-",
        "new",
        "nan",
    ]
    assert float(rows["signed_zero"]["rel_l2"]) == 0
    assert float(rows["past_f64"]["max_abs"]) == 1
    assert float(rows["least_double"]["rel_l2"]) == inf
    assert float(rows["largest_double"]["rel_l2"]) == 0.5


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_values_that_are_not_finite_are_counted(write, dtype):
    nan, inf = np.nan, np.inf
    cases = {
        "all_new": ([1, 2], [nan, inf], "changed", "2", "nan"),
        "all_equal": ([nan, inf], [nan, inf], "same", "0", "nan"),
        "some": ([nan, inf, 1, nan, 2], [nan, -inf, nan, 0, 3], "changed", "3", "5.00000000e-01"),
        "empty": ([], [], "same", "0", "0.00000000e+00"),
    }
    models = (
        write("ab"[side], {name: np.array(case[side], dtype) for name, case in cases.items()})
        for side in (0, 1)
    )
    rows = diff_rows(*models)
    for name, case in cases.items():
        assert tuple(rows[name][column] for column in ("status", "nonfinite", "rel_l2")) == case[2:]
    assert [rows["all_new"][column] for column in ("max_abs", "rmse", "cosine")] == ["nan"] * 3


def test_data_that_was_skipped_is_never_called_equal(tmp_path):
    whole = ROOT / "tests/fixtures/legacy/ggjt3-Q8_0.bin"
    junk = tmp_path / "junk.bin"
    junk.write_bytes(whole.read_bytes() + b"\xff" * 64)
    for arguments in ([], ["--tsv"], ["--tolerance", 1]):
        assert b"skipped, so" in run("diff", *arguments, junk, junk, status=2).stderr
    report(junk, whole.with_name("ggjt3-Q4_0.bin"))
    assert b"incomplete: yes" in run("cat", "--minus", junk, whole, "summary.txt").stdout


def test_models_that_miss_the_same_tensors_are_never_called_equal(tmp_path):
    shard = "model-00001-of-00001.safetensors"
    save_file({"w": np.ones(4, np.float32)}, tmp_path / shard)
    index = {"weight_map": {"w": shard, "lost": shard}}
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps(index))
    assert b"A is not whole" in run("diff", tmp_path, tmp_path, status=2).stderr
    run("diff", "-o", "single", tmp_path / shard, tmp_path / shard)


@pytest.mark.parametrize(
    "names",
    [
        ("test-le-v3.gguf", "test-be-v3.gguf"),
        ("stories260K.gguf", "tinyllamas-stories-260k-f32.v1.gguf"),
    ],
)
def test_byte_order_and_version_change_no_tensor(samples, names):
    rows = diff_rows(*(samples / "ggml" / name for name in names), status=0)
    assert set(statuses(rows).values()) == {"same"}


def test_tolerance(write):
    a = write("a", {"w": np.float32([3, 4])}, {"name": "a"})
    b = write("b", {"w": np.float32([3, 4.5])}, {"name": "b"})
    assert statuses(diff_rows(a, b, "--tolerance", 0.09)) == {"w": "changed"}
    assert statuses(diff_rows(a, b, "--tolerance", 0.11, status=0)) == {"w": "same"}
    assert "1 same (1 within the tolerance)" in report(a, b, "--tolerance", 0.11, status=0)
    spoiled = write("c", {"w": np.float32([3, np.nan])})
    assert statuses(diff_rows(a, spoiled, "--tolerance", 9)) == {"w": "changed"}


def test_keys_decide_only_in_the_plain_report(write):
    weights, shared = {"w": WEIGHTS[0]}, {"tokens": ["a", "b"], "nan": np.nan}
    a = write("a", weights, shared | {"name": "old", "gone": 1, "width": 1})
    b = write("b", weights, shared | {"name": "new\x1b", "width": Value("u64", 1)})
    lines = [line.strip() for line in report(a, b).splitlines() if line.startswith("  ")]
    assert [line.split(":")[0] for line in lines] == [
        "- gone (u32)", "- name (string)", "+ name (string)", "- width (u32)", "+ width (u64)",
    ]  # fmt: skip
    assert "new\\x1b" in lines[2]
    diff_rows(a, b, status=0)
    report(a, b, "--tolerance", 0, status=0)
    twins = write("v1", weights, shared, version=1), write("v3", weights, shared, big_endian=True)
    assert report(*twins, status=0).endswith("Keys: 0 changed. Tensors: 1 same.\n")


def test_the_report_puts_the_largest_change_first(write):
    scales = {"a": 0.01, "b": 0.5, "c": 0, "d": 0.1}
    a = write("a", dict.fromkeys([*scales, "e"], WEIGHTS[0]))
    changed = {name: WEIGHTS[0] * np.float32(1 + scale) for name, scale in scales.items()}
    text = report(a, write("b", changed | {"e": np.full(1024, np.nan, np.float32)}))
    assert [line.split("  F32")[0][-1] for line in text.splitlines() if "F32" in line] == [*"ebda"]
    assert "1 same, 4 changed" in text
    assert text.endswith("Largest change: e, where NaN or infinity differs.\n")


def test_it_says_when_no_names_match(write):
    a, b = (write(prefix, {f"{prefix}.{n}": WEIGHTS[0] for n in range(9)}) for prefix in "ab")
    assert "No tensor names match" in report(a, b)
    assert b"no tensor names match" in run("diff", "--tsv", a, b, status=1).stderr


def test_tensors_without_f32_are_compared_as_stored(write):
    def unknown(**contents):
        return {name: Tensor(name, [8], *content) for name, content in contents.items()}

    zeros = bytes(1 << 18)
    a = write("a", unknown(equal=(156, zeros), last=(156, zeros), type=(156, zeros)))
    b = write("b", unknown(equal=(156, zeros), last=(156, zeros[1:] + b"\1"), type=(157, zeros)))
    rows = diff_rows(a, b, "--tolerance", 1)
    assert statuses(rows) == {"equal": "same", "last": "changed", "type": "changed"}
    assert rows["equal"]["rel_l2"] == "nan"


def test_what_cannot_be_read_is_trouble(tmp_path):
    cut = write_gguf(tmp_path / "cut", {}, [ramp("whole", 8), ramp("cut", 64)])
    os.truncate(cut, cut.stat().st_size - 40)
    assert statuses(diff_rows(cut, cut, status=2)) == {"whole": "same", "cut": "-"}
    assert "1 unreadable" in report(cut, cut, status=2)
    assert b"missing" in run("diff", cut, tmp_path / "missing", status=2).stderr


def test_progress_goes_only_to_a_terminal(write):
    model = write("a", {"w": WEIGHTS})
    assert run("diff", model, model).stderr == b""
    screen, terminal = pty.openpty()
    with os.fdopen(screen, "rb", 0) as shown, os.fdopen(terminal, "wb") as stderr:
        result = subprocess.run(
            [PROGRAM, "diff", model, model], stdout=subprocess.PIPE, stderr=stderr, check=True
        )
        text = b""
        while not text.endswith(b" \r"):  # erased at the end
            text += shown.read(4096)
    assert text.startswith(b"\rcomparing [")
    assert b"comparing" not in result.stdout


def test_any_failed_call_is_trouble_or_harmless(write, tmp_path):
    a = write(
        "a", {"0.w": WEIGHTS[0], "1.w": WEIGHTS[1], "x": NOISE[0], "n": np.arange(3)}, {"k": [1]}
    )
    b = write(
        "b",
        {"b.0.w": WEIGHTS[0], "b.1.w": NOISE[1], "y": NOISE[0], "b.n": np.arange(3)},
        {"k": [2]},
    )
    assert_faults_are_trouble(tmp_path, a, b)


def test_so_it_is_among_settings_and_several_b(samples, tmp_path):
    pairs = samples / "pairs"
    bs = pairs / "qwen2/model.gguf", pairs / "llama/model.gguf"
    assert_faults_are_trouble(tmp_path, "--json", pairs / "llama/hf", *bs, step=23)


def assert_faults_are_trouble(tmp_path, *arguments, step=1):
    expected = run("diff", *arguments, status=1).stdout.decode()
    countdown = np.memmap(tmp_path / "countdown", np.int64, "w+", shape=1)
    command = [PROGRAM.parent / "tests/faults/weightfs", "diff", *arguments]
    environment = os.environ | {"WEIGHTFS_COUNTDOWN": str(countdown.filename)}
    troubles = 0
    for fault in itertools.count(1, step):
        countdown[0] = fault
        result = subprocess.run(
            command, env=environment, capture_output=True, text=True, check=False
        )
        if result.returncode == 2:
            troubles += 1
            assert len(result.stderr.splitlines()) == 1, result.stderr
        else:
            assert (result.returncode, result.stdout, result.stderr) == (1, expected, "")
        if countdown[0] > 0:
            break
    assert troubles > 0
