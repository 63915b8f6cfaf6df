"""--names hf and the config from GGUF's keys, against the originals that llama.cpp converted."""

import json
import os
import random
import re

import numpy as np
import pytest
from gguf import GGMLQuantizationType, quants
from safetensors.numpy import load, load_file

from support.gguf_files import Tensor, Value, ramp, write_gguf, write_split
from support.pairs import PAIRS, take_apart, write_pair
from support.proc import bytes_read
from support.program import ROOT, cat, run, tensor_names, warnings_of
from support.tree import assert_same_bits, read_f32, read_table

HF = ("--names", "hf")
Q8_0, Q4_0, NVFP4 = (GGMLQuantizationType[name] for name in ("Q8_0", "Q4_0", "NVFP4"))
CONFIG = "views/hf.f32/config.json"


def renamed(model):
    result = run("cat", *HF, model, "views/model.f32.safetensors")
    assert not result.stderr
    return load(result.stdout)


def original_tensors(folder):
    """Leaves out BERT's pooler, which the converter drops."""
    tensors = load_file(folder / "model.safetensors")
    return {name: tensor for name, tensor in tensors.items() if not name.startswith("pooler.")}


def assert_same_tensors(ours, theirs, inexact="A_log"):
    assert ours.keys() == theirs.keys()
    for name, tensor in theirs.items():
        if re.search(inexact, name):
            np.testing.assert_allclose(ours[name], tensor, rtol=0, atol=1e-6, strict=True)
        else:
            assert_same_bits(ours[name], tensor)


@pytest.fixture
def parts(tmp_path):
    """parts(name) gives the keys and tensors of a pair's GGUF, and the original's tensors."""

    def of(name):
        model, original = write_pair(name, tmp_path)
        return *take_apart(model), original_tensors(original)

    return of


@pytest.fixture
def rewrite(tmp_path):
    return lambda keys, tensors, **layout: write_gguf(
        tmp_path / "changed.gguf", keys, list(tensors.values()), **layout
    )


@pytest.mark.parametrize("name", PAIRS)
def test_a_pair_has_the_tensors_of_its_original(tmp_path, name):
    model, original = write_pair(name, tmp_path)
    assert_same_tensors(renamed(model), original_tensors(original))
    run("diff", "--tolerance", "1e-6", original, model, status=int(name == "bert"))


def test_the_sample_pairs_have_the_tensors_of_their_originals(samples):
    models = sorted((samples / "pairs").glob("*/model*.gguf"))
    assert len(models) > 20
    for model in models:
        original = model.parent / "hf"
        if model.parent.name == "gpt_oss_mxfp4":  # test_quantized.py judges its decoding
            theirs = load(cat(original, "views/model.f32.safetensors"))
        else:
            theirs = original_tensors(original)
        adds_one = model.parent.name.startswith(("gemma", "qwen3_5", "qwen3_next"))
        inexact = "A_log|norm" if adds_one else "A_log"
        if model.parent.name == "gpt_oss_mxfp4":
            inexact = "_proj$"  # ggml's MXFP4 has no negative zero
        assert_same_tensors(renamed(model), theirs, inexact)


def flattened(config):
    """transformers 5 saves in rope_parameters what it also takes at the top or in rope_scaling."""
    rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
    return config | rope.get("full_attention", rope)


# The GGUF lacks these settings, which changes no output. tests/real checks that.
EQUIVALENT = {
    "architectures": {"mistral", "mpt", "phimoe"},
    "model_type": {"mistral"},
    "attn_config": {"mpt"},
    "rope_parameters": {"olmo3"},
    "tie_word_embeddings": {"t5-encoder", "t5-gated", "umt5"},
    "high_freq_factor": {"llama4_text"},
    "original_max_position_embeddings": {"llama4_text"},
    "max_position_embeddings": {"falcon", "falcon-grouped"},
}


@pytest.mark.parametrize("name", PAIRS)
def test_a_pair_has_the_config_of_its_original(tmp_path, name):
    model, original = write_pair(name, tmp_path)
    ours = flattened(json.loads(cat(model, CONFIG)))
    theirs = flattened(json.loads((original / "config.json").read_text()))
    compared = [
        field
        for field in ours
        if theirs.get(field) is not None
        and name not in EQUIVALENT.get(field, ())
        and not field.endswith("_token_id")
    ]
    assert len(compared) >= 9
    assert {field: ours[field] for field in compared} == {
        field: theirs[field] for field in compared
    }


