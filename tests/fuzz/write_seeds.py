"""Writes small valid inputs for each fuzz target into FOLDER/TARGET/.

    PYTHONPATH=tests python tests/fuzz/write_seeds.py FOLDER

tests/core/formats/test_truncation.c truncates some of them too.
"""

import json
import math
import random
import sys
import tempfile
from pathlib import Path

import gguf
import numpy as np
from container_seeds import llamafile_seeds, numpy_seeds, objects_seeds, pt2_seeds
from diff_seeds import diff_seeds
from distributed_seeds import distributed_seeds
from names_seeds import checkpoint_seeds, names_seeds
from onnx_seeds import files_with_external_data, onnx_seeds
from remote_seeds import remote_seeds
from tokenizer_seeds import tokenizer_seeds
from zero_seeds import zero_seeds

from support import adapter_cases, quantized
from support import legacy_files as legacy
from support import torch_files as torch
from support.gguf_files import VALUE_TYPES, Tensor, Value, gguf_bytes, ramp, split_keys
from support.mixes import write_legacy_imatrix
from support.safetensors_files import entry, write_packed, write_raw

FIXTURES = Path(__file__).parents[1] / "fixtures"
DTYPE_BITS = {
    "F64": 64, "F32": 32, "F16": 16, "BF16": 16, "I64": 64, "I32": 32, "U32": 32, "I8": 8, "U8": 8,
    "BOOL": 8, "F8_E4M3": 8, "F8_E8M0": 8, "F4": 4, "F6_E2M3": 6, "C64": 64,
}  # fmt: skip
noise = random.Random(0).randbytes


def written(write, *arguments):
    with tempfile.NamedTemporaryFile() as file:
        return write(Path(file.name), *arguments).read_bytes()


