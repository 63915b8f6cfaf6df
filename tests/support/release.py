"""What a script may rely on in a tree, as digests, and the models whose digests are recorded.

A digest covers one family of files, such as `tensors/*/raw`. It takes in only the keys, lines,
columns and files that the release had, so that later ones may be added.
"""

import json
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xxhash

from support import quantized
from support.gguf_files import Value, ramp, write_gguf, write_split
from support.program import ROOT, mounted
from support.safetensors_files import write_json, write_shards, write_weights
from support.torch_files import floats

RECORDS = ROOT / "tests/fixtures/release"
ABSENT = "-"

SUMMARY_LINES = (
    b"format:", b"version:", b"byte_order:", b"architecture:", b"files:", b"tensors:",
    b"parameters:", b"bits_per_weight:", b"dtype.",
)  # fmt: skip
COLUMNS = {"tensors.tsv": 6, "metadata.tsv": 3, "views/locations.tsv": 4, "views/stats.tsv": 8}
DIFF_COLUMNS = 8
MODEL_FILES = [
    "summary.txt", "warnings.txt", "tensors.tsv", "views/locations.tsv", "views/stats.tsv",
    "views/checksums.txt", "views/model.gguf", "views/model.f32.safetensors",
    "views/model.bf16.safetensors",
]  # fmt: skip
TENSOR_FILES = [
    "tensors/*/shape", "tensors/*/dtype", "tensors/*/raw", "tensors/*/f32", "views/npy/*.npy",
    "views/stats/*.txt", "views/heatmap/*.png",
]  # fmt: skip
FOR_EYES = {"warnings.txt", "views/heatmap/*.png"}  # these need only exist


def digest(pieces):
    state = xxhash.xxh3_64()
    for piece in pieces:
        state.update(b"%d:" % len(piece))
        state.update(piece)
    return state.hexdigest()[:8]


def key_tag(name):
    """Stands for a key's name, which is a sample's content."""
    return digest([name.encode()])[:6]


def first_columns(table, count):
    return b"\n".join(b"\t".join(line.split(b"\t")[:count]) for line in table.split(b"\n"))


def first_cells(table):
    return [line.split(b"\t")[0].decode() for line in table.split(b"\n")[1:-1]]


def list_files(folder, prefix=""):
    for entry in list(os.scandir(folder)):
        if entry.is_dir():
            yield from list_files(entry.path, f"{prefix}{entry.name}/")
        else:
            yield prefix + entry.name


class Tree:
    """`base` is the folder of the model, which is left out of the paths in locations.tsv."""

    def __init__(self, root, base):
        self.root, self.base = root, base
        self.files = dict.fromkeys(list_files(root))
        self.unseen = set(self.files)

    def read(self, path, family=None):
        """The stable part of a file."""
        family = family or path
        if path not in self.files:
            return b"missing"
        self.unseen.discard(path)
        if family in FOR_EYES:
            return b"present"
        try:
            with open(f"{self.root}/{path}", "rb", buffering=0) as file:  # noqa: PTH123, for speed
                size = os.fstat(file.fileno()).st_size
                content = file.read()
        except OSError as error:
            return b"errno %d" % error.errno
        if len(content) != size:
            return b"wrong size"
        if family == "summary.txt":
            return b"".join(x for x in content.splitlines(True) if x.startswith(SUMMARY_LINES))
        if family == "views/stats/*.txt":
            return content.partition(b"\n\n")[0]  # the histogram follows
        if family == "views/locations.tsv":
            content = content.replace(os.fsencode(self.base), b"BASE")
        return first_columns(content, COLUMNS[family]) if family in COLUMNS else content

    def describe_keys(self, tags):
        table = self.read("metadata.tsv")
        names = first_cells(table)
        tags = tags or ",".join(map(key_tag, names)) or ABSENT
        known = set(tags.split(","))
        old = [i for i, name in enumerate(names) if key_tag(name) in known]
        header, *rows = table.split(b"\n")

        text = self.read("metadata.json")
        lines = text.split(b"\n")
        members = [line.removesuffix(b",") for line in lines if line.startswith(b"  ")]
        try:
            is_whole = len(json.loads(text, object_pairs_hook=list)) == len(members) == len(names)
        except ValueError:
            is_whole = False
        frame = [line for line in lines if not line.startswith(b"  ")] if old else []

        paths = {f"metadata/{names[i]}.txt" for i in old}
        files = [path for path in self.files if path in paths]
        summary = (self.root / "summary.txt").read_bytes() if "summary.txt" in self.files else b""
        return {
            "key_tags": tags,
            "the count of keys": "right" if b"\nkeys: %d\n" % len(names) in summary else "wrong",
            "metadata.tsv": digest([header, *(rows[i] for i in old)]),
            "metadata.json": digest(frame + [members[i] for i in old]) if is_whole else "broken",
            "metadata/*.txt": digest(path.encode() + self.read(path) for path in files),
        }

    def describe_tensors(self, family, names, recorded):
        """The digest, then the numbers of the tensors that have no such file: `0123abcd-2-5`."""
        paths = [family.replace("*", name) for name in names]
        if recorded:
            lacking = [int(number) for number in recorded.split("-")[1:]]
        else:
            lacking = [i for i, path in enumerate(paths) if path not in self.files]
        contents = (self.read(path, family) for i, path in enumerate(paths) if i not in lacking)
        return "-".join([digest(contents), *map(str, lacking)])

    def describe(self, recorded):
        """A digest for each family, over what `recorded` covers, or over all if that is empty."""
        row = {}
        for path in MODEL_FILES:
            was_there = recorded[path] != ABSENT if recorded else path in self.files
            row[path] = digest([self.read(path)]) if was_there else ABSENT
        names = first_cells(self.read("tensors.tsv"))
        for family in TENSOR_FILES:
            row[family] = self.describe_tensors(family, names, recorded.get(family))
        shapes = {f"tensors/{name}/shape" for name in names}
        row["the order of tensors/"] = digest(p.encode() for p in self.files if p in shapes)
        return row | self.describe_keys(recorded.get("key_tags"))


