"""views/index.html, in headless Chromium."""

from urllib.parse import unquote

import numpy as np
import pytest
from selenium import webdriver

from support.gguf_files import Tensor, ramp, write_gguf
from support.program import cat, wait_until

pytestmark = pytest.mark.unsanitized  # Each build would start a browser for the same page.
HOSTILE = ["</script><img src=x onerror=window.hit=1>", "<!--<script>", "a?b#c%41 &amp;'\"", "é"]


@pytest.fixture(scope="module")
def browser(chromedriver):
    options = webdriver.ChromeOptions()
    for flag in "headless", "no-sandbox", "disable-gpu", "window-size=1200,800":
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    service = webdriver.ChromeService(chromedriver)
    with webdriver.Chrome(options, service) as driver:
        yield driver


@pytest.fixture
def visit(browser, mount):
    def visit(model, options=""):
        browser.get((mount(model, options) / "views/index.html").as_uri())
        return browser

    yield visit
    errors = browser.get_log("browser")
    browser.get("about:blank")
    assert not errors


def each(browser, selector, expression="node.textContent"):
    script = f"return [...document.querySelectorAll(arguments[0])].map(node => {expression})"
    return browser.execute_script(script, selector)


def pictures(browser):
    """The names of the tensors whose pictures have loaded."""
    sources = each(browser, "img", "node.naturalWidth && node.src")
    return {unquote(src.rpartition("/")[2]).removesuffix(".png") for src in sources if src}


def write_layers(path, layers, modules=("attn_q", "ffn_up")):
    data = ramp("", 2, 4).data
    names = ["output", *(f"blk.{i}.{module}" for i in range(layers) for module in modules)]
    keys = {"general.architecture": "llama", "llama.block_count": layers}
    return write_gguf(path, keys, [Tensor.of(f"{name}.weight", data) for name in names])


def test_tensors_lie_by_layer_and_their_pictures_load_in_sight(visit, tmp_path):
    page = visit(write_layers(tmp_path / "model.gguf", 40))
    summary = dict(zip(each(page, "dt"), each(page, "dd"), strict=True))
    assert (page.title, summary["architecture"], summary["tensors"]) == (
        "model.gguf",
        "llama",
        "81",
    )
    assert each(page, "h2") == ["Outside the layers", "blk.N"]
    assert each(page, ".row")[3] == "2attn_q.weightF32 2\xd74ffn_up.weightF32 2\xd74"
    wait_until(lambda: {"output.weight", "blk.0.ffn_up.weight"} <= pictures(page))
    assert len(each(page, "img")) < 12
    page.execute_script("scrollTo(0, 1e6)")
    wait_until(lambda: "blk.39.ffn_up.weight" in pictures(page))
    assert "blk.20.ffn_up.weight" not in pictures(page)


def test_the_filter_chooses_among_200_000_tensors_and_the_keys(visit, tmp_path):
    experts = [f"experts.{i}.{name}" for i in range(1000) for name in ("up", "down")]
    page = visit(write_layers(tmp_path / "model.gguf", 100, experts))
    assert each(page, "#count") == ["200,001 tensors"]
    assert len(each(page, "*", "0")) < 5000
    page.execute_script("scrollTo(0, 1e9)")
    wait_until(lambda: "blk.99.experts.999.up.weight" in pictures(page))
    page.find_element("id", "filter").send_keys("BLK.57. 321.d")
    wait_until(lambda: pictures(page) == {"blk.57.experts.321.down.weight"})
    assert each(page, "#count, #keys summary") == ["1 tensor", "0 keys"]


def test_the_text_of_a_model_stays_text(visit, tmp_path):
    tensors = [ramp(name, 2, 2) for name in HOSTILE] + [Tensor("<b>", (4,), 199, bytes(32))]
    model = write_gguf(tmp_path / "<i>.gguf", {"k": HOSTILE[0], "<u>": "\u202egnp"}, tensors)
    page = visit(model)
    names = {row.split("\t")[0] for row in cat(model, "tensors.tsv").decode().splitlines()[1:]}
    wait_until(lambda: pictures(page) == names - {"<b>"})
    assert each(page, "h1") == ["<i>.gguf"] and "<b>" in each(page, "#warnings p")[0]
    assert (
        HOSTILE[0] in each(page, "td")[-1]
        and "\u202e" not in each(page, "body", "node.innerText")[0]
    )
    assert not each(page, "i, u") and page.execute_script("return window.hit") is None


def test_a_difference_is_readable_in_light_and_dark(visit, tmp_path):
    base = write_gguf(tmp_path / "base.gguf", {}, [Tensor.of("w", np.eye(8, dtype="f4"))])
    page = visit(write_gguf(tmp_path / "tuned.gguf", {}, [ramp("w", 8, 8)]), f"minus={base}")
    wait_until(lambda: pictures(page) == {"w"})
    greens = []
    for scheme in "light", "dark":
        feature = {"name": "prefers-color-scheme", "value": scheme}
        page.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [feature]})
        styles = "[getComputedStyle(node).color, getComputedStyle(node).backgroundColor]"
        (colors,) = each(page, "#bar", styles)
        greens.append([int(color.split(",")[1]) for color in colors])
    assert greens[0][0] < 60 < 200 < greens[0][1] and greens[1][1] < 60 < 200 < greens[1][0]
