from dataclasses import replace

from gradetune.signals.tagger import Tagger
from gradetune.training.cache import cached_tagger
from gradetune.training.trial_data import TrialData
from tiny import tiny_config, tiny_job


def test_later_trials_get_their_own_tags_from_remembered_comparisons(tmp_path):
    first = tiny_job(tiny_config("bert"), tmp_path)
    changes = [
        {},
        {"tagger.thresholds": [0.3, 0.1]},
        {"tagger.similarity": "edit"},
        {"tagger.negation_rule": False},
    ]
    jobs = [replace(first, config=tiny_config("bert", change)) for change in changes]
    for job in jobs:
        plain = Tagger(job.config.tagger)
        expected = [plain.tag(a.references, a.student_answer) for a in job.data().train]
        assert [signals.tagging for signals in TrialData.of(job).train] == expected
    known = [cached_tagger(job).known for job in jobs]
    assert known[0] is known[1] is not known[2] and len(known[0]) > 20
