"""Models for servers to hold, and the comparison of a remote one with its copy on disk."""

import os
from pathlib import Path

import numpy as np

from support import containers, quantized
from support.gguf_files import Tensor, write_gguf, write_split
from support.legacy_files import llama_bytes
from support.onnx_files import small_model, write_onnx
from support.safetensors_files import write_json, write_shards, write_weights
from support.torch_files import tensor_of, write_older, write_zip

MAY_DIFFER = {"views/index.html", "views/locations.tsv", "warnings.txt"}


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def write_plain(path, count=4, rows=256):
    """A GGUF of `count` tensors, t0 and so on, with 4 KiB in a row. Returns their values."""
    tensors = {f"t{i}": noise(rows, 1024, seed=i) for i in range(count)}
    path.parent.mkdir(parents=True, exist_ok=True)
    write_gguf(path, {"general.name": "plain"}, [Tensor.of(*item) for item in tensors.items()])
    return tensors


def write_checkpoint(folder, shards=3, rows=40):
    write_shards(folder, [{f"layers.{i}.w": noise(rows, 1024, seed=i)} for i in range(shards)])
    write_json(folder / "config.json", {"model_type": "llama", "vocab_size": 2})
    write_json(folder / "generation_config.json", {"top_k": 5})
    write_json(folder / "tokenizer.json", {"model": {"vocab": {"a": 0, "b": 1}}})
    (folder / "README.md").write_text("# A model\n")
    return folder


def write_pipeline(folder):
    index = {name: ["library", "Class"] for name in ("unet", "text_encoder", "scheduler", "absent")}
    write_json(folder / "model_index.json", index)
    write_weights(folder / "unet/diffusion_pytorch_model.safetensors", {"w": noise(4, 4)})
    write_weights(folder / "text_encoder/model.safetensors", {"w": noise(3)})
    write_json(folder / "unet/config.json", {"_class_name": "UNet"})
    write_json(folder / "scheduler/scheduler_config.json", {})


def write_models(root):
    """Writes a model of each format. MODELS lists their paths; a folder's ends with a slash."""
    write_plain(root / "plain.gguf", rows=40)
    write_plain(root / "odd name é#?%41.gguf", rows=1)
    write_split(root / "split", {}, [[Tensor.of(name, noise(8, 8))] for name in "abc"])
    write_checkpoint(root / "sharded")
    write_pipeline(root / "pipeline")
    write_weights(root / "empty-side/model.safetensors", {"w": noise(2)})
    (root / "empty-side/merges.txt").touch()
    matrix = noise(300, 200)
    tensors = {"a": tensor_of(matrix.T, matrix), "b": tensor_of(noise(200, 300))}
    write_zip(root / "zip.pt", tensors)
    write_older(root / "older.pt", tensors)
    write_onnx(root / "onnx/model.onnx", small_model(), location="data")
    quantized.load("gptq-4").write(root / "gptq")
    np.savez_compressed(root / "deflated.npz", a=matrix, b=matrix.T)
    files = {
        "legacy.bin": llama_bytes("ggjt3", [Tensor.of("w", noise(4, 8))]),
        "module.pt": containers.small_module(),
        "script.pt": containers.small_script(),
        "export.pt2": containers.small_export(),
        "array.npy": containers.npy_bytes(matrix),
        "m.llamafile": containers.small_llamafile(),
    }
    for name, content in files.items():
        (root / name).write_bytes(content)


MODELS = [
    *("plain.gguf", "odd name é#?%41.gguf", "split-00002-of-00003.gguf", "legacy.bin"),
    *(
        "sharded/",
        "sharded/model-00002-of-00003.safetensors",
        "sharded/model.safetensors.index.json",
    ),
    *("pipeline/", "pipeline/model_index.json", "empty-side/", "gptq/", "gptq/model.safetensors"),
    *("zip.pt", "older.pt", "module.pt", "script.pt", "export.pt2", "onnx/", "onnx/model.onnx"),
    *("deflated.npz", "array.npy", "m.llamafile"),
]


def contents(root):
    paths = (Path(folder, name) for folder, _, names in os.walk(root) for name in names)
    return {str(path.relative_to(root)): path.read_bytes() for path in paths}


def assert_twins(remote_root, local_root):
    remote, local = contents(remote_root), contents(local_root)
    assert remote.keys() == local.keys()
    assert [name for name in local if remote[name] != local[name] and name not in MAY_DIFFER] == []
    assert remote["warnings.txt"].count(b"\n") == local["warnings.txt"].count(b"\n")