def safetensors(tensors):
    """Makes a file from a dtype and a shape for each name."""
    filled = {
        name: (dtype, shape, noise(math.prod(shape) * DTYPE_BITS[dtype] // 8))
        for name, (dtype, shape) in tensors.items()
    }
    return written(write_packed, filled)


def bundle(model, files):
    """Joins files into the bundle that fuzz.c expects. Contents that are not bytes become JSON."""
    parts = [model.encode()]
    for name, content in files.items():
        encoded = content if isinstance(content, bytes) else json.dumps(content).encode()
        parts.append(name.encode() + b"\n" + encoded)
    return b"\n==> ".join(parts)


def gguf_seeds():
    keys = {"general.architecture": "llama", "tokens": ["a", "", "\n"], "nested": [[1], ["b"]]}
    tensors = [ramp("a", 2, 3), Tensor("q", (32,), 8, noise(34)), ramp("h", 16, dtype="f2")]
    yield "small-v3", gguf_bytes(keys, tensors)
    yield "small-v1-big", gguf_bytes(keys, tensors, version=1, big_endian=True, alignment=24)

    numbers = [kind for kind, code in VALUE_TYPES.items() if code]
    values = [(kind, Value(kind, content)) for kind in numbers for content in (1, [0, 2])]
    odd = [ramp("", 0), ramp("x/" * 150), Tensor("fork", (2, 8), 156, noise(9))]
    yield "odd", gguf_bytes(values + split_keys(0, 0, 3), odd, version=2)
    scaled = [Tensor("blk.0.a.weight", (2, 2, 8), 43, noise(32)), ramp("blk.0.a.scale", 2)]
    yield "scaled", gguf_bytes({"prism.hadamard.version": 1}, scaled)
    yield "q5-big", gguf_bytes({}, [Tensor("t", (32,), 7, noise(24))], big_endian=True)
    for kind, (elements, size) in gguf.GGML_QUANT_SIZES.items():
        yield kind.name, gguf_bytes({}, [Tensor("t", (2, elements), kind, noise(2 * size))])


def legacy_seeds():
    tensors = [ramp("tok_embeddings.weight", 2, 8, dtype="f2"), ramp("norm.weight", 8)]
    for container in ("ggml", "ggmf1", "ggjt3"):
        yield f"small-{container}", legacy.llama_bytes(container, tensors)
    for architecture, name, hparams, header in legacy.family_headers():
        label = architecture + ("-par_res" if "par_res" in hparams else "")
        yield label, legacy.legacy_bytes("ggml", header, [ramp(name, 3), tensors[1]])

    numbers = legacy.numbers
    tokens = numbers(len(legacy.TOKENS)) + legacy.vocabulary(scored=False)
    headers = {
        "whisper": numbers(*[8] * 9, 2, 1, 2, 1, 0.5, 0.25) + tokens,
        "parakeet": numbers(*[8] * 5, 1, 0, *[8] * 6, 2, 5, 1, 1, 0.5, 1, 0.5, 0, 1) + tokens,
        "silero": numbers(6) + b"silero" + numbers(6, 2, 0, 512, 64, 1, 129, 128, 3, 8, 8, 8, 1),
        "sam": numbers(768, 12, 12, 256, 4, 1),
    }
    for name, header in headers.items():
        yield name, legacy.legacy_bytes("ggml", header, tensors)
    planar = Tensor("w", (1, 512), 2, numbers(*[0.5] * 16) + noise(256))
    yield "planar", legacy.llama_bytes("ggml", [planar])
    yield "lora", legacy.legacy_bytes("ggla1", numbers(8, 16), tensors)
    for path in sorted(FIXTURES.glob("legacy/*.bin")):
        yield path.stem, path.read_bytes()


def imatrix_seeds():
    entries = {name: (np.ones((2, 4), "f4"), np.ones((2, 1), "f4")) for name in ("a.weight", "b")}
    yield "small", written(write_legacy_imatrix, entries)


def safetensors_seeds():
    yield "small", safetensors({"a": ("F32", [2, 3]), "b": ("BF16", [5]), "c": ("I64", [])})
    yield "dtypes", safetensors({dtype: (dtype, [2, 4]) for dtype in DTYPE_BITS})
    metadata = {"format": "pt", "n": 1.5e300, "nested": {"list": [1, None, "\0\U0001f600"]}}
    header = {"__metadata__": metadata, "a/b": entry("NEW", [2], 1, 3), "": entry("U8", [0], 3, 3)}
    yield "odd", written(write_raw, header, noise(5))


def small_checkpoint():
    matrix = torch.floats(2, 3)
    return {"w": torch.tensor_of(matrix.T, matrix), "b": [torch.tensor_of(matrix)], "step": 3}


def torch_seeds(write, *, zipped):
    yield "small", written(write, small_checkpoint())
    for path in sorted(FIXTURES.glob("pytorch/*.pt")):
        if path.read_bytes().startswith(b"PK") == zipped:
            yield path.stem, path.read_bytes()


def folder_seeds():
    first, second = safetensors({"a": ("F32", [2])}), safetensors({"b": ("F16", [3])})
    config = {"model_type": "llama", "rope": {"theta": 1e4, "kinds": [1, "a", {"b": None}]}}
    names = [f"model-0000{number}-of-00002.safetensors" for number in (1, 2)]
    index = "model.safetensors.index.json"
    shards = {index: {"weight_map": {"a": names[0], "b": names[1]}}, "config.json": config}
    shards |= {names[0]: first, names[1]: second}
    for label, model in {"folder": ".", "index": index, "shard": names[1]}.items():
        yield label, bundle(model, shards)

    variants = {"model.safetensors": first, "model.fp16.safetensors": second}
    variants["pytorch_model.bin"] = written(torch.write_older, small_checkpoint())
    yield "variants", bundle(".", variants)

    cache = {"refs/main": b"abc123", "snapshots/abc123/model.safetensors": first, "blobs/0": b""}
    yield "cache", bundle("models--a--b", {f"models--a--b/{k}": v for k, v in cache.items()})

    pipeline = {"model_index.json": {"unet": ["diffusers", "UNet"], "vae": ["diffusers", "VAE"]}}
    pipeline |= {"unet/model.safetensors": first, "unet/config.json": config}
    yield "diffusers", bundle(".", pipeline | {"vae/model.safetensors": second})
    mixed = {"unet/model.safetensors": second, "vae/a.gguf": gguf_bytes({}, [ramp("a", 2)])}
    yield "mixed", bundle(".", pipeline | mixed)

    digest = "0" * 64
    for kind, blob in {"model": gguf_bytes({}, [ramp("a", 2)]), "tensor": first}.items():
        layer = {"mediaType": f"application/vnd.ollama.image.{kind}", "digest": f"sha256:{digest}"}
        store = {"manifests/m": {"layers": [layer]}, f"blobs/sha256-{digest}": blob}
        yield f"ollama-{kind}", bundle("manifests/m", store)

    parts = {
        f"m-0000{index + 1}-of-00002.gguf": gguf_bytes(split_keys(index, 2, 2), [ramp(name, 2)])
        for index, name in enumerate("ab")
    }
    yield "split", bundle("m-00002-of-00002.gguf", parts)
    yield "onnx", bundle(".", files_with_external_data())
    yield from ((name, bundle(".", files)) for name, files in checkpoint_seeds())


def quantized_seeds():
    for case in quantized.CASES:
        with tempfile.TemporaryDirectory() as folder:
            files = sorted(quantized.load(case).write(Path(folder)).iterdir())
            yield case, bundle(".", {path.name: path.read_bytes() for path in files})
    for model in sorted((quantized.FIXTURES / "models").iterdir()):
        files = sorted(model.iterdir()) if model.is_dir() else [model]
        if model.suffix != ".npz":
            yield model.name, bundle(".", {path.name: path.read_bytes() for path in files})
    scaled = {"m_fp8.pt": safetensors({"module.a.weight": ("F8_E4M3", [2, 3])})}
    yield "fp8-map", bundle("m_fp8.pt", scaled | {"m_fp8_map.pt": safetensors({"a": ("F32", [])})})
    yield "zero3", bundle("m", {"m": safetensors({"a.weight": ("F32", [0])})})


def lora_seeds():
    for write in adapter_cases.CASES:
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder))
            files = sorted(path for path in Path(folder).rglob("*") if path.is_file())
            contents = {str(path.relative_to(folder)): path.read_bytes() for path in files}
            yield write.__name__, bundle("base", contents)


