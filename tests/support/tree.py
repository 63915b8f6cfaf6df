"""Reading a mounted tree the way that the manual tells users to."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path

import numpy as np
import pytest
from numpy.typing import ArrayLike, NDArray


def read_shape(folder: Path) -> list[int]:
    return [int(extent) for extent in (folder / "shape").read_text().split()]


def read_f32(folder: Path) -> NDArray[np.float32]:
    """The values of the tensor in `folder`, with their shape."""
    return np.fromfile(folder / "f32", "<f4").reshape(read_shape(folder))


def read_table(path: Path) -> list[dict[str, str]]:
    header, *rows = (line.split("\t") for line in path.read_text().split("\n")[:-1])
    return [dict(zip(header, row, strict=True)) for row in rows]


def read_summary(root: Path) -> dict[str, str]:
    lines = (root / "summary.txt").read_text().split("\n")[:-1]
    return dict(line.split(": ", 1) for line in lines)


def raises_eio() -> pytest.RaisesExc[OSError]:
    return pytest.raises(OSError, check=lambda error: error.errno == errno.EIO)


@contextmanager
def closing_with_eio(path: Path) -> Iterator[FileIO]:
    """Opens a file of which a read is going to fail, so that closing it must fail too."""
    with path.open("rb", buffering=0) as file:
        yield file
        with raises_eio():
            file.close()


def assert_same_bits(actual: ArrayLike, expected: ArrayLike) -> None:
    """Equal as float32 in shape and bits, signed zeros included; all NaNs count as equal."""
    ours, theirs = np.asarray(actual, np.float32), np.asarray(expected, np.float32)
    assert ours.shape == theirs.shape, f"shape {ours.shape}, expected {theirs.shape}"
    wrong = (ours.view(np.uint32) != theirs.view(np.uint32)) & ~(np.isnan(ours) & np.isnan(theirs))
    assert not wrong.any(), f"{wrong.sum()} differ: {ours[wrong][:4]} against {theirs[wrong][:4]}"
