"""The README and the guides on the trained models that they name, with the output shown."""

import pytest
from huggingface_hub import hf_hub_download

from real.conftest import MODELS
from real.converted import original
from support.adapters import write_for_linear_layers
from support.guide_checks import GuideChecks
from support.guides import follow, is_shown_truly, steps_of
from support.program import ROOT


@pytest.fixture(scope="module")
def cache(trained_base, trained_model):
    original("minilm")
    hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", cache_dir=MODELS / "hub")
    return (MODELS / "hub").resolve()


@pytest.fixture
def adapter(trained_base, tmp_path_factory):
    return write_for_linear_layers(tmp_path_factory.mktemp("adapter"), trained_base, 16)


@pytest.fixture
def read(fuse, cache, llama_bin, tmp_path):
    def read(page):
        steps = [step for step in steps_of(page) if "make demo" not in step.text]
        steps = follow(steps, tmp_path, cache, llama_bin.resolve())
        for step in steps:
            assert step.language != "sh" or is_shown_truly(step), f"$ {step.text}\n{step.output}"
        return steps

    (tmp_path / "text.txt").write_bytes((ROOT / "docs/architecture.md").read_bytes()[:5000])
    return read


class TestTrained(GuideChecks):
    pass
