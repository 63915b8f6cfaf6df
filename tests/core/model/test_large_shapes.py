"""An imatrix or an adapter is tiny beside the weights whose shapes it takes. That is no attack."""

import numpy as np
import pytest

from support.figures import diff_json
from support.gguf_files import Tensor, Value, write_gguf
from support.mixes import write_imatrix
from support.safetensors_files import write_json, write_weights

ROWS, COLUMNS = 9216, 8192  # As F32, more than a small file may expand to.
NAME = "blk.0.ffn_up.weight"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    weights = {"model.layers.0.mlp.up_proj.weight": np.ones((ROWS, COLUMNS), "f2")}
    write_weights(folder / "model.safetensors", weights)
    sizes = {"hidden_size": COLUMNS, "intermediate_size": ROWS, "num_hidden_layers": 1}
    write_json(folder / "config.json", {"model_type": "llama", "num_attention_heads": 8} | sizes)
    yield folder
    (folder / "model.safetensors").unlink()


def test_an_imatrix_weighs_the_change_by_a_gguf_adapter(model, tmp_path):
    halves = np.repeat(np.float32([[0, 1]]), COLUMNS // 2, axis=1)
    keys = {"general.architecture": "llama", "general.type": "adapter", "adapter.type": "lora"}
    factors = {"a": halves, "b": np.ones((ROWS, 1), "f4")}
    adapter = write_gguf(
        tmp_path / "adapter.gguf",
        keys | {"adapter.lora.alpha": Value("f32", 1)},
        [Tensor.of(f"{NAME}.lora_{side}", values) for side, values in factors.items()],
    )
    entries = {NAME: (3 - 2 * halves, np.ones((1, 1), "f4"))}
    imatrix = write_imatrix(tmp_path / "imatrix.gguf", entries)
    [comparison] = diff_json(model, "--lora", adapter, "--imatrix", imatrix)
    assert comparison["overall"]["rel_l2"] == pytest.approx(0.5**0.5)
    assert comparison["overall"]["weighted_l2"] == pytest.approx(0.5)
