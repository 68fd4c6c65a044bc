import json

import pytest
from safetensors.torch import load_file, save_file

from gradetune.errors import InputError
from gradetune.modeling.backbone import load_backbone
from gradetune.modeling.pretrained import fetch
from tiny import tiny_model


@pytest.mark.parametrize("file", ["config.json", "model.safetensors", "tokenizer.json"])
def test_a_folder_that_lacks_a_file_is_refused(file, tmp_path):
    assert fetch(str(tiny_model("bert", tmp_path))) == tmp_path
    (tmp_path / file).unlink()
    with pytest.raises(InputError, match=f"lacks {file}"):
        fetch(str(tmp_path))


def test_a_missing_folder_is_not_taken_for_a_hub_id(tmp_path):
    with pytest.raises(InputError, match="no folder"):
        fetch(str(tmp_path / "absent"))


def test_no_weight_is_left_at_a_random_value(tmp_path):
    weights = load_file(tiny_model("qwen3", tmp_path) / "model.safetensors")
    del weights["model.norm.weight"]
    save_file(weights, tmp_path / "rest")
    (tmp_path / "rest").replace(tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=r"lacks 1 weights, such as norm\.weight"):
        load_backbone(tmp_path)


def test_weights_of_another_shape_are_refused(tmp_path):
    config = tiny_model("bert", tmp_path) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"intermediate_size": 8}))
    with pytest.raises(InputError, match="do not fit its config"):
        load_backbone(tmp_path)
