"""torch.distributed's three forms. torch wrote the fixtures, and dcp_to_torch judged them."""

import math
import os
import shutil
import subprocess

import numpy as np
import pytest
from safetensors.numpy import load

from support.containers import zip_bytes
from support.counts import counted_mount
from support.dcp_files import (
    TENSOR,
    Checkpoint,
    Instance,
    dtensor,
    saved,
    size,
    slices_of,
    write_ranks,
    write_safetensors,
)
from support.dcp_fixtures import FIXTURES, WHOLE, described, expected_of
from support.program import PROGRAM, cat, keys_of, refusal, run, tensor_names, warnings_of
from support.safetensors_files import write_json, write_weights
from support.server import Reply
from support.torch_files import Call, Global, floats, members_of, tensor_of
from support.tree import assert_same_bits, raises_eio, read_f32, read_summary, read_table

W = floats(6, 4)
FORMS = {"distcp": "dcp", "safetensors": "safetensors", "ranks": "pytorch"}
LAST_RANK = {
    "distcp": "__3_0.distcp",
    "safetensors": "shard-00004-model-00002-of-00002.safetensors",
    "ranks": "model_world_size_4_rank_3.pt",
}


def copy_of(name, folder):
    return shutil.copytree(FIXTURES / name, folder / name)


def values_of(model, *arguments):
    return load(cat(model, "views/model.f32.safetensors", *arguments))


def assert_values(model, expected, *arguments):
    actual = values_of(model, *arguments)
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        assert_same_bits(actual[name], values)


def by_rows(values=W, *cuts):
    return Checkpoint().add("w", values.shape, slices_of(values, cuts or [2, 4]))


def failed_read(model, path="tensors/w/raw"):
    return run("cat", model, path, status=1).stderr.decode()


# What torch wrote


@pytest.mark.parametrize("name", WHOLE)
def test_tensors_equal_dcp_to_torch(name):
    assert described(FIXTURES / name) == expected_of(name)


@pytest.mark.parametrize("name", FORMS)
def test_any_file_opens_the_whole(name):
    summary = cat(FIXTURES / name, "summary.txt")
    assert summary.startswith(f"format: {FORMS[name]}\n".encode())
    for path in (FIXTURES / name).iterdir():
        assert cat(path, "summary.txt") == summary


@pytest.mark.parametrize("name", FORMS)
def test_single_shows_the_slices_of_one_file(name):
    path = FIXTURES / name / LAST_RANK[name]
    if name == "safetensors":
        path = next(
            each for each in path.parent.glob("shard-00004*") if b"grid" in each.read_bytes()
        )
    whole = np.frombuffer(cat(FIXTURES / name, "tensors/grid/f32"), "<f4").reshape(5, 7)
    assert cat(path, "tensors/grid/f32", "-o", "single") == whole[3:, 4:].tobytes()
    assert "slice" in warnings_of(path, "-o", "single")
    assert "with -o single, name one of them" in refusal(FIXTURES / name, "-o", "single")


def test_other_values_are_keys_and_nothing_is_warned_of():
    step = FIXTURES / "run/step-1000"
    keys = keys_of(step)
    assert (keys["step"], keys["optimizer.param_groups.0.betas.1"]) == (1000, 0.999)
    assert warnings_of(step) == ""
    assert b"torch.distributed.checkpoint.metadata.Metadata\n" in cat(step, "views/imports.txt")
    assert "slice" not in warnings_of(FIXTURES / "distcp")  # despite the key trainer.world_size


def test_the_forms_compare_as_equal():
    only = ["--exclude", "complex", "--exclude", "interleaved", "--tsv"]
    run("diff", *only, FIXTURES / "distcp", FIXTURES / "ranks")
    run("diff", FIXTURES / "run/step-900", FIXTURES / "run/step-1000", status=1)


def test_the_model_is_taken_out_of_a_step(samples, tmp_path):
    flags = ["--under", "model.", "--config", samples / "pairs/llama/hf"]
    run("cp", *flags, FIXTURES / "run/step-1000", "views/hf.bf16", tmp_path / "out")
    saved_state = expected_of("run/step-1000").items()
    model = {name[6:]: tensor for name, tensor in saved_state if name.startswith("model.")}
    assert described(tmp_path / "out") == model


