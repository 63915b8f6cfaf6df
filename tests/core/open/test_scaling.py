"""Many shards, many threads and many formats in one model. Costs are counted, not timed."""

import errno
import os
import time

import gguf
import ml_dtypes
import numpy as np
import pytest

from bench.quantized_models import BANDED, write_model
from support.counts import counted_mount
from support.gguf_files import Tensor, write_gguf
from support.proc import read_calls
from support.program import DEADLINE_SECONDS, cat, run
from support.safetensors_files import write_json, write_shards, write_weights
from support.torch_files import floats
from support.tree import assert_same_bits

Type = gguf.GGMLQuantizationType

# An open checks its tensor's files. The time between two checks of all files is this long for
# each file but the first few.
SWEEP_SECONDS, FREE_FILES = 10e-6, 8


def write_many(folder, count):
    return write_shards(folder, [{f"w.{i}": floats(4) + i} for i in range(count)])


def checks_for_every_tensor(folder, count):
    """Returns how often files were examined, and the most that checks of all files explain."""
    write_many(folder / "model", count)
    with counted_mount(folder / "model", folder) as (daemon, counts):
        start = time.monotonic()
        for i in range(count):
            assert (daemon.root / f"tensors/w.{i}/raw").read_bytes() == (floats(4) + i).tobytes()
        sweeps = 1 + (time.monotonic() - start) / ((count - FREE_FILES) * SWEEP_SECONDS)
    return int(counts["stats"]), sweeps * count


def test_checks_grow_in_step_with_the_shards(fuse, tmp_path):
    few, _ = checks_for_every_tensor(tmp_path / "few", 80)
    many, in_sweeps = checks_for_every_tensor(tmp_path / "many", 800)
    assert few >= 80, "the shim counts nothing"
    assert many - in_sweeps <= 12 * few


@pytest.mark.parametrize("first", ["w.123", "w.0"], ids=["its own tensor", "another"])
def test_one_changed_shard_of_hundreds_fails_the_model(serve, tmp_path, first):
    changed = write_many(tmp_path, 300)[123]
    daemon = serve(tmp_path)

    def opens(name):
        try:
            os.close(os.open(daemon.root / "tensors" / name / "raw", os.O_RDONLY))
        except OSError as error:
            assert error.errno == errno.EIO
            return False
        return True

    assert opens(first)
    os.utime(changed, (1_000_000_000, 1_000_000_000))
    deadline = time.monotonic() + DEADLINE_SECONDS
    while opens(first):
        assert first != "w.123", "a tensor's own file is checked at every open"
        assert time.monotonic() < deadline
    assert not any(opens(f"w.{i}") for i in range(300))
    (line,) = daemon.log().splitlines()
    assert changed.name in line
    assert "changed" in line


@pytest.fixture(scope="module", params=BANDED)
def pair(request, tmp_path_factory):
    """Each model is at least twice the cache, and its rows are too long to be read together."""
    folder = tmp_path_factory.mktemp("banded")
    shape = (16384, 512) if request.param == "transposed" else (16384, 1024)
    return [write_model(folder / str(seed), request.param, *shape, seed) for seed in (0, 1)]


def assert_threads_add_no_reads(job):
    """job(options) returns its output and its count of read calls."""
    outputs, calls = zip(*(job(f"cache=4M,threads={n}") for n in (2, 16, 64)), strict=True)
    assert b"layer." in outputs[0]
    assert len(set(outputs)) == 1
    assert 0 < max(calls[1:]) <= 1.5 * calls[0], calls


def test_threads_add_no_reads_to_diff(pair):
    def job(options):
        before = read_calls(os.getpid())
        output = run("diff", "--tsv", "-o", options, *pair, status=1).stdout
        return output, read_calls(os.getpid()) - before

    assert_threads_add_no_reads(job)


