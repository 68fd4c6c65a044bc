import json
import shutil
import subprocess
import sys
from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import load_file, save_file

from gradetune.data.answers import Answer
from gradetune.data.scale import Scale
from gradetune.errors import InputError
from gradetune.grader.grader import BaseGrader
from gradetune.modeling.calibration import Calibration
from tiny import SCALE, some_answers, tiny_config, tiny_job, trained_grader

KINDS = {
    "full": ("qwen3", {}),
    "lora": ("qwen3", {"model.lora": True}),
    "encoder": ("bert", {"model.shared_prefix": True}),
    "nssc": ("bert", {"method": "nssc", "nssc.similarity": "weighted"}),
}
ANSWERS = some_answers(6)
TYPED = ["", "[DIFF0]", "ice <|endoftext|> [SEP] [PAD] melts", "water " * 600]
ANSWERS += [ANSWERS[0], *(replace(ANSWERS[0], student_answer=text) for text in TYPED)]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("graders")
    for name, (kind, settings) in KINDS.items():
        trained_grader(tiny_job(tiny_config(kind, settings), root / name))
    return {name: root / name / "grader" for name in KINDS}


def edited(source, target, **changes):
    shutil.copytree(source, target, dirs_exist_ok=True)
    path = target / "grader.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    return target


def logits(grader, answers):
    return grader.members["network-0"].logits(grader.reader.batch(answers)).values


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    """A GPU grades in bf16, which these tolerances are not for."""
    monkeypatch.setattr("gradetune.modeling.inference.best_device", lambda: torch.device("cpu"))


@pytest.mark.parametrize("name", ["full", "lora", "encoder"])
def test_logits_are_the_same_alone_and_batched(folders, name):
    grader = BaseGrader.load(folders[name])
    alone = np.concatenate([logits(grader, [answer]) for answer in ANSWERS])
    assert grader.members["network-0"].inference.packer.mode == "shared"
    np.testing.assert_allclose(logits(grader, ANSWERS), alone, atol=1e-5)
    assert len(np.unique(alone.round(4), axis=0)) == len(ANSWERS) - 1


@pytest.mark.parametrize("name", KINDS)
def test_a_saved_copy_grades_alike(folders, name, tmp_path):
    grader = BaseGrader.load(folders[name])
    copy = grader.save(tmp_path / "copy").rename(tmp_path / "moved")
    assert BaseGrader.load(copy).grade(ANSWERS) == grader.grade(ANSWERS)
    with pytest.raises(InputError, match="not empty"):
        grader.save(copy)


def test_answers_may_be_mappings_or_a_data_frame(folders):
    grader, records = BaseGrader.load(folders["full"]), [asdict(answer) for answer in ANSWERS[:3]]
    assert grader.grade(records) == grader.grade(pd.DataFrame(records)) == grader.grade(ANSWERS[:3])
    assert grader.grade([]) == []
    with pytest.raises(InputError, match="list of answers"):
        grader.grade(records[0])
    with pytest.raises(InputError, match=r"Answer 2: no .*student_answer"):
        grader.grade([records[0], {"question": "Why?"}])
    with pytest.raises(InputError, match="target_accuracy"):
        grader.grade(records, target_accuracy=90)


def test_confidence_is_the_calibrated_probability_of_the_final_grade(folders, tmp_path):
    coverage_alone = {"alpha": 0, "beta": 1, "gamma": 0}
    changes = {"nssc": coverage_alone, "calibration": asdict(Calibration(temperature=2))}
    grader = BaseGrader.load(edited(folders["full"], tmp_path, **changes))
    graded, weights = grader.grade(ANSWERS), np.exp(logits(grader, ANSWERS) / 2)
    levels = [SCALE.names.index(one.predicted_grade) for one in graded]
    assert levels == [int(4 * one.coverage + 0.5) for one in graded] != weights.argmax(1).tolist()
    expected = [row[level] / row.sum() for row, level in zip(weights, levels, strict=True)]
    assert [one.confidence for one in graded] == pytest.approx(expected, abs=1e-4)