def test_a_config_beside_a_whole_state_gives_no_hf_folder(samples, tmp_path):
    step = copy_of("run/step-1000", tmp_path)
    shutil.copy(samples / "pairs/llama/hf/config.json", step)
    assert b"give --under" in run("info", step).stdout
    listed = run("ls", "--under", "model.", step, "views/hf.f32").stdout.split()
    assert listed == [b"config.json", b"model.safetensors"]


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("scheme", ["http", "s3"])
def test_from_a_server(web, tmp_path, monkeypatch, name, scheme):
    monkeypatch.setenv("AWS_ENDPOINT_URL", web.url)
    folder = copy_of(name, tmp_path / "bucket")
    url = f"{web.url if scheme == 'http' else 's3:/'}/bucket/{name}"
    assert described(f"{url}/{LAST_RANK[name]}") == expected_of(name)
    if name == "ranks":
        write_json(folder / "fsdp_config.json", {"world_size": 4})
    if name != "safetensors":
        assert tensor_names(url) == tensor_names(f"{url}/") == tensor_names(folder)
    (folder / LAST_RANK[name]).rename(tmp_path / "away")
    assert LAST_RANK[name] in refusal(f"{url}/{min(folder.iterdir()).name}")


def test_from_the_hub(hub, tmp_path):
    copy_of("distcp", tmp_path / "org")
    assert described("hf://org/distcp") == expected_of("distcp")


def test_a_server_that_denies_hidden_files_serves_other_models(web, tmp_path):
    write_weights(tmp_path / "m/model.pt", {"w": W})
    web.fault = lambda request: Reply(403) if "/." in request.path else None
    assert tensor_names(f"{web.url}/m") == ["w"]


@pytest.mark.parametrize("name", FORMS)
def test_a_missing_rank_is_named(tmp_path, name):
    folder = copy_of(name, tmp_path)
    for path in sorted(folder.glob("[!.]*")):
        path.rename(tmp_path / "away")
        assert any(word in refusal(folder) for word in (path.name, "leave a gap"))
        (tmp_path / "away").rename(path)


def test_partial_sums_are_refused():
    assert "tensor sum: each rank holds a partial sum" in refusal(FIXTURES / "partial")


@pytest.mark.parametrize("name", FORMS)
def test_cp_never_replaces_a_file_of_the_model(tmp_path, name):
    folder = copy_of(name, tmp_path)
    result = run("cp", "--force", folder, "summary.txt", folder / LAST_RANK[name], status=1)
    assert b"a file of the model" in result.stderr


# Random tilings


def random_slices(random, values, offsets):
    """Cuts again and again along any axis, which also makes empty slices."""
    if values.ndim == 0 or random.random() < 0.35:
        return [(offsets, values)]
    axis = int(random.integers(values.ndim))
    at = int(random.integers(values.shape[axis] + 1))
    moved = [offset + at * (i == axis) for i, offset in enumerate(offsets)]
    first, second = np.split(values, [at], axis)
    rest = random_slices(random, second, moved) if random.random() < 0.7 else [(moved, second)]
    return [*random_slices(random, first, offsets), *rest] if first.size else rest


def with_unique_offsets(slices):
    """The index has one place for each start, so an empty slice yields to another there."""
    by_size = sorted(slices, key=lambda part: part[1].size)
    return list({tuple(offsets): (offsets, values) for offsets, values in by_size}.values())


def random_values(random, least_rank=0):
    shape = random.integers(1, 9, random.integers(least_rank, 5))
    return (100 * random.standard_normal(shape)).astype(random.choice(["f4", "f2", "f8", "i4"]))


def test_random_tilings(tmp_path):
    random = np.random.default_rng(0)
    whole = {f"t{i}": np.asarray(random_values(random)) for i in range(60)}
    sliced = {
        name: with_unique_offsets(random_slices(random, w, [0] * w.ndim))
        for name, w in whole.items()
    }
    checkpoint = Checkpoint()
    for name, slices in sliced.items():
        random.shuffle(slices)
        checkpoint.add(name, whole[name].shape, slices)
    assert max(map(len, sliced.values())) > 8
    assert_values(checkpoint.write(tmp_path / "a"), whole)
    assert_values(write_safetensors(tmp_path / "b", sliced), whole)


