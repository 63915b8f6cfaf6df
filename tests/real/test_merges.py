"""--merge against mergekit in float32, as transformers loads both results."""

from pathlib import Path

import pytest
import torch
from huggingface_hub import snapshot_download
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, AutoTokenizer

from real.conftest import MODELS
from support.mergekit_merge import merge
from support.merges import flags, slerp
from support.program import PROGRAM, mounted, output_of, run

SIZES = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "vocab_size": 300}
HEADS = {"num_attention_heads": 4, "num_key_value_heads": 2}
TEXT = "The capital of France is"


@pytest.fixture(scope="module", params=["llama", "qwen2"])
def random_models(request, tmp_path_factory):
    """A base and three others. Some tensors lie so close to the base's that slerp is linear."""
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp(request.param)
    tied = request.param == "qwen2"
    config = AutoConfig.for_model(request.param, **SIZES, **HEADS, tie_word_embeddings=tied)
    model = AutoModelForCausalLM.from_config(config)
    base = [torch.randn_like(parameter) / 8 for parameter in model.parameters()]
    for number in range(4):
        for i, (parameter, values) in enumerate(zip(model.parameters(), base, strict=True)):
            parameter.data = values + torch.randn_like(values) * (number > 0) / 8 ** (1 + i % 3)
        model.save_pretrained(folder / str(number))
    return [folder / str(number) for number in range(4)]


@pytest.fixture(scope="module")
def trained_base():
    patterns = ["*.json", "merges.txt", "model.safetensors"]
    repository = "HuggingFaceTB/SmolLM2-135M"
    return Path(snapshot_download(repository, allow_patterns=patterns, cache_dir=MODELS / "hub"))


@pytest.fixture
def merged(fuse, tmp_path):
    """merged(model, others, ...) gives our model, loaded from a mount, and mergekit's."""

    def merged(model, others, method, weights, density=None):
        theirs = merge(model, others, tmp_path / "theirs", method, weights, density)
        arguments = flags(others, method.replace("task_arithmetic", "linear"), weights, density)
        with mounted(model, tmp_path / "mount", program=[PROGRAM, "-f", *arguments]) as daemon:
            folder = daemon.root / "views/hf.f32"
            ours, report = AutoModelForCausalLM.from_pretrained(folder, output_loading_info=True)
            assert not any(report.values()), report
            for parameter in ours.parameters():  # They may be mappings of the mounted file.
                parameter.data = parameter.data.clone()
        return ours, AutoModelForCausalLM.from_pretrained(theirs, dtype=torch.float32)

    return merged


def at_threshold(base, other, density):
    """Where several share the threshold. We keep all, and mergekit those that its sort picks."""
    size = (other.float() - base.float()).abs()
    rank = size.numel() + 1 - max(int(density * size.numel()), 1)
    is_equal = size == size.flatten().kthvalue(rank).values
    return is_equal & (is_equal.sum() > 1)


@pytest.mark.parametrize(
    ("method", "weights", "density"),
    [
        ("linear", [0.25, 0.25, 0.25], None),
        ("linear", [0.1, 0.6], None),
        ("task_arithmetic", [1, -0.5, 0.7], None),
        ("slerp", [0.5], None),
        ("slerp", [0.15], None),
        ("ties", [1, 1], 0.5),
        ("ties", [0.3, 1.2, 0.6], 0.2),
        ("ties", [1, 2, 1], 1),
        ("ties", [1, 2], 0.001),
    ],
)
def test_random_models(random_models, merged, method, weights, density):
    model, *others = random_models[: len(weights) + 1]
    ours, theirs = (each.state_dict() for each in merged(model, others, method, weights, density))
    base, *tuned = (load_file(path / "model.safetensors") for path in (model, *others))
    for name, values in base.items():
        is_open = torch.zeros_like(values, dtype=torch.bool)
        for each in tuned if density else ():
            is_open |= at_threshold(values, each[name], density)
        actual, expected = ours[name][~is_open], theirs[name][~is_open]
        torch.testing.assert_close(actual, expected, rtol=0, atol=0 if density else 3e-7)


@pytest.mark.parametrize("method", ["linear", "slerp"])
def test_trained_models(trained_base, trained_model, merged, method):
    ours, theirs = merged(trained_base, [trained_model], method, [0.3])
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=3e-5, atol=1e-6)
    if method == "slerp":  # mergekit's angle is off in the fifth digit, from its sums in float32.
        name = "model.embed_tokens.weight"
        pair = (
            load_file(path / "model.safetensors")[name] for path in (trained_base, trained_model)
        )
        exact = torch.from_numpy(slerp(*(each.float().numpy() for each in pair), 0.3))
        torch.testing.assert_close(ours.state_dict()[name], exact, rtol=2e-7, atol=1e-7)
    tokens = AutoTokenizer.from_pretrained(trained_base)(TEXT, return_tensors="pt")
    with torch.no_grad():
        torch.testing.assert_close(
            ours(**tokens).logits, theirs(**tokens).logits, rtol=0, atol=1e-2
        )


def test_ties_of_trained_models(trained_base, trained_model, merged):
    ours, theirs = (m.state_dict() for m in merged(trained_base, [trained_model], "ties", [1], 0.3))
    tuned = load_file(trained_model / "model.safetensors")
    for name, base in load_file(trained_base / "model.safetensors").items():
        kept = base.float() + (tuned[name].float() - base.float())
        expected = torch.where(at_threshold(base, tuned[name], 0.3), kept, theirs[name])
        assert torch.equal(ours[name], expected), name


def test_a_speech_model_with_weight_norm_loads_the_mean_of_the_weights(tmp_path):
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "intermediate_size": 32}
    config = AutoConfig.for_model("wav2vec2", **sizes, num_attention_heads=2, conv_dim=[8] * 7)
    torch.manual_seed(0)
    first, second = (AutoModel.from_config(config) for _ in range(2))
    first.save_pretrained(tmp_path / "a")
    second.save_pretrained(tmp_path / "b")
    run("cp", "--merge", tmp_path / "b", tmp_path / "a", "views/hf.f32", tmp_path / "out")
    ours, report = AutoModel.from_pretrained(tmp_path / "out", output_loading_info=True)
    assert not any(report.values()), report
    a, b, mean = (model.encoder.pos_conv_embed.conv.weight for model in (first, second, ours))
    torch.testing.assert_close(mean, (a + b) / 2)


def test_llama_cpp_runs_a_merge_of_a_quantized_gguf_and_a_checkpoint(
    trained_base, trained_gguf, llama_bin, mount
):
    root = mount(trained_gguf["Q8_0"], f"merge={trained_base}")
    command = [llama_bin / "llama-completion", "-m", root / "views/gguf/Q8_0.gguf", "-p", TEXT]
    assert "Paris" in output_of(*command, "-n", "12", "--temp", "0", "-no-cnv", "-t", "2")
