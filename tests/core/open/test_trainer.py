"""The folder in which a trainer saves a step."""

import pytest
from safetensors.numpy import load

from support import dcp_files
from support import zero_files as zero
from support.program import cat, keys_of, refusal, run, tensor_names, warnings_of
from support.safetensors_files import write_json, write_weights
from support.torch_files import floats, tensor_of, write_zip

WEIGHTS = {"a.weight": floats(5, 3)}
STATE = {"global_step": 5, "best_metric": None, "log_history": [{"loss": 2.5}, {"loss": 2.25}]}


@pytest.fixture
def checkpoint(tmp_path):
    """All that a Trainer saves but the weights."""
    folder = tmp_path / "checkpoint-5"
    write_json(folder / "trainer_state.json", STATE)
    write_json(folder / "config.json", {"model_type": "any"})
    write_json(folder / "tokenizer.json", {})
    for name in ("training_args.bin", "scheduler.pt", "rng_state_0.pth", "rng_state_1.pth"):
        write_zip(folder / name, {"state": tensor_of(floats(2))})
    return folder


def add_step(folder):
    (folder / "zero_to_fp32.py").write_text("pass\n")
    return zero.write_step(folder, zero.saved_objects([WEIGHTS], 3, 2))


def assert_is_the_model(model):
    exported = load(cat(model, "views/hf.f32/model.safetensors"))
    assert {name: each.tolist() for name, each in exported.items()} == {
        name: each.tolist() for name, each in WEIGHTS.items()
    }
    files = run("ls", model, "views/hf.f32").stdout.split()
    assert files == [b"config.json", b"model.safetensors", b"tokenizer.json"]
    assert keys_of(model)["trainer_state.global_step"] == 5
    assert warnings_of(model) == ""


def test_its_state_gives_keys(checkpoint):
    write_weights(checkpoint / "model.safetensors", WEIGHTS)
    write_zip(checkpoint / "pytorch_model_fsdp.bin", {"copy": tensor_of(floats(2))})
    assert_is_the_model(checkpoint)
    assert_is_the_model(checkpoint / "trainer_state.json")
    history = keys_of(checkpoint)["trainer_state.log_history"]
    assert history == STATE["log_history"]


def test_the_state_is_no_part_of_the_model(checkpoint, tmp_path):
    write_weights(checkpoint / "model.safetensors", WEIGHTS)
    run("cp", checkpoint, "views/hf.f32", tmp_path / "out")
    (tmp_path / "out/config.json").write_bytes((checkpoint / "config.json").read_bytes())
    run("diff", checkpoint, tmp_path / "out")
    assert "trainer_state.global_step" not in keys_of(tmp_path / "out", "--config", checkpoint)


def test_fsdps_whole_copy(checkpoint):
    write_zip(checkpoint / "pytorch_model_fsdp.bin", zero.converted(WEIGHTS))
    assert_is_the_model(checkpoint)


def test_fsdps_slices(checkpoint, web):
    slices = dcp_files.slices_of(WEIGHTS["a.weight"], [3])
    for folder, name in {"pytorch_model_fsdp_0": "model", "optimizer_0": "optimizer"}.items():
        dcp_files.Checkpoint().add(f"{name}.a.weight", [5, 3], slices).write(checkpoint / folder)
    assert_is_the_model(checkpoint)
    assert_is_the_model(f"{web.url}/{checkpoint.name}")
    (checkpoint / "pytorch_model_fsdp_0/__1_0.distcp").unlink()
    assert "missing: __1_0.distcp" in refusal(checkpoint)


def test_a_zero_step_has_the_config_of_the_folder(checkpoint, web, monkeypatch):
    step = add_step(checkpoint)
    url = f"{web.url}/{checkpoint.name}"
    for model in (checkpoint, step, step / zero.module_name(1), url, f"{url}/{step.name}"):
        assert_is_the_model(model)
    (checkpoint / "latest").unlink()
    assert_is_the_model(checkpoint)
    monkeypatch.chdir(step)
    assert_is_the_model(".")


def test_weights_beside_a_step_win_unless_they_are_empty(checkpoint):
    add_step(checkpoint)
    write_weights(checkpoint / "model.safetensors", {"gathered.weight": floats(2)})
    assert tensor_names(checkpoint) == ["gathered.weight"]
    write_weights(checkpoint / "model.safetensors", {"a.weight": floats(0)})
    assert_is_the_model(checkpoint)


def test_latest_chooses_the_step(tmp_path):
    zero.write_step(tmp_path, zero.saved_objects([{"new": floats(2)}], 2, 2), tag="global_step9")
    zero.write_step(tmp_path, zero.saved_objects([{"old": floats(2)}], 2, 2), tag="best.1")
    assert tensor_names(tmp_path) == ["old"]
    (tmp_path / "latest").write_bytes(b"\xef\xbb\xbfglobal_step9\r\n")
    assert tensor_names(tmp_path) == ["new"]


@pytest.mark.parametrize(
    ("tag", "cause"),
    [
        ("global_step6", "the last step is global_step6, and its files are missing"),
        ("../global_step5", "which is outside the folder"),
        ("v1.2", "no model file is in this folder; its subfolders are global_step5"),
    ],
)
def test_latest_names_no_step(tmp_path, tag, cause):
    add_step(tmp_path)
    (tmp_path / "latest").write_text(tag)
    assert cause in refusal(tmp_path)