def test_the_manual_lists_each_family_and_whether_a_pair_confirms_it(tmp_path):
    source = "".join(path.read_text() for path in ROOT.glob("core/convert/families/*.c"))
    families = set(re.findall(r'{"([\w-]+)",\s+"(\w+)",\s+"[A-Z]\w+",\s+{', source))
    confirmed = set()
    for name in PAIRS:
        model, _ = write_pair(name, tmp_path)
        summary, config = run("cat", model, "summary.txt", CONFIG).stdout.decode().split("{", 1)
        architecture = re.search("architecture: (.*)", summary)[1]
        confirmed.add((architecture, json.loads("{" + config)["model_type"]))

    def listed_in(paragraph):
        entries = re.findall(r"`([\w-]+)`(?: \((.*?)\))?", paragraph)
        return {(name, kind) for name, kinds in entries for kind in (kinds or name).split(", ")}

    section = (ROOT / "docs/reference/names.md").read_text().split("## Families\n\n")[1]
    _, tried, untried, only_written, *_ = section.split("\n\n")
    assert listed_in(tried) == confirmed
    assert listed_in(untried) | listed_in(only_written) == families - confirmed


def quantize(tensor, kind):
    blocks = quants.quantize(tensor.data, kind)
    stored = Tensor(tensor.name, tensor.shape, kind, blocks.tobytes())
    return stored, Tensor.of(tensor.name, quants.dequantize(blocks, kind))


# These pairs cover every operation. Each lists the tensors whose blocks the operation splits.
CUT = {
    "llama-fused": "^$",
    "mixtral": "^$",
    "gpt_neox": "^$",
    "qwen3_next": "^$",
    "gpt2": r"c_(attn|proj|fc)\.weight",
    "gpt_oss": r"experts\.(down|gate_up)_proj$",
    "deepseek_v3": "kv_b_proj",
    "qwen3_5_text": "out_proj",
}


@pytest.mark.parametrize("options", ["threads=16", "cache=0"])
@pytest.mark.parametrize("name", CUT)
def test_any_range_of_a_quantized_model(mount, parts, tmp_path, name, options):
    """The reference is the same model decoded by gguf-py, whose renaming other tests check."""
    keys, tensors, _ = parts(name)
    stored, decoded = zip(
        *(
            quantize(each, Q8_0) if len(each.shape) > 1 and each.shape[-1] % 32 == 0 else [each] * 2
            for each in tensors.values()
        ),
        strict=True,
    )
    expected = renamed(write_gguf(tmp_path / "decoded.gguf", keys, decoded))
    root = mount(write_gguf(tmp_path / "q.gguf", keys, stored), f"names=hf,{options}")

    choose = random.Random(0)
    for tensor, values in expected.items():
        folder = root / "tensors" / tensor
        assert_same_bits(read_f32(folder), values)
        is_kept = (
            values.ndim > 1 and values.shape[-1] % 32 == 0 and not re.search(CUT[name], tensor)
        )
        is_kept &= not tensor.endswith("_bias")
        raw = (folder / "raw").read_bytes()
        if (folder / "dtype").read_text() == "Q8_0\n":
            assert not re.search(CUT[name], tensor)
            blocks = np.frombuffer(raw, np.uint8)
            assert_same_bits(quants.dequantize(blocks, Q8_0), values.ravel())
        else:
            assert not is_kept, tensor
            assert raw == values.tobytes()
        for file, whole in (("raw", raw), ("f32", values.tobytes())):
            with (folder / file).open("rb") as opened:
                for _ in range(3):
                    start, count = choose.randrange(len(whole)), choose.randint(1, 700)
                    assert os.pread(opened.fileno(), count, start) == whole[start : start + count]


def test_rows_of_two_dtypes_are_joined_as_f32(parts, rewrite):
    keys, tensors, _ = parts("qwen3_next")
    kinds = {"blk.0.attn_qkv.weight": Q8_0, "blk.0.attn_gate.weight": Q4_0}
    forms = {name: quantize(tensors[name], kind) for name, kind in kinds.items()}
    name = "model.layers.0.linear_attn.in_proj_qkvz.weight"
    expected = renamed(rewrite(keys, tensors | {name: two[1] for name, two in forms.items()}))[name]
    model = rewrite(keys, tensors | {name: two[0] for name, two in forms.items()})
    assert cat(model, f"tensors/{name}/dtype", *HF) == b"F32\n"
    assert cat(model, f"tensors/{name}/raw", *HF) == expected.tobytes()


