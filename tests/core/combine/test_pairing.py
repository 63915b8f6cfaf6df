"""How `weightfs diff` pairs tensors whose stored names differ."""

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from support.figures import assert_distance, diff_rows, statuses
from support.program import run
from support.safetensors_files import write_json
from support.torch_files import tensor_of, write_zip


@pytest.fixture
def write(tmp_path):
    def write(file, *names):
        """A tensor's value is the code of its name's last letter."""
        save_file({name: np.float32([ord(name[-1])]) for name in names}, tmp_path / file)
        return tmp_path / file

    return write


def partners(rows):
    return [(name, row["stored_a"], row["stored_b"]) for name, row in rows.items()]


@pytest.mark.parametrize(
    ("a", "b"),
    [("module.", ""), ("", "state_dict.module."), ("any.", ""), ("module.", "state_dict.")],
)
def test_a_leading_prefix(write, a, b):
    models = write("a", f"{a}0.x", f"{a}1.y"), write("b", f"{b}0.x", f"{b}1.y")
    expected = [(a + name, a + name, b + name) for name in ("0.x", "1.y")]
    assert partners(diff_rows(*models, status=0)) == expected
    first_line = run("diff", *models).stdout.decode().splitlines()[0]
    assert [f'"{prefix}"' in first_line for prefix in (a, b)] == [bool(a), bool(b)]
    assert len(diff_rows(*models, "--names", "stored")) == 4


def test_the_prefix_that_pairs_most_wins_and_then_a_usual_one(write):
    b = write("b", "x", "y")
    rows = diff_rows(write("a", "model.x", "z.x", "z.y"), b)
    assert partners(rows) == [("model.x", "model.x", "-"), ("z.x", "z.x", "x"), ("z.y", "z.y", "y")]
    rows = diff_rows(write("a", "ema.x", "ema.y", "model.x", "model.y"), b)
    assert [name for name, row in rows.items() if row["status"] == "same"] == ["model.x", "model.y"]


def test_one_shared_name_stops_nothing(write):
    a = write("a", "model.x", "lm_head.z", "vision_tower.v")
    b = write("b", "model.language_model.x", "lm_head.z", "model.vision_tower.v")
    assert len(diff_rows(a, b, status=0)) == 3


@pytest.mark.parametrize("other", ["current_model_state.", "ema.", "model."])
def test_state_dict_is_preferred_and_the_report_says_so(write, other):
    a, b = write("a", "0.x"), write("b", f"{other}model.0.x", "state_dict.model.0.x")
    assert diff_rows(a, b)["0.x"]["stored_b"] == "state_dict.model.0.x"
    report = run("diff", a, b, status=1).stdout.decode()
    assert f'As many would pair without the prefix "{other}model." of B' in report


def test_gamma_and_beta(tmp_path):
    values = np.float32([1, 2]), np.float32([3, 4])
    save_file({"bert.n.gamma": values[0], "bert.n.beta": values[1]}, tmp_path / "a")
    save_file({"n.weight": values[0], "n.bias": values[1] * 2}, tmp_path / "b")
    rows = diff_rows(tmp_path / "a", tmp_path / "b")
    assert statuses(rows) == {"bert.n.beta": "changed", "bert.n.gamma": "same"}


@pytest.mark.parametrize(
    ("whole", "parts"),
    [
        ("qkv_proj.weight", ["q_proj.weight", "k_proj.weight", "v_proj.weight"]),
        ("in_proj_bias", ["self.query.bias", "self.key.bias", "self.value.bias"]),
        ("gate_up_proj.weight", ["gate_proj.weight", "up_proj.weight"]),
    ],
)
def test_a_fused_weight_pairs_part_by_part(tmp_path, whole, parts):
    arrays = {f"h.0.{name}": np.full((3 - i, 2), i, "f4") for i, name in enumerate(parts)}
    save_file(arrays, tmp_path / "parts")
    save_file({f"h.0.{whole}": np.concatenate(list(arrays.values()))}, tmp_path / "fused")
    rows = diff_rows(tmp_path / "fused", tmp_path / "parts", status=0)
    assert sorted(partners(rows)) == [(name, f"h.0.{whole}", name) for name in sorted(arrays)]
    save_file({f"h.0.{whole}": np.concatenate(list(arrays.values())[::-1])}, tmp_path / "fused")
    assert "changed" in statuses(diff_rows(tmp_path / "parts", tmp_path / "fused")).values()


@pytest.mark.parametrize("shape", [(4, 3, 3, 3), (4, 2, 5, 3), (6, 1, 4)])
def test_mlx_has_the_channels_of_a_convolution_last(tmp_path, shape):
    weight = np.arange(np.prod(shape), dtype="f4").reshape(shape)
    save_file({"conv.weight": weight}, tmp_path / "torch")
    save_file(
        {"conv.weight": np.moveaxis(weight, 1, -1).copy()}, tmp_path / "mlx", {"format": "mlx"}
    )
    diff_rows(tmp_path / "torch", tmp_path / "mlx", status=0)


