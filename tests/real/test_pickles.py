"""Pickles against torch: its `weights_only` list, protocol 0, and whole models."""

import json

import pytest
import torch
import torch._dynamo  # adds a class to the list
import torch.distributed.tensor  # adds DTensor's classes to the list
from torch import _weights_only_unpickler as unpickler

from support.program import cat, run, warnings_of
from support.torch_files import Global, write_zip


def test_nothing_that_weights_only_allows_is_a_warning(tmp_path):
    allowed = [*unpickler._get_allowed_globals(), *unpickler._get_user_allowed_globals()]
    names = [name for name in allowed if not name.startswith("torchao.")]
    model = write_zip(tmp_path / "m.pt", [Global(name) for name in [*names, "torch.load"]])
    assert cat(model, "views/imports.txt").decode().split() == sorted({*names, "torch.load"})
    [alarm] = [line for line in warnings_of(model).splitlines() if "may run" in line]
    assert "names torch.load:" in alarm


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.norm_layer = torch.nn.BatchNorm2d
        self.layers = torch.nn.Sequential(torch.nn.Conv2d(2, 3, 2), self.norm_layer(3))
        self.memory = torch.nn.LSTM(2, 2)


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize("protocol", range(6))
def test_each_protocol_gives_the_same_model_and_no_warning(tmp_path, protocol, zipped):
    net = Net()
    values = {"half": torch.randn(4, 3).bfloat16().T, "rate": 1e-3, "name": "caf\xe9\n"}
    torch.save({"net": net.state_dict(), **values}, tmp_path / "plain.pt")
    # With protocol 0, the older container loses the class of a module.
    whole = net if zipped or protocol > 0 else net.state_dict()
    options = {"pickle_protocol": protocol, "_use_new_zipfile_serialization": zipped}
    torch.save({"net": whole, **values}, tmp_path / "m.pt", **options)
    run("diff", "--tolerance", "0", tmp_path / "plain.pt", tmp_path / "m.pt")
    keys = json.loads(cat(tmp_path / "m.pt", "metadata.json"))
    assert (keys["rate"], keys["name"]) == (values["rate"], values["name"])
    assert warnings_of(tmp_path / "m.pt") == ""
