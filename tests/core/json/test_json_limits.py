"""JSON that passes a limit is refused by that limit's name, however little memory there is."""

import struct

import pytest

from support.refusals import refusal_in_little_memory

MANY = b'"' + b"x" * 19 + b'",'


@pytest.mark.parametrize(
    ("value", "limit"),
    [
        (lambda: b"[" + MANY * 4_100_000 + b"0]", "limit of 4000000"),
        (lambda: b"[" + MANY * 3_900_000 + b"[" * 70 + b"]" * 71, "nesting limit of 64"),
    ],
    ids=["items", "nesting"],
)
@pytest.mark.unsanitized
def test_a_safetensors_header(tmp_path, value, limit):
    header = b'{"__metadata__": {"k": ' + value() + b"}}"
    model = tmp_path / "model.safetensors"
    model.write_bytes(struct.pack("<Q", len(header)) + header)
    assert limit in refusal_in_little_memory(model)
    model.unlink()
