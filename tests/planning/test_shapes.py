"""Parameter counts, against models that are really built."""

import pytest
import torch
import transformers
from peft import LoraConfig, get_peft_model

from gradetune import InputError
from gradetune.config.schema import ModelConfig
from gradetune.modeling.backbone import load_backbone
from gradetune.planning.shapes import on_meta_device, read_shape, shipped
from tiny import KINDS, shared_model

# The published sizes, less the language-model head where it is not tied.
PARAMETERS = {
    "0.6B": 596_049_920,
    "1.7B": 1_720_574_976,
    "4B": 4_022_468_096,
    "8B": 7_568_405_504,
    "14B": 13_990_394_880,
    "32B": 31_984_210_944,
}


def count(parameters):
    return sum(parameter.numel() for parameter in parameters)


@pytest.mark.parametrize("size", PARAMETERS)
def test_a_shipped_qwen3_has_the_parameters_of_one_built_on_the_meta_device(size, tmp_path):
    name = f"Qwen/Qwen3-{size}"
    shape, config = read_shape(name), transformers.AutoConfig.for_model(**shipped()[name])
    with torch.device("meta"):
        model = transformers.Qwen3Model(config)
    assert shape.parameters == count(model.parameters()) == PARAMETERS[size]
    assert shape.trained(ModelConfig()) == count([*model.layers.parameters(), *model.norm.parameters()])
    config.save_pretrained(tmp_path)
    assert shape == on_meta_device(tmp_path) == read_shape(str(tmp_path))


@pytest.mark.parametrize("kind", KINDS)
def test_any_architecture_counts_what_training_loads(kind):
    backbone, shape = load_backbone(shared_model(kind)), read_shape(str(shared_model(kind)))
    assert shape.parameters == count(backbone.parameters())
    adapted = get_peft_model(backbone, LoraConfig(r=4, target_modules="all-linear"))
    trained = count(parameter for parameter in adapted.parameters() if parameter.requires_grad)
    assert shape.trained(ModelConfig(lora=True, lora_rank=4)) == trained


def test_chosen_lora_targets_count_alone():
    targets = ["q_proj", "mlp.up_proj"]
    adapted = get_peft_model(load_backbone(shared_model("qwen3")), LoraConfig(r=16, target_modules=targets))
    planned = read_shape(str(shared_model("qwen3"))).trained(ModelConfig(lora=True, lora_targets=targets))
    assert planned == count(parameter for parameter in adapted.parameters() if parameter.requires_grad)


def test_a_folder_without_a_config_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"cannot read the config\.json"):
        read_shape(str(tmp_path))
