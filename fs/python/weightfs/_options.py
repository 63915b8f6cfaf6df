"""From Python's keywords to the options of the library."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

StrPath = str | os.PathLike[str]
Speller = Callable[[StrPath], str]

# Each of these is for the item of another option at the same place.
_WEIGHTS = {"lora": "lora_scale", "merge": "merge_weight"}
_PATHS = {"config", "imatrix", "lora", "merge", "minus", "set_file"}


def absolute(operand: StrPath) -> str:
    """A pickle must name the same files in a process with another current folder."""
    text = os.fsdecode(operand)
    return str(Path(text).absolute()) if text and os.path.lexists(text) else text


def _text(name: str, value: Any, path: Speller) -> str:
    if name in _PATHS:
        return path(value)
    if name == "set" and not isinstance(value, str):
        return json.dumps(value)
    return str(value)


def _items(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _options(name: str, value: Any, path: Speller) -> Iterator[str]:
    if isinstance(value, bool):
        yield from [name] * value
    elif isinstance(value, Mapping):
        yield from (f"{name}={key}={_text(name, item, path)}" for key, item in value.items())
    elif name == "set_file":
        yield from _options(name, dict(item.partition("=")[::2] for item in _items(value)), path)
    else:
        yield from (f"{name}={_text(name, item, path)}" for item in _items(value))


def options_of(keywords: dict[str, Any], path: Speller = os.fsdecode) -> tuple[str, ...]:
    keywords = dict(keywords)
    options: list[str] = []
    for name, weight_name in _WEIGHTS.items():
        items, weights = _items(keywords.pop(name, None)), _items(keywords.pop(weight_name, None))
        if weights and len(weights) != len(items):
            raise ValueError(f"{weight_name} needs one value for each {name}")
        for item, weight in zip(items, weights or [None] * len(items), strict=True):
            options += [*_options(name, item, path), *_options(weight_name, weight, path)]
    return (*options, *(option for pair in keywords.items() for option in _options(*pair, path)))