@pytest.mark.parametrize("big_endian", [False, True])
@pytest.mark.parametrize("name", ["gpt2", "gpt_oss", "qwen3_5_text"])
def test_a_plain_dtype_is_kept(mount, parts, rewrite, name, big_endian):
    keys, tensors, original = parts(name)
    halves = {
        name: Tensor.of(name, each.data.astype("f2")) if len(each.shape) > 1 else each
        for name, each in tensors.items()
    }
    root = mount(rewrite(keys, halves, big_endian=big_endian), "names=hf")
    for tensor, values in original.items():
        if values.ndim > 1:
            folder = root / "tensors" / tensor
            assert (folder / "dtype").read_text() == "F16\n"
            assert (folder / "raw").read_bytes() == values.astype("<>"[big_endian] + "f2").tobytes()
            assert_same_bits(read_f32(folder), values)


def test_the_rest_of_the_tree(mount, tmp_path):
    model, original = write_pair("mixtral", tmp_path)
    root, stored = mount(model, "names=hf"), mount(model, "names=stored")
    assert (root / "metadata.json").read_bytes() == (stored / "metadata.json").read_bytes()
    assert (root / CONFIG).read_bytes() == (stored / CONFIG).read_bytes()
    views = [{path.name for path in tree.glob("views/*")} for tree in (root, stored)]
    assert views[0] ^ views[1] == {"model.gguf"}
    assert not (root / "warnings.txt").read_bytes()

    tensors, content = original_tensors(original), model.read_bytes()
    for row in read_table(root / "views/locations.tsv"):
        if re.search("[qk]_proj", row["name"]):
            assert (row["file"], row["offset"]) == ("-", "-")
        else:
            run_of_file = content[int(row["offset"]) :][: int(row["bytes"])]
            assert run_of_file == tensors[row["name"]].tobytes()


def test_other_formats_are_unchanged(tmp_path):
    _, original = write_pair("llama", tmp_path)
    for path in ("tensors.tsv", "warnings.txt", "views/locations.tsv"):
        assert cat(original, path, *HF) == cat(original, path)
    assert b"expected hf or stored" in run("ls", "--names", "HF", original, status=2).stderr
    assert b"expected hf or stored" in run("ls", "-o", "names=", original, status=2).stderr


def test_a_split_model(parts, tmp_path):
    keys, tensors, original = parts("gpt_oss")
    listed = list(tensors.values())
    paths = write_split(tmp_path / "m", keys, [listed[::2], listed[1::2]])
    assert_same_tensors(renamed(paths[1]), original)


def test_experts_from_before_they_were_stacked(parts, rewrite):
    keys, tensors, original = parts("mixtral")
    for name in [name for name in tensors if "_exps" in name]:
        for number, matrix in enumerate(tensors.pop(name).data):
            single = name.replace("_exps", f".{number}")
            tensors[single] = Tensor.of(single, matrix)
    assert_same_tensors(renamed(rewrite(keys, tensors)), original)


def test_a_range_costs_only_that_range(serve, tmp_path):
    keys = {"general.architecture": "llama", "llama.attention.head_count": 16}
    queries = np.arange(2048 * 2048, dtype="f4").reshape(2048, 2048)
    experts = queries.reshape(4, 512, 2048)
    tensors = [
        Tensor.of("blk.0.attn_q.weight", queries),
        Tensor.of("blk.0.ffn_up_exps.weight", experts),
    ]
    daemon = serve(write_gguf(tmp_path / "m.gguf", keys, tensors), "names=hf")

    halves = queries.reshape(16, 64, 2, 2048).swapaxes(1, 2).reshape(2048, 2048)
    for name, values in (("self_attn.q_proj", halves), ("mlp.experts.2.up_proj", experts[2])):
        before = bytes_read(daemon)
        with (daemon.root / f"tensors/model.layers.0.{name}.weight/f32").open("rb") as file:
            assert os.pread(file.fileno(), 8192 * 4, 8192 * 318) == values[318:322].tobytes()
        assert bytes_read(daemon) - before < 300_000


@pytest.mark.parametrize(("columns", "head"), [(32, 1024), (96, 128), (416, 128)])
def test_short_rows_that_share_a_read(tmp_path, columns, head):
    keys = {"general.architecture": "llama", "llama.attention.head_count": 3}
    queries = ramp("blk.0.attn_q.weight", 3 * head, columns)
    halves = queries.data.reshape(3, -1, 2, columns).swapaxes(1, 2).reshape(queries.shape)
    [ours] = renamed(write_gguf(tmp_path / "m.gguf", keys, [queries])).values()
    assert_same_bits(ours, halves)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [({"general.architecture": "new\x1b"}, "architecture new%1B"), ({}, "general.architecture")],
)
def test_an_unknown_architecture_stays_as_stored(tmp_path, keys, cause):
    model = write_gguf(tmp_path / "m.gguf", keys, [ramp("blk.0.attn_q.weight", 4, 2)])
    assert cat(model, "tensors.tsv", *HF) == cat(model, "tensors.tsv")
    assert cause in warnings_of(model, *HF)
    assert not cat(model, "warnings.txt")


