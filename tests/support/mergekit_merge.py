"""mergekit's merge in float32, from the arguments of support.merges.flags."""

import torch
from mergekit.config import MergeConfiguration
from mergekit.merge import run_merge
from mergekit.options import MergeOptions


def merge(model, others, out, method, weights, density=None, dtype="float32"):
    """Beside weightfs's methods there is task_arithmetic, which its `linear` also serves for."""
    entries = [
        {"model": str(other), "parameters": {"weight": weight}}
        for other, weight in zip(others, weights, strict=True)
    ]
    config = {"merge_method": method, "dtype": "float32", "out_dtype": dtype, "models": entries}
    if method == "linear":
        entries.append({"model": str(model), "parameters": {"weight": 1 - sum(weights)}})
    else:
        config["base_model"] = str(model)
    if method == "slerp":
        config["parameters"] = {"t": entries[0].pop("parameters")["weight"]}
    if method == "ties":
        config["parameters"] = {"density": density}
    options = MergeOptions(quiet=True, write_model_card=False, copy_tokenizer=False)
    with torch.no_grad():
        run_merge(MergeConfiguration.model_validate(config), str(out), options)
    return out
