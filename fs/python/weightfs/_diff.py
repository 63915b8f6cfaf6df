"""Comparing models."""

import json
import math
import os
from typing import Any

from . import _library as library
from ._options import StrPath, options_of


def diff(a: StrPath, *b: StrPath, tolerance: float | None = None, **options: Any) -> dict[str, Any]:
    """Compares `a` with each `b`, and returns the object of `weightfs diff --json`.

    The options change each `b`. With none given, they change `a` to make it: quantize="Q4_K_M".
    """
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise ValueError("the tolerance must be a number of 0 or more")
    library.listen_for_signals()
    operands = library.string(a), library.strings(tuple(map(os.fsdecode, b)))
    settings = library.strings(options_of(options)), -1 if tolerance is None else tolerance
    result: dict[str, Any] = json.loads(library.take_text(library.diff(*operands, *settings)))
    return result