@pytest.mark.parametrize("mesh", [(5,), (2, 3), (2, 1, 2)])
def test_random_placements(tmp_path, mesh):
    random = np.random.default_rng(mesh)
    whole = {f"t{i}": random_values(random, 1) for i in range(40)}

    def placement(values):
        axis = int(random.integers(values.ndim))
        return [None, axis, (axis, int(random.integers(2, 5)))][random.integers(3)]

    placements = {name: [placement(values) for _ in mesh] for name, values in whole.items()}
    write_ranks(
        tmp_path,
        math.prod(mesh),
        lambda rank: {name: dtensor(w, mesh, placements[name], rank) for name, w in whole.items()},
    )
    assert_values(tmp_path, whole)


def test_any_range_reads_alike(mount, tmp_path):
    values = np.random.default_rng(1).standard_normal((300, 700)).astype("f2")
    Checkpoint().add("w", values.shape, slices_of(values, [100], [1, 333])).write(tmp_path)
    root = mount(tmp_path)
    assert {row["offset"] for row in read_table(root / "views/locations.tsv")} == {"-"}
    random = np.random.default_rng(0)
    for name, content in {"raw": values.tobytes(), "f32": values.astype("f4").tobytes()}.items():
        with (root / "tensors/w" / name).open("rb", buffering=0) as file:
            for start, count in random.integers(1, [len(content), 200_000], (40, 2)):
                assert os.pread(file.fileno(), count, start) == content[start : start + count]


# .metadata and .distcp


@pytest.mark.parametrize(
    ("slices", "message"),
    [
        ([([0, 0], W[:2]), ([4, 0], W[4:])], "leave a gap: none holds element [2, 0] of [6, 4]"),
        ([([0, 0], W[:, :3])], "leave a gap: none holds element [0, 3]"),
        (
            [([0, 0], W[:3]), ([2, 0], W[2:5])],
            "overlap: __0_0.distcp and __1_0.distcp hold element [2, 0]",
        ),
        ([([0, 0], W), ([0, 0], W)], "overlap"),
        ([([0, 0], W[:3]), ([3, 0], W[:4])], "__1_0.distcp holds a slice of [4, 4] at [3, 0]"),
        ([([0, 0], W[:0])], "leave a gap"),
    ],
)
def test_slices_must_tile(tmp_path, slices, message):
    assert message in refusal(Checkpoint().add("w", W.shape, slices).write(tmp_path))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"transform_descriptors": ["stream.zstd/1"]}, "transformed (stream.zstd/1)"),
        ({"length": W[:2].nbytes}, "saved as safetensors"),
        ({"length": 3}, "too few bytes"),
        ({"offset": -1}, "malformed"),
        ({"offset": 2**63 - 1}, "malformed"),
        ({"offset": 10**6}, "truncated, or from another run"),
        ({"relative_path": "../outside"}, "outside the folder"),
        ({"relative_path": "/outside"}, "outside the folder"),
        ({"relative_path": "a\0b"}, "outside the folder"),
        ({"relative_path": ".private/key"}, "hidden"),
    ],
)
def test_a_bad_place_is_refused(tmp_path, change, message):
    checkpoint = by_rows()
    checkpoint.places[0][1].update(change)
    (tmp_path / "outside").write_bytes(checkpoint.files["__0_0.distcp"])
    assert message in refusal(checkpoint.write(tmp_path / "m"))


def test_a_link_out_of_the_folder_needs_follow_links(tmp_path):
    folder = by_rows().write(tmp_path / "m")
    (folder / "__1_0.distcp").symlink_to((folder / "__1_0.distcp").rename(tmp_path / "outside"))
    assert "--follow-links" in refusal(folder)
    assert_values(folder, {"w": W}, "--follow-links")


def test_a_file_of_another_layout_is_refused(tmp_path):
    folder = by_rows().write(tmp_path)
    for other in (W[:1], W):
        (folder / "__1_0.distcp").write_bytes(saved(tensor_of(other)))
        assert "__1_0.distcp" in refusal(folder)
        assert "from another run" in refusal(folder)
    for other in (W[:4, :2], W[:2].view("i4")):
        content = saved(tensor_of(other))
        (folder / "__1_0.distcp").write_bytes(content)
        checkpoint = by_rows()
        checkpoint.places[1][1]["length"] = len(content)
        (folder / ".metadata").write_bytes(checkpoint.contents()[".metadata"])
        assert "another shape or dtype" in failed_read(folder)


