"""What llama.cpp computes from a GGUF. It runs in a child, since a bad file aborts it."""

import ctypes
import json
import subprocess
import sys
from ctypes import POINTER, c_bool, c_char, c_char_p, c_float, c_int32, c_void_p
from pathlib import Path


class ModelParameters(ctypes.Structure):
    _fields_ = (("all", c_char * 256),)


class ContextParameters(ctypes.Structure):
    _fields_ = (
        ("n_ctx", c_int32),
        ("before_threads", c_int32 * 4),
        ("n_threads", c_int32),
        ("n_threads_batch", c_int32),
        ("before_flash_attention", c_int32 * 4),
        ("flash_attention", c_int32),
        ("before_types", c_int32 * 12),
        ("type_k", c_int32),
        ("type_v", c_int32),
        ("rest", c_char * 128),
    )


class Batch(ctypes.Structure):
    _fields_ = (
        ("count", c_int32),
        ("tokens", POINTER(c_int32)),
        ("defaults", c_void_p * 4),
        ("wants_logits", c_char_p),
    )


def call(name, result, *arguments):
    function = getattr(ctypes.CDLL(sys.argv[1]), f"llama_{name}")
    function.restype = result
    return function(*arguments)


def load(path):
    call("backend_init", None)
    parameters = call("model_default_params", ModelParameters)
    model = c_void_p(call("model_load_from_file", c_void_p, bytes(Path(path)), parameters))
    assert model
    vocabulary = c_void_p(call("model_get_vocab", c_void_p, model))
    return model, vocabulary, call("vocab_n_tokens", c_int32, vocabulary)


def find_logits(path, ids):
    model, _, width = load(path)
    parameters = call("context_default_params", ContextParameters)
    parameters.n_ctx = parameters.flash_attention = parameters.type_k = parameters.type_v = 0
    parameters.n_threads = parameters.n_threads_batch = 1
    context = c_void_p(call("init_from_model", c_void_p, model, parameters))
    assert context
    batch = Batch(len(ids), (c_int32 * len(ids))(*ids), wants_logits=b"\1" * len(ids))
    assert call("decode", c_int32, context, batch) == 0
    values = call("get_logits", POINTER(c_float), context)
    return [values[row * width : (row + 1) * width] for row in range(len(ids))]


def find_ends(path):
    _, vocabulary, count = load(path)
    return [token for token in range(count) if call("vocab_is_eog", c_bool, vocabulary, token)]


class Llama:
    """Its methods give None if llama.cpp refuses the file."""

    def __init__(self, programs):
        self.library = programs.parent / "lib/libllama.so"

    def ask(self, *arguments):
        command = [sys.executable, "-S", __file__, self.library, json.dumps(arguments)]
        result = subprocess.run(command, capture_output=True, check=False)
        return json.loads(result.stdout) if result.returncode == 0 else None

    def logits(self, path, ids):
        return self.ask("find_logits", str(path), ids)

    def ends_of_turn(self, path):
        return self.ask("find_ends", str(path))


if __name__ == "__main__":
    name, *rest = json.loads(sys.argv[2])
    print(json.dumps({"find_logits": find_logits, "find_ends": find_ends}[name](*rest)))
