"""Whether intervals hold what they claim, in simulations whose true values are known."""

import numpy as np
import pytest
from scipy.stats import binomtest

from gradetune.config.schema import GateConfig
from gradetune.evaluation import bootstrap
from gradetune.evaluation.agreement import AGREEMENT, agreement
from gradetune.evaluation.comparison import lead_of_the_best, paired
from gradetune.promotion import checks
from simulated import classes, marked

SKILLS = (0.55, 0.65)


@pytest.fixture(scope="module")
def population():
    a, b = classes(np.random.default_rng(1), 8000, SKILLS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bootstrap, "RESAMPLES", 2)
        return agreement(a), paired(a, b)["metrics"]


def coverage(questions, runs, population):
    """For each metric, and each paired difference, the share of intervals that hold the true value."""
    rng, held = np.random.default_rng(questions), {}
    for _ in range(runs):
        a, b = classes(rng, questions, SKILLS)
        alone, both = agreement(a)["intervals"], paired(a, b)["metrics"]
        found = {metric: (bounds, population[0][metric]) for metric, bounds in alone.items()}
        found |= {f"paired {m}": (both[m]["interval"], population[1][m]["difference"]) for m in AGREEMENT}
        for name, ((low, high), true) in found.items():
            held.setdefault(name, []).append(low <= true <= high)
    return {name: float(np.mean(hits)) for name, hits in held.items()}


@pytest.mark.parametrize(
    ("questions", "runs", "slack"),
    [(15, 200, 0.055), *(pytest.param(n, 1000, 0.035, marks=pytest.mark.slow) for n in (9, 50))],
)
def test_95_percent_intervals_cover_near_95_percent(questions, runs, slack, population):
    found = coverage(questions, runs, population)
    print(questions, {name: round(share, 3) for name, share in found.items()})
    assert found.pop("calibration_error") >= 0.95  # its interval is a bound
    assert found == pytest.approx(dict.fromkeys(found, 0.95), abs=slack)
    assert np.mean([*found.values()]) == pytest.approx(0.95, abs=0.02)


def test_resampling_in_bulk_is_drawing_questions_one_by_one(monkeypatch):
    monkeypatch.setattr(bootstrap, "_WEIGHTS_AT_ONCE", 4200)
    tallies, rng = np.random.default_rng(1).random((6, 3)), np.random.default_rng(0)
    plain = [tallies[rng.integers(6, size=6)].sum(0) for _ in range(bootstrap.RESAMPLES)]
    np.testing.assert_allclose(bootstrap.resample(tallies), plain)


@pytest.mark.parametrize(("hits", "count"), [(0, 9), (3, 9), (40, 40)])
def test_wilsons_interval_is_scipys(hits, count):
    expected = binomtest(hits, count).proportion_ci(method="wilson")
    assert bootstrap.wilson(hits / count, count) == pytest.approx(list(expected))


def test_a_perfect_score_is_not_called_certain():
    found = agreement(marked([0, 4] * 5, [0, 4] * 5, np.arange(10) // 2))
    assert found["intervals"]["accuracy"] == pytest.approx([0.7225, 1], abs=1e-4)
    assert found["intervals"]["mae"] is None and "mae" in found["undefined"]["intervals"]


def test_pairing_finds_a_lead_that_separate_intervals_hide():
    (a,) = classes(np.random.default_rng(0), 20)
    mended = np.where(np.arange(len(a)) % 15 == 0, a.truth.values, a.given.values)
    b = marked(a.truth.values, mended, [answer.question_id for answer in a.answers])
    assert agreement(a)["intervals"]["accuracy"][1] > agreement(b)["accuracy"]
    forth, back = paired(a, b), paired(b, a)
    assert [forth["metrics"][m]["better"] for m in ("accuracy", "mae", "smd")] == ["b", "b", None]
    assert back["metrics"]["accuracy"]["interval"] == pytest.approx(
        [-bound for bound in forth["metrics"]["accuracy"]["interval"][::-1]]
    )
    assert forth["only_b_right"] == forth["differing"] > forth["only_a_right"] == 0


def test_with_few_questions_a_comparison_resamples_answers_and_says_so():
    a, b = classes(np.random.default_rng(0), 2, (0.2, 0.9), most=100)
    found = paired(a, b)
    assert (found["resampled"], found["metrics"]["accuracy"]["better"]) == ("answers", "b")


@pytest.mark.slow
def test_the_best_of_many_equal_trials_is_seldom_called_better():
    rng, naive, allowed, real = np.random.default_rng(0), [], [], []
    for _ in range(40):
        baseline, *rivals, strong = classes(rng, 20, (0.6,) * 21 + (0.85,), most=20)
        best = int(np.argmax([rival.right.mean() for rival in rivals]))
        naive.append(paired(baseline, rivals[best])["metrics"]["accuracy"]["better"] == "b")
        allowed.append(lead_of_the_best(baseline, rivals, best, "accuracy")["beyond_noise"])
        real.append(lead_of_the_best(baseline, [strong, *rivals[:3]], 0, "mae")["beyond_noise"])
    assert sum(allowed) <= 2 and sum(naive) >= 4 and sum(real) >= 30


def test_the_gate_passes_a_grader_just_at_its_margin_one_time_in_twenty():
    rng, config = np.random.default_rng(0), GateConfig(metric="mae", margin=0)
    passed = [checks.no_worse(*classes(rng, 20, (0.6, 0.6), most=20), config).status for _ in range(200)]
    assert 3 <= passed.count("passed") <= 18
    (same,) = classes(rng, 20)
    assert checks.no_worse(same, same, config).status == "passed"
    weak, strong = classes(rng, 20, (0.4, 0.8))
    assert [checks.no_worse(*pair, config).status for pair in ((strong, weak), (weak, strong))] == [
        "passed",
        "failed",
    ]
    assert (
        checks.floors(same.always(int(np.bincount(same.truth.levels).argmax())), config)[0].status == "failed"
    )


def test_the_gate_does_not_pass_what_is_undefined():
    constant = marked([2] * 30, [2] * 30)
    found = checks.floors(constant, GateConfig(metric="qwk", floors={"qwk": 0}))
    assert [check.status for check in found] == ["unchecked"] * 2 and all(check.blocks for check in found)
