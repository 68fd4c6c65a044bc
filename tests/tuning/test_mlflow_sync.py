from gradetune.cluster.layout import Capacity, Nodes
from gradetune.config.schema import TaggerConfig
from gradetune.signals.tagger import Tagger
from gradetune.training.records import Trial
from gradetune.tuning.mlflow_sync import MlflowSync
from gradetune.tuning.request import StudyRequest
from studies import answers_file, runs_of, tiny_settings


def test_a_failed_trial_shows_its_own_tagger_version_or_none(tmp_path):
    request = StudyRequest("tune", None, answers_file(tmp_path / "answers.csv"), None, tiny_settings())
    study = request.begin(Capacity([Nodes(2, 0)]))
    impossible = {"cluster.zero_stage": 0, "cluster.offload_optimizer": True}
    for number, params in enumerate([{"tagger.thresholds": [0.5]}, impossible]):
        Trial(number=number, params=params, state="failed").write(study.trial_folder(number))
    MlflowSync().sync([study])
    versions = {
        run.info.run_name.split()[0]: run.data.tags.get("tagger_version") for run in runs_of("answers")
    }
    assert versions["trial-0"] == Tagger(TaggerConfig(thresholds=[0.5])).version
    assert versions["trial-1"] is None
