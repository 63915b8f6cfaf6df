"""A synthetic checkpoint for each quantization scheme of 4 or 8 bits, with random codes."""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

from support.torch_files import tensor_of, write_zip

GROUP = 128


def method(name, **settings):
    return {"quantization_config": {"quant_method": name, **settings}}


class Checkpoints:
    """Each method returns a config, and the pieces of one weight by suffix."""

    def __init__(self, rows, columns, seed=0):
        self.rows, self.columns = rows, columns
        self.random = np.random.default_rng(seed)

    def codes(self, dtype, *shape):
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        return np.frombuffer(self.random.bytes(size), dtype).reshape(shape)

    def scales(self, dtype, *shape):
        return self.random.uniform(0.5, 1.5, shape).astype(dtype)

    def exponents(self, *shape):
        return self.random.integers(118, 126, shape, np.uint8)

    def e4m3(self, *shape):
        """No NaN."""
        return (self.codes(np.uint8, *shape) & 0xF7).view(ml_dtypes.float8_e4m3fn)

    def index(self, shuffled):
        groups = np.arange(self.columns, dtype=np.int32) // GROUP
        return self.random.permutation(groups) if shuffled else groups

    def fp8(self):
        blocks = (-(-self.rows // GROUP), self.columns // GROUP)
        return method("fp8", weight_block_size=[GROUP, GROUP]), {
            ".weight": self.e4m3(self.rows, self.columns),
            ".weight_scale_inv": self.scales(np.float32, *blocks),
        }

    def mlx(self, bits, group_size, mode="affine"):
        groups = (self.rows, self.columns // group_size)
        codes = self.codes(np.uint32, self.rows, self.columns * bits // 32)
        if mode == "mxfp8":
            codes = self.e4m3(self.rows, self.columns).view(np.uint32)
        if mode == "affine":
            rest = {name: self.scales(np.float16, *groups) for name in (".scales", ".biases")}
        else:
            rest = {".scales": self.exponents(*groups)}
        config = {"quantization": {"bits": bits, "group_size": group_size, "mode": mode}}
        return config, {".weight": codes, **rest}

    def transposed_groups(self, bits):
        groups = self.columns // GROUP
        return {
            ".qzeros": self.codes(np.int32, groups, self.rows * bits // 32),
            ".scales": self.scales(np.float16, groups, self.rows),
        }

    def gptq(self, bits, shuffled=False):
        return method("gptq", bits=bits, group_size=GROUP, desc_act=shuffled), {
            ".qweight": self.codes(np.int32, self.columns * bits // 32, self.rows),
            ".g_idx": self.index(shuffled),
            **self.transposed_groups(bits),
        }

    def awq(self):
        return method("awq", bits=4, group_size=GROUP, version="gemm"), {
            ".qweight": self.codes(np.int32, self.columns, self.rows // 8),
            **self.transposed_groups(4),
        }

    def bnb_4_bits(self, kind, nested):
        elements = self.rows * self.columns
        state = {"quant_type": kind, "blocksize": 64, "shape": [self.rows, self.columns]}
        pieces = {
            ".weight": self.codes(np.uint8, elements // 2, 1),
            ".weight.quant_map": np.linspace(-1, 1, 16, dtype=np.float32),
            ".weight.absmax": self.scales(np.float32, elements // 64),
        }
        if nested:
            state |= {"nested_blocksize": 256, "nested_offset": 2.0}
            pieces |= {
                ".weight.absmax": self.codes(np.uint8, elements // 64),
                ".weight.nested_quant_map": np.linspace(-1, 1, 256, dtype=np.float32),
                ".weight.nested_absmax": self.scales(np.float32, -(-elements // (64 * 256))),
            }
        text = np.frombuffer(json.dumps(state).encode(), np.uint8)
        return method("bitsandbytes"), pieces | {f".weight.quant_state.bitsandbytes__{kind}": text}

    def bnb_int8(self):
        return method("bitsandbytes"), {
            ".weight": self.codes(np.int8, self.rows, self.columns),
            ".SCB": self.scales(np.float32, self.rows),
        }

    def compressed(self, bits, shuffled=False):
        weights = {"num_bits": bits, "strategy": "group", "group_size": GROUP, "symmetric": False}
        groups = self.columns // GROUP
        pieces = {
            ".weight_packed": self.codes(np.int32, self.rows, self.columns * bits // 32),
            ".weight_scale": self.scales(ml_dtypes.bfloat16, self.rows, groups),
            ".weight_zero_point": self.codes(np.int32, self.rows * bits // 32, groups),
            ".weight_shape": np.array([self.rows, self.columns]),
        }
        if shuffled:
            pieces[".weight_g_idx"] = self.index(shuffled)
        return method("compressed-tensors", config_groups={"all": {"weights": weights}}), pieces

    def mxfp4(self):
        groups = (1, self.columns, self.rows // 32)
        return method("mxfp4"), {
            ".weight_blocks": self.codes(np.uint8, *groups, 16),
            ".weight_scales": self.exponents(*groups),
        }

    def nvfp4(self, config, codes, overall):
        return config, {
            codes: self.codes(np.uint8, self.rows, self.columns // 2),
            ".weight_scale": self.e4m3(self.rows, self.columns // 16),
            overall: self.scales(np.float32, 1),
        }

    def bitnet(self):
        return method("bitnet"), {
            ".weight": self.codes(np.uint8, self.rows // 4, self.columns),
            ".weight_scale": self.scales(np.float32, 1),
        }

    def inverse_fp8(self):
        config, pieces = self.fp8()
        config["quantization_config"]["weight_scale_semantics"] = "inverse"
        return config, pieces

    def comfy_nvfp4(self):
        config, pieces = self.nvfp4({}, ".weight", ".weight_scale_2")
        return config, pieces | {
            ".weight_scale": self.e4m3(-(-self.rows // 128) * 128, self.columns // 16),
            ".comfy_quant": np.frombuffer(b'{"format": "nvfp4"}', np.uint8),
        }


SCHEMES = {
    "FP8_SCALED": lambda make: make.fp8(),
    "FP8_SCALED-inverse": lambda make: make.inverse_fp8(),
    "BITNET": lambda make: make.bitnet(),
    "MLX_4": lambda make: make.mlx(4, 64),
    "MLX_8": lambda make: make.mlx(8, 64),
    "MLX_MXFP4": lambda make: make.mlx(4, 32, "mxfp4"),
    "MLX_MXFP8": lambda make: make.mlx(8, 32, "mxfp8"),
    "MLX_NVFP4": lambda make: make.mlx(4, 16, "nvfp4"),
    "GPTQ_4": lambda make: make.gptq(4),
    "GPTQ_4-shuffled": lambda make: make.gptq(4, shuffled=True),
    "GPTQ_8": lambda make: make.gptq(8),
    "GPTQ_8-shuffled": lambda make: make.gptq(8, shuffled=True),
    "AWQ_4": lambda make: make.awq(),
    "BNB_NF4-nested": lambda make: make.bnb_4_bits("nf4", nested=True),
    "BNB_FP4": lambda make: make.bnb_4_bits("fp4", nested=False),
    "BNB_I8": lambda make: make.bnb_int8(),
    "CT_4": lambda make: make.compressed(4),
    "CT_4-shuffled": lambda make: make.compressed(4, shuffled=True),
    "CT_8": lambda make: make.compressed(8),
    "HF_MXFP4": lambda make: make.mxfp4(),
    "HF_NVFP4-comfy": lambda make: make.comfy_nvfp4(),
    "HF_NVFP4-modelopt": lambda make: make.nvfp4(
        method("modelopt", quant_algo="NVFP4"), ".weight", ".weight_scale_2"
    ),
    "HF_NVFP4-compressed": lambda make: make.nvfp4(
        method("compressed-tensors"), ".weight_packed", ".weight_global_scale"
    ),
}


# The kinds of weight that are gathered in bands.
BANDED = ["transposed", "GPTQ_4", "AWQ_4"]


def write_model(model: Path, label: str, rows: int, columns: int, seed: int = 0) -> Path:
    """A folder whose one weight is `layer.weight`. `label` is one of SCHEMES or BANDED."""
    assert rows % 32 == 0 and columns % GROUP == 0
    model.mkdir(parents=True, exist_ok=True)
    if label == "transposed":
        base = np.random.default_rng(seed).random((columns, rows), np.float32)
        write_zip(model / "pytorch_model.bin", {"layer.weight": tensor_of(base.T, base)})
        return model
    config, pieces = SCHEMES[label](Checkpoints(rows, columns, seed))
    (model / "config.json").write_text(json.dumps(config))
    tensors = {f"layer{suffix}": piece for suffix, piece in pieces.items()}
    save_file(tensors, model / "model.safetensors")
    return model


def write_models(folder: Path, rows: int, columns: int) -> dict[str, tuple[Path, str]]:
    """The model and the name of its weight, by a label that starts with the weight's dtype."""
    return {
        label: (write_model(folder / label, label, rows, columns), "layer.weight")
        for label in SCHEMES
    }