@pytest.mark.parametrize("name", ["stats.tsv", "checksums.txt"])
def test_threads_add_no_reads_to_a_table(serve, pair, name):
    def job(options):
        daemon = serve(pair[0], options)
        return (daemon.root / "views" / name).read_bytes(), read_calls(daemon.process.pid)

    assert_threads_add_no_reads(job)


PLAIN = {
    Type.F16: floats(2, 3).astype(np.float16),
    Type.F32: floats(5) / 3,
    Type.F64: floats(2).astype(np.float64),
    Type.I8: -floats(3).astype(np.int8),
    Type.I16: floats(3).astype(np.int16),
    Type.I32: floats(1, 3).astype(np.int32),
    Type.I64: floats(3).astype(np.int64),
}
PACKED = {kind: gguf.quantize(floats(2, 32), kind) for kind in (Type.Q8_0, Type.BF16)}


def write_pipeline(folder, encoder, index=(), more=()):
    """A GGUF `transformer`, and safetensors in the subfolder `encoder`."""
    components = {name: ["diffusers", "Class"] for name in sorted([encoder, "transformer"])}
    write_json(folder / "model_index.json", {"_class_name": "Mixed", **components, **dict(index)})
    weights = {kind.name: values for kind, values in PLAIN.items()}
    weights["BF16"] = floats(2, 32).astype(ml_dtypes.bfloat16)
    write_weights(folder / encoder / "model.safetensors", weights | dict(more))
    (folder / "transformer").mkdir()
    tensors = [Tensor(kind.name, (2, 32), kind, data.tobytes()) for kind, data in PACKED.items()]
    write_gguf(folder / "transformer/model.gguf", {"general.architecture": "flux"}, tensors)
    return folder


def reopen_as_gguf(model, path):
    path.write_bytes(cat(model, "views/model.gguf"))
    return gguf.GGUFReader(path)


@pytest.mark.parametrize("encoder", ["text_encoder", "vae"])  # before and after the GGUF
def test_a_mixed_pipeline_as_gguf_keeps_types_and_values(tmp_path, encoder):
    reader = reopen_as_gguf(write_pipeline(tmp_path / "model", encoder), tmp_path / "view")
    tensors = {tensor.name: tensor for tensor in reader.tensors}
    plain = {f"{encoder}.{kind.name}": kind for kind in PLAIN}
    packed = {f"transformer.{kind.name}": kind for kind in PACKED} | {f"{encoder}.BF16": Type.BF16}
    assert {name: tensor.tensor_type for name, tensor in tensors.items()} == plain | packed
    for name, kind in plain.items():
        np.testing.assert_array_equal(tensors[name].data, PLAIN[kind], strict=True)
    for name, kind in packed.items():
        expected = gguf.dequantize(PACKED[kind], kind)
        assert_same_bits(gguf.dequantize(tensors[name].data, kind), expected)


def test_null_in_a_mixed_pipeline_becomes_a_string(tmp_path):
    index = {"nothing": None, "safety_checker": [None, None]}
    model = write_pipeline(tmp_path / "model", "text_encoder", index)
    reader = reopen_as_gguf(model, tmp_path / "view")
    assert reader.fields["config.nothing"].contents() == "null"
    assert reader.fields["config.safety_checker"].contents() == ["null", "null"]
    assert reader.fields["config._class_name"].contents() == "Mixed"
    assert len(reader.tensors) == len(PLAIN) + len(PACKED) + 1


@pytest.mark.parametrize("dtype", [np.uint8, np.bool_, ml_dtypes.float8_e5m2])
def test_a_dtype_that_gguf_lacks_costs_the_view(tmp_path, dtype):
    model = write_pipeline(tmp_path, "text_encoder", more={"odd": floats(4).astype(dtype)})
    views = run("ls", model, "views").stdout.split()
    assert b"model.gguf" not in views
    assert b"model.f32.safetensors" in views
    (warning,) = (line for line in cat(model, "warnings.txt").splitlines() if b"model.gguf" in line)
    assert b"text_encoder.odd" in warning
