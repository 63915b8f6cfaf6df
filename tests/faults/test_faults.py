"""An I/O error or a failed allocation costs one request: fail the Nth call, for each N."""

import errno
import itertools
import os
import subprocess

import numpy as np
import pytest
from gguf import GGMLQuantizationType, quants

from support import adapter_cases, containers, dcp_files, zero_files
from support.exporting import write_checkpoint
from support.gguf_files import Tensor, ramp, write_gguf, write_split
from support.legacy_files import llama_bytes
from support.onnx_files import small_model, write_onnx
from support.program import PROGRAM, ROOT, cat, mounted
from support.safetensors_files import write_json, write_shards, write_weights
from support.torch_files import Call, floats, tensor_of, write_older, write_zip

PROGRAMS = PROGRAM.parent / "tests/faults"
KEYS = {"general.architecture": "test", "tokens": ["a", "b\n"], "nested": [[1], [2, 3]]}


def gguf(folder):
    blocks = quants.quantize(floats(2, 32), GGMLQuantizationType.Q8_0).tobytes()
    tensors = [Tensor("q", (2, 32), 8, blocks), ramp("twice", 3), ramp("twice", 2, dtype="f2")]
    return write_gguf(folder / "m.gguf", KEYS, tensors)


def split_gguf(folder):
    return write_split(folder / "m", KEYS, [[ramp("a", 4)], [ramp("b", 2, 2)]])[1]


def legacy(folder):
    (folder / "m.bin").write_bytes(llama_bytes("ggmf1", [ramp("norm.weight", 256)]))
    return folder / "m.bin"


def safetensors(folder):
    return write_weights(folder / "m.safetensors", {"w": floats(2, 3), "n": np.arange(2)})


def sharded(folder):
    config = {"model_type": "test", "rope": {"factors": [1, 2.5]}, "mixed": [1, "a", None]}
    write_json(folder / "config.json", config)
    write_shards(folder, [{"a": floats(2)}, {"b": floats(3)}])
    return folder


def diffusers(folder):
    write_json(folder / "model_index.json", {"unet": ["diffusers", "UNet2DModel"]})
    write_json(folder / "unet/config.json", {"layers": 1})
    write_weights(folder / "unet/diffusion_pytorch_model.safetensors", {"w": floats(2)})
    return folder


def ollama(folder):
    (folder / "blobs").mkdir()
    write_gguf(folder / f"blobs/sha256-{'0' * 64}", {}, [ramp("w", 2)])
    layer = {"mediaType": "application/vnd.ollama.image.model", "digest": f"sha256:{'0' * 64}"}
    return write_json(folder / "manifests/host/library/m/latest", {"layers": [layer]})


def quantized(folder):
    codes = {"fc.qweight": np.arange(32, dtype=np.int32).reshape(4, 8) * 0x01234567}
    groups = {
        "fc.qzeros": np.full((2, 1), 0x77777777, np.int32),
        "fc.scales": floats(2, 8).astype(np.float16),
        "fc.g_idx": np.arange(32, dtype=np.int32) % 2,
    }
    settings = {"quant_method": "gptq", "bits": 4, "group_size": 16, "desc_act": True}
    write_json(folder / "config.json", {"quantization_config": settings})
    write_shards(folder, [codes, groups])
    assert cat(folder, "tensors/fc.weight/dtype") == b"GPTQ_4\n"
    return folder


def checkpoint():
    base = floats(20, 50)
    return {"state": {"t": tensor_of(base.T, base)}, "notes": ["a", 1], "odd": Call("my.Class")}


def pytorch(folder):
    return write_zip(folder / "m.pt", checkpoint())


def older_pytorch(folder):
    return write_older(folder / "m.pt", checkpoint())


def onnx(folder):
    return write_onnx(folder / "m.onnx", small_model(), location="data")


def distcp(folder):
    checkpoint = dcp_files.Checkpoint().add("w", [3, 2], dcp_files.slices_of(floats(3, 2), [1, 2]))
    return checkpoint.add_value("step", 1).write(folder)


def distributed_safetensors(folder):
    return dcp_files.write_safetensors(folder, {"w": dcp_files.slices_of(floats(3, 2), [], [1])})


def rank_files(folder):
    return dcp_files.write_ranks(
        folder, 2, lambda rank: {"w": dcp_files.dtensor(floats(4, 2), [2], [(0, 2)], rank)}
    )


def zero(folder):
    others = {"frozen": {"f": floats(3)}, "ties": {"t": "w"}}
    zero_files.write_step(folder, zero_files.saved_objects([{"w": floats(3, 2)}], 3, 2, **others))
    return folder


def llama_parts(folder):
    for name in ("m.bin", "m.bin.1"):
        tensors = [ramp("tok_embeddings.weight", 5, 4)]
        (folder / name).write_bytes(llama_bytes("ggmf1", tensors, n_embd=8))
    return folder