def differences(tree, recorded):
    """The families that are not as recorded, with what they give now."""
    found = tree.describe(recorded)
    return {family: cell for family, cell in found.items() if cell != recorded[family]}


@dataclass
class Case:
    """Named as `group/path` or `group/path -o options`."""

    name: str
    bases: dict[str, Path]

    def __post_init__(self):
        path, _, self.options = self.name.partition(" -o ")
        group, _, rest = path.partition("/")
        self.base = self.bases[group].resolve()
        self.model = self.base / rest

    def examine(self, job):
        with (
            tempfile.TemporaryDirectory() as root,
            mounted(self.model, Path(root), self.options) as daemon,
        ):
            return job(Tree(daemon.root, self.base))


def bases_of(generated=None, samples=None):
    committed = {"fixtures": ROOT / "tests/fixtures", "demo": ROOT / "docs/demo"}
    return committed | {"generated": generated, "samples": samples}


def describe_diff(result):
    return digest([first_columns(result.stdout, DIFF_COLUMNS)])


def generate(folder):
    """Writes models of the kinds that no fixture has. A change here needs a new recording."""
    keys = {
        "general.architecture": "llama",
        "f": 0.1,
        "odd/name": "a\nb",
        "big": Value("u64", 2**63),
    }
    keys |= {"tokens": ["a", "\t", b"\xff"], "nested": [[1, 2], [3]]}
    tensors = [ramp("blk.10.w", 3, 5), ramp("blk.2.w", 4, 8, dtype="f2"), ramp("..", 7, dtype="i4")]
    write_split(folder / "split", keys, [tensors[:1], [], tensors[1:]])
    write_gguf(folder / "twice.gguf", [("k", 1), ("k", 2)], tensors + tensors[:1], alignment=64)
    cut = write_gguf(folder / "cut.gguf", keys, [*tensors, ramp("z", 64)])
    os.truncate(cut, cut.stat().st_size - 100)

    config = {"model_type": "llama", "rope": {"factor": 8.5}, "none": None, "mixed": [1, "a"]}
    shards = [
        {"b.10": floats(3, 4), "step": np.array(7)},
        {"b.2": (floats(300, 256) % 2000).astype(np.float16), "mask": np.array([True, False])},
    ]
    for name in ("sharded", "pipeline/text_encoder"):
        write_shards(folder / name, shards)
        write_json(folder / name / "config.json", config)
    write_weights(folder / "pipeline/unet/diffusion_pytorch_model.safetensors", {"w": floats(2, 3)})
    quantized.load("gptq-4").write(folder / "pipeline/vae")
    components = {name: ["diffusers", "Class"] for name in ("unet", "vae", "text_encoder")}
    index = {"_class_name": "Pipeline", "safety_checker": [None, None], **components}
    write_json(folder / "pipeline/model_index.json", index)

    for case in quantized.CASES:
        quantized.load(case).write(folder / "quantized" / case)
    quantized.load("gptq-4", "b").write(folder / "other-gptq-4")
    return folder