@pytest.mark.parametrize(
    "name",
    [
        "blk.0.novel.weight", "blk.00.ffn_up.weight", "blk.12345678901.ffn_up.weight", "blk.0.",
        "blk.0.output.weight", "ffn_up.weight", "blk.0.ffn_up.scale", "blk.0.ffn_up.1.weight",
        "enc.blk.0.ffn_up.weight", "blk.0.post_attention_norm.weight",
    ],
)  # fmt: skip
def test_an_unknown_tensor_stays_as_stored(parts, rewrite, name):
    keys, tensors, original = parts("llama")
    model = rewrite(keys, tensors | {name: ramp(name, 4, 2)})
    assert set(tensor_names(model, *HF)) == {*original, name}
    assert re.findall("tensor (.*) stays as stored", warnings_of(model, *HF)) == [name]
    assert b"hf.f32" not in run("ls", model, "views").stdout


@pytest.mark.parametrize("name", ["_v", "_dealt_v"])
def test_the_names_between_rules_are_not_those_of_tensors(parts, rewrite, name):
    keys, tensors, _ = parts("qwen3_5_text")
    odd = f"blk.7.{name}.weight"
    assert odd in tensor_names(rewrite(keys, tensors | {odd: ramp(odd, 96, 32)}), *HF)


@pytest.mark.parametrize(
    "heads",
    [None, 0, 3, 32, -4, 4.0, "4", True, Value("u64", 2**63), float("nan"), Value("u32", [])],
    ids=str,
)
def test_rows_are_not_moved_by_a_key_that_does_not_fit(parts, rewrite, heads):
    keys, tensors, _ = parts("llama")
    del keys["llama.attention.head_count"]
    model = rewrite(
        keys | ({} if heads is None else {"llama.attention.head_count": heads}), tensors
    )
    stored = cat(model, "tensors/blk.1.attn_q.weight/raw", *HF)
    assert stored == tensors["blk.1.attn_q.weight"].data.tobytes()
    assert re.search("attn_q.weight stays as stored: .*(head_count|shape)", warnings_of(model, *HF))


@pytest.mark.parametrize("name", ["gpt_oss", "deepseek_v3", "qwen3_5_text", "qwen3_next", "falcon"])
def test_no_tensor_is_lost_when_others_are_odd(parts, rewrite, name):
    keys, tensors, _ = parts(name)
    choose = random.Random(name)
    for _ in range(8):
        changed = dict(tensors)
        for odd in choose.sample(sorted(tensors), 8):
            shape = choose.choices([0, 1, 2, 3, 32], k=choose.randint(0, 4))
            changed[odd] = choose.choice([ramp(odd, *shape), Tensor(odd, (3, 32), 999, bytes(32))])
        del changed[choose.choice(sorted(tensors))]
        model = rewrite(keys, changed)
        table = cat(model, "tensors.tsv", *HF).decode().splitlines()[1:]
        elements = sum(int(line.split("\t")[3]) for line in table)
        assert elements >= sum(np.prod(each.shape, dtype=int) for each in changed.values())
        cat(model, "views/stats.tsv", *HF)


def test_a_header_cannot_claim_endless_experts(tmp_path):
    experts = Tensor("blk.0.ffn_up_exps.weight", (2**40, 1, 1), 0, b"")
    model = write_gguf(tmp_path / "m.gguf", {"general.architecture": "qwen3moe"}, [experts])
    assert "limit of 500000" in warnings_of(model, *HF)


def test_a_cut_file_keeps_its_whole_tensors(mount, parts, rewrite):
    keys, tensors, original = parts("llama")
    tensors["blk.1.attn_q.weight"] = tensors.pop("blk.1.attn_q.weight")
    model = rewrite(keys, tensors)
    os.truncate(model, model.stat().st_size - 100)
    root = mount(model, "names=hf")
    whole = "model.layers.0.self_attn.q_proj.weight"
    assert_same_bits(read_f32(root / "tensors" / whole), original[whole])
    with pytest.raises(OSError, match="Input/output error"):
        (root / "tensors/model.layers.1.self_attn.q_proj.weight/f32").open("rb")


