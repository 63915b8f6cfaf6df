"""The commands of the README and the guides, with a tiny LLaMA in the place of the trained one."""

import shutil

import ml_dtypes
import numpy as np
import pytest

from support.adapters import weights_in, write_for_linear_layers
from support.guide_checks import GuideChecks
from support.guides import GUIDES, follow, steps_of
from support.mixes import write_imatrix
from support.safetensors_files import write_weights

COMMIT = "0" * 40
# tests/real runs these steps, which need a large program or another trained model.
HEAVY = ("make demo", "llama-", "transformers import", "MiniLM")


def write_snapshot(cache, name, original, seed):
    repository = cache / f"models--HuggingFaceTB--{name}"
    folder = shutil.copytree(original, repository / "snapshots" / COMMIT)
    random = np.random.default_rng(seed)
    weights = {n: w + random.normal(0, 0.01, w.shape) for n, w in weights_in(original).items()}
    weights = {name: values.astype(ml_dtypes.bfloat16) for name, values in weights.items()}
    write_weights(folder / "model.safetensors", weights)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(COMMIT)


@pytest.fixture(scope="module")
def original(samples):
    return samples / "pairs/llama/hf"


@pytest.fixture(scope="module")
def cache(original, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub")
    for seed, name in enumerate(["SmolLM2-135M", "SmolLM2-135M-Instruct"]):
        write_snapshot(folder, name, original, seed)
    return folder


@pytest.fixture
def adapter(original, tmp_path_factory):
    return write_for_linear_layers(tmp_path_factory.mktemp("adapter"), original, 4)


@pytest.fixture
def read(fuse, home, cache, original, tmp_path):
    def read(page):
        steps = [step for step in steps_of(page) if not any(word in step.text for word in HEAVY)]
        return follow(steps, tmp_path, cache)

    width = weights_in(original)["model.norm.weight"].size
    importance = np.ones((1, width), np.float32), np.ones((1, 1), np.float32)
    write_imatrix(tmp_path / "imatrix.gguf", {"blk.0.attn_q.weight": importance})
    return read


class TestTiny(GuideChecks):
    pass


def test_every_guide_has_its_checks():
    checked = {name.removeprefix("test_") for name in vars(GuideChecks) if name[0] != "_"}
    assert checked == {"readme"} | {page.stem for page in GUIDES.iterdir()}
