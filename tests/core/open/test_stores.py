"""The layouts of the Hugging Face cache, diffusers and Ollama."""

import hashlib
import json
import shutil

import numpy as np
import pytest

from support.gguf_files import Tensor, write_gguf
from support.program import cat, refusal, tensor_names, warnings_of
from support.quantized import load
from support.safetensors_files import write_json, write_shards, write_weights
from support.tree import assert_same_bits, read_f32, read_summary

ONES, TWOS = np.ones(4, "f4"), np.full(4, 2, "f4")


def move_to_blobs(path, blobs, prefix=""):
    blobs.mkdir(exist_ok=True)
    return path.rename(blobs / (prefix + hashlib.sha256(path.read_bytes()).hexdigest()))


@pytest.fixture
def cache(tmp_path):
    """A cache with two snapshots. The current one sorts first."""
    root = tmp_path / "models--org--name"
    write_shards(root / "snapshots/aaa", [{"a": ONES}, {"b": TWOS}])
    write_json(root / "snapshots/aaa/config.json", {"model_type": "llama"})
    write_weights(root / "snapshots/bbb/model.safetensors", {"old": ONES})
    for path in list(root.glob("snapshots/*/*")):
        path.symlink_to(f"../../blobs/{move_to_blobs(path, root / 'blobs').name}")
    (root / "refs").mkdir()
    (root / "refs/main").write_text("aaa")
    return root


def test_a_cache_opens_from_any_of_its_paths(cache, mount):
    snapshot = cache / "snapshots/aaa"
    for path in (cache, snapshot, *snapshot.glob("model*")):
        root = mount(path)
        assert read_f32(root / "tensors/b").tolist() == TWOS.tolist()
        assert read_summary(root).items() >= {("tensors", "2"), ("architecture", "llama")}
        assert (root / "warnings.txt").read_text() == ""


def test_a_blob_opens_alone(cache):
    blob = (cache / "snapshots/aaa/model-00002-of-00002.safetensors").resolve()
    assert tensor_names(blob) == ["b"]


def test_the_choice_of_a_snapshot(cache):
    (cache / "refs/main").write_text("bbb\r\n")
    assert tensor_names(cache) == ["old"]
    (cache / "refs/main").write_text("../snapshots/aaa")
    assert refusal(cache).endswith("name one of aaa, bbb")
    (cache / "refs/main").unlink()
    shutil.rmtree(cache / "snapshots/bbb")
    assert tensor_names(cache) == ["a", "b"]


def test_a_snapshot_with_a_lost_blob(cache):
    shard = cache / "snapshots/aaa/model-00001-of-00002.safetensors"
    shard.resolve().unlink()
    assert f"missing: {shard.name}" in refusal(cache)


@pytest.fixture
def pipeline(tmp_path):
    components = {
        name: ["diffusers", "Class"] for name in ("unet", "vae", "text_encoder", "scheduler")
    }
    index = {"_class_name": "Pipeline", "safety_checker": [None, None], **components}
    write_json(tmp_path / "model_index.json", index)
    write_weights(tmp_path / "unet/diffusion_pytorch_model.safetensors", {"w": ONES})
    write_weights(tmp_path / "unet/diffusion_pytorch_model.fp16.safetensors", {"w": TWOS})
    write_json(tmp_path / "unet/config.json", {"_class_name": "UNet", "in_channels": 4})
    write_weights(tmp_path / "vae/diffusion_pytorch_model.fp16.safetensors", {"w": TWOS})
    write_shards(tmp_path / "text_encoder", [{"w": ONES}, {"x": TWOS}])
    write_json(tmp_path / "scheduler/scheduler_config.json", {})
    write_weights(tmp_path / "all-in-one.safetensors", {"twin": ONES})
    return tmp_path


@pytest.mark.parametrize("name", [".", "model_index.json"])
def test_a_pipeline_prefixes_names_with_subfolders(pipeline, mount, name):
    root = mount(pipeline / name)
    values = {folder.name: read_f32(folder)[0] for folder in root.glob("tensors/*")}
    assert values == {"unet.w": 1, "vae.w": 2, "text_encoder.w": 1, "text_encoder.x": 2}
    keys = json.loads((root / "metadata.json").read_text())
    assert (keys["unet.config.in_channels"], keys["vae.format"]) == (4, "pt")
    assert read_summary(root)["architecture"] == keys["config._class_name"] == "Pipeline"
    assert (root / "warnings.txt").read_text() == ""


def test_each_component_is_assembled_by_its_own_config(pipeline, mount):
    modules = {"unet": load("mlx-3"), "vae": load("gptq-4")}
    for name, module in modules.items():
        shutil.rmtree(pipeline / name)
        module.write(pipeline / name)
    root = mount(pipeline)
    for name, module in modules.items():
        assert_same_bits(read_f32(root / f"tensors/{name}.{module.name}"), module.values)
    assert (root / "warnings.txt").read_text() == ""


@pytest.mark.parametrize("order", [["text", "unet"], ["unet", "text"]])
def test_a_pipeline_has_the_format_of_its_largest_component(order, tmp_path):
    write_weights(tmp_path / "text/model.safetensors", {"w": ONES})
    (tmp_path / "unet").mkdir()
    tensors = [Tensor.of("w", np.ones(99, np.float32))]
    write_gguf(tmp_path / "unet/model.gguf", {"general.architecture": "flux"}, tensors)
    components = {name: ["diffusers", "Class"] for name in order}
    write_json(tmp_path / "model_index.json", {"_class_name": "Pipeline"} | components)
    summary = cat(tmp_path, "summary.txt").decode()
    assert "format: gguf\nversion: 3\n" in summary
    assert "architecture: Pipeline\n" in summary


