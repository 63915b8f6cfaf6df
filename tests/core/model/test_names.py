"""Names of keys and tensors: escaping, shortening, repeats and order."""

import json
import os
import re

import numpy as np
import xxhash

from support.gguf_files import ramp, write_gguf
from support.program import run
from support.tree import read_f32, read_table


def cut(kept, name):
    return f"{kept}~{xxhash.xxh64_hexdigest(name.encode())}"


SHOWN = {
    "model/wte": "model%2Fwte",
    "": "%",
    ".": "%2E",
    "..": "%2E.",
    "-a-": "%2Da-",
    "+a+": "%2Ba+",
    "=a=": "%3Da=",
    "@a@": "%40a@",
    '%\\"~': "%25%5C%22%7E",
    "a b\0\n\x1b\x7f\x85\u2028\u2029é": "a b%00%0A%1B%7F%C2%85%E2%80%A8%E2%80%A9é",
    b"bad\xff\xc3": "bad%FF%C3",
    "a" * 240: "a" * 240,
    "b" * 241: cut("b" * 220, "b" * 241),
    "c" + "é" * 200: cut("c" + "é" * 109, "c" + "é" * 200),
    "/" * 81: cut("%2F" * 73, "/" * 81),
}


def test_escaping(tmp_path, mount):
    keys = {name: i for i, name in enumerate(SHOWN)}
    tensors = [ramp(name, i + 1) for i, name in enumerate(SHOWN)]
    root = mount(write_gguf(tmp_path / "m", keys, tensors))

    assert {path.name for path in (root / "tensors").iterdir()} == set(SHOWN.values())
    assert {row["name"] for row in read_table(root / "tensors.tsv")} == set(SHOWN.values())
    in_json = json.loads((root / "metadata.json").read_text())
    for i, (name, shown) in enumerate(SHOWN.items()):
        assert (root / "metadata" / f"{shown}.txt").read_text() == f"{i}\n"
        assert read_f32(root / "tensors" / shown).size == i + 1
        assert in_json[shown if isinstance(name, bytes) else name] == i


def test_a_repeat_never_takes_another_keys_name(tmp_path, mount):
    root = mount(write_gguf(tmp_path / "m", [("a", 1), ("a", 2), ("a~2", 3), ("a", 4)]))
    members = json.loads((root / "metadata.json").read_text(), object_pairs_hook=list)
    assert sorted(members) == [("a", 1), ("a~2", 3), ("a~3", 2), ("a~4", 4)]
    assert (root / "metadata/a~3.txt").read_text() == "2\n"
    assert len((root / "warnings.txt").read_text().splitlines()) == 2


def natural_key(name):
    """A run of digits sorts among other bytes as any digit does."""
    parts = re.findall(r"\d+|\D", name)
    return [("0", int(part)) if part.isdigit() else (part, 0) for part in parts], name


def test_natural_order_whatever_the_files(tmp_path, mount):
    random = np.random.default_rng(3)
    names = {
        "x" + "".join(random.choice(list("00129.a_"), random.integers(7))) for _ in range(3000)
    }
    names |= {"x" + "9" * 30, "x1" + "0" * 30}
    shuffled = random.permutation(sorted(names)).tolist()
    model = write_gguf(tmp_path / "m", dict.fromkeys(shuffled, 0), [ramp(n, 1) for n in shuffled])
    root = mount(model)

    expected = sorted(names, key=natural_key)
    assert [entry.name for entry in os.scandir(root / "tensors")] == expected
    assert [row["name"] for row in read_table(root / "tensors.tsv")] == expected
    assert [row["key"] for row in read_table(root / "metadata.tsv")] == expected
    assert list(json.loads((root / "metadata.json").read_text())) == expected
    assert run("ls", model, "tensors").stdout.decode().split() == expected
    assert run("cat", model, *(f"tensors/{n}/shape" for n in expected)).stdout == b"1\n" * len(
        names
    )
