"""For each line of input, which names a case and a folder, prints a line of JSON: null, or a fault.

PEFT gives a tiny model a random adapter. The folder that weightfs makes of the two must load with
no weight missing, and give the outputs of the model that still has its adapter.
"""

import contextlib
import json
import os
import sys
import traceback
from pathlib import Path

import torch
import transformers
from peft import LoraConfig, get_peft_model

from real.peft_cases import CASES
from support.pairs import write_pair
from support.program import PROGRAM, cat, output_of, run

# The kernels of Mamba and of torch's attention use these weights directly, and so pass over an
# adapter. The routers of Llama 4 and Phi-MoE return several tensors, on which PEFT fails.
NOT_CALLED = r".*\.((mixer|mamba)\.(out_proj|conv1d|dt_proj)|head\.attention\.out_proj)"
EXCLUDED = {"llama4_text": r".*\.router", "phimoe": r".*\.router", "wavlm": r".*\.attention\..*"}


def randomize(parameters):
    for parameter in parameters:
        parameter.data += 0.1 * torch.randn_like(parameter)


def inputs_for(model):
    config, generator = model.config, torch.Generator().manual_seed(1)
    text = config.get_text_config()
    tokens = getattr(text, "vocab_size", 0)
    ids = torch.cat([torch.arange(tokens - 1, -1, -1)[:20], torch.tensor([2])])[None]
    image = torch.randn(1, 3, *[getattr(config, "image_size", 64)] * 2, generator=generator)
    inputs = {
        "input_ids": ids,
        "pixel_values": image[..., :16, :16] if hasattr(config, "vision_config") else image,
        "input_values": torch.randn(1, 200, generator=generator),
        "input_features": torch.randn(1, 8, 16, generator=generator),
    }
    if config.model_type == "audio-spectrogram-transformer":
        return {"input_values": torch.randn(1, 16, 16, generator=generator)}
    if config.model_type == "convnext":
        return {"pixel_values": image[..., :32, :32]}
    if config.model_type in ("clip", "siglip"):
        return {name: inputs[name] for name in ("input_ids", "pixel_values")}
    if config.model_type in ("llava", "gemma3"):
        marked = torch.cat([torch.full((1, 16), 11), ids[ids != 11][None]], 1)
        return {"input_ids": marked, "pixel_values": inputs["pixel_values"]}
    chosen = {model.main_input_name: inputs[model.main_input_name]}
    has_decoder = config.is_encoder_decoder and "pixel_values" not in chosen
    return chosen | ({"decoder_input_ids": ids} if has_decoder else {})


def outputs_of(model, inputs):
    with torch.no_grad():
        return model.eval()(**inputs, use_cache=False)[0]


def train(case, base, adapter):
    """Returns the inputs and the outputs."""
    model = getattr(transformers, case.trained).from_pretrained(base, **case.loading)
    if case.tokens:
        model.resize_token_embeddings(case.tokens)
    inputs = inputs_for(model)
    before = outputs_of(model, inputs)
    excluded = EXCLUDED.get(case.type, NOT_CALLED)
    settings = {"target_modules": "all-linear", "exclude_modules": excluded} | case.lora
    adapted = get_peft_model(model, LoraConfig(r=3, lora_alpha=5, **settings))
    randomize(parameter for parameter in adapted.parameters() if parameter.requires_grad)
    has_tables = "input_ids" in inputs and "auto"
    adapted.save_pretrained(adapter, save_embedding_layers=bool(case.tokens) or has_tables)
    outputs = outputs_of(model, inputs)
    assert (outputs - before).abs().max() > 1e-3 * outputs.abs().max(), "the adapter does nothing"
    return type(model), inputs, outputs


def check(base, adapter, out, kind, inputs, expected):
    out.mkdir()
    for name in output_of(PROGRAM, "ls", "--lora", adapter, base, "views/hf.f32").split():
        (out / name).write_bytes(cat(base, f"views/hf.f32/{name}", "--lora", adapter))
    if base.is_dir():
        [named] = json.loads((out / "config.json").read_text())["architectures"]
        assert named.lower() == kind.__name__.lower(), named
        assert cat(base, "warnings.txt", "--lora", adapter) == cat(base, "warnings.txt")
    else:
        kind = getattr(
            transformers, json.loads((out / "config.json").read_text())["architectures"][0]
        )
    model, report = kind.from_pretrained(out, output_loading_info=True)
    assert not report["missing_keys"], report
    assert not [name for name in report["unexpected_keys"] if "pooler" not in name], report
    error = (outputs_of(model, inputs) - expected).abs().max() / expected.abs().max()
    assert error < 1e-4, f"{base.name}: the outputs are off by {error}"


def sweep(case, folder):
    torch.manual_seed(1)
    adapter = folder / "adapter"
    if case.pair:
        converted, base = write_pair(case.pair, folder)
    else:
        converted, base = None, folder / "base"
        config = transformers.AutoConfig.for_model(case.type, **case.config)
        model = getattr(transformers, case.stored or case.trained).from_config(config)
        randomize(model.parameters())
        model.save_pretrained(base)
    trained = train(case, base, adapter)
    if case.withheld:
        said = run("ls", "--lora", adapter, base, "views/hf.f32", status=1).stderr.decode()
        assert case.withheld in said, said
        return
    check(base, adapter, folder / "merged", *trained)
    if converted and case.type != "bert":  # whose pooler the converter drops
        check(converted, adapter, folder / "from_gguf", *trained)


def main():
    replies = os.fdopen(os.dup(1), "w", buffering=1)
    with contextlib.redirect_stdout(sys.stderr):
        for line in sys.stdin:
            name, folder = json.loads(line)
            try:
                sweep(CASES[name], Path(folder))
                fault = None
            except Exception:
                fault = traceback.format_exc(-3)
            print(json.dumps(fault), file=replies)


main()
