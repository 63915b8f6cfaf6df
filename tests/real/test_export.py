"""The GGUFs of checkpoints, against llama.cpp's converter, llama.cpp and transformers."""

import dataclasses
import json
import re
import shutil
import sys

import numpy as np
import peft
import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer

from real.converted import CONVERTER, converted, original
from real.libllama import Llama
from real.test_names import IDS, distance, outputs_of_original, outputs_of_view
from real.test_verdicts import changed_configs
from support import mixes
from support.exporting import (
    add_tokenizer,
    content_of,
    differences,
    export,
    why_absent,
    write_checkpoint,
)
from support.pairs import PAIRS
from support.program import ROOT, cat, output_of

UNRUNNABLE = (AttributeError, RuntimeError, ValueError, KeyError, TypeError)


def each_variant(variants, name, tmp_path):
    """The change, a copy of the checkpoint with a tokenizer, and its outputs."""
    for path in sorted((variants / name).glob("*/change.json")):
        shutil.copytree(path.parent, tmp_path / path.parent.name)
        folder = add_tokenizer(tmp_path / path.parent.name / "hf")
        try:
            yield path.read_text(), folder, outputs_of_original(folder)
        except UNRUNNABLE:
            continue


def context_of(path):
    return content_of(path)[0]["context_length"][0]


def is_original(path, expected):
    """Whether the GGUF, converted back, gives these outputs within its context."""
    found, length = outputs_of_view(path), context_of(path)
    return found is not None and distance(found[:length], expected[:length]) <= 1e-5


def distance_in_llama_cpp(llama_bin, path, expected):
    """None if it does not load the file."""
    architecture = content_of(path)[0]["general.architecture"][0]
    flags = ("--set", "tokenizer.ggml.model=none", "--set", f"{architecture}.vocab_size:u32=12")
    path.with_suffix(".bare").write_bytes(cat(path, "views/model.gguf", *flags))
    length = context_of(path)
    logits = Llama(llama_bin).logits(path.with_suffix(".bare"), IDS[0, :length].tolist())
    return logits and distance(torch.tensor(logits), expected[:length])


TOLERANCE = 3e-3  # ggml takes GELU from a table of F16

# llama.cpp b9222 ignores keys that these have, or has a form of its own for some step.
DEPARTS = {
    "exaone4": "",
    "falcon_mamba": "",
    "phimoe": "",
    "smollm3": "",
    "deepseek_v3": "rms_norm",
}
# transformers ignores the first two, which are refused. T5 comes back with a tied head's scale.
NOT_COMPARED = {
    "gemma2": "use_bidirectional_attention",
    "stablelm": "is_causal",
    "t5": "tie_word_embeddings",
}


@pytest.mark.parametrize("name", PAIRS)
def test_a_varied_config_gives_the_converters_file_or_a_better_one(
    variants, llama_bin, tmp_path, name
):
    runs = "t5" not in name and name != "bert"
    wrong, usual = {}, None
    for change, folder, expected in each_variant(variants, name, tmp_path):
        theirs = folder.with_name("model.gguf")

        def is_right(path, expected=expected):
            far = distance_in_llama_cpp(llama_bin, path, expected) if runs else 0
            return far is not None and far <= TOLERANCE and is_original(path, expected)

        if name in NOT_COMPARED and NOT_COMPARED[name] in change:
            continue
        if why := why_absent(folder):
            wrong |= {change: why} if is_right(theirs) else {}
            continue
        ours = export(folder, folder.with_name("ours.gguf"))
        found = differences(ours, theirs)
        usual = found if usual is None else usual  # tests/core pins these
        found = {key: found[key] for key in found if key not in usual and "truncate" not in key}
        if not is_original(ours, expected):
            wrong[change] = "other outputs"
        elif found and is_right(theirs):
            wrong[change] = found
        elif runs and "bias" not in change and not (name in DEPARTS and DEPARTS[name] in change):
            far = distance_in_llama_cpp(llama_bin, ours, expected)
            if (far or 0) > TOLERANCE:
                wrong[change] = far
    assert usual is not None
    assert not wrong, wrong


def outputs_with(config, folder):
    """None if transformers refuses the config, or if that no longer fits the tensors."""
    (folder / "config.json").write_text(json.dumps(config))
    try:
        with torch.device("meta"):
            bare = transformers.AutoModel.from_config(
                transformers.AutoConfig.from_pretrained(folder)
            )
        return outputs_of_original(folder) if bare.num_parameters() < 10**6 else None
    except Exception:
        return None


