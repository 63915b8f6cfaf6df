"""Writes small valid inputs for each fuzz target into FOLDER/TARGET/.

    PYTHONPATH=tests python tests/fuzz/write_seeds.py FOLDER

tests/unit/test_cuts.c cuts the seeds whose names start with "small".
"""

import json
import math
import random
import sys
import tempfile
from pathlib import Path

import gguf
import numpy as np

from support import legacy_files as legacy
from support import torch_files as torch
from support.gguf_files import VALUE_TYPES, Tensor, Value, gguf_bytes, ramp, split_keys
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
    """From (dtype, shape), or (dtype, shape, bytes) where the bytes matter."""

    def filled(dtype, shape, content=None):
        return dtype, shape, content or noise(math.prod(shape) * DTYPE_BITS[dtype] // 8)

    return written(write_packed, {name: filled(*fields) for name, fields in tensors.items()})


def bundle(model, files):
    """As fuzz.c takes it apart. Contents that are not bytes become JSON."""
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
    for kind, (elements, size) in gguf.GGML_QUANT_SIZES.items():
        yield kind.name, gguf_bytes({}, [Tensor("t", (2, elements), kind, noise(2 * size))])


def legacy_seeds():
    tensors = [ramp("tok_embeddings.weight", 2, 8, dtype="f2"), ramp("norm.weight", 8)]
    for container in ("ggml", "ggmf1", "ggjt3"):
        yield f"small-{container}", legacy.llama_bytes(container, tensors)
    for index, (_, name, _, header) in enumerate(legacy.family_headers()):
        yield f"family{index}", legacy.legacy_bytes("ggml", header, [ramp(name, 3)])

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
    yield "lora", legacy.legacy_bytes("ggla1", numbers(8, 16), tensors)
    for path in sorted(FIXTURES.glob("legacy/*.bin")):
        yield path.stem, path.read_bytes()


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


def quantized_schemes():
    """For each: its part of config.json, and the pieces of one weight of 8 x 32."""

    def method(name, **settings):
        return {"quantization_config": {"quant_method": name, **settings}}

    def compressed(packing, **weights):
        groups = {"group_0": {"targets": ["Linear"], "weights": weights}}
        return method("compressed-tensors", format=packing, config_groups=groups)

    def bnb_state(**nested):
        state = {"quant_type": "nf4", "blocksize": 64, "shape": [8, 32], **nested}
        text = json.dumps(state).encode()
        return {"weight.quant_state.bitsandbytes__nf4": ("U8", [len(text)], text)}

    zeros = {"qzeros": ("I32", [2, 1]), "scales": ("F16", [2, 8])}
    groups = ("I32", [32], (np.arange(32, dtype="<i4") % 2).tobytes())
    gptq = zeros | {"qweight": ("I32", [4, 8]), "g_idx": groups}
    yield "gptq", method("gptq", bits=4, group_size=16, checkpoint_format="gptq"), gptq
    awq = zeros | {"qweight": ("I32", [32, 1])}
    yield "awq", method("awq", bits=4, group_size=16, version="gemm", zero_point=True), awq

    mlx = {"weight": ("U32", [8, 3]), "scales": ("F16", [8, 1]), "biases": ("F16", [8, 1])}
    yield "mlx", {"quantization": {"bits": 3, "group_size": 32}}, mlx
    mlx = {"weight": ("U32", [8, 4]), "scales": ("U8", [8, 1])}
    yield "mlx-mxfp4", {"quantization": {"bits": 4, "group_size": 32, "mode": "mxfp4"}}, mlx

    fp8 = {"weight": ("F8_E4M3", [8, 32]), "weight_scale_inv": ("F32", [2, 2])}
    yield "fp8", method("fp8", weight_block_size=[4, 16]), fp8
    mxfp4 = {"up_blocks": ("U8", [2, 4, 1, 16]), "up_scales": ("U8", [2, 4, 1])}
    yield "mxfp4", method("mxfp4"), mxfp4
    nvfp4 = {"weight": ("U8", [8, 16]), "weight_scale": ("F8_E4M3", [8, 2])}
    yield "nvfp4", method("modelopt", quant_algo="NVFP4"), nvfp4 | {"weight_scale_2": ("F32", [])}

    shape = ("I64", [2], np.array([8, 32], "<i8").tobytes())
    packed = {"weight_packed": ("I32", [8, 4]), "weight_scale": ("F16", [8, 2])}
    settings = {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 16}
    config = compressed("pack-quantized", symmetric=False, **settings)
    yield "ct", config, packed | {"weight_shape": shape, "weight_zero_point": ("I32", [1, 2])}

    bnb = method("bitsandbytes")
    nf4 = {"weight": ("U8", [128, 1]), "weight.quant_map": ("F32", [16])}
    yield "nf4", bnb, nf4 | {"weight.absmax": ("F32", [4])} | bnb_state()
    nf4 |= {"weight.absmax": ("U8", [4]), "weight.nested_absmax": ("F32", [1])}
    nf4 |= {"weight.nested_quant_map": ("F32", [256])}
    yield "nf4-nested", bnb, nf4 | bnb_state(nested_blocksize=256, nested_offset=0.5)
    yield "int8", bnb, {"weight": ("I8", [8, 32]), "SCB": ("F32", [8])}


def quantized_seeds():
    for name, config, pieces in quantized_schemes():
        weights = safetensors({f"m.{suffix}": piece for suffix, piece in pieces.items()})
        yield name, bundle(".", {"config.json": config, "model.safetensors": weights})


def main():
    targets = {
        "gguf": gguf_seeds(),
        "legacy": legacy_seeds(),
        "safetensors": safetensors_seeds(),
        "zip": torch_seeds(torch.write_zip, zipped=True),
        "pickle": torch_seeds(torch.write_older, zipped=False),
        "folder": folder_seeds(),
        "quantized": quantized_seeds(),
    }
    for target, seeds in targets.items():
        folder = Path(sys.argv[1], target)
        folder.mkdir(parents=True)
        for name, contents in seeds:
            (folder / name).write_bytes(contents)


if __name__ == "__main__":
    main()
