"""The promise to scripts: trees and `diff --tsv` are those of the release.

tests/fixtures/release/record.py recorded them, and support/release.py says what is compared.
"""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import release
from support.program import run
from support.tree import read_table

# Wrong results of the release that have been corrected since. Each entry gives the digest that is
# right, as the failure prints it, under a comment that says what was wrong:
#     ("generated/pipeline", "views/stats.tsv"): "0123abcd",
CORRECTED = {
    # Tied weights counted twice in `parameters`.
    ("fixtures/pytorch/views-older.pt", "summary.txt"): "c2360105",
    ("fixtures/pytorch/views.pt", "summary.txt"): "1686bf08",
}

# Modules, numpy arrays and quantized tensors in pickles were passed over. Showing them changes each
# of these families, whose digests follow in this order.
OF_TENSORS = [
    "summary.txt",
    "tensors.tsv",
    "views/locations.tsv",
    "views/stats.tsv",
    "views/checksums.txt",
    "views/model.f32.safetensors",
    "views/model.bf16.safetensors",
    "tensors/*/shape",
    "tensors/*/dtype",
    "tensors/*/raw",
    "tensors/*/f32",
    "views/npy/*.npy",
    "views/stats/*.txt",
    "views/heatmap/*.png",
    "the order of tensors/",
]
WITH_MORE_TENSORS = {
    "fixtures/pytorch/strangers-older.pt": (
        "ff77cde1 90253d2b ef3118de d1f66003 92ac753a c000cc12 b2a04a7a 80fdb7c2 "
        "e661794f f70cf05b 0009bb6e 503c4947 44d7ef42 4215fb95 5f4c17f5"
    ),
    "fixtures/pytorch/strangers.pt": (
        "1d19b5a2 90253d2b 2c456d1e bad26216 5d163d94 c011c25c 258deb2b 80fdb7c2 "
        "e661794f b65a579e 1d4fc591 8c999bd6 825630bc 4215fb95 5f4c17f5"
    ),
    "samples/module/chemprop_namespace.pt": (
        "214b618e 9da83b78 690a0387 92442157 4898711f c9d46d36 7b787511 749cf8dd "
        "ea4ad076 ca18c382 6c0e85e2 d3e5e2b8 435db4f0 846349b2 42e2eafc"
    ),
    "samples/module/lume_sequential.pt": (
        "287413dd 530d25c5 39f7ff4c 912e1fb9 38afbe60 fb2ed0db d04aa46d e666bbe0 "
        "f86f2dcb 48e6265d 48e6265d 59d18405 8f674cdf 84efed4b df970f9d"
    ),
    "samples/module/mlflow_cloudpickle.pth": (
        "33dcdc52 f1a635c2 8775b1a0 b1f065d4 371372f5 137a1329 d030f041 0767abde "
        "7f2f58c2 382527d1 382527d1 2d940afe 77059a3d 100a36a0 e4b9bf91"
    ),
}
for model, digests in WITH_MORE_TENSORS.items():
    cells = zip(OF_TENSORS, digests.split(), strict=True)
    CORRECTED |= {(model, family): digest for family, digest in cells}

TREES = {row["model"]: row for row in read_table(release.RECORDS / "trees.tsv")}
DIFFS = read_table(release.RECORDS / "diffs.tsv")
DEMO = "demo/base.gguf"


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    return release.generate(tmp_path_factory.mktemp("generated"))


@pytest.fixture
def bases_for(generated, request):
    """Asks for the samples only if they are named, so that the rest runs without them."""
    return lambda name: release.bases_of(
        generated, request.getfixturevalue("samples") if name.startswith("samples") else None
    )


def changes_in(case):
    corrected = {family: cell for (name, family), cell in CORRECTED.items() if name == case.name}
    expected = TREES[case.name] | corrected
    found = case.examine(lambda tree: release.differences(tree, expected))
    return [
        f"{case.name}: {family} gives {found[family]}, not {expected[family]}" for family in found
    ]


@pytest.mark.parametrize("group", ["fixtures", "demo", "generated", "samples"])
def test_trees_are_those_of_the_release(fuse, bases_for, group):
    bases = bases_for(group)
    cases = [release.Case(name, bases) for name in TREES if name.startswith(f"{group}/")]
    assert cases
    with ThreadPoolExecutor(3) as pool:
        changes = [change for found in pool.map(changes_in, cases) for change in found]
    assert not changes, "\n".join(["changed or missing:", *changes])


@pytest.mark.parametrize("row", DIFFS, ids=lambda row: "{a} {b} {flags}".format(**row))
def test_diffs_are_those_of_the_release(bases_for, row):
    models = [release.Case(name, bases_for(name)).model for name in (row["a"], row["b"])]
    result = run("diff", *row["flags"].split(), *models, status=int(row["status"]))
    assert release.describe_diff(result) == row["table"], result.stdout.decode()
    run("diff", *models, status=int(row["plain"]))


@pytest.fixture
def copy(fuse, tmp_path):
    """A tree that can be changed."""
    case = release.Case(DEMO, release.bases_of())
    case.examine(
        lambda tree: shutil.copytree(tree.root, tmp_path / "copy", copy_function=shutil.copyfile)
    )
    for folder in (tmp_path / "copy").glob("**/"):
        folder.chmod(0o700)
    return tmp_path / "copy"


def tree_at(root):
    """Sorted, because an ordinary folder lists in any order."""
    tree = release.Tree(root, release.bases_of()["demo"])
    tree.files = dict.fromkeys(sorted(tree.files))
    return tree


def edit(path, old, new):
    content = path.read_bytes()
    assert old in content
    path.write_bytes(content.replace(old, new))


def test_a_changed_byte_or_a_missing_file_is_found(copy):
    recorded = tree_at(copy).describe({})
    of_keys = ["metadata.tsv", "metadata.json", "metadata/*.txt"]
    for family in [*release.MODEL_FILES, *release.TENSOR_FILES, *of_keys]:
        path = max(copy.glob(family))
        content = path.read_bytes()
        path.unlink()
        assert family in release.differences(tree_at(copy), recorded)
        if family not in release.FOR_EYES:
            at = 8 if len(content) > 8 else 0
            path.write_bytes(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])
            assert family in release.differences(tree_at(copy), recorded)
        path.write_bytes(content)
        assert not release.differences(tree_at(copy), recorded)


def test_additions_are_allowed_and_their_loss_is_not(copy, tmp_path):
    before = shutil.copytree(copy, tmp_path / "before")
    count = len(read_table(copy / "metadata.tsv"))
    for name in ("new", "views/new", "metadata/a.txt", "warnings.txt"):
        (copy / name).write_text("1\n")
    (max(copy.glob("tensors/*")) / "new").write_text("1\n")
    edit(copy / "metadata.tsv", b"\tcount\n", b"\tcount\na\tu8\t1\n")
    edit(copy / "metadata.json", b"{\n", b'{\n  "a": 1,\n')
    edit(copy / "summary.txt", b"keys: %d\n" % count, b"keys: %d\nnew: 1\n" % (count + 1))
    for table in release.COLUMNS:
        edit(copy / table, b"\n", b"\tnew\n")
    assert not release.differences(tree_at(copy), tree_at(before).describe({}))
    lost = release.differences(tree_at(before), tree_at(copy).describe({}))
    assert set(lost) == {"metadata.tsv", "metadata.json", "metadata/*.txt"}
