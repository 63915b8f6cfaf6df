"""GGML, GGMF, GGJT and GGLA."""

import json

import numpy as np
import pytest

from support.gguf_files import Tensor, ramp
from support.legacy_files import family_headers, legacy_bytes, llama_bytes, numbers, vocabulary
from support.program import ROOT, cat, keys_of, refusal, run
from support.refusals import refusal_in_little_memory, write_sparse
from support.tree import assert_same_bits, read_f32, read_shape, read_summary, read_table

FIXTURES = ROOT / "tests/fixtures/legacy"
QUANTIZED = "tok_embeddings.weight"
TOKEN_LINES = b"<s>\n\na b\n\\xff\\n\nthe\n"
OLD_NAMES = {
    "ggjt1": {f"Q{n}": f"Q{n}_V0" for n in ("4_0", "4_1", "4_2", "4_3", "5_0", "5_1", "8_0")},
    "ggjt2": {"Q4_0": "Q4_0_V1", "Q4_1": "Q4_1_V1", "Q8_0": "Q8_0_V0"},
    "ggjt3": {},
}


@pytest.fixture
def write(tmp_path):
    def write(contents):
        (tmp_path / "m").write_bytes(contents)
        return tmp_path / "m"

    return write


@pytest.fixture(scope="module")
def expected():
    return dict(np.load(FIXTURES / "expected.npz"))


def hparams_of(root):
    metadata = json.loads((root / "metadata.json").read_bytes())
    prefix = "hparams."
    return {key.removeprefix(prefix): v for key, v in metadata.items() if key.startswith(prefix)}


def stored_blocks(fixture, type_id):
    raw = cat(FIXTURES / f"{fixture}.bin", f"tensors/{QUANTIZED}/raw")
    return Tensor("model", (2, 256), type_id, raw)


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.bin")), ids=lambda path: path.stem)
def test_values_equal_those_of_the_code_that_wrote_them(path, expected):
    container, name = path.stem.split("-")
    folder = f"tensors/{QUANTIZED}"
    assert cat(path, f"{folder}/dtype").decode() == OLD_NAMES[container].get(name, name) + "\n"
    values = np.frombuffer(cat(path, f"{folder}/f32"), "<f4").reshape(2, 256)
    assert_same_bits(values, expected[path.stem])
    assert np.corrcoef(values.flat, expected["original"].flat)[0, 1] > 0.98


@pytest.mark.parametrize(
    ("container", "ftype", "fixture"),
    [
        ("ggml", 2, "ggjt1-Q4_0"),
        ("ggmf1", 2, "ggjt1-Q4_0"),
        ("ggml", 1002, "ggjt2-Q4_0"),
        ("ggml", 2002, "ggjt3-Q4_0"),
        ("ggjt3", 1002, "ggjt2-Q4_0"),
    ],
)
def test_ftype_states_the_quantization_version(write, expected, container, ftype, fixture):
    model = write(llama_bytes(container, [stored_blocks(fixture, 2)], ftype=ftype))
    assert cat(model, "tensors/model/f32") == expected[fixture].tobytes()


@pytest.mark.parametrize("container", ["ggml", "ggjt3"])
@pytest.mark.parametrize("ftype", [0, 1, 2002])
def test_every_text_family(write, container, ftype):
    for architecture, name, hparams, header in family_headers(
        scored=container != "ggml", ftype=ftype
    ):
        tensors = [ramp(name, 5, 64, dtype="f2"), ramp("bias", 3)]
        model = write(legacy_bytes(container, header, tensors))
        paths = ["summary.txt", "metadata/tokenizer.ggml.tokens.txt", "tensors/bias/f32"]
        result = run("cat", model, *paths)
        assert f"architecture: {architecture}\n".encode() in result.stdout
        assert result.stdout.endswith(TOKEN_LINES + tensors[1].data.tobytes())
        assert not result.stderr

        metadata = keys_of(model)
        del metadata["tokenizer.ggml.tokens"]
        scores = metadata.pop("tokenizer.ggml.scores", None)
        is_scored = container != "ggml" or architecture == "replit"
        assert scores == ([0, -1, -2, -3, -4] if is_scored else None)
        assert metadata == {f"hparams.{key}": value for key, value in hparams.items()}


