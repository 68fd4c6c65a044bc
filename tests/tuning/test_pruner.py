from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from gradetune.config.loading import parse_config
from gradetune.training.records import Epoch, Trial
from gradetune.tuning.pruner import ResumableASHA
from gradetune.tuning.trainable import BEST, results


def trial(*curve):
    epochs = [
        Epoch(number=number, losses={}, value=value, metrics={"validation.log_loss": loss})
        for number, (value, loss) in enumerate(curve, start=1)
    ]
    return Trial(number=0, state="pruned", epochs=epochs)


@pytest.mark.parametrize(
    ("metric", "better", "worse"), [("accuracy", 0.5001, 0.4999), ("mae", 0.4999, 0.5001)]
)
def test_the_validation_loss_decides_only_between_equal_scores(metric, better, worse):
    def goes_on(value, loss):
        study = Mock(config=parse_config({"search.metric": metric}), trials=lambda: [trial((0.5, 1.2))])
        pruner, new = (
            ResumableASHA(lambda _: study),
            SimpleNamespace(trial_id="new", config={"prunable": True}),
        )
        pruner.on_trial_add(None, new)
        return pruner.on_trial_result(None, new, results(trial((value, loss)), metric)[0]) == pruner.CONTINUE

    assert goes_on(0.5, 1.19) and not goes_on(0.5, 1.21)
    assert goes_on(better, 27) and not goes_on(worse, 0)
    told = results(trial((0.5, 1), (worse, 1), (better, 1)), metric)
    assert [result[BEST] for result in told] == [0.5, 0.5, better]
