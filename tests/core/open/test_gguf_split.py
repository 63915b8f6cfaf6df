"""GGUF models in several parts."""

import json

import gguf
import numpy as np
import pytest

from support.gguf_files import ramp, split_keys, write_gguf, write_split
from support.program import PROGRAM, cat, keys_of, mounted, refusal, run
from support.tree import assert_same_bits, read_f32, read_summary

KEYS = {"general.architecture": "llama", "tokens": ["a", "b"]}
TENSORS = [ramp(f"blk.{index}.weight", 2, index + 1) for index in range(5)]


def comparable(root):
    files = [*root.glob("*.tsv"), *root.glob("*.json"), *root.glob("metadata/*")]
    files += root.glob("tensors/*/*")
    return {str(path.relative_to(root)): path.read_bytes() for path in files}


@pytest.fixture
def parts(tmp_path):
    return write_split(tmp_path / "m", KEYS, [[], TENSORS[:2], TENSORS[2:]])


def test_any_part_gives_the_merged_twin(tmp_path, mount, parts):
    twin = comparable(mount(write_gguf(tmp_path / "twin", KEYS, TENSORS)))
    assert len(twin) == 3 + len(KEYS) + 4 * len(TENSORS)
    for part in parts:
        root = mount(part)
        assert comparable(root) == twin
        assert read_summary(root).items() >= {"files": "3", "architecture": "llama"}.items()
        assert (root / "warnings.txt").read_text() == ""


def test_parts_that_gguf_py_wrote(tmp_path, mount):
    def write(name, **splitting):
        writer = gguf.GGUFWriter(tmp_path / name, "llama", **splitting)
        for tensor in TENSORS:
            writer.add_tensor(tensor.name, tensor.data)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()

    write("twin.gguf")
    write("m.gguf", split_max_tensors=2, small_first_shard=True)
    root = mount(tmp_path / "m-00003-of-00004.gguf")
    assert comparable(root) == comparable(mount(tmp_path / "twin.gguf"))


def test_single_shows_one_part_as_stored(mount, parts):
    parts[0].unlink()
    root = mount(parts[1], "single")
    metadata = json.loads((root / "metadata.json").read_text())
    assert metadata == {"split.no": 1, "split.count": 3, "split.tensors.count": 5}
    assert [path.name for path in (root / "tensors").iterdir()] == [t.name for t in TENSORS[:2]]


@pytest.mark.parametrize("count", [0, 1])
def test_a_merged_file_is_whole(tmp_path, count):
    model = write_gguf(tmp_path / "m", [*KEYS.items(), *split_keys(0, count, 5)], TENSORS)
    assert keys_of(model) == KEYS
    assert cat(model, "metadata/split.count.txt", "-o", "single") == b"%d\n" % count


def test_siblings_are_found_beside_the_link(tmp_path, parts):
    (tmp_path / "snapshot").mkdir()
    for index, part in enumerate(parts):
        (tmp_path / "snapshot" / part.name).symlink_to(part.rename(tmp_path / f"blob{index}"))
    assert len(run("ls", tmp_path / "snapshot" / parts[1].name, "tensors").stdout.split()) == 5

    line = refusal(tmp_path / "blob1")
    assert "part 2 of 3" in line
    assert "-o single" in line


def test_only_the_last_numbering_in_the_name_counts(tmp_path):
    folder = tmp_path / "m-00001-of-00002"
    folder.mkdir()
    first, _ = write_split(folder / "m-00001-of-00002.gguf", KEYS, [TENSORS[:1], TENSORS[1:]])
    assert len(run("ls", first, "tensors").stdout.split()) == 5


def test_missing_parts_are_named(tmp_path):
    parts = write_split(tmp_path / "m", KEYS, [[]] * 9)
    parts[0].unlink()
    parts[7].unlink()
    assert f"missing: {parts[0].name}, {parts[7].name}; " in refusal(parts[8])
    assert "-o single" in refusal(parts[8])
    parts = write_split(tmp_path / "n", KEYS, [[]] * 40)
    for part in parts[:39]:
        part.unlink()
    assert f"{parts[21].name} and 17 more; " in refusal(parts[39])


@pytest.mark.parametrize(
    ("keys", "tensors", "layout", "cause"),
    [
        (split_keys(1, 3, 5), TENSORS[:2], {}, "00003.gguf: its keys do not match its name"),
        ([], TENSORS[2:], {}, "00003.gguf: its keys do not match its name"),
        (split_keys(2, 3, 6), TENSORS[2:], {}, "00003.gguf: it belongs to another model"),
        (split_keys(2, 3, 5), TENSORS[2:], {"big_endian": True}, "belongs to another model"),
        (split_keys(2, 3, 5), TENSORS[3:], {}, "hold 4 tensors, but split.tensors.count is 5"),
    ],
)
def test_part_that_does_not_belong(parts, keys, tensors, layout, cause):
    write_gguf(parts[2], keys, tensors, **layout)
    line = refusal(parts[0])
    assert cause in line
    assert "-o single" in line


def test_part_that_is_a_failed_download(parts):
    parts[1].write_text("Entry not found")
    line = refusal(parts[0])
    assert parts[1].name in line
    assert "download" in line


def test_impossible_place(tmp_path):
    assert "split.no 3 and split.count 3" in refusal(
        write_gguf(tmp_path / "m", split_keys(3, 3, 0))
    )


def test_one_cut_part_costs_only_its_own_tensors(mount, parts):
    parts[1].write_bytes(parts[1].read_bytes()[:-20])
    root = mount(parts[0])
    assert f"{parts[1]}: truncated" in (root / "warnings.txt").read_text()
    with pytest.raises(OSError, match="Input/output error"):
        (root / "tensors/blk.1.weight/raw").open()
    for tensor in (TENSORS[0], *TENSORS[2:]):
        assert_same_bits(read_f32(root / "tensors" / tensor.name), tensor.data)


def test_500_parts_within_1024_open_files(tmp_path, fuse):
    parts = write_split(tmp_path / "m", KEYS, [[ramp(f"t{i}", i + 1)] for i in range(500)])
    program = ("prlimit", "--nofile=1024", PROGRAM, "-f")
    with mounted(parts[250], tmp_path / "root", program=program) as daemon:
        assert read_summary(daemon.root).items() >= {"files": "500", "tensors": "500"}.items()
        for index in (*range(0, 500, 25), 499):
            values = read_f32(daemon.root / f"tensors/t{index}")
            assert_same_bits(values, np.arange(1, index + 2))