def test_sam(write, mount):
    tensor = ramp("image_encoder.pos_embed", 1, 2, 2, 3)
    root = mount(write(legacy_bytes("ggml", numbers(768, 12, 12, 256, 4, 1), [tensor])))
    assert read_summary(root)["architecture"] == "sam"
    assert hparams_of(root)["n_enc_out_chans"] == 256
    assert_same_bits(read_f32(root / "tensors" / tensor.name), tensor.data)


def test_lora(write, mount):
    tensors = [ramp(f"layers.0.attention.wq.weight.lora{side}", 5, 3) for side in "AB"]
    root = mount(write(legacy_bytes("ggla1", numbers(8, 16), tensors)))
    assert read_summary(root).items() >= {"format": "ggla", "version": "1", "keys": "2"}.items()
    assert hparams_of(root) == {"r": 8, "alpha": 16}
    for tensor in tensors:
        assert_same_bits(read_f32(root / "tensors" / tensor.name), tensor.data)


@pytest.mark.parametrize("container", ["ggmf", "ggjt"])
def test_llama_vocabulary_samples(samples, mount, container):
    root = mount(samples / f"ggml/ggml-vocab-llama.{container}-v1.bin")
    facts = {"format": container, "version": "1", "architecture": "llama", "tensors": "0"}
    assert read_summary(root).items() >= facts.items()
    assert hparams_of(root)["n_vocab"] == 32000
    tokens = (root / "metadata/tokenizer.ggml.tokens.txt").read_bytes().split(b"\n")[:-1]
    assert (len(tokens), tokens.count(b""), tokens[278]) == (32000, 2, b" the")
    assert len((root / "metadata/tokenizer.ggml.scores.txt").read_text().split()) == 32000
    assert (root / "warnings.txt").read_text() == ""


def test_whisper_sample(samples, mount):
    path = samples / "ggml/for-tests-ggml-tiny.bin"
    root = mount(path)
    facts = {"format": "ggml", "version": "-", "architecture": "whisper"}
    assert read_summary(root).items() >= facts.items()
    hparams = hparams_of(root)
    assert (hparams["n_vocab"], hparams["n_mels"], hparams["n_fft"]) == (51865, 80, 201)
    assert_same_bits(hparams["mel_filters"], np.fromfile(path, "<f4", 80 * 201, offset=56))
    assert (root / "metadata/tokenizer.ggml.tokens.txt").read_bytes().count(b"\n") == 50257


@pytest.mark.parametrize(
    ("name", "architecture", "count", "ranks", "hparams"),
    [
        ("silero-v6.2.0-ggml", "silero", 15, {0, 1, 2, 3}, {"model_type": "silero-16k"}),
        ("ggml-parakeet-tdt", "parakeet", 51, {1, 2, 4}, {"n_mels": 16, "n_tdt_durations": 2}),
    ],
)
def test_audio_samples(samples, mount, name, architecture, count, ranks, hparams):
    path = samples / f"ggml/for-tests-{name}.bin"
    contents = path.read_bytes()
    root = mount(path)
    assert read_summary(root)["architecture"] == architecture
    assert hparams_of(root).items() >= hparams.items()
    assert (root / "warnings.txt").read_text() == ""

    rows = read_table(root / "tensors.tsv")
    assert len(rows) == count
    assert {len(read_shape(root / "tensors" / row["name"])) for row in rows} == ranks
    for row in rows:  # in this container the data follows the name directly
        offset = contents.index(row["name"].encode()) + len(row["name"])
        dtype = {"F16": "<f2", "F32": "<f4"}[row["dtype"]]
        stored = np.frombuffer(contents, dtype, int(row["elements"]), offset)
        assert_same_bits(read_f32(root / "tensors" / row["name"]).ravel(), stored)


def test_gpt4all_announces_one_token_too_many(write, mount):
    fields = numbers(32001, 64, 256, 4, 1, 16, 0) + vocabulary([b"t"] * 32000, scored=False)
    root = mount(write(legacy_bytes("ggml", fields, [ramp("tok_embeddings.weight", 2, 64)])))
    assert (root / "metadata/tokenizer.ggml.tokens.txt").read_text() == "t\n" * 32000
    assert read_shape(root / "tensors/tok_embeddings.weight") == [2, 64]
    assert "GPT4All" in (root / "warnings.txt").read_text()


