"""With each family's rebuilt config, transformers gives the outputs of the original."""

import json

import pytest
import torch
import transformers

from support.pairs import PAIRS, write_pair


def outputs(kind, folder):
    model, report = kind.from_pretrained(folder, output_loading_info=True)
    assert not [name for name in report["missing_keys"] if not name.startswith("pooler.")]
    assert not report["unexpected_keys"]
    ids = torch.randint(model.config.vocab_size, (1, 40), generator=torch.manual_seed(1))
    inputs = {"decoder_input_ids": ids} if model.config.is_encoder_decoder else {}
    with torch.no_grad():
        return model(ids, use_cache=False, **inputs)[0]


@pytest.mark.parametrize("name", PAIRS)
def test_a_pair_gives_the_outputs_of_its_original(mount, tmp_path, name):
    model, original = write_pair(name, tmp_path)
    folder = mount(model) / "views/hf.f32"
    [class_name] = json.loads((folder / "config.json").read_text())["architectures"]
    kind = getattr(transformers, class_name)
    theirs = outputs(transformers.MistralForCausalLM if name == "mistral" else kind, original)
    assert (outputs(kind, folder) - theirs).abs().max() <= 2e-6 * theirs.abs().max()
