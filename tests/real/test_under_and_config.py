"""A Lightning checkpoint becomes a folder that computes what the trained model does."""

import json

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from real.converted import converted
from support.program import ROOT, run

TEXT = "The capital of France is Paris, and that of Italy is"


def logits(model, tokenizer):
    with torch.no_grad():
        return model(**tokenizer(TEXT, return_tensors="pt")).logits


def save_as_lightning(model, path):
    """Takes a step of Adam, and saves what a LightningModule with a `model` would."""
    optimizer = torch.optim.Adam(model.model.norm.parameters(), 1e-2)
    tokens = torch.arange(10, 30)[None]
    model(tokens, labels=tokens).loss.backward()
    optimizer.step()
    state = torch.nn.ModuleDict({"model": model}).state_dict()
    torch.save({"state_dict": state, "optimizer_states": [optimizer.state_dict()]}, path)
    return path


def export(ckpt, other, out):
    run("cp", "--under", "state_dict.model.", "--config", other, ckpt, "views/hf.f32", out)
    model, report = AutoModelForCausalLM.from_pretrained(out, output_loading_info=True)
    assert not any(report.values()), report
    return model


@pytest.mark.parametrize("case", ["tied", "untied", "gguf"])
def test_the_outputs_are_the_trained_models(trained_model, tmp_path, case):
    model = AutoModelForCausalLM.from_pretrained(trained_model, dtype=torch.float32)
    if case == "untied":
        model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight * 1.5)
    ckpt = save_as_lightning(model, tmp_path / "last.ckpt")
    other = converted("smollm2") if case == "gguf" else trained_model
    ours = export(ckpt, other, tmp_path / "out")
    assert ours.config.tie_word_embeddings is (case != "untied")
    expected = logits(model, AutoTokenizer.from_pretrained(trained_model))
    assert torch.equal(logits(ours, AutoTokenizer.from_pretrained(tmp_path / "out")), expected)


def test_quantized_weights_are_decoded_under_a_plain_config(tmp_path):
    quantized = ROOT / "tests/fixtures/quantized/models/bnb-gpt2"
    config = json.loads((quantized / "config.json").read_text())
    del config["quantization_config"]
    (tmp_path / "config.json").write_text(json.dumps(config))
    run("cp", "--config", tmp_path, quantized, "views/hf.f32", tmp_path / "out")
    theirs = AutoModelForCausalLM.from_pretrained(quantized).dequantize().float()
    ours = AutoModelForCausalLM.from_pretrained(tmp_path / "out")
    tokens = torch.arange(4)[None]
    torch.testing.assert_close(ours(tokens).logits, theirs(tokens).logits, atol=1e-2, rtol=0)
