"""Writers of LoRA adapters, and their arithmetic in float64."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401 (so that numpy knows bfloat16)
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import load, load_file

from support.libggml import TOOLS
from support.program import ROOT, cat
from support.safetensors_files import write_json, write_weights

FIXTURES = ROOT / "tests/fixtures/lora"
PREFIX = "base_model.model."
Weights = Mapping[str, NDArray[Any]]


def random_factors(shapes: Mapping[str, Any], rank: int, seed: int = 1) -> dict[str, NDArray[Any]]:
    """A and B for each module, by the shape [out, in] of its matrix."""
    random = np.random.default_rng(seed)
    return {
        f"{module}.lora_{side}.weight": random.standard_normal(shape, np.float32) / 8
        for module, (outputs, inputs) in shapes.items()
        for side, shape in {"A": (rank, inputs), "B": (outputs, rank)}.items()
    }


def product(factors: Weights, module: str) -> NDArray[np.float64]:
    return factors[f"{module}.lora_B.weight"].astype(float) @ factors[f"{module}.lora_A.weight"]


def write_peft(folder: Path, tensors: Weights, **settings: Any) -> Path:
    write_weights(folder / "adapter_model.safetensors", {PREFIX + n: t for n, t in tensors.items()})
    write_json(folder / "adapter_config.json", {"peft_type": "LORA", "lora_alpha": 8} | settings)
    return folder


def values_of(model: Path, *arguments: object) -> dict[str, NDArray[np.float32]]:
    return load(cat(model, "views/model.f32.safetensors", *arguments))


def weights_in(folder: Path) -> dict[str, NDArray[np.float32]]:
    stored = load_file(folder / "model.safetensors")
    return {name: values.astype(np.float32) for name, values in stored.items()}


def assert_merged(actual: Weights, base: Weights, changed: Weights) -> None:
    """Changed tensors match to 1e-5 of their largest value, and the others equal the base's."""
    assert changed
    assert set(actual) == set(base) | set(changed)
    for name, values in actual.items():
        expected = changed.get(name, base.get(name))
        assert values.shape == expected.shape, name
        bound = 1e-5 * np.abs(expected).max() if name in changed else 0
        assert np.abs(values - expected).max() <= bound, name


def write_for_linear_layers(folder: Path, base: Path, rank: int, **settings: Any) -> Path:
    """A random adapter for each projection of a checkpoint, which PEFT too can load."""
    with safe_open(base / "model.safetensors", "numpy") as file:
        names = [name for name in file.keys() if name.endswith("_proj.weight")]  # noqa: SIM118
        shapes = {name.removesuffix(".weight"): file.get_slice(name).get_shape() for name in names}
    targets = sorted({module.split(".")[-1] for module in shapes})
    factors = random_factors(shapes, rank)
    return write_peft(folder, factors, r=rank, target_modules=targets, **settings)


def peft_merge_command(base: Path, adapter: Path, out: Path, dtype: str) -> list[Any]:
    """See peft_merge.py."""
    scripts = [ROOT / f"tests/support/{name}.py" for name in ("without_quantizers", "peft_merge")]
    return [TOOLS / "oracles/bin/python", *scripts, base, adapter, out, dtype]