FILES = [gguf, split_gguf, legacy, safetensors, pytorch, older_pytorch, onnx]
FOLDERS = [sharded, quantized, diffusers, ollama, distcp, distributed_safetensors, rank_files]
FOLDERS += [zero, llama_parts]


def sweep(*arguments):
    command = [PROGRAMS / "sweep", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    counts = dict(line.split(": ") for line in result.stdout.splitlines())
    assert int(counts["refusals"]) > 0
    assert int(counts["retries"]) > 0


@pytest.mark.parametrize("write", FILES + FOLDERS)
def test_each_call_may_fail(tmp_path, write):
    sweep(write(tmp_path))


CONTAINERS = {
    "module": containers.small_module,
    "torchscript": containers.small_script,
    "pt2": containers.small_export,
    "npy": lambda: containers.npy_bytes(floats(2, 3).T),
    "npz": containers.small_npz,
    "llamafile": containers.small_llamafile,
    "qtensors": (ROOT / "tests/fixtures/pytorch/objects/quantized.jit").read_bytes,
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_each_call_may_fail_in_a_container(tmp_path, name):
    (tmp_path / "m").write_bytes(CONTAINERS[name]())
    sweep(tmp_path / "m")


def test_each_call_may_fail_under_original_names(tmp_path):
    sweep(onnx(tmp_path), "names=hf")


def test_each_call_may_fail_under_hugging_face_names(tmp_path):
    keys = {"general.architecture": "gpt-oss", "gpt-oss.attention.head_count": 1}
    keys |= {"gpt-oss.attention.key_length": 1, "comfy.gguf.orig_shape.unknown": [1, 2]}
    tensors = [ramp("blk.0.attn_qkv.bias", 3), ramp("blk.0.ffn_gate_up_exps.weight", 1, 4, 2)]
    tensors += [ramp("unknown", 2), ramp("blk.0.attn_q.input_scale", 1)]
    sweep(write_gguf(tmp_path / "m.gguf", keys, tensors), "names=hf")


def test_each_call_may_fail_in_a_conversion_to_gguf(tmp_path):
    sweep(write_checkpoint("phi3", tmp_path), "quantize=F32", "only=rope_factors_long.weight")


@pytest.mark.parametrize("write", adapter_cases.CASES)
def test_each_call_may_fail_with_an_adapter(tmp_path, write):
    write(tmp_path)
    sweep(tmp_path / "base", f"lora={tmp_path}/adapter")


@pytest.mark.parametrize("method", ["merge_method=slerp", "merge_method=ties merge_density=0.5"])
def test_each_call_may_fail_in_a_merge(tmp_path, method):
    """The model is merged without its wrapper's names, and its one weight is fused."""
    weights = {
        "m": {"_orig_mod.qkv_proj.weight": floats(3, 2)},
        "b": {f"{name}_proj.weight": floats(1, 2) for name in "qkv"},
    }
    for name, own in weights.items():
        write_weights(tmp_path / name / "model.safetensors", own)
        write_json(tmp_path / name / "vocab.json", {"a": 0})
    sweep(tmp_path / "m", f"merge={tmp_path}/b", *method.split())


def test_fault_in_the_daemon_fails_one_request(fuse, tmp_path, monkeypatch):
    countdown = np.memmap(tmp_path / "countdown", np.int64, "w+", shape=1)
    base = floats(8, 5000)  # large enough to bypass the page cache, which retries by itself
    model = write_zip(tmp_path / "m.pt", {"t": tensor_of(base.T, base), "w": tensor_of(base, base)})
    expected = {"tensors/t/f32": base.T.tobytes(), "tensors/w/raw": base.tobytes()}
    expected["views/checksums.txt"] = cat(model, "views/checksums.txt")
    monkeypatch.setenv("WEIGHTFS_COUNTDOWN", str(tmp_path / "countdown"))

    codes = set()
    for fault in itertools.count(1):
        countdown[0] = 0
        with mounted(
            model, tmp_path / "mount", "threads=1", (PROGRAMS / "weightfs", "-f")
        ) as daemon:
            countdown[0] = fault
            failures = []
            for path, content in expected.items():
                try:
                    found = (daemon.root / path).read_bytes()
                except OSError as error:
                    failures.append(error.errno)
                    found = (daemon.root / path).read_bytes()
                assert found == content, fault
            assert len(failures) <= 1, daemon.log()
            assert len(failures) <= len(daemon.log().splitlines()) <= 1
            codes.update(failures)
            if countdown[0] > 0:
                break
    assert {errno.EIO} <= codes <= {errno.EIO, errno.ENOMEM}, list(map(os.strerror, codes))
