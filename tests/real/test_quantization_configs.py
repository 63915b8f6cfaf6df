"""Configs as each library writes them hold no setting that weightfs does not know."""

import json

import pytest
import transformers

from support.program import cat
from support.quantized import load


def of_transformers(name, **settings):
    return lambda: getattr(transformers, name)(**settings).to_dict()


def of_gptqmodel(name, **settings):
    def make():
        from gptqmodel.quantization import config

        return getattr(config, name)(offload_to_disk=False, **settings).to_dict()

    return make


def of_autoawq():
    from awq.models._config import AwqConfig

    return AwqConfig(q_group_size=32).to_transformers_dict()


def of_compressed_tensors(preset):
    def make():
        from compressed_tensors.quantization import QuantizationConfig

        return QuantizationConfig(config_groups={preset: ["Linear"]}).model_dump(mode="json")

    return make


def of_modelopt(algorithm):
    def make():
        from modelopt.torch.export.convert_hf_config import convert_hf_quant_config_format

        settings = {"quant_algo": algorithm, "kv_cache_quant_algo": "FP8", "exclude_modules": ["b"]}
        return convert_hf_quant_config_format({"producer": {"name": "x"}, "quantization": settings})

    return make


def of_torchao():
    from torchao.quantization import Int8WeightOnlyConfig

    return transformers.TorchAoConfig(Int8WeightOnlyConfig()).to_dict()


@pytest.mark.parametrize(
    ("case", "make"),
    [
        ("gptq-4", of_transformers("GPTQConfig", bits=4, group_size=32)),
        ("awq", of_transformers("AwqConfig", group_size=32)),
        ("autoround-4-gptq", of_transformers("AutoRoundConfig", group_size=32)),
        ("bnb-int8", of_transformers("BitsAndBytesConfig", load_in_8bit=True)),
        ("bitnet", of_transformers("BitNetQuantConfig")),
        ("fp8-blocks", of_transformers("FineGrainedFP8Config", weight_block_size=(16, 32))),
        ("fp8-channel", of_transformers("FbgemmFp8Config")),
        ("mxfp4", of_transformers("Mxfp4Config")),
        ("gptq-4", of_gptqmodel("GPTQConfig", bits=4, group_size=32)),
        ("awq", of_gptqmodel("AWQConfig", bits=4, group_size=32)),
        ("fp8-inverse-rows", of_gptqmodel("FP8Config")),
        ("awq", of_autoawq),
        ("ct-int8-channel", of_compressed_tensors("W8A8")),
        ("fp8-channel", of_compressed_tensors("FP8_DYNAMIC")),
        ("ct-nvfp4", of_compressed_tensors("NVFP4")),
        ("ct-mxfp4", of_compressed_tensors("MXFP4")),
        ("ct-mxfp8", of_compressed_tensors("MXFP8")),
        ("nvfp4", of_modelopt("NVFP4")),
        ("fp8-modelopt", of_modelopt("FP8")),
        ("ct-mxfp8", of_modelopt("MXFP8")),
        ("torchao-int8", of_torchao),
    ],
)
def test_a_librarys_own_config_gets_no_warning(tmp_path, case, make):
    module = load(case)
    module.config = {"quantization_config": json.loads(json.dumps(make(), default=str))}
    assert cat(module.write(tmp_path), "warnings.txt").decode() == ""
    assert cat(tmp_path, f"tensors/{module.name}/f32") == module.values.tobytes()
