"""DeepSpeed's ZeRO checkpoints, against what its zero_to_fp32.py made of them."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load, load_file

from support import zero_files as zero
from support.program import cat, keys_of, refusal, run, tensor_names, warnings_of
from support.remote import assert_twins, noise
from support.torch_files import Call, floats, write_older, write_zip
from support.tree import assert_same_bits, read_f32, read_summary

FIXTURES = Path(__file__).parents[2] / "fixtures/zero"
GROUPS = [{"a.weight": floats(5, 3), "b.weight": floats(7) + 20}, {"a.bias": floats(5) + 30}]


def described(weights):
    return {name: (each.dtype, each.shape, each.tobytes()) for name, each in weights.items()}


def weights_of(model, *arguments):
    return described(load(cat(model, "views/model.f32.safetensors", *arguments)))


def objects_of(stage, ranks=3, groups=GROUPS, **more):
    return dict(zero.saved_objects(groups, stage, ranks, **more))


def state_of(objects, rank):
    return objects[zero.partition_name(rank)]["optimizer_state_dict"]


def copy_of(case, tmp_path):
    return shutil.copytree(FIXTURES / case, tmp_path / case) / "global_step2"


@pytest.mark.parametrize("case", ["stage2", "stage3"])
def test_what_deepspeed_wrote_by_any_of_its_paths(case):
    expected = described(load_file(FIXTURES / f"{case}.safetensors"))
    for path in (FIXTURES / case, *(FIXTURES / case).rglob("*")):
        assert weights_of(path) == expected, path
    assert warnings_of(FIXTURES / case) == ""


def test_stage_1_has_the_frozen_parameters_that_the_script_leaves_out():
    expected = load_file(FIXTURES / "stage1.safetensors")
    assert "frozen.weight" not in expected
    of_same_seed = load_file(FIXTURES / "stage2.safetensors")
    expected |= {name: of_same_seed[name] for name in ("frozen.weight", "frozen.bias")}
    assert weights_of(FIXTURES / "stage1") == described(expected)


def test_a_mount(mount):
    root = mount(FIXTURES / "stage3")
    assert read_summary(root)["format"] == "zero"
    for name, values in load_file(FIXTURES / "stage3.safetensors").items():
        assert_same_bits(read_f32(root / "tensors" / name), values)
    keys = keys_of(FIXTURES / "stage3")
    wanted = {"zero_stage": 3, "partition_count": 3, "global_steps": 2, "epoch": 7}
    assert keys.items() >= wanted.items()
    assert b"LossScaler" in (root / "views/imports.txt").read_bytes()


@pytest.mark.parametrize("seed", range(60))
def test_random_runs(tmp_path, seed):
    objects, weights = zero.random_run(seed)
    zero.write_step(tmp_path, objects, write_older if seed % 5 == 0 else write_zip)
    assert weights_of(tmp_path) == described(weights)


@pytest.mark.parametrize("stage", [2, 3])
def test_an_empty_parameter(tmp_path, stage):
    weights = {"a": floats(3), "none": floats(2, 0), "b": floats(2)}
    zero.write_step(tmp_path, objects_of(stage, groups=[weights]))
    assert weights_of(tmp_path) == described(weights)


@pytest.mark.parametrize("multiple", [3, 6])
def test_padding_that_is_saved(tmp_path, multiple):
    """The optimizer for bfloat16 saves it and states no stage. Old versions padded less."""
    objects = objects_of(1, groups=[{"w": floats(7)}])
    for rank, vector in enumerate(zero.pad(floats(7), multiple).reshape(3, -1)):
        state_of(objects, rank)["single_partition_of_fp32_groups"] = [vector]
        del state_of(objects, rank)["zero_stage"]
    zero.write_step(tmp_path, objects)
    assert weights_of(tmp_path) == described({"w": floats(7)})


@pytest.mark.parametrize("case", ["stage2", "stage3"])
def test_each_missing_file_is_named(tmp_path, case):
    step = copy_of(case, tmp_path)
    for path in sorted(step.iterdir()):
        path.rename(tmp_path / "away")
        message = refusal(step.parent)
        assert path.name in message
        assert "missing" in message
        (tmp_path / "away").rename(path)


def test_only_the_last_rank_is_left(tmp_path):
    step = zero.write_step(tmp_path, objects_of(2))
    for rank in (0, 1):
        (step / zero.partition_name(rank)).unlink()
    assert f"{zero.partition_name(0)} is missing" in refusal(step)


OTHER_SHAPES = [{"a.weight": floats(3, 5), "b.weight": floats(7)}, GROUPS[1]]
OTHER_SIZES = [{"a.weight": floats(9, 9), "b.weight": floats(7)}, GROUPS[1]]


@pytest.mark.parametrize(
    ("stage", "name", "other", "cause"),
    [
        (2, zero.partition_name(1), objects_of(1), "ZeRO stage is not"),
        (2, zero.partition_name(2), objects_of(2, ranks=4), "number of ranks is not"),
        (2, zero.partition_name(1), objects_of(2, groups=GROUPS[:1]), "parameter groups is not"),
        (2, zero.partition_name(1), objects_of(2, groups=OTHER_SIZES), "holds 30 weights where"),
        (3, zero.partition_name(2), objects_of(3, groups=OTHER_SIZES), "holds 32 weights where"),
        (3, zero.module_name(2), objects_of(3, groups=OTHER_SHAPES), "list of parameters is not"),
        (2, zero.partition_name(3), objects_of(2, ranks=4), "no file of the run of 3 ranks"),
        (2, zero.module_name(0), objects_of(3), "no file of the run of 3 ranks"),
    ],
)
def test_a_file_of_another_run(tmp_path, stage, name, other, cause):
    zero.write_step(tmp_path, objects_of(stage) | {name: other[name]})
    message = refusal(tmp_path)
    assert name in message
    assert cause in message


def test_a_module_of_another_run(tmp_path):
    for groups, cause in ((OTHER_SIZES, "parameters need 30"), (GROUPS[:1], "are not the model's")):
        objects = objects_of(2) | {zero.MODULE: objects_of(2, groups=groups)[zero.MODULE]}
        assert cause in refusal(zero.write_step(tmp_path / cause, objects))


@pytest.mark.parametrize("step", [4, np.array(4, "f4")])
def test_a_rank_that_still_has_an_earlier_step(tmp_path, step):
    objects = objects_of(3)
    state_of(objects, 1)["optimizer_state_dict"]["state"][0]["step"] = step
    assert "optim_states.pt: its step is not that of rank 0" in refusal(
        zero.write_step(tmp_path, objects)
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"module": None}, "pipeline parallelism"),
        ({"checkpoint_parallel_dimensions": {"pp_degree": 2}}, "pipeline parallelism"),
        ({"mp_world_size": 2}, "tensor parallelism"),
        ({"ds_autoep_layers": [{}]}, "expert parallelism"),
        ({"param_shapes": None}, "its param_shapes is missing"),
        ({"param_shapes": [{"a": (-1,)}]}, "its param_shapes is missing, or is not as"),
        ({"param_shapes": [{"a": (1 << 40, 1 << 40)}]}, "more elements than the limit"),
        ({"frozen_param_fragments": {}}, "frozen parameter f is missing"),
        ({"frozen_param_fragments": {"f": floats(3)}}, "has another size"),
        ({"buffer_names": ["a.bias"]}, "lists a.bias twice"),
    ],
)
def test_a_module_that_cannot_be_joined(tmp_path, change, cause):
    objects = objects_of(2, frozen={"f": floats(4)})
    objects[zero.MODULE] |= change
    assert cause in refusal(zero.write_step(tmp_path, objects))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"partition_count": [3, 1]}, "expert parallelism"),
        ({"ds_zero_partition_groups": [{}]}, "expert parallelism"),
        ({"partition_count": 1 << 40}, "more ranks than the limit"),
        ({"partition_count": 0}, "its partition_count is missing"),
        ({"zero_stage": 4}, "its zero_stage is missing"),
        ({"fp32_flat_groups": [None, None]}, "its fp32_flat_groups is missing"),
        ({"fp32_flat_groups": [floats(0), floats(0)]}, "offloaded to NVMe"),
    ],
)
def test_a_partition_that_cannot_be_joined(tmp_path, change, cause):
    objects = objects_of(3)
    state_of(objects, 0).update(change)
    assert cause in refusal(zero.write_step(tmp_path, objects))


def test_sequence_parallelism_cuts_no_weight(tmp_path):
    objects = objects_of(2)
    objects[zero.MODULE] |= {"mp_world_size": 3, "checkpoint_parallel_dimensions": {"tp_degree": 1}}
    assert weights_of(zero.write_step(tmp_path, objects)) == described(GROUPS[0] | GROUPS[1])


@pytest.mark.parametrize("write", [write_zip, write_older])
def test_a_file_that_is_cut_short(tmp_path, write):
    path = zero.write_step(tmp_path, objects_of(3), write) / zero.partition_name(2)
    path.write_bytes(path.read_bytes()[:-5])
    assert f"{path.name}: truncated" in refusal(tmp_path)


def test_frozen_parameters_that_stage_3_did_not_save(tmp_path):
    objects = objects_of(3, frozen={"table": floats(4)})
    for rank in range(3):
        objects[zero.module_name(rank)] |= {"frozen_param_shapes": None}
    zero.write_step(tmp_path, objects)
    assert "values were not saved: table" in warnings_of(tmp_path)
    assert "table" not in tensor_names(tmp_path)
    run("diff", tmp_path, tmp_path, status=2)


def test_a_state_dict_with_other_names_adds_no_tensor(tmp_path):
    objects = objects_of(1)
    state = objects[zero.MODULE]["module"]
    objects[zero.MODULE]["module"] = {f"renamed.{name}": state[name] for name in state}
    assert weights_of(zero.write_step(tmp_path, objects)) == described(GROUPS[0] | GROUPS[1])


def test_the_clients_state_is_no_weight_and_every_pickle_is_checked(tmp_path):
    objects = objects_of(3)
    lost = Call("torch._utils._rebuild_meta_tensor_no_storage")
    objects[zero.module_name(0)] |= {"rng": floats(3), "lost": lost, "note": "kept"}
    objects[zero.module_name(2)] |= {"payload": Call("os.system", ("true",))}
    zero.write_step(tmp_path, objects)
    assert weights_of(tmp_path) == described(GROUPS[0] | GROUPS[1])
    assert keys_of(tmp_path)["note"] == "kept"
    assert f"{zero.module_name(2)}: a pickle names os.system" in warnings_of(tmp_path)
    run("diff", tmp_path, tmp_path)


def test_single():
    step = FIXTURES / "stage3/global_step2"
    names = tensor_names(step / zero.partition_name(1, "bf16_"), "-o", "single")
    assert "optimizer_state_dict.fp32_flat_groups.0" in names
    assert "with -o single, name one" in refusal(step, "-o", "single")
    assert "with -o single, name one" in refusal(step.parent, "-o", "single")


def test_a_module_without_the_optimizers_files_is_a_plain_file(tmp_path):
    step = copy_of("stage2", tmp_path)
    for path in step.glob("*optim_states.pt"):
        path.unlink()
    for model in (step.parent, step, step / zero.MODULE):
        assert "module.embed.weight" in tensor_names(model)


@pytest.mark.parametrize("path", ["", "/", "/latest", "/global_step2", "/global_step2/"])
def test_from_a_server(web, tmp_path, mount, path):
    copy_of("stage3", tmp_path)
    assert_twins(mount(f"{web.url}/stage3{path}"), mount(tmp_path / "stage3"))


def test_from_a_bucket_and_the_hub(web, hub, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", web.url)
    step = copy_of("stage2", tmp_path / "org")
    expected = described(load_file(FIXTURES / "stage2.safetensors"))
    named = f"s3://org/stage2/global_step2/{zero.MODULE}"
    for model in ("s3://org/stage2", named, "hf://org/stage2"):
        assert weights_of(model) == expected
    (step / zero.partition_name(2, "bf16_")).unlink()
    assert "missing: bf16_zero_pp_rank_2" in refusal("s3://org/stage2")


@pytest.mark.parametrize("stage", [2, 3])
def test_adams_state_is_not_fetched(web, tmp_path, stage):
    weights = {f"w{i}": noise(1024, 1024, seed=i) for i in range(4)}
    zero.write_step(tmp_path / "run", objects_of(stage, 2, [weights]))
    assert weights_of(f"{web.url}/run/") == described(weights)
    assert sum(request.sent for request in web.log) < 1.3 * (16 << 20)
