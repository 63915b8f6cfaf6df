"""Checkpoints laid out as DeepSpeed's ZeRO does, without DeepSpeed, for any sizes and ranks.

tests/real/test_zero.py checks that zero_to_fp32.py reads the given weights from them.
"""

import itertools
import random
from collections import OrderedDict

import numpy as np

from support.torch_files import Call, tensor_of, write_zip

MODULE = "mp_rank_00_model_states.pt"


class Size(tuple):
    """Stands for a torch.Size."""


def partition_name(rank, prefix=""):
    return f"{prefix}zero_pp_rank_{rank}_mp_rank_00_optim_states.pt"


def module_name(rank):
    return f"zero_pp_rank_{rank}_{MODULE}"


def pad(values, multiple):
    """The padding is NaN, so that it shows if it is ever read."""
    return np.append(values, np.full(-values.size % multiple, np.nan, values.dtype))


def share(values, ranks, rank):
    return pad(values.ravel(), ranks).reshape(ranks, -1)[rank]


def vector_of_group(group, ranks, rank, alignment):
    flat = np.concatenate([np.zeros(0, "f4"), *(pad(v.ravel(), alignment) for v in group.values())])
    length = pad(flat, 2 * ranks).size // ranks
    return flat[rank * length : (rank + 1) * length]


def vectors_of_shares(groups, ranks, rank, per_vector):
    """Stage 3 begins a new vector with each group, and after so many parameters."""
    shares = [[share(values, ranks, rank) for values in group.values()] for group in groups]
    starts = ((each, start) for each in shares for start in range(0, len(each), per_vector))
    return [np.concatenate(each[start : start + per_vector]) for each, start in starts]


def sizes_of(weights):
    return OrderedDict((name, Size(values.shape)) for name, values in weights.items())


def partition(groups, stage, ranks, rank, *, alignment=1, per_vector=1000):
    if stage == 3:
        vectors = vectors_of_shares(groups, ranks, rank, per_vector)
    else:
        vectors = [vector_of_group(group, ranks, rank, alignment) for group in groups]
    moments = ({"step": 5, "exp_avg": -each, "exp_avg_sq": each * each} for each in vectors)
    adam = {"state": dict(enumerate(moments))}
    if stage == 3:
        state = {"partition_count": ranks, "optimizer_state_dict": adam}
        state["fp32_flat_groups"] = vectors
    else:
        state = {"partition_count": [ranks] * len(groups), "base_optimizer_state": adam}
        state["single_partition_of_fp32_groups"] = vectors
        paddings = [[-values.size % alignment for values in group.values()] for group in groups]
        state["param_alignment_paddings"] = paddings
    return {"optimizer_state_dict": state | {"zero_stage": stage}, "ds_version": "0.20.4"}


def module(groups, stage, ranks, rank, *, frozen, buffers, ties):
    state = {name: values for group in (*groups, frozen) for name, values in group.items()}
    state = {n: np.zeros(0, "f2") if stage == 3 else v.astype("f2") for n, v in state.items()}
    fragments = {n: share(v, ranks, rank) if stage == 3 else v for n, v in frozen.items()}
    return {
        "module": state | {alias: state[source] for alias, source in ties.items()} | buffers,
        "buffer_names": list(buffers),
        "param_shapes": list(map(sizes_of, groups)),
        "frozen_param_shapes": sizes_of(frozen) if stage > 1 else None,
        "frozen_param_fragments": fragments if stage > 1 else None,
        "shared_params": dict(ties) if rank == 0 else {},
        "global_steps": 5,
        "mp_world_size": 1,
        "ds_version": "0.20.4",
    }


def saved_objects(groups, stage, ranks, *, frozen=None, buffers=None, ties=None, **layout):
    """Yields each file's name and content. `groups` is a list of dicts of F32 arrays."""
    others = {"frozen": frozen or {}, "buffers": buffers or {}, "ties": ties or {}}
    for rank in range(ranks):
        yield partition_name(rank), partition(groups, stage, ranks, rank, **layout)
        if stage == 3 or rank == 0:
            name = module_name(rank) if stage == 3 else MODULE
            yield name, module(groups, stage, ranks, rank, **others)


def converted(value, tensor=tensor_of, size=lambda shape: Call("torch.Size", (tuple(shape),))):
    """By default, to what the writers of torch_files.py take."""
    if isinstance(value, dict):
        return {key: converted(item, tensor, size) for key, item in value.items()}
    if isinstance(value, list):
        return [converted(item, tensor, size) for item in value]
    if isinstance(value, np.ndarray):
        return tensor(value)
    return size(value) if isinstance(value, Size) else value


def write_step(folder, objects, write=write_zip, tag="global_step5", **conversion):
    """Returns the folder of the step. `objects` is a dict, or yields its items."""
    (folder / tag).mkdir(parents=True)
    (folder / "latest").write_text(tag)
    for name, content in objects.items() if isinstance(objects, dict) else objects:
        write(folder / tag / name, converted(content, **conversion))
    return folder / tag


def random_run(seed):
    """Returns the saved objects of a random run, and its weights."""
    chance, numbers = random.Random(seed), np.random.default_rng(seed)
    names = (f"layers.{i}.{chance.choice(['weight', '0', 'a.1'])}" for i in itertools.count())

    def some(least, dtype):
        shapes = [
            [chance.randint(1, 9) for _ in range(chance.randint(0, 3))]
            for _ in range(chance.randint(least, 5))
        ]
        return {next(names): numbers.standard_normal(shape).astype(dtype) for shape in shapes}

    groups = [some(1, "f4") for _ in range(chance.randint(1, 3))]
    frozen, buffers = some(0, "f2"), some(0, chance.choice(["f2", "f8", "i8"]))
    parameters = {name: values for each in (*groups, frozen) for name, values in each.items()}
    ties = {next(names): chance.choice(list(parameters)) for _ in range(chance.randint(0, 2))}
    objects = saved_objects(
        groups, 1 + seed % 3, chance.choice([1, 2, 3, 4, 5, 8, 13]),
        frozen=frozen, buffers=buffers, ties=ties,
        alignment=chance.choice([1, 1, 8]), per_vector=chance.randint(1, 4),
    )  # fmt: skip
    weights = parameters | buffers | {alias: parameters[source] for alias, source in ties.items()}
    cast = {name: v.astype("f4") if v.dtype.kind == "f" else v for name, v in weights.items()}
    return dict(objects), cast