def test_odd_names_and_shapes(write, mount):
    tensors = [ramp("", 2), ramp("a/b", 1, 1, 1, 1, 2), ramp("x" * 200), ramp("none", 0, 3)]
    root = mount(write(llama_bytes("ggjt3", tensors)))
    for name, tensor in zip(["%", "a%2Fb", "x" * 200, "none"], tensors, strict=True):
        assert_same_bits(read_f32(root / "tensors" / name), tensor.data)


def test_cut_in_the_data(write, mount):
    complete = llama_bytes("ggjt3", [ramp("whole", 8), ramp("cut", 64)])
    root = mount(write(complete[:-9]))
    warnings = (root / "warnings.txt").read_text()
    assert f"found {len(complete) - 9} bytes, expected {len(complete)}" in warnings
    assert_same_bits(read_f32(root / "tensors/whole"), range(1, 9))
    with pytest.raises(OSError, match="Input/output error"):
        (root / "tensors/cut/f32").open()


def test_cut_in_a_record_and_growing(write, mount):
    complete = llama_bytes("ggml", [ramp("whole", 8), ramp("cut", 1)])
    model = write(complete[:-9])
    root = mount(model)
    assert "truncated" in (root / "warnings.txt").read_text()
    assert [path.name for path in (root / "tensors").iterdir()] == ["whole"]
    with model.open("ab") as download:
        download.write(complete[-9:])
    assert_same_bits(read_f32(root / "tensors/whole"), range(1, 9))


def test_unknown_type_ends_the_list(write, mount):
    tensors = [ramp("before", 8), Tensor("odd", (32,), 99, bytes(20)), ramp("after", 8)]
    root = mount(write(llama_bytes("ggjt3", tensors)))
    assert [path.name for path in (root / "tensors").iterdir()] == ["before"]
    assert "tensor odd and any after it" in (root / "warnings.txt").read_text()


def test_blocks_of_an_unmarked_version_are_not_decoded(write, mount):
    root = mount(write(llama_bytes("ggjt3", [stored_blocks("ggjt1-Q4_0", 2), ramp("next", 8)])))
    assert not (root / "tensors/model/f32").exists()
    assert "not a tensor record" in (root / "warnings.txt").read_text()


def test_preallocated_download(tmp_path, mount):
    root = mount(write_sparse(tmp_path / "m", llama_bytes("ggml", [ramp("first", 8)]), 1 << 40))
    assert [path.name for path in (root / "tensors").iterdir()] == ["first"]
    assert "not a tensor record" in (root / "warnings.txt").read_text()


REFUSED = {
    "ggjt 4": (b"tjgg" + numbers(4) + llama_bytes("ggjt3")[8:], "ggjt version 4"),
    "ggmf 2": (b"fmgg" + numbers(2) + llama_bytes("ggmf1")[8:], "ggmf version 2"),
    "no family": (b"lmgg" + b"\xee" * 999, 'magic of ggml ("lmgg")'),
    "future blocks": (llama_bytes("ggjt3", [ramp("t", 999)], ftype=3002), "no known model family"),
    "cut in the version": (b"tjgg\3", "truncated: the file ends at byte 5"),
    "cut in the tokens": (llama_bytes("ggjt3")[:60], "truncated: the file ends at byte 60"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refused(write, case):
    contents, cause = REFUSED[case]
    assert cause in refusal(write(contents))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (b"", "no known model family"),
        (numbers(2**31 - 1, 64, 256, 4, 1, 16, 0), "limit of 4000000 tokens"),
        (numbers(*[64] * 9, 2**20, 1, 2**20, 2**20), "1 GiB"),
    ],
)
def test_greedy_header_is_refused_before_allocating(tmp_path, fields, cause):
    assert cause in refusal_in_little_memory(
        write_sparse(tmp_path / "m", b"lmgg" + fields, 1 << 40)
    )


@pytest.mark.parametrize(("kind", "tables"), [(2, 1), (3, 2)])
def test_rows_of_llama_cpps_first_week_have_no_f32(write, kind, tables):
    random = np.random.default_rng(0)
    scales = random.uniform(0.001, 0.1, (32, tables)).astype("<f4").view(np.uint8)
    codes = random.integers(256, size=(32, 16), dtype=np.uint8)
    usual, planar = np.hstack([scales, codes]).tobytes(), scales.tobytes() + codes.tobytes()
    for row, has_f32 in ((usual, True), (planar, False)):
        model = write(llama_bytes("ggml", [Tensor("w", (1, 1024), kind, row)]))
        assert (b"f32" in run("ls", model, "tensors/w").stdout) == has_f32
