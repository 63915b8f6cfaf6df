"""torch writes its distributed checkpoints afresh, and dcp_to_torch and transformers judge them."""

import sys

import pytest
import torch
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save
from transformers import AutoModelForCausalLM, LlamaConfig, LlamaForCausalLM

from fixtures.dcp.write_checkpoints import LLAMA
from support.dcp_fixtures import FIXTURES, WHOLE, described, expected_of
from support.program import output_of, refusal, run


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    output_of(sys.executable, FIXTURES / "write_checkpoints.py", folder, "10")
    return folder


@pytest.mark.parametrize("name", WHOLE)
def test_tensors_equal_dcp_to_torch(fresh, name):
    assert described(fresh / name) == expected_of(name, fresh)


def test_partial_sums_are_refused(fresh):
    assert "partial sum" in refusal(fresh / "partial")


def test_a_step_computes_what_its_conversion_does(fresh, tmp_path):
    step = fresh / "run/step-1000"
    theirs = LlamaForCausalLM(LlamaConfig(**LLAMA)).eval()
    theirs.config.save_pretrained(tmp_path / "base")
    dcp_to_torch_save(step, tmp_path / "state.pt")
    theirs.load_state_dict(torch.load(tmp_path / "state.pt")["model"])

    run(
        "cp",
        "--under",
        "model.",
        "--config",
        tmp_path / "base",
        step,
        "views/hf.f32",
        tmp_path / "out",
    )
    ours, report = AutoModelForCausalLM.from_pretrained(tmp_path / "out", output_loading_info=True)
    assert not any(report.values()), report
    tokens = torch.arange(20)[None]
    assert torch.equal(ours(tokens).logits, theirs(tokens).logits)
