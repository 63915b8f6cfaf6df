"""Models in several files: shards, their indexes, and the choice among the files of a folder."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from safetensors.numpy import load_file

from support.gguf_files import Tensor, write_gguf, write_split
from support.program import PROGRAM, ROOT, cat, keys_of, mounted, refusal, run
from support.safetensors_files import write_json, write_shards, write_weights
from support.tree import assert_same_bits, read_f32, read_summary, read_table

A, B, C = ({name: np.full(4, value, "f4")} for value, name in enumerate("abc", 1))
INDEX = "model.safetensors.index.json"
TWINS = ROOT / "tests/fixtures/folders/twins"


def listing(path, *options):
    """The names of the tensors, and the warnings."""
    result = run("ls", *options, path, "tensors")
    return " ".join(result.stdout.decode().split()), result.stderr.decode()


def test_shards_equal_their_merged_twin_from_any_path(tmp_path, mount):
    shards = write_shards(tmp_path / "sharded", [A, B, C])
    write_weights(tmp_path / "merged/model.safetensors", A | B | C)
    for folder in ("sharded", "merged"):
        write_json(tmp_path / folder / "config.json", {"model_type": "llama"})
    merged = mount(tmp_path / "merged")
    for path in (tmp_path / "sharded", tmp_path / "sharded" / INDEX, *shards):
        root = mount(path)
        subprocess.run(["diff", "-r", "-x", "views", "-x", "summary.txt", merged, root], check=True)
        summary = read_summary(root)
        assert (summary["files"], summary["architecture"]) == ("3", "llama")


@pytest.mark.parametrize(
    ("name", "removed", "expected"),
    [
        (".", "none", "safetensors"),
        (".", "model*", "pytorch"),
        ("pytorch_model.bin.index.json", "none", "pytorch"),
        ("pytorch_model-00002-of-00002.bin", "none", "pytorch"),
        ("pytorch_model-00001-of-00002.bin", "*.json", "pytorch"),
    ],
)
def test_shards_written_by_huggingface_hub(tmp_path, mount, name, removed, expected):
    folder = shutil.copytree(TWINS, tmp_path / "m", ignore=shutil.ignore_patterns(removed))
    root = mount(folder / name)
    weights = {k: v for path in TWINS.glob("*.safetensors") for k, v in load_file(path).items()}
    assert read_summary(root)["format"] == expected
    assert len(read_table(root / "tensors.tsv")) == len(weights) == 4
    for tensor, values in weights.items():
        assert_same_bits(read_f32(root / "tensors" / tensor), values)
    assert (root / "warnings.txt").read_text() == ""


@pytest.mark.parametrize(
    ("pattern", "index"),
    [
        ("model-{number:05}-of-{count:05}.safetensors", None),
        ("model-{number:05}-of-{count:06}.safetensors", None),
        ("model-{number}-of-{count}.safetensors", None),
        ("model-{number:02}-of-{count}.safetensors", None),
        ("model.safetensors-{number:05}-of-{count:05}.safetensors", INDEX),
        ("layers-{number}.safetensors", INDEX),
        ("model-{number:05}-of-{count:05}.fp16.safetensors", "model.safetensors.fp16.index.json"),
        ("model.fp16-{number:05}-of-{count:05}.safetensors", "model.safetensors.index.fp16.json"),
    ],
)
def test_styles_of_shard_names(tmp_path, pattern, index):
    paths = write_shards(tmp_path, [{f"t{i}": A["a"]} for i in range(11)], pattern, index)
    for path in (tmp_path, paths[0], paths[-1]):
        assert listing(path) == (" ".join(f"t{i}" for i in range(11)), "")


@pytest.mark.parametrize("total", [2, 3])
def test_shards_counted_from_zero(tmp_path, total):
    for number, shard in enumerate([A, B, C]):
        path = write_weights(tmp_path / f"model-{number:05}-of-{total:05}.safetensors", shard)
    assert listing(path) == listing(tmp_path) == ("a b c", "")


def test_relative_paths_with_odd_characters(tmp_path, monkeypatch):
    paths = write_shards(tmp_path / "a b,ü", [A, B])
    monkeypatch.chdir(paths[0].parent)
    for path in (".", "./", "../a b,ü/", INDEX, paths[1].name):
        assert listing(path) == ("a b", "")


def test_an_index_may_name_a_subfolder(tmp_path):
    write_shards(tmp_path, [A, B], "parts/{number}.safetensors")
    write_json(
        tmp_path / INDEX,
        {"weight_map": {"a": "./parts/1.safetensors", "b": "parts/2.safetensors"}},
    )
    assert listing(tmp_path) == ("a b", "")


def test_a_link_to_a_shard_finds_the_others(tmp_path):
    paths = write_shards(tmp_path / "store", [A, B])
    (tmp_path / "latest").symlink_to(paths[1].relative_to(tmp_path))
    assert listing(tmp_path / "latest") == ("a b", "")


def test_single_takes_only_the_named_file(tmp_path):
    paths = write_shards(tmp_path, [A, B, C])
    write_json(tmp_path / "config.json", {"model_type": "llama"})
    assert "-o single" in refusal(tmp_path, "-o", "single")
    paths[0].unlink()
    assert listing(paths[1], "-o", "single") == ("b", "")
    assert keys_of(paths[1], "-o", "single") == {"format": "pt"}


@pytest.mark.parametrize("current", [1, 2])
def test_the_index_decides_between_copies(tmp_path, current):
    paths = write_shards(tmp_path, [A | {"w": A["a"]}, B | {"w": B["b"]}])
    places = {"a": paths[0].name, "b": paths[1].name, "w": paths[current - 1].name}
    write_json(tmp_path / INDEX, {"weight_map": places})
    names, warnings = listing(tmp_path)
    assert names == "a b w"
    assert "stale copies" in warnings
    assert np.frombuffer(cat(tmp_path, "tensors/w/f32"), "f4").tolist() == [current] * 4


def test_an_index_that_disagrees_with_its_shards_is_reported(tmp_path):
    paths = write_shards(tmp_path, [A, B | C])
    places = {"a": paths[0].name, "b": paths[1].name, "lost": paths[1].name}
    write_json(tmp_path / INDEX, {"weight_map": places})
    names, warnings = listing(tmp_path)
    assert names == "a b c"
    assert "does not list: c\n" in warnings
    assert "index names: lost\n" in warnings


def test_metadata_that_differs_between_shards_is_kept(tmp_path):
    for number, shard in enumerate([A, B], 1):
        metadata = {"format": "pt", "n": str(number)}
        write_weights(tmp_path / f"m-{number}-of-2.safetensors", shard, metadata)
    assert keys_of(tmp_path) == {"format": "pt", "n": "2", "n~2": "1"}


@pytest.mark.parametrize("index", [INDEX, None])
def test_missing_shards_are_named(tmp_path, index):
    paths = write_shards(tmp_path, [A, B, C], index=index)
    paths[0].unlink()
    paths[2].unlink()
    for path in (tmp_path, paths[1], tmp_path / (index or ".")):
        message = refusal(path)
        assert f"missing: {paths[0].name}, {paths[2].name};" in message
        assert "-o single" in message


def test_hundreds_of_missing_shards_fit_one_line(tmp_path):
    path = write_weights(tmp_path / "model-00001-of-00500.safetensors", A)
    assert "499 of 500" in refusal(path)
    assert refusal(path).endswith("-o single")


def test_a_bad_shard_is_named(tmp_path):
    paths = write_shards(tmp_path, [A, B])
    paths[1].write_bytes(paths[1].read_bytes()[:-1])
    assert f"{paths[1]}: truncated" in listing(tmp_path)[1]
    paths[1].write_text("Entry not found")
    assert f'{paths[1]}: the reply "Entry not found"' in refusal(tmp_path)
    write_gguf(paths[1])
    assert f"{paths[1]}: a shard must be" in refusal(tmp_path)
    paths[1].unlink()
    os.mkfifo(paths[1])
    assert "is a pipe" in refusal(paths[0])


@pytest.mark.parametrize("name", ["../out.safetensors", "sub/../../out.safetensors", "{}", ".."])
def test_an_index_may_not_leave_its_folder(tmp_path, name):
    name = name.format(write_weights(tmp_path / "out.safetensors", B))
    inside = write_weights(tmp_path / "m/in.safetensors", A)
    (tmp_path / "m/sub").mkdir()
    index = write_json(tmp_path / "m" / INDEX, {"weight_map": {"a": inside.name, "b": name}})
    for path in (index, index.parent, inside):
        assert f'"{name}" for tensor b is outside' in refusal(path)


@pytest.mark.parametrize("weight_map", [{}, {"a": 1}, {"a": ""}, {"a": "x\0y"}])
def test_a_malformed_index_is_refused(tmp_path, weight_map):
    index = write_json(tmp_path / INDEX, {"weight_map": weight_map})
    assert ("not a file name" if weight_map else "an empty one") in refusal(index)


@pytest.mark.parametrize(
    ("text", "cause"),
    [("\n// note\n{}", "(line 2) of the JSON"), ('{\n"a": 1,\n}', "(line 3)"), ("<html>", "HTML")],
)
def test_an_index_that_is_not_json_is_refused(tmp_path, text, cause):
    (tmp_path / INDEX).write_text(text)
    assert cause in refusal(tmp_path / INDEX)


def test_numbered_shards_survive_a_broken_index(tmp_path):
    paths = write_shards(tmp_path, [A, B])
    (tmp_path / INDEX).write_text('{"weight_map": {"a"')
    for path in (tmp_path, paths[0]):
        names, warnings = listing(path)
        assert names == "a b"
        assert INDEX in warnings


def test_a_large_index_with_a_byte_order_mark_and_crlf(tmp_path):
    paths = write_shards(tmp_path, [A, B])
    places = {f"gone.{i}": paths[0].name for i in range(222_747)}
    places |= {"a": paths[0].name, "b": paths[1].name}
    index = tmp_path / INDEX
    index.write_text(json.dumps({"weight_map": places}, indent=2), "utf-8-sig", newline="\r\n")
    assert index.stat().st_size > 12_000_000
    names, warnings = listing(index)
    assert names == "a b"
    assert warnings.count("\n") == 1


def test_500_shards_within_1024_open_files(tmp_path, fuse):
    write_shards(tmp_path / "m", [{f"t{i}": np.full(1, i, "f4")} for i in range(500)])
    limited = ("prlimit", "--nofile=1024", PROGRAM, "-f")
    with mounted(tmp_path / "m", tmp_path / "point", program=limited) as daemon:
        values = [read_f32(daemon.root / f"tensors/t{i}")[0] for i in range(500)]
    assert values == list(range(500))


def test_the_tree_is_as_new_and_as_private_as_any_of_the_files(tmp_path, mount):
    write_shards(tmp_path, [A, B])
    config = write_json(tmp_path / "config.json", {"a": 1})
    os.utime(config, (0, 2_000_000_000))
    (tmp_path / INDEX).chmod(0o600)
    status = (mount(tmp_path) / "tensors/a/raw").stat()
    assert (status.st_mtime, status.st_mode & 0o777) == (2_000_000_000, 0o600)


def write_folder(folder, names):
    """Writes each file in the format of its extension. Its one tensor has the name of the file."""
    for name in names.split():
        if name.endswith(".gguf"):
            write_gguf(folder / name, {}, [Tensor.of(name, A["a"])])
        elif name.endswith((".bin", ".pt", ".ckpt")):
            shutil.copy(next(TWINS.glob("*.bin")), folder / name)
        else:
            write_weights(folder / name, {name: A["a"]})


@pytest.mark.parametrize(
    ("chosen", "others", "warns"),
    [
        ("x.safetensors", "x.fp16.safetensors x.non_ema.safetensors x.bin x.ckpt", False),
        ("x.v2.safetensors", "x.v2.fp16.safetensors x.v2.bin", False),
        ("x.fp16.safetensors", "x.fp16.bin", False),
        ("model.safetensors", "pytorch_model.bin consolidated.safetensors", False),
        ("adapter_model.safetensors", "training_args.bin optimizer.pt rng_state_0.pt", False),
        ("model.safetensors", "._model.safetensors", False),
        ("model.safetensors", "sparse_linear.pt", True),
        ("model.safetensors", "model-00001-of-00003.safetensors", True),
        ("m-Q4_0.gguf", "", False),
        ("m-Q4_0.gguf", "mmproj-m-f16.gguf", True),
        ("nameless", "", False),
    ],
)
def test_the_choice_in_a_folder(tmp_path, chosen, others, warns):
    write_folder(tmp_path, f"{chosen} {others}")
    os.mkfifo(tmp_path / "log")
    names, warnings = listing(tmp_path)
    assert names == chosen
    assert others in warnings if warns else warnings == ""


@pytest.mark.parametrize(
    "names",
    [
        "a.safetensors b.safetensors",
        "a.safetensors b.bin",
        "model.safetensors other.safetensors",
        "model.safetensors model.gguf",
        "m-Q4_0.gguf m-Q8_0.gguf",
        "m.gguf m.Q8_0.gguf",
        "x.bf16.safetensors x.fp16.safetensors",
        "llama-3.safetensors llama-3.1.safetensors",
        "model-1.safetensors model-2.safetensors",
    ],
)
def test_several_models_are_refused_with_the_candidates(tmp_path, names):
    write_folder(tmp_path, names)
    assert set(refusal(tmp_path).split("name one of ")[1].split(", ")) == set(names.split())


def test_sharded_variants_stay_apart(tmp_path):
    write_shards(tmp_path, [A, B])
    pattern = "model.fp16-{number:05}-of-{count:05}.safetensors"
    variant = write_shards(tmp_path, [A, C], pattern, "model.safetensors.index.fp16.json")
    write_folder(tmp_path, "consolidated.safetensors")
    assert listing(tmp_path) == ("a b", "")
    assert listing(variant[0]) == ("a c", "")


def test_files_outside_the_index_are_left_out(tmp_path):
    write_shards(tmp_path, [A, B])
    write_folder(tmp_path, "head.safetensors model-00001-of-00007.safetensors")
    names, warnings = listing(tmp_path)
    assert names == "a b"
    assert "head.safetensors, model-00001-of-00007.safetensors" in warnings


def test_the_one_file_that_was_pulled_is_chosen(tmp_path):
    write_folder(tmp_path, "m-Q8_0.gguf")
    (tmp_path / "m-Q4_0.gguf").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert listing(tmp_path)[0] == "m-Q8_0.gguf"


def test_a_folder_with_one_split_gguf(tmp_path):
    write_split(tmp_path / "m", {"k": 1}, [[Tensor.of(name, A["a"])] for name in "abc"])
    write_json(tmp_path / "config.json", {"model_type": "llama"})
    assert listing(tmp_path) == ("a b c", "")
    assert keys_of(tmp_path) == {"k": 1}


def test_mlx_folders_need_no_index(tmp_path):
    for name, shard in (("model.safetensors", A), ("model-vision.safetensors", B)):
        write_weights(tmp_path / name, shard, {"format": "mlx"})
    assert listing(tmp_path) == ("a b", "")
    write_weights(tmp_path / "model-old.safetensors", A, {"format": "mlx"})
    assert "several models" in refusal(tmp_path)


def test_an_index_left_over_from_the_original_model_is_skipped(tmp_path):
    write_shards(tmp_path, [A, B], index=None)
    write_json(tmp_path / INDEX, {"weight_map": {"a": "model-00001-of-00009.safetensors"}})
    names, warnings = listing(tmp_path)
    assert names == "a b"
    assert INDEX in warnings