def test_one_component_opens_without_a_prefix(pipeline):
    assert tensor_names(pipeline / "unet") == ["w"]


def test_missing_components_are_warnings(pipeline):
    shutil.rmtree(pipeline / "vae")
    for path in pipeline.glob("unet/*.safetensors"):
        path.unlink()
    warnings = warnings_of(pipeline)
    assert "unet: the weights are missing" in warnings
    assert "subfolder vae is missing" in warnings
    shutil.rmtree(pipeline / "text_encoder")
    assert "none of the subfolders" in refusal(pipeline)


def test_a_pipeline_may_not_leave_its_folder(pipeline):
    write_json(pipeline / "inner/model_index.json", {"../unet": ["diffusers", "Class"]})
    assert '"../unet" is outside' in refusal(pipeline / "inner")


def write_manifest(store, layers):
    """Moves each (kind, file) into the store. Returns the manifest and the blobs."""
    blobs = [move_to_blobs(path, store / "blobs", "sha256-") for _, path in layers]
    entries = [
        {"mediaType": f"application/vnd.ollama.image.{kind}", "digest": blob.name.replace("-", ":")}
        for (kind, _), blob in zip(layers, blobs, strict=True)
    ]
    path = store / "manifests/host/library/name/latest"
    return write_json(path, {"schemaVersion": 2, "layers": entries}), blobs


@pytest.fixture
def ollama(tmp_path):
    layers = [
        (kind, write_gguf(tmp_path / kind, {}, [Tensor.of(kind, ONES)]))
        for kind in ("projector", "model")
    ]
    return write_manifest(tmp_path, [*layers, ("params", write_json(tmp_path / "params", {}))])


def test_a_manifest_gives_its_model_layer(ollama, mount, monkeypatch):
    manifest, (projector, model, _) = ollama
    root = mount(manifest)
    assert (root / "tensors/model/raw").read_bytes() == ONES.tobytes()
    (warning,) = (root / "warnings.txt").read_text().splitlines()
    assert "projector layer" in warning
    assert warning.endswith(str(projector))
    monkeypatch.chdir(manifest.parent)
    assert tensor_names("./latest") == tensor_names(model) == ["model"]


def test_a_manifest_without_its_blob(ollama):
    manifest, (_, model, _) = ollama
    model.unlink()
    assert f"{model} is missing" in refusal(manifest)


def test_a_digest_is_never_a_path(ollama):
    manifest, (_, model, _) = ollama
    manifest.write_text(manifest.read_text().replace(model.name[7:], "/.." * 21 + "/"))
    assert "64 hex digits" in refusal(manifest)


def test_a_manifest_without_a_model_layer(tmp_path):
    manifest, _ = write_manifest(tmp_path, [("params", write_json(tmp_path / "params", {}))])
    assert "no model layer" in refusal(manifest)


def test_tensor_layers_make_one_model(tmp_path):
    plain = write_weights(tmp_path / "a", {"a": ONES})
    packed = write_weights(tmp_path / "b", {"b": np.ones((4, 4), "u4")}, {"quant_type": "int4"})
    manifest, _ = write_manifest(tmp_path, [("tensor", plain), ("tensor", packed)])
    assert tensor_names(manifest) == ["a", "b"]
    assert b"not the weights" in cat(manifest, "warnings.txt")


@pytest.mark.parametrize(
    ("place", "name"),
    [
        ("manifests/registry.ollama.ai/library/name/latest", "name"),
        ("manifests/registry.ollama.ai/user/Name/7b-Q4_0", "user/name:7B-q4_0"),
        ("manifests/hf.co/org/name/Q8_0", "hf.co/org/name:Q8_0"),
        ("manifests-v2/ollama.com/library/name/1.5b", "name:1.5b"),
    ],
)
def test_an_ollama_name(ollama, tmp_path, home, monkeypatch, place, name):
    (tmp_path / place).parent.mkdir(parents=True)
    ollama[0].rename(tmp_path / place)
    monkeypatch.setenv("OLLAMA_MODELS", str(tmp_path))
    assert tensor_names(f"ollama://{name}") == ["model"]
    assert "run `ollama pull`" in refusal("ollama://name:other")
    assert "run `ollama pull`" in refusal("ollama://../../blobs:x")
    assert "expected ollama://NAME" in refusal("ollama://")

    monkeypatch.delenv("OLLAMA_MODELS")
    (home / ".ollama").mkdir()
    (home / ".ollama/models").symlink_to(tmp_path)
    assert tensor_names(f"ollama://{name}") == ["model"]


def test_a_pipeline_with_only_a_modular_index(tmp_path):
    source = {"pretrained_model_name_or_path": "org/name", "type_hint": ["diffusers", "Model"]}
    index = {"unet": ["diffusers", "Model", source], "vae": [None, None, source]}
    index |= {"elsewhere": [None, None, source], "_class_name": "Modular"}
    path = write_json(tmp_path / "modular_model_index.json", index)
    for name in "unet", "vae":
        write_weights(tmp_path / name / "diffusion_pytorch_model.safetensors", {"w": ONES})
    assert tensor_names(tmp_path) == tensor_names(path) == ["unet.w", "vae.w"]
    assert b"the subfolder elsewhere is missing" in cat(tmp_path, "warnings.txt")
    write_weights(tmp_path / "model.safetensors", {"own": ONES})
    assert tensor_names(tmp_path) == ["own"]
