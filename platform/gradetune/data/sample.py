"""The model-written, model-labelled corpus that ships in the package."""

from pathlib import Path

import yaml

from .answers import SPLITS, Answer, Corpus


def read_sample() -> Corpus:
    questions = yaml.safe_load(Path(__file__).with_name("sample.yaml").read_bytes())
    answers = [
        Answer(
            question=question["question"],
            reference_answer=question["reference"],
            student_answer=text,
            grade=grade,
            id=f"{question['id']}.{split}.{number}",
            question_id=question["id"],
            split=split,
            origin=f"sample, {question['id']}, {split} answer {number}",
        )
        for split in SPLITS
        for question in questions
        for number, (grade, text) in enumerate(
            ((grade, text) for grade, texts in question.get(split, {}).items() for text in texts), start=1
        )
    ]
    return Corpus.of("sample", answers)