def test_comfyui_s_shapes(mount, tmp_path):
    stored, decoded = quantize(ramp("conv.weight", 9, 256), Q8_0)
    keys = {
        "general.architecture": "sdxl",
        "comfy.gguf.orig_shape.conv.weight": Value("i32", [16, 16, 3, 3]),
        "comfy.gguf.orig_shape.wrong": Value("i32", [2, 2]),
    }
    root = mount(write_gguf(tmp_path / "m.gguf", keys, [stored, ramp("wrong", 5)]), "names=hf")
    assert_same_bits(read_f32(root / "tensors/conv.weight"), decoded.data.reshape(16, 16, 3, 3))
    assert (root / "tensors/conv.weight/raw").read_bytes() == stored.data
    assert (root / "tensors/wrong/shape").read_text() == "5\n"
    assert "orig_shape.wrong is not a shape" in (root / "warnings.txt").read_text()


def test_the_second_scales_of_nvfp4(mount, tmp_path):
    noise = np.random.default_rng(0)
    queries, experts = (noise.integers(0, 120, (*rows, 72), np.uint8) for rows in ([8], [3, 2]))
    scales = np.float32([0.5, 4, 2])
    tensors = [
        Tensor("blk.0.attn_q.weight", (8, 128), NVFP4, queries.tobytes()),
        Tensor.of("blk.0.attn_q.scale", scales[:1]),
        Tensor.of("blk.0.attn_q.input_scale", scales[1:2]),
        Tensor("blk.0.ffn_up_exps.weight", (3, 2, 128), NVFP4, experts.tobytes()),
        Tensor.of("blk.0.ffn_up_exps.scale", scales),
    ]
    keys = {"general.architecture": "llama", "llama.attention.head_count": 1}
    root = mount(write_gguf(tmp_path / "m.gguf", keys, tensors), "names=hf")
    assert not (root / "warnings.txt").read_text()

    part_of = {row["name"]: row["part_of"] for row in read_table(root / "tensors.tsv")}
    modules = {"self_attn.q_proj": (queries[[0, 2, 4, 6, 1, 3, 5, 7]], scales[0])}
    modules |= {f"mlp.experts.{i}.up_proj": (experts[i], scales[i]) for i in range(3)}
    for module, (blocks, scale) in modules.items():
        name = f"model.layers.0.{module}.weight"
        assert_same_bits(
            read_f32(root / "tensors" / name), quants.dequantize(blocks, NVFP4) * scale
        )
        assert (root / "tensors" / name / "raw").read_bytes() == blocks.tobytes()
        assert read_f32(root / f"tensors/{name}_scale_2") == scale
        assert part_of[f"{name}_scale_2"] == name
    assert read_f32(root / "tensors/model.layers.0.self_attn.q_proj.input_scale") == scales[1]


@pytest.mark.parametrize("value", [None, float("inf"), [1.0, 2.0], 'a"b'], ids=str)
def test_there_is_no_config_without_a_usable_key(parts, rewrite, value):
    keys, tensors, _ = parts("llama")
    name = "llama.attention.layer_norm_rms_epsilon"
    del keys[name]
    model = rewrite(keys | ({} if value is None else {name: value}), tensors)
    assert b"hf.f32" not in run("ls", model, "views").stdout
    assert b"no usable attention.layer_norm_rms_epsilon" in run("info", model).stdout


@pytest.mark.parametrize(("head", "factor"), [(128, 8.0), (64, 32.0)])
def test_the_rope_scaling_of_llama_3(parts, rewrite, head, factor):
    """Uses the sizes of Llama 3.1 and 3.2, and the formula in Meta's reference code."""
    turns = 8192 * 5e5 ** -(np.arange(0, head, 2) / head) / (2 * np.pi)
    share = np.clip((turns - 1) / (4 - 1), 0, 1)
    divisors = (1 / (share + (1 - share) / factor)).astype("f4")
    keys, tensors, _ = parts("llama")
    keys["llama.rope.freq_base"] = 5e5
    tensors["rope_freqs.weight"] = Tensor.of("rope_freqs.weight", divisors)
    assert json.loads(cat(rewrite(keys, tensors), CONFIG))["rope_scaling"] == {
        "rope_type": "llama3",
        "factor": factor,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 8192,
    }

    divisors[-3] = 2
    assert b"rope_freqs" in run("cat", rewrite(keys, tensors), CONFIG, status=1).stderr
