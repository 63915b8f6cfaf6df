"""Large factors, stacks of DoRAs and PEFT's patterns, whose cost could outgrow the job."""

import os
import re

import numpy as np
import pytest

from support.adapters import assert_merged, product, random_factors, values_of, write_peft
from support.program import cat, refusal
from support.safetensors_files import write_weights


def test_large_factors_give_the_same_bits_through_bands(mount, tmp_path):
    """A has 2.4 MB, in three panels. With 8M, a band is 26 rows and a part of one."""
    shape, rank = (70, 5003), 120
    random = np.random.default_rng(1)
    weight, factors = random.standard_normal(shape, np.float32), random_factors({"a": shape}, rank)
    base = write_weights(tmp_path / "base", {"a.weight": weight})
    adapter = write_peft(tmp_path / "adapter", factors, lora_alpha=rank)
    whole = cat(base, "tensors/a.weight/f32", "--lora", adapter, "-o", "cache=0")
    merged = np.frombuffer(whole, "<f4").reshape(shape)
    assert_merged({"a": merged}, {}, {"a": weight + product(factors, "a")})
    for options in ("cache=8M,threads=2", "threads=16"):
        path = mount(base, f"lora={adapter},{options}") / "tensors/a.weight/f32"
        with path.open("rb", buffering=0) as file:
            for offset, size in random.integers(1, [len(whole), 100_000], (30, 2)):
                assert os.pread(file.fileno(), size, offset) == whole[offset : offset + size]
        assert path.read_bytes() == whole


@pytest.mark.parametrize("cache", ["0", "64M"])
@pytest.mark.parametrize("by_column", [False, True])
def test_a_stack_of_doras(mount, cache, by_column, tmp_path):
    """The rows are longer than a read, so each DoRA needs more of its base than is asked of it."""
    shape = (3, 40_000)
    expected = np.random.default_rng(1).standard_normal(shape, np.float32)
    stored = expected.T.copy() if by_column else expected
    base = write_weights(tmp_path / "base.safetensors", {"a.weight": stored})
    options = [f"cache={cache}"]
    for seed in range(16):
        factors = random_factors({"a": shape}, 2, seed)
        lengths = np.float32([100, 200, 300]) + seed
        tensors = factors | {"a.lora_magnitude_vector": lengths}
        settings = {"lora_alpha": 2, "use_dora": True, "fan_in_fan_out": by_column}
        options.append(f"lora={write_peft(tmp_path / str(seed), tensors, **settings)}")
        expected = expected + product(factors, "a")
        expected *= (lengths / np.linalg.norm(expected, axis=1))[:, None]

    path = mount(base, ",".join(options)) / "tensors/a.weight/f32"
    with path.open("rb", buffering=0) as file:
        actual = np.frombuffer(b"".join(iter(lambda: file.read(30_000), b"")), np.float32)
    expected = expected.T if by_column else expected
    np.testing.assert_allclose(actual, expected.ravel(), atol=1e-4)


def adapt(tmp_path, modules, patterns):
    base = {f"{module}.weight": np.zeros((1, 1), np.float32) for module in modules}
    factors = {
        f"{m}.lora_{side}.weight": np.ones((1, 1), np.float32) for m in modules for side in "AB"
    }
    adapter = write_peft(tmp_path / "adapter", factors, lora_alpha=1, alpha_pattern=patterns)
    return write_weights(tmp_path / "base.safetensors", base), "--lora", adapter


@pytest.mark.parametrize(
    "pattern", [r"(?!b)\w", r"(\d+\.)+a", r"(a)\.\1", "a{1,99}", "^a.a", r"^(?:x|b)$", "1.a", "a|b"]
)
def test_patterns_match_as_in_python(pattern, tmp_path):
    modules = ["a", "b", "a.a", "layers.1.a", "layers.11.a", "1xa", "aa.b.c"]
    merged = values_of(*adapt(tmp_path, modules, {pattern: 5}))
    matched = {module for module in modules if merged[f"{module}.weight"] == 5}
    assert matched == {module for module in modules if re.match(rf"(.*\.)?({pattern})$", module)}


@pytest.mark.parametrize("escape", [str, re.escape])
def test_a_pattern_for_each_of_many_modules(escape, tmp_path):
    modules = [f"model.layers.{i}.self_attn.q_proj" for i in range(10_000)]
    merged = values_of(*adapt(tmp_path, modules, {escape(m): i for i, m in enumerate(modules)}))
    assert [merged[f"{module}.weight"].item() for module in modules] == list(range(10_000))


@pytest.mark.unsanitized
def test_a_pattern_that_backtracks_without_end(tmp_path):
    assert "takes too long" in refusal(*adapt(tmp_path, ["a" * 300 + "b"], {r"(a+a?)+\d": 2}))
