"""Heat maps, read by pypng, which checks every CRC and length."""

import numpy as np
import png
import pytest

from support.gguf_files import Tensor, ramp, write_gguf
from support.program import cat

ORANGE, MAGENTA, RED = (255, 128, 0), (255, 0, 255), (255, 0, 0)
BACKGROUND, INK, LEGEND_HEIGHT = (56, 56, 60), (232, 232, 232), 80


def decode_all(content):
    width, height, rows, _ = png.Reader(bytes=content).asRGB8()
    return np.array(list(rows), int).reshape(height, width, 3)


def decode(content):
    """The plot, without the legend below it and the background beside it."""
    plot = decode_all(content)[:-LEGEND_HEIGHT]
    return plot[:, ~where(plot, BACKGROUND).all(axis=0)]


def where(picture, color):
    return (picture == color).all(axis=2)


@pytest.fixture(scope="module")
def picture(tmp_path_factory):
    """The heat map of a matrix with 4 x 3 values in each pixel."""
    weights = np.random.default_rng(3).standard_normal((2048, 1536), np.float32)
    weights[401] *= 5
    weights[:, 301] *= -5
    weights[1202] = 0
    weights[1601] /= 1000
    weights[:, 901] = 0
    weights[803, 602] = 100
    weights[41, 62], weights[2047, 1535] = np.nan, -np.inf
    path = write_gguf(tmp_path_factory.mktemp("heat") / "m.gguf", {}, [Tensor.of("w", weights)])
    return decode(cat(path, "views/heatmap/w.png"))


def test_outliers_are_brightest(picture):
    assert picture.shape == (512, 512, 3)
    light = picture.sum(axis=2) * ~where(picture, ORANGE)
    for means in light.mean(axis=1), light.mean(axis=0):
        assert list(np.flatnonzero(means > 1.4 * np.median(means))) == [100]
    assert (light[200, 197:204] == 3 * 255).all()
    assert (light[197:204, 200] == 3 * 255).all()


def test_one_dead_line_among_live_ones_shows(picture):
    dashed = where(picture, ORANGE)
    assert list(np.flatnonzero(dashed.mean(axis=1) > 0.5)) == [300, 400]
    assert list(np.flatnonzero(dashed.mean(axis=0) > 0.5)) == [300]


def test_nan_and_infinity_are_marked(picture):
    marked = np.argwhere(where(picture, MAGENTA))
    assert len(marked) > 9
    assert tuple(marked.mean(axis=0)) == (10, 20)
    assert where(picture, RED)[511, 511]
    assert not where(picture, RED)[:500].any()


def test_every_shape_gives_a_picture_of_the_stated_size(mount, tmp_path):
    sizes = {
        (): (64, 64),
        (0, 5): (64, 64),
        (513,): (64, 257),
        (200_000,): (64, 512),
        (70_000, 1): (511, 64),
        (100, 30): (100, 90),
        (80, 8, 3, 3): (80, 72),
        (4, 128, 512): (512, 512),
    } | {(64, 64 + extra): (64, 64 + extra) for extra in range(30)}  # more than are kept
    tensors = [ramp(f"t{index}", *shape) for index, shape in enumerate(sizes)]
    root = mount(write_gguf(tmp_path / "m.gguf", {}, tensors), "cache=0")
    for index, size in enumerate(sizes.values()):
        path = root / f"views/heatmap/t{index}.png"
        assert decode(path.read_bytes()).shape[:2] == size
        assert len(path.read_bytes()) == path.stat().st_size


def test_zeros_are_black(tmp_path):
    tensors = [Tensor.of("all", np.zeros((9, 9), "f4")), Tensor.of("one", np.float32([0, 1]))]
    model = write_gguf(tmp_path / "m.gguf", {}, tensors)
    assert not decode(cat(model, "views/heatmap/all.png")).any()
    assert list(decode(cat(model, "views/heatmap/one.png")).any(axis=(0, 2))) == [0] * 32 + [1] * 32


def test_the_legend_tells_scale_and_shape_apart(tmp_path):
    values = np.random.default_rng(4).standard_normal((64, 128), np.float32)
    variants = {"w": values, "tiny": values / 1024, "stack": values.reshape(2, 32, 128)}
    model = write_gguf(tmp_path / "m.gguf", {}, [Tensor.of(*pair) for pair in variants.items()])
    pictures = [decode_all(cat(model, f"views/heatmap/{name}.png")) for name in variants]
    assert all((picture[:64] == pictures[0][:64]).all() for picture in pictures)

    shapes, ticks = (
        [where(picture[64 + top : 64 + top + 18], INK).tobytes() for picture in pictures]
        for top in (4, 40)
    )
    assert shapes[0] == shapes[1] != shapes[2]
    assert ticks[0] == ticks[2] != ticks[1]
