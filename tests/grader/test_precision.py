"""bf16's real kernels run here whatever the CPU, on a tiny model."""

from dataclasses import replace

import numpy as np
import pytest

from graders import saved, trained, world
from gradetune import Grader
from gradetune.modeling.entailment import FrozenEncoder
from tiny import tiny_model


@pytest.mark.parametrize("scale", ["labels", "points"])
def test_bf16_gives_the_grades_flags_and_reviews_of_fp32(scale, tmp_path, monkeypatch):
    def noisy(seed, each):
        """A fifth of the grades are wrong and the answers are cut, so that many lie near a decision."""
        rng, answers = np.random.default_rng(seed), world(12, each, seed)
        names = {"correct": "2", "contradictory": "0", "incorrect": "1"} if scale == "points" else {}
        grades = [rng.choice([a.grade, answers[rng.integers(9)].grade], p=[0.8, 0.2]) for a in answers]
        texts = [" ".join(word for word in a.student_answer.split() if rng.random() < 0.7) for a in answers]
        return [
            replace(a, grade=names.get(grade, str(grade)), student_answer=text)
            for a, grade, text in zip(answers, grades, texts, strict=True)
        ]

    model = tiny_model("deberta", tmp_path / "model", initializer_range=0.3)
    settings = {
        "method": "stack",
        "model.name": str(model),
        "search.stack": False,
        "grade.target_accuracy": 0.7,
    }
    uri = trained("quiz", saved(noisy(0, 30), tmp_path / "answers.csv"), settings)["model_uri"]
    answers, runs, run = noisy(1, 60), [], FrozenEncoder.outputs
    monkeypatch.setattr(
        FrozenEncoder,
        "outputs",
        lambda self, own, bf16: runs.append((bf16, len(own))) or run(self, own, bf16),
    )

    def graded(bf16, size=1000, **more):
        grader = Grader.load(uri)
        grader.reader.encoder.gains_from_bf16 = bf16
        runs.clear()
        parts = (answers[start : start + size] for start in range(0, len(answers), size))
        return [
            (one.predicted_grade, one.flags, one.needs_review)
            for own in parts
            for one in grader.grade(own, **more)
        ]

    exact = graded(False)
    assert 0 < sum(review for *_, review in exact) < len(answers)
    assert graded(True) == exact and 32 < sum(count for bf16, count in runs if not bf16) < len(answers) / 2
    assert graded(True, size=20) == exact and any(bf16 for bf16, _ in runs)
    assert graded(True, review_share=0.3) and not any(bf16 for bf16, _ in runs)
    monkeypatch.setattr("gradetune.grader.precision._SAFETY", 0.0)
    assert graded(True) != exact
