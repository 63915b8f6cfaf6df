"""Folders of ZeRO checkpoints, and of a Llama in parts.

Most use torch's older container, which has no checksum to stop a changed pickle.
"""

import tempfile
from pathlib import Path

from support import zero_files as zero
from support.gguf_files import ramp
from support.legacy_files import llama_bytes
from support.torch_files import floats, write_older, write_zip


def saved(content, write=write_older):
    with tempfile.NamedTemporaryFile() as file:
        return write(Path(file.name), zero.converted(content)).read_bytes()


def zero_seeds():
    groups = [{"a.weight": floats(3, 3), "b": floats()}, {"c": floats(2)}]
    others = {"frozen": {"f": floats(3).astype("f2")}, "buffers": {"n": floats(2).astype("i8")}}
    for stage, write in ((1, write_older), (2, write_older), (3, write_older), (3, write_zip)):
        objects = zero.saved_objects(groups, stage, 2, ties={"t": "c"}, alignment=2, **others)
        files = {"latest": b"global_step5", "trainer_state.json": {"log_history": [{"loss": 1}]}}
        files |= {f"global_step5/{name}": saved(content, write) for name, content in objects}
        yield f"stage{stage}-{write.__name__}", files

    shapes = {"tok_embeddings.weight": (3, 2), "norm.weight": (4,)}
    shapes |= {"layers.0.attention.wo.weight": (4, 2), "layers.0.attention.wk.weight": (2, 4)}
    part = saved({name: floats(*shape) for name, shape in shapes.items()})
    files = {"params.json": {"n_heads": 2, "n_kv_heads": 1, "head_dim": 2}}
    yield "meta", files | {"consolidated.00.pth": part, "consolidated.01.pth": part}
    part = llama_bytes("ggmf1", [ramp(name, *shape) for name, shape in shapes.items()], n_embd=4)
    yield "ggml", {"m.bin": part, "m.bin.1": part}
