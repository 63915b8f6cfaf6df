"""No view passes for the whole model if the tensors are only a part of it."""

import pytest

from support.gguf_files import ramp, write_gguf
from support.legacy_files import llama_bytes
from support.program import ROOT, run, tensor_names
from support.safetensors_files import write_json, write_shards, write_weights
from support.torch_files import Call, floats, tensor_of, write_zip


def whole_views(model, *arguments):
    return [n for n in run("ls", *arguments, model, "views").stdout.split() if b"model." in n]


def sparse_tensor(folder):
    sparse = Call("torch._utils._rebuild_sparse_tensor")
    return write_zip(folder / "m.pt", {"w": tensor_of(floats(2)), "s": sparse})


def one_rank(_):
    return ROOT / "tests/fixtures/pytorch/objects/dtensor.pt"


def cut_record(folder):
    (folder / "m.bin").write_bytes(llama_bytes("ggmf1", [ramp("norm.weight", 256)]) + b"\1\0")
    return folder / "m.bin"


def shard_lacks_a_tensor(folder):
    write_shards(folder, [{"a": floats(2)}, {"b": floats(2), "c": floats(2)}])
    return write_weights(next(folder.glob("*00002-of*")), {"b": floats(2)})


@pytest.mark.parametrize("write", [sparse_tensor, one_rank, cut_record, shard_lacks_a_tensor])
def test_the_views_are_absent_unless_one_file_is_asked_for(tmp_path, write):
    model = write(tmp_path)
    assert tensor_names(model)
    assert whole_views(model) == []
    assert b"views/model.* are absent: " in run("info", model).stdout
    assert whole_views(model, "-o", "single")


def test_a_pipeline_without_the_weights_of_a_component(tmp_path):
    write_json(tmp_path / "model_index.json", {"unet": ["a", "B"], "vae": ["a", "B"]})
    write_weights(tmp_path / "unet/model.safetensors", {"w": floats(2)})
    write_json(tmp_path / "vae/config.json", {})
    assert whole_views(tmp_path) == []
    assert whole_views(tmp_path / "unet")


def test_a_model_of_ollama_without_its_adapter(tmp_path):
    (tmp_path / "blobs").mkdir()
    blob = write_gguf(tmp_path / f"blobs/sha256-{'0' * 64}", {}, [ramp("w", 2)])
    layers = [
        {"mediaType": f"application/vnd.ollama.image.{kind}", "digest": f"sha256:{digit * 64}"}
        for kind, digit in (("model", "0"), ("adapter", "1"))
    ]
    manifest = write_json(tmp_path / "manifests/host/library/m/latest", {"layers": layers})
    assert whole_views(manifest) == []
    assert b"give that layer's blob as --lora" in run("info", manifest).stdout
    assert whole_views(blob)


def test_a_shard_behind_a_signed_url(web, tmp_path):
    write_shards(tmp_path, [{"a": floats(2)}, {"b": floats(2)}])
    assert whole_views(f"{web.url}/model-00001-of-00002.safetensors?signature=1") == []