def test_entries_may_be_taken_out_of_the_index(tmp_path):
    checkpoint = by_rows().add("optimizer", W.shape, slices_of(-W, [3]))
    del checkpoint.entries["optimizer"]
    assert_values(checkpoint.write(tmp_path), {"w": W})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (saved({"w": tensor_of(W)}), "not a plain tensor"),
        (bytes(999), "no zip of torch.save"),
        (zip_bytes(members_of(tensor_of(W)), deflated=True), "compressed"),
        (zip_bytes(members_of(tensor_of(W)) | {"byteorder": b"big"}), "big-endian"),
    ],
    ids=["dict", "zeros", "deflated", "big-endian"],
)
def test_a_bad_chunk_fails_its_reads(tmp_path, content, message):
    checkpoint = Checkpoint().add("w", W.shape, slices_of(W))
    checkpoint.files["__0_0.distcp"] = content
    checkpoint.places[0][1]["length"] = len(content)
    assert message in failed_read(checkpoint.write(tmp_path))


def test_a_missing_or_false_index_is_explained(tmp_path):
    folder = by_rows().write(tmp_path)
    index = (folder / ".metadata").rename(folder / "__0.metadata")
    assert "use_collectives=False" in refusal(folder)
    assert "opens only as the file .metadata" in refusal(index.rename(folder / "index.pkl"))
    for model in (folder, folder / "__1_0.distcp"):
        assert "lacks its hidden file .metadata" in refusal(model)
    (folder / ".metadata").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in refusal(folder)


def test_other_models_in_the_folder_open_as_before(tmp_path):
    write_weights(tmp_path / "other.safetensors", {"other": W})
    (tmp_path / ".metadata").write_text("of another program")
    assert tensor_names(tmp_path) == ["other"]
    by_rows().write(tmp_path)
    assert (tensor_names(tmp_path), tensor_names(tmp_path / "other.safetensors")) == (
        ["w"],
        ["other"],
    )
    write_weights(tmp_path / "model.safetensors", {"whole": W})
    (tmp_path / "other.safetensors").unlink()
    assert (tensor_names(tmp_path), tensor_names(tmp_path / ".metadata")) == (["whole"], ["w"])


def test_a_trainer_keeps_the_config_one_level_up(tmp_path):
    checkpoint = Checkpoint().add("model.w", W.shape, slices_of(W, [3]))
    checkpoint.write(tmp_path / "pytorch_model_fsdp_0")
    write_json(tmp_path / "config.json", {"model_type": "test"})
    assert_values(tmp_path, {"w": W})
    assert keys_of(tmp_path)["config.model_type"] == "test"


def test_globals_of_the_index_and_of_values_are_reported(tmp_path):
    checkpoint = by_rows().add_value("hook", Call("os.system", ("true",)))
    checkpoint.places[0][1]["extra"] = Global("os.popen")
    warnings = warnings_of(checkpoint.write(tmp_path))
    assert all(f"a pickle names os.{name}" in warnings for name in ("system", "popen"))


def test_shared_parts_cannot_multiply_the_work(tmp_path):
    checkpoint = by_rows().add_value("v", list(range(999)))
    for i in range(9):
        checkpoint.entries[f"v{i}"] = checkpoint.entries["v"]
        checkpoint.places.append(({"fqn": f"v{i}"}, checkpoint.places[3][1]))
    assert "its values overlap" in refusal(checkpoint.write(tmp_path / "values"))

    checkpoint = Checkpoint().add("w", [0], [([0], floats(0))])
    checkpoint.entries["w"].state["chunks"] *= 300
    checkpoint.entries |= {f"w{i}": checkpoint.entries["w"] for i in range(300)}
    assert "malformed" in refusal(checkpoint.write(tmp_path / "chunks"))

    checkpoint = by_rows()
    checkpoint.entries["w"].state["size"] = size([2**40, 2**40])
    assert "limit of 2^58" in refusal(checkpoint.write(tmp_path / "shape"))


@pytest.fixture(scope="module")
def many_ranks(tmp_path_factory):
    values = floats(200, 3)
    return by_rows(values, *range(1, 200)).write(tmp_path_factory.mktemp("many") / "m"), values


def test_opening_reads_the_index_alone(web, tmp_path, many_ranks):
    folder = shutil.copytree(many_ranks[0], tmp_path / "m")
    run("info", f"{web.url}/m/.metadata")
    assert {request.path for request in web.log if request.sent} == {"/m/.metadata"}
    assert_values(f"{web.url}/m", {"w": many_ranks[1]})

    (folder / "__199_0.distcp").write_bytes(saved(tensor_of(W)))
    assert "from another run" in failed_read(f"{web.url}/m")
    (folder / "__199_0.distcp").unlink()
    assert "__199_0.distcp" in failed_read(f"{web.url}/m")

    for path in folder.glob("*.distcp"):
        path.write_bytes(b"x" * path.stat().st_size)
    shutil.copy(many_ranks[0] / "__199_0.distcp", folder)
    assert tensor_names(folder) == ["w"]


