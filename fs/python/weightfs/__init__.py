"""Any model's tensors as float32 numpy arrays, whatever its format, place and size.

with weightfs.open("model.gguf", names="hf") as model:
    rows = model.tensors["model.embed_tokens.weight"][10:20]
"""

from ._diff import diff
from ._library import Error
from ._library import version as _version
from ._model import Model, Tensor, open

__all__ = ["Error", "Model", "Tensor", "diff", "open"]
__version__: str = _version().decode()
