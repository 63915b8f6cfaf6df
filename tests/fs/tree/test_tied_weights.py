"""Tied weights count once in summary.txt."""

from support.program import cat
from support.torch_files import floats, tensor_of, write_zip


def test_only_the_same_data_is_tied(tmp_path):
    square = floats(4, 4)
    tied = {"embed": square, "head": square}
    others = {"row": square[0], "column": square[:, 0], "transposed": square.T}
    tensors = {name: tensor_of(view, square) for name, view in (tied | others).items()}
    model = write_zip(tmp_path / "model.pt", tensors | {"copy": tensor_of(square)})
    assert b"tensors: 6\nparameters: 56\nbits_per_weight: 32.00\n" in cat(model, "summary.txt")