def test_more_files_than_descriptors(many_ranks):
    folder, values = many_ranks
    command = ["prlimit", "--nofile=64", PROGRAM, "cat", folder, "tensors/w/raw"]
    assert subprocess.run(command, capture_output=True, check=True).stdout == values.tobytes()


def test_a_read_checks_only_the_files_that_it_touches(fuse, tmp_path):
    values = floats(100, 8192)
    folder = by_rows(values, *range(1, 100)).write(tmp_path / "m")
    with (
        counted_mount(folder, tmp_path) as (daemon, counts),
        (daemon.root / "tensors/w/raw").open("rb", buffering=0) as file,
    ):
        before = int(counts["stats"])
        for row in range(99, 0, -5):
            assert os.pread(file.fileno(), 8, row * values[0].nbytes) == values[row, :2].tobytes()
        assert int(counts["stats"]) - before < 20 * 100 / 2


def test_a_rank_that_is_saved_again_fails_the_read(mount, tmp_path):
    root = mount(by_rows().write(tmp_path))
    assert read_summary(root)["files"] == "4"
    (tmp_path / "__2_0.distcp").write_bytes(by_rows(-W).files["__2_0.distcp"])
    with raises_eio():
        read_f32(root / "tensors/w")


# shard-*.safetensors


def test_the_config_shows_that_the_last_rank_is_missing(tmp_path):
    write_safetensors(tmp_path, {"model.embed_tokens.weight": slices_of(W, [2, 4])})
    assert "if a file after shard-00003" in warnings_of(tmp_path)
    write_json(tmp_path / "config.json", {"vocab_size": 6})
    assert warnings_of(tmp_path) == ""
    for rank in (3, 2):
        next(tmp_path.glob(f"shard-0000{rank}*")).unlink()
        assert "the last rank's file is missing" in refusal(tmp_path)


def test_numbers_show_that_whole_tensors_are_missing(tmp_path):
    tensors = {"a": slices_of(W), "b": slices_of(W)}
    write_safetensors(tmp_path, tensors, {"a": 1, "b": 2})
    first, second = sorted(tmp_path.iterdir())
    second.rename(tmp_path / second.name.replace("shard-00001", "shard-00003"))
    assert "missing: shard-00002-" in refusal(tmp_path)
    next(tmp_path.glob("shard-00003*")).unlink()
    assert f"missing: {second.name}" in refusal(first)


def test_safetensors_of_another_run_are_refused(tmp_path):
    def with_second(label, second):
        return refusal(write_safetensors(tmp_path / label, {"w": [([0, 0], W[:3]), second]}))

    assert "overlap" in with_second("overlap", ([2, 0], W[2:]))
    assert "leave a gap" in with_second("width", ([3, 0], W[3:, :2]))
    assert "is F32 in shard-00001" in with_second("dtype", ([3, 0], W[3:].astype("f2")))
    assert "from another run" in with_second("rank", ([3], W[0]))
    assert "no valid offsets" in with_second("offsets", ([-3, 0], W[3:]))
    write_weights(tmp_path / "rank/shard-00002-model-00001-of-00001.safetensors", {"w": W})
    assert "has no DCP_SHARDING_INFO" in refusal(tmp_path / "rank")
    write_weights(tmp_path / "rank/shard-00003-model-00001-of-00002.safetensors", {"w": W})
    assert "from another run" in refusal(tmp_path / "rank")


def test_a_server_is_asked_past_a_missing_rank(web, tmp_path):
    folder = write_safetensors(tmp_path / "m", {"w": slices_of(floats(12), range(1, 12))})
    assert_values(f"{web.url}/m", {"w": floats(12)})
    next(folder.glob("shard-00002*")).unlink()
    assert "missing: shard-00002-" in refusal(f"{web.url}/m")


# Rank files


def rows_of(rank, count=2, values=W):
    return {"w": dtensor(values, [count], [0], rank)}