def main():
    ggufs = list(gguf_seeds())
    targets = {
        "gguf": ggufs,
        "gguf-tree": [*ggufs, *names_seeds()],
        "legacy": legacy_seeds(),
        "safetensors": safetensors_seeds(),
        "zip": torch_seeds(torch.write_zip, zipped=True),
        "pickle": torch_seeds(torch.write_older, zipped=False),
        "objects": objects_seeds(),
        "pt2": pt2_seeds(),
        "numpy": numpy_seeds(),
        "llamafile": llamafile_seeds(),
        "onnx": onnx_seeds(),
        "imatrix": imatrix_seeds(),
        "folder": folder_seeds(),
        "distributed": ((name, bundle(".", files)) for name, files in distributed_seeds()),
        "quantized": quantized_seeds(),
        "lora": lora_seeds(),
        "merge": ((name, bundle("a", files)) for name, files in diff_seeds()),
        "diff": ((name, bundle("a", files)) for name, files in diff_seeds()),
        "tokenizer": ((name, bundle(".", files)) for name, files in tokenizer_seeds()),
        "zero": ((name, bundle(".", files)) for name, files in zero_seeds()),
        "remote": remote_seeds(),
    }
    for target, seeds in targets.items():
        folder = Path(sys.argv[1], target)
        folder.mkdir(parents=True)
        for name, contents in seeds:
            (folder / name).write_bytes(contents)


if __name__ == "__main__":
    main()