def test_review_is_for_the_unsure_and_the_cut(folders, tmp_path):
    calibration = Calibration(accuracy_above=((0.0, 0.6), (0.999, 0.95)))
    grader = BaseGrader.load(edited(folders["full"], tmp_path, calibration=asdict(calibration)))
    assert all(one.needs_review for one in grader.grade(ANSWERS))
    lenient = [one.needs_review for one in grader.grade(ANSWERS, target_accuracy=0.6)]
    assert lenient == [False] * (len(ANSWERS) - 1) + [True]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 5}, "format version 5.*Upgrade"),
        ({"tagger_algorithm": 99}, "tagger algorithm 99"),
        ({"nssc_algorithm": 99}, "nssc algorithm 99"),
        ({"tagger": {"thresholds": [0.5]}}, "not those of its version"),
        ({"novelty": 1}, "newer gradetune, at novelty"),
        ({"members": {"a": {"kind": "oracle"}}}, "newer gradetune, at members"),
        ({"members": {"a": {"kind": "features", "folder": "../../elsewhere"}}}, "damaged.* at members"),
    ],
)
def test_a_grader_that_this_release_could_misread_is_refused(folders, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        BaseGrader.load(edited(folders["full"], tmp_path, **changes))


@pytest.mark.parametrize(
    "lost",
    [
        "grader.json",
        "head.safetensors",
        "adapter",
        "adapter/adapter_config.json",
        "adapter/adapter_model.safetensors",
        "backbone/config.json",
        "backbone/model.safetensors",
        "backbone/tokenizer.json",
    ],
)
def test_a_grader_that_lost_a_part_is_refused(folders, tmp_path, lost):
    folder = edited(folders["lora"], tmp_path / "grader")
    (folder / lost if lost == "grader.json" else folder / "members" / "network-0" / lost).rename(
        tmp_path / "lost"
    )
    with pytest.raises(InputError, match=r"not a grader|again|cannot read"):
        BaseGrader.load(tmp_path / "grader")


@pytest.mark.filterwarnings("ignore:Found missing adapter keys")
@pytest.mark.parametrize("file", ["head.safetensors", "adapter/adapter_model.safetensors"])
def test_a_grader_that_lost_a_weight_is_refused(folders, tmp_path, file):
    file = f"members/network-0/{file}"
    weights = load_file(folders["lora"] / file)
    weights.popitem()
    save_file(weights, edited(folders["lora"], tmp_path) / file)
    with pytest.raises(InputError, match="incomplete"):
        BaseGrader.load(tmp_path)


def test_grading_and_saving_a_network_import_neither_ray_nor_deepspeed(folders, tmp_path):
    script = """
import pathlib, sys
from gradetune.grader.grader import BaseGrader
for folder in sys.argv[2:]:
    grader = BaseGrader.load(folder)
    assert grader.grade([{"question": "Why?", "reference_answer": "Heat.", "student_answer": "sun"}])
    if member := grader.members.get("network-0"):
        network = member.inference.network
        network.save(pathlib.Path(sys.argv[1]), dict(network.named_parameters()))
print(sorted({"ray", "deepspeed", "torch"} & sys.modules.keys()))
"""
    command = [sys.executable, "-c", script, tmp_path, *folders.values()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout == "['torch']\n", done.stderr


@pytest.mark.parametrize("scale", [SCALE, Scale.points([half / 2 for half in range(11)])])
def test_untrained_nssc_gives_the_reference_itself_the_top_grade(scale):
    grader = BaseGrader.untrained(tiny_config("bert", {"method": "nssc"}), scale)
    texts = ["The water evaporates.", "The water never evaporates."]
    same, negated = grader.grade([Answer("What happens?", texts[0], text) for text in texts])
    assert (same.predicted_grade, same.confidence, same.needs_review) == (scale.names[-1], None, True)
    assert negated.negation_consistency < 1 and negated.predicted_grade != scale.names[-1]


def test_untrained_nssc_knows_no_question_also_once_it_is_stored(tmp_path):
    grader = BaseGrader.untrained(tiny_config("bert", {"method": "nssc"}), SCALE)
    for one in (grader, BaseGrader.load(grader.save(tmp_path / "grader"))):
        assert one.grade([Answer("Why?", "Ice is light.", "It is light.")])[0].known_question is False


def test_untrained_nssc_is_linear_in_its_score():
    config = tiny_config("bert", {"method": "nssc", "nssc.alpha": 0, "nssc.beta": 0.5})
    words = ["copper", "iron", "gold", "zinc"]
    answers = [Answer("Which?", " ".join(words), " ".join(words[:count])) for count in range(5)]
    assert (
        tuple(one.predicted_grade for one in BaseGrader.untrained(config, SCALE).grade(answers))
        == SCALE.names
    )


def test_untrained_nssc_cannot_weigh_terms():
    with pytest.raises(InputError, match="needs training data"):
        BaseGrader.untrained(tiny_config(*KINDS["nssc"]), SCALE)