def test_the_huggingface_folder_gives_the_side_files(web, tmp_path):
    actor = write_ranks(tmp_path / "actor", 2, lambda rank: rows_of(rank) | {"step": rank})
    write_ranks(actor, 2, lambda rank: rows_of(rank, values=-W), "optim")
    write_json(actor / "fsdp_config.json", {"world_size": 2})
    write_json(actor / "huggingface/config.json", {"model_type": "test"})
    write_json(actor / "huggingface/tokenizer_config.json", {})
    for model in (actor, actor / "fsdp_config.json", f"{web.url}/actor"):
        listed = run("ls", model, "views/hf.f32").stdout.split()
        assert listed == [b"config.json", b"model.safetensors", b"tokenizer_config.json"]
        assert_same_bits(load(cat(model, "views/hf.f32/model.safetensors"))["w"], W)
        assert keys_of(model) == {"config.model_type": "test", "step": 0}
    assert_values(actor / "optim_world_size_2_rank_1.pt", {"w": -W})

    (actor / "huggingface").symlink_to((actor / "huggingface").rename(tmp_path / "outside"))
    assert "--follow-links" in warnings_of(actor)
    assert "config.model_type" not in keys_of(actor)


def test_rank_files_are_not_among_the_side_files(tmp_path):
    write_ranks(write_ranks(tmp_path, 2, rows_of), 2, rows_of, "optim")
    write_json(tmp_path / "config.json", {"model_type": "test"})
    listed = run("ls", tmp_path, "views/hf.f32").stdout.split()
    assert listed == [b"config.json", b"model.safetensors"]


REORDERED = [Call(TENSOR + "_dtensor_spec.ShardOrderEntry", (0, (1, 0)))]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (rows_of(1, 3), "not the shape that this rank gets"),
        (rows_of(0), "not the shape that this rank gets"),
        (rows_of(2, 3), "more ranks than there are files"),
        (rows_of(1, values=W[:4]), "another shape or placement"),
        ({"w": dtensor(W, [2], [1], 1)}, "another shape or placement"),
        ({"w": tensor_of(W)}, "another shape or placement"),
        (rows_of(1, values=W.astype("f2")), "is F32 in model_world_size_2_rank_0.pt"),
        ({"v": rows_of(1)["w"]}, "pipeline stage"),
        ({"w": dtensor(W, [2], [0], 1, shard_order=REORDERED)}, "shard_order"),
        ({"w": Instance("torch.distributed._shard.api.ShardedTensor", None)}, "ShardedTensor"),
    ],
)
def test_a_rank_that_does_not_belong_is_refused(tmp_path, second, message):
    assert message in refusal(write_ranks(tmp_path, 2, [rows_of(0), second].__getitem__))


def test_a_copy_of_another_rank_is_refused(tmp_path):
    folder = copy_of("ranks", tmp_path)
    shutil.copy(folder / "model_world_size_4_rank_1.pt", folder / LAST_RANK["ranks"])
    assert "rank 1 saved this file, so rank 3 is missing" in refusal(folder)


def test_ranks_beyond_the_mesh_must_be_copies(tmp_path):
    assert_values(write_ranks(tmp_path, 4, lambda rank: rows_of(rank % 2)), {"w": W})
    write_ranks(tmp_path, 4, lambda rank: rows_of(rank % 2, values=W + rank // 2))
    assert "holds the same part with other values" in refusal(tmp_path)


def test_two_runs_in_one_folder(tmp_path):
    write_ranks(write_ranks(tmp_path, 2, rows_of), 3, lambda rank: rows_of(rank, 3, -W))
    assert "from another run" in refusal(tmp_path)
    assert_values(tmp_path / "model_world_size_3_rank_0.pt", {"w": -W})


def test_plain_tensors_must_be_copies(tmp_path):
    nan = W * np.nan
    assert_values(write_ranks(tmp_path, 2, lambda _: {"b": tensor_of(nan)}), {"b": nan})
    write_ranks(tmp_path, 2, lambda rank: {"b": tensor_of(W + rank)})
    assert "nothing tells how to join them" in refusal(tmp_path)
    write_ranks(tmp_path, 2, lambda rank: {"b": tensor_of(W[rank:])})
    assert "no copy of rank 0's" in refusal(tmp_path)
    write_ranks(tmp_path, 2, lambda rank: rows_of(rank) | {"b": tensor_of(W + rank)})
    assert warnings_of(tmp_path).endswith("rank 0's are shown: b\n")
    assert_values(tmp_path, {"w": W, "b": W})
