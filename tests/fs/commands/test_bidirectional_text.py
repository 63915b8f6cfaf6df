"""Bidirectional controls are escaped in what people look at, and kept in what scripts read."""

import pytest

from support.gguf_files import Tensor, ramp, write_gguf
from support.program import cat, refusal, run

CONTROLS = "".join(map(chr, [*range(0x202A, 0x202F), *range(0x2066, 0x206A)]))


@pytest.fixture
def model(tmp_path):
    keys = {"general.architecture": CONTROLS, f"k{CONTROLS}": [CONTROLS]}
    tensors = [ramp(f"w{CONTROLS}", 8), Tensor(f"odd{CONTROLS}", [32], 999, bytes(32))]
    return write_gguf(tmp_path / f"m{CONTROLS}.gguf", keys, tensors)


def assert_escaped(output):
    assert not set(CONTROLS) & set(output.decode())
    assert rb"\xe2\x80\xaa" in output


def test_info_warnings_and_refusals(model):
    result = run("info", model)
    assert_escaped(result.stdout)
    assert_escaped(result.stderr)
    assert_escaped(cat(model, "warnings.txt"))
    assert_escaped(refusal(model.with_name(CONTROLS)).encode())


def test_the_report_of_diff(model, tmp_path):
    other = write_gguf(tmp_path / "other.gguf", {}, [ramp(f"w{CONTROLS}", 9)])
    assert_escaped(run("diff", model, other, status=1).stdout)
    assert f"w{CONTROLS}\t".encode() in run("diff", "--tsv", model, other, status=1).stdout


def test_scripts_get_them_as_they_are(model):
    assert cat(model, f"metadata/k{CONTROLS}.txt").decode() == f"{CONTROLS}\n"
    assert f"w{CONTROLS}\n" in run("ls", model, "tensors").stdout.decode()