def test_a_tied_head_that_only_one_file_stores(tmp_path):
    table = np.arange(6, dtype="f4").reshape(3, 2)
    save_file({"model.embed_tokens.weight": table}, tmp_path / "model.safetensors")
    for is_tied, head, status in (
        (True, table, "same"),
        (True, -table, "changed"),
        (False, table, "only_a"),
    ):
        write_json(tmp_path / "config.json", {"tie_word_embeddings": is_tied})
        both = {"model.embed_tokens.weight": tensor_of(table), "lm_head.weight": tensor_of(head)}
        (tmp_path / "a").mkdir(exist_ok=True)
        a = write_zip(tmp_path / "a/a.pt", both)
        assert (
            statuses(diff_rows(a, tmp_path, status=int(status != "same")))["lm_head.weight"]
            == status
        )


def test_every_sample_equals_its_original(samples):
    pairs = sorted(path.parent for path in samples.glob("pairs/*/model.gguf"))
    assert pairs
    for pair in pairs:
        lost = pair.name == "bert"  # the converter drops its pooler
        rows = diff_rows(pair / "model.gguf", pair / "hf", "--tolerance", 1e-6, status=int(lost))
        paired = {name: row for name, row in rows.items() if not name.startswith("pooler.")}
        assert {row["status"] for row in paired.values()} == {"same"}
        assert all(name == row["stored_b"] != row["stored_a"] for name, row in paired.items())


def test_hugging_face_names_and_a_prefix_at_once(samples, tmp_path):
    model = samples / "pairs/llama/model.gguf"
    original = load_file(samples / "pairs/llama/hf/model.safetensors")
    tuned = {name: array + np.float32(0.01) for name, array in original.items()}
    save_file({f"module.{name}": array for name, array in tuned.items()}, tmp_path / "b")
    rows = diff_rows(model, tmp_path / "b")
    assert rows == diff_rows(model, tmp_path / "b", "--names", "hf")
    for name, array in original.items():
        assert_distance(rows[name], array, tuned[name])
    assert rows["model.layers.1.self_attn.q_proj.weight"]["stored_a"] == "blk.1.attn_q.weight"
    report = run("diff", model, tmp_path / "b", status=1).stdout
    assert b'by their Hugging Face names, without the prefix "module." of B' in report


def test_the_flag_decides(samples):
    model, original = samples / "pairs/llama/model.gguf", samples / "pairs/llama/hf"
    assert "output.weight" in diff_rows(model, model, status=0)
    assert "lm_head.weight" in diff_rows(model, model, "--names", "hf", status=0)
    assert b"No tensor names" in run("diff", "--names", "stored", model, original, status=1).stdout


def test_the_text_model_within_a_multimodal_one(write):
    a = write("a", "model.language_model.x", "model.language_model.y", "model.visual.z")
    rows = diff_rows(a, write("b", "model.x", "model.y"))
    assert [row["stored_b"] for row in rows.values()] == ["model.x", "model.y", "-"]


@pytest.mark.parametrize("adapter", ["lora", "lora/adapter_model.safetensors", "lora.gguf"])
@pytest.mark.parametrize("base", [["hf"], ["model.gguf", "--names", "hf"]])
def test_an_adapter_as_b_is_merged_into_a(samples, base, adapter):
    folder = samples / "pairs/llama"
    before, after = (load_file(folder / f"{n}.safetensors") for n in ("hf/model", "merged/lora"))
    rows = diff_rows(folder / base[0], folder / adapter, *base[1:])
    after = before | after  # the sample holds only what the adapter changes
    assert set(rows) == set(before)
    for name, row in rows.items():
        expected = np.linalg.norm(after[name] - before[name]) / np.linalg.norm(before[name])
        assert float(row["rel_l2"]) == pytest.approx(expected, rel=1e-4)


def test_two_adapters_are_compared_as_they_are(samples):
    lora, rslora = samples / "pairs/llama/lora", samples / "pairs/llama/rslora"
    assert all("lora_" in name for name in diff_rows(lora, lora, status=0))
    assert b"+ adapter_config.use_rslora" in run("diff", lora, rslora, status=1).stdout


@pytest.mark.parametrize("b", ["hf", "model.gguf"])
def test_the_adapter_of_the_flag_goes_into_b(samples, b):
    folder = samples / "pairs/llama"
    flags = "--lora", folder / "lora", "--tolerance", 1e-5
    rows = diff_rows(folder / "merged/lora.safetensors", folder / b, *flags)
    assert {row["status"] for row in rows.values()} == {"same", "only_b"}
    diff_rows(folder / b, folder / b, *flags)
    assert b"B is an adapter" in run("diff", *flags, folder / b, folder / "dora", status=2).stderr
