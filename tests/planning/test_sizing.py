"""`auto` settings, as a study resolves them."""

import pytest

from gradetune import InputError
from gradetune.cluster.layout import Capacity, Nodes
from gradetune.config.loading import parse_config, parse_pairs, settings_of, with_overrides
from gradetune.config.schema import Config
from gradetune.planning.choice import KEYS
from gradetune.training.records import Trial
from gradetune.tuning.request import StudyRequest
from scaled import GPU_GIB, scaled_models, small_gpus
from studies import answers_file, tiny_settings

GPUS = Capacity([Nodes(8, 0), Nodes(16, 4, 2)])


@pytest.fixture
def begin(tmp_path):
    def begin(more, capacity=GPUS, command="tune"):
        settings = tiny_settings(
            {"cluster.gpus_per_worker": None, "model.name": scaled_models()["large"]} | more
        )
        request = StudyRequest(command, None, answers_file(tmp_path / "a.csv"), "a", settings)
        return request.begin(capacity)

    return begin


def test_auto_survives_storing_and_gives_way_to_a_value():
    config = parse_config(parse_pairs(f"{key}=auto" for key in KEYS.values()))
    assert {settings_of(config)[key] for key in KEYS.values()} == {"auto"}
    assert Config.model_validate_json(config.model_dump_json()) == config
    assert with_overrides(config, {"cluster.workers": 2}).cluster.auto == ("zero_stage", "offload_optimizer")
    with pytest.raises(InputError, match=r"train\.epochs"):
        parse_config({"train.epochs": "auto"})


def test_without_gpus_auto_is_the_default(begin):
    study = begin(dict.fromkeys(KEYS.values(), "auto"), Capacity([Nodes(2, 0)]))
    resolved, plain = settings_of(study.job(Trial(number=0)).config), settings_of(Config())
    assert all(resolved[key] == plain[key] for key in KEYS.values())


def test_each_trial_gets_its_own_layout_and_keeps_it(begin, tmp_path):
    study = begin({"cluster.hardware": small_gpus(tmp_path), "search.space": {"model.lora": [False, True]}})
    trials = [Trial(number=number, params={"model.lora": lora}) for number, lora in enumerate((False, True))]
    full, lora = (study.job(trial) for trial in trials)
    assert (full.config.cluster.workers, lora.config.cluster.workers) == (2, 1)
    study.pin_layout(full)
    roomy = study.sizing.hardware.model_copy(update={"gpu_gib": 80})
    study.folder.write(
        "plan.json", study.sizing.model_copy(update={"hardware": roomy}).model_dump(mode="json")
    )
    resumed = StudyRequest("tune", None, None, "a", None).find()
    assert resumed.job(trials[0]).config == full.config
    assert resumed.job(Trial(number=2, params=trials[0].params)).config.cluster.workers == 1


def test_what_cannot_fit_is_refused_with_a_remedy_before_anything_is_stored(begin, tmp_path, home):
    fixed = {
        "cluster.hardware": small_gpus(tmp_path),
        "cluster.workers": 1,
        "cluster.offload_optimizer": False,
    }
    with pytest.raises(
        InputError, match=rf"does not fit 8 x .* has {GPU_GIB:.3g}\. It fits with cluster\.workers=2\."
    ):
        begin(fixed, command="train")
    assert not (home / "studies").exists()
    assert begin(fixed | {"search.space": {"model.lora": [False, True]}}).sizing


def test_auto_on_gpus_of_an_unknown_kind_asks_for_a_profile(begin, caplog):
    with pytest.raises(InputError, match=r"cluster\.workers: auto needs .* Set cluster\.hardware"):
        begin({"cluster.workers": "auto"})
    assert begin({}).sizing is None and "nothing is planned" in caplog.text
