"""The models that are measured. Each is made once, from a fixed seed, and kept with the tools."""

import functools
import subprocess

import gguf
import numpy as np

from support.gguf_files import Tensor, ramp, write_gguf
from support.libggml import LLAMA_BIN, TOOLS

FOLDER = TOOLS / "bench"
TOKENS, MERGES = 128_256, 280_000
WIDTH, HIDDEN, HEADS, KV_HEADS, LAYERS = 1024, 4096, 16, 4, 16
Type = gguf.GGMLQuantizationType


def kept(write):
    """Turns write(path, ...) into a function of the other arguments that returns the file."""

    @functools.wraps(write)
    def path_of(*arguments):
        path = FOLDER / ("-".join([write.__name__, *map(str, arguments)]) + ".gguf")
        if not path.exists():
            FOLDER.mkdir(parents=True, exist_ok=True)
            partial = path.with_suffix(".partial")
            write(partial, *arguments)
            partial.rename(path)
        return path

    return path_of


@functools.cache
def reference_tensors(path):
    """These are cached, because gguf-py takes many seconds over a large vocabulary."""
    return gguf.GGUFReader(path).tensors


def llama_writer(path):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(LAYERS)
    writer.add_context_length(2048)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KV_HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list([f"Ġt{i:x}" for i in range(TOKENS)])
    writer.add_token_types([1] * TOKENS)
    writer.add_token_merges([f"Ġt{i >> 4:x} {i & 15:x}" for i in range(MERGES)])
    return writer


def llama_shapes():
    narrow = WIDTH // HEADS * KV_HEADS
    layer = {
        "attn_norm": (WIDTH,),
        "attn_q": (WIDTH, WIDTH),
        "attn_k": (narrow, WIDTH),
        "attn_v": (narrow, WIDTH),
        "attn_output": (WIDTH, WIDTH),
        "ffn_norm": (WIDTH,),
        "ffn_gate": (HIDDEN, WIDTH),
        "ffn_up": (HIDDEN, WIDTH),
        "ffn_down": (WIDTH, HIDDEN),
    }
    shapes = {"token_embd": (TOKENS, WIDTH), "output_norm": (WIDTH,), "output": (TOKENS, WIDTH)}
    shapes |= {f"blk.{i}.{name}": shape for i in range(LAYERS) for name, shape in layer.items()}
    return {f"{name}.weight": shape for name, shape in shapes.items()}


def hf_layer_shapes():
    """One layer, by Hugging Face's names for its modules."""
    width, hidden = WIDTH, HIDDEN
    narrow = width // HEADS * KV_HEADS
    shapes = {f"self_attn.{name}_proj": (width, width) for name in "qo"}
    shapes |= {f"self_attn.{name}_proj": (narrow, width) for name in "kv"}
    shapes |= {f"mlp.{name}_proj": (hidden, width) for name in ("gate", "up")}
    shapes |= {"mlp.down_proj": (width, hidden)}
    shapes |= {f"{name}_layernorm": width for name in ("input", "post_attention")}
    return shapes


def finish(writer, arrays):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for array in arrays:
        writer.write_tensor_data(array)
    writer.close()


@kept
def f16(path):
    """A LLaMA of 506M normally distributed parameters."""
    random = np.random.default_rng(1)
    writer = llama_writer(path)
    dtypes = {1: np.dtype("f4"), 2: np.dtype("f2")}
    shapes = llama_shapes()
    for name, shape in shapes.items():
        dtype = dtypes[len(shape)]
        writer.add_tensor_info(name, shape, dtype, int(np.prod(shape)) * dtype.itemsize)
    weights = (random.standard_normal(shape, np.float32) * 0.02 for shape in shapes.values())
    finish(writer, (weight.astype(dtypes[weight.ndim]) for weight in weights))


@kept
def q4_k_m(path):
    command = [LLAMA_BIN / "llama-quantize", f16(), path, "Q4_K_M"]
    subprocess.run(command, check=True, capture_output=True)


@kept
def tenfold(path):
    """The Q4_K_M model with each tensor ten times as long."""
    tensors = reference_tensors(q4_k_m())
    writer = llama_writer(path)
    for tensor in tensors:
        data = tensor.data
        shape = (10 * len(data), *data.shape[1:])
        writer.add_tensor_info(tensor.name, shape, data.dtype, 10 * data.nbytes, tensor.tensor_type)
    finish(writer, (np.concatenate([tensor.data] * 10) for tensor in tensors))


def tame_blocks(random, size):
    """Any two of these bytes make a moderate f16, so no scale is NaN or subnormal."""
    return random.integers(0x20, 0x3C, size, np.uint8).tobytes()


@kept
def every_type(path):
    """For each ggml type, a tensor of that name with a 64 MiB view."""
    random = np.random.default_rng(2)
    shape = (4096, 4096)
    sizes = {(kind.name, kind.value): size for kind, size in gguf.GGML_QUANT_SIZES.items()}
    sizes |= {("Q8_1", 9): (32, 36), ("Q2_0", 42): (64, 18)}  # gguf-py: outdated, and absent
    tensors = [
        Tensor(name, shape, number, tame_blocks(random, shape[0] * shape[1] // elements * size))
        for (name, number), (elements, size) in sizes.items()
    ]
    write_gguf(path, {}, tensors)


@kept
def rows(path):
    """Q4_K rows of 16 KiB as f32: `large` has 1 GiB of them, and `small` 1 MiB."""
    random = np.random.default_rng(3)
    row_bytes = 4096 // 256 * 144
    tensors = [
        Tensor(name, (count, 4096), Type.Q4_K, tame_blocks(random, count * row_bytes))
        for name, count in {"large": 65536, "small": 64}.items()
    ]
    write_gguf(path, {}, tensors)


@kept
def many_tensors(path, count):
    names = (f"blk.{i // 1000}.experts.{i % 1000}.weight" for i in range(count))
    data = ramp("", 8).data
    write_gguf(path, {}, [Tensor.of(name, data) for name in names])