# Each of these has members of its own. All PAIRS would take four minutes.
DIVERSE = (
    "deepseek_v3 falcon gemma3_text gemma4_text gpt2 gpt_oss ministral3 phi3 qwen3_next t5-gated"
)


@pytest.mark.parametrize("name", DIVERSE.split())
def test_a_member_that_is_changed_or_left_out_is_followed_or_refused(tmp_path, name):
    folder = write_checkpoint(name, tmp_path)
    whole = json.loads((folder / "config.json").read_text())
    wrong = []
    for number, (member, config) in enumerate(changed_configs(whole)):
        (folder / "config.json").write_text(json.dumps(config))
        if member == "scale_decoder_outputs":  # llama.cpp never scales T5's outputs
            continue
        if why_absent(folder) or (expected := outputs_with(config, folder)) is None:
            continue
        if not is_original(export(folder, tmp_path / f"{number}.gguf"), expected):
            wrong.append((member, config.get(member)))
    assert not wrong, wrong


def test_every_default_size_is_that_of_transformers():
    source = (ROOT / "core/convert/defaults.c").read_text().split("sizes_of_most[] =")[1]
    usual = dict(re.findall(r"(\w+)=(\w+)", source.split(";")[0]))
    rows = re.findall(r'\{"([^"]*)",((?:\s*"[^"]*")+)\}', source)
    listed = {
        kind: dict(re.findall(r"([\w.]+)=(\w+)", row))
        for names, row in rows
        for kind in names.split()
    }
    for kind in {name.split("-")[0] for name in PAIRS}:
        fields = dataclasses.fields(transformers.CONFIG_MAPPING[kind])
        theirs = {field.name.replace("num_local_", "num_"): field.default for field in fields}
        ours = usual | listed.get(kind, {})
        for name in {*ours, "head_dim", "num_key_value_heads", "num_experts"} & theirs.keys():
            assert ours.get(name, "None") == str(theirs[name]), (kind, name)


def completion(llama_bin, model):
    settings = ["-p", "The capital of France is", "-n", "24", "--temp", "0", "-no-cnv", "-t", "2"]
    return output_of(llama_bin / "llama-completion", "-m", model, *settings)


def test_llama_cpp_generates_from_the_mount_what_it_does_from_its_own_file(
    mount, llama_bin, tmp_path
):
    folder = mount(original("smollm2")) / "views/gguf"
    assert differences(folder / "F32.gguf", converted("smollm2")) == {}
    theirs = tmp_path / "Q4_K_M.gguf"
    theirs.write_bytes(mixes.llama_quantize(converted("smollm2"), "Q4_K_M"))
    assert differences(folder / "Q4_K_M.gguf", theirs) == {}
    expected = completion(llama_bin, theirs)
    assert "Paris" in expected
    assert completion(llama_bin, folder / "Q4_K_M.gguf") == expected


def test_the_same_holds_with_an_adapter(mount, llama_bin, tmp_path):
    base = original("smollm2")
    torch.manual_seed(0)
    config = peft.LoraConfig(
        r=4, lora_alpha=1, target_modules="all-linear", init_lora_weights=False
    )
    network = transformers.AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    tuned = peft.get_peft_model(network, config)
    tuned.save_pretrained(tmp_path / "adapter")
    tuned.merge_and_unload().save_pretrained(merged := tmp_path / "merged")
    for path in base.glob("tokenizer*"):
        shutil.copyfile(path, merged / path.name)
    script, theirs = CONVERTER / "convert_hf_to_gguf.py", tmp_path / "merged.gguf"
    output_of(sys.executable, script, merged, "--outtype", "f32", "--outfile", theirs)

    expected = completion(llama_bin, theirs)
    assert expected != completion(llama_bin, converted("smollm2"))
    ours = mount(base, f"lora={tmp_path / 'adapter'}") / "views/gguf/F32.gguf"
    assert completion(llama_bin, ours) == expected


def test_minilm_gives_its_embeddings(mount, llama_bin):
    sentences = ["A cat sits on the mat.", "Überraschung: 12 files were quantized!"]
    ours = mount(original("minilm")) / "views/gguf/F32.gguf"
    assert differences(ours, converted("minilm")) == {}
    command = [llama_bin / "llama-embedding", "-m", ours, "--embd-output-format", "array"]
    found = json.loads(output_of(*command, "-p", "\n".join(sentences)))
    expected = SentenceTransformer(str(original("minilm"))).encode(sentences)
    assert abs(np.array(found) - expected).max() < 1e-3


def test_the_published_gpt2_converts_with_its_masks(mount):
    ours = mount(original("gpt2")) / "views/gguf/F32.gguf"
    assert differences(ours, converted("gpt2")) == {}
