"""Checkpoints that DeepSpeed and a Trainer write now, on gloo ranks, against zero_to_fp32.py."""

import os
import shutil
import sys

import pytest
import torch
import torch.distributed.checkpoint as dcp
from safetensors.torch import load, load_file
from transformers import AutoModelForCausalLM

from support import zero_files
from support.program import ROOT, cat, keys_of, output_of, refusal, run, warnings_of

os.environ["DS_ACCELERATOR"] = "cpu"

from deepspeed.utils.zero_to_fp32 import get_fp32_state_dict_from_zero_checkpoint

FROZEN = ("frozen.weight", "frozen.bias")


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zero")
    output_of(sys.executable, ROOT / "tests/fixtures/zero/write_fixtures.py", folder)
    return folder


def weights_of(model):
    return load(cat(model, "views/model.f32.safetensors"))


def described(weights):
    return {n: (t.dtype, t.shape, t.contiguous().numpy().tobytes()) for n, t in weights.items()}


def as_f32(weights):
    return {name: t.float() if t.is_floating_point() else t for name, t in weights.items()}


def module_of(checkpoint):
    path = checkpoint / "global_step2" / zero_files.MODULE
    return torch.load(path, weights_only=False)["module"]


@pytest.mark.parametrize(
    "case",
    [
        *("stage1", "stage1_f32", "stage2", "stage2_round_robin", "stage2_one_rank"),
        *("stage3", "stage3_f32"),
    ],
)
def test_the_bits_are_the_scripts(written, case):
    expected = load_file(written / f"{case}.safetensors")
    if case.startswith("stage1"):
        expected |= as_f32({name: module_of(written / case)[name] for name in FROZEN})
    assert described(weights_of(written / case)) == described(expected)
    assert warnings_of(written / case) == ""


def test_the_optimizer_for_bfloat16(written):
    """The script refuses it, but the module's weights are these, rounded."""
    ours, module = weights_of(written / "bf16_optimizer"), module_of(written / "bf16_optimizer")
    assert ours.keys() == module.keys()
    for name, values in module.items():
        assert torch.equal(ours[name].to(values.dtype), values), name
    assert not torch.equal(ours["embed.weight"], module["embed.weight"].float())


@pytest.mark.parametrize("kind", ["pipeline", "expert"])
def test_other_parallelism(written, kind):
    assert f"{kind} parallelism" in refusal(written / kind)


def test_a_trainers_checkpoint_loads_in_transformers(written, tmp_path):
    checkpoint = written / "trainer/checkpoint-2"
    expected = load_file(written / "trainer.safetensors")
    assert described(weights_of(checkpoint)) == described(expected)
    assert keys_of(checkpoint)["trainer_state.global_step"] == 2
    run("cp", checkpoint, "views/hf.f32", tmp_path / "out")
    files = {"config.json", "generation_config.json", "model.safetensors"}
    assert {path.name for path in (tmp_path / "out").iterdir()} == files
    loaded = AutoModelForCausalLM.from_pretrained(tmp_path / "out").state_dict()
    assert described(loaded) == described(expected)


def test_a_trainers_fsdp_folder(written, tmp_path):
    """accelerate's save_fsdp_model makes this call."""
    expected = load_file(written / "trainer.safetensors")
    for name in ("config.json", "trainer_state.json"):
        shutil.copy(written / "trainer/checkpoint-2" / name, tmp_path)
    dcp.save({"model": expected}, checkpoint_id=tmp_path / "pytorch_model_fsdp_0", no_dist=True)
    assert described(load(cat(tmp_path, "views/hf.f32/model.safetensors"))) == described(expected)


@pytest.mark.parametrize("seed", range(60))
def test_random_runs(tmp_path, seed):
    """This also shows that the runs of tests/core/open/test_zero.py are laid out rightly."""
    objects, _ = zero_files.random_run(seed)
    zero_files.write_step(
        tmp_path, objects, lambda path, content: torch.save(content, path),
        tensor=torch.tensor, size=torch.Size,
    )  # fmt: skip
    expected = described(as_f32(get_fp32_state_dict_from_zero_checkpoint(tmp_path)))
    ours = described(weights_of(tmp_path))
    is_first_stage = seed % 3 == 0  # The script then leaves out the frozen parameters.
    assert ours.items() >= expected.items() if is_first_stage else ours == expected
