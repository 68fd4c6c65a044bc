"""What a user would pick instead of gradetune. Each takes a study's data, and grades its test answers.

All get the same training and validation answers, and may use the latter as they like.
"""

import copy
import tempfile
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from gradetune.config.schema import SMALL_ENCODER
from gradetune.data.answers import Answer
from gradetune.data.splits import TrainingData
from gradetune.evaluation.metrics import Labels, compute
from gradetune.evaluation.predictions import rows_by

Result = dict[str, Any]


def ridge(data: TrainingData, test: Sequence[Answer], minutes: float) -> Result:
    """On character TF-IDF, the question, and the cosine to the reference. Points are regressed."""
    from scipy.sparse import hstack
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import RidgeClassifierCV, RidgeCV
    from sklearn.preprocessing import OneHotEncoder

    train, scale = data.merged().train, data.scale
    tfidf = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    tfidf.fit([text for a in train for text in (a.student_answer, a.reference_answer)])
    questions = OneHotEncoder(handle_unknown="ignore").fit([[a.question_key] for a in train])

    def features(answers: Sequence[Answer]) -> Any:
        own = tfidf.transform([a.student_answer for a in answers])
        cosine = own.multiply(tfidf.transform([a.reference_answer for a in answers])).sum(1)
        return hstack([own, questions.transform([[a.question_key] for a in answers]), cosine]).tocsr()

    truth, penalties = Labels.of(train, scale), (0.3, 1.0, 3.0, 10.0)
    if scale.numeric:
        points = RidgeCV(penalties).fit(features(train), truth.values).predict(features(test))
        return {"levels": Labels.at(points, scale).levels.tolist()}
    model = RidgeClassifierCV(penalties).fit(features(train), truth.levels)
    return {"levels": model.predict(features(test)).tolist()}


def ridge_per_question(data: TrainingData, test: Sequence[Answer], minutes: float) -> Result:
    """A model of each question's own, on character TF-IDF of its answers alone."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import RidgeClassifierCV
    from sklearn.pipeline import make_pipeline

    levels = np.zeros(len(test), int)
    for question, rows in rows_by([answer.question_key for answer in test]).items():
        own = [answer for answer in data.merged().train if answer.question_key == question]
        tfidf = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
        model = make_pipeline(tfidf, RidgeClassifierCV((0.03, 0.1, 0.3, 1.0, 3.0)))
        if len(set(truth := Labels.of(own, data.scale).levels)) > 1:
            model.fit([answer.student_answer for answer in own], truth)
            levels[rows] = model.predict([test[row].student_answer for row in rows])
        else:
            levels[rows] = truth[0]
    return {"levels": levels.tolist()}


def _until(deadline: float) -> Any:
    from transformers import TrainerCallback

    class Until(TrainerCallback):
        def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
            if time.monotonic() > deadline:
                control.should_training_stop = True

    return Until()


def _seconds_to_read(answers: Sequence[Answer]) -> float:
    """What to keep back for the small encoder to read these on two cores."""
    return sum(len(a.reference_answer + a.student_answer) for a in answers) / 25_000


def setfit(data: TrainingData, test: Sequence[Answer], minutes: float) -> Result:
    """SetFit's defaults, with as many pairs as time allows. It reads one text, so the two are joined."""
    deadline = time.monotonic() + minutes * 60
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    def texts(answers: Sequence[Answer]) -> list[str]:
        return [f"{a.student_answer} [SEP] {a.reference_answer}" for a in answers]

    train, model = data.merged().train, SetFitModel.from_pretrained(SMALL_ENCODER)
    rows = Dataset.from_dict({"text": texts(train), "label": Labels.of(train, data.scale).levels.tolist()})
    with tempfile.TemporaryDirectory() as scratch:
        arguments = TrainingArguments(
            scratch,
            batch_size=16,
            num_iterations=20,
            save_strategy="no",
            report_to="none",
            show_progress_bar=False,
        )
        stop = _until(deadline - _seconds_to_read([*train, *test]))
        Trainer(model=model, args=arguments, train_dataset=rows, callbacks=[stop]).train()
    return {"levels": np.asarray(model.predict(texts(test))).tolist()}


def trainer(data: TrainingData, test: Sequence[Answer], minutes: float) -> Result:
    """A pair classifier, with Optuna over the learning rate, the epochs and the batch size."""
    began = time.monotonic()
    deadline = began + minutes * 60 - _seconds_to_read([*data.validation, *test])
    import optuna
    from transformers import AutoModelForSequenceClassification, AutoTokenizer, Trainer, TrainingArguments

    tokenizer, scale = AutoTokenizer.from_pretrained(SMALL_ENCODER), data.scale
    metric, truth = "qwk" if scale.numeric else "accuracy", Labels.of(data.validation, scale)
    curve: list[tuple[float, float]] = []
    best: dict[str, Any] = {}

    def rows(answers: Sequence[Answer]) -> list[dict[str, Any]]:
        return [
            {**tokenizer(a.reference_answer, a.student_answer, truncation=True), "labels": scale.level(a)}
            for a in answers
        ]

    def objective(trial: optuna.Trial) -> float:
        model = AutoModelForSequenceClassification.from_pretrained(SMALL_ENCODER, num_labels=len(scale))
        values: list[float] = []

        def measure(prediction: Any) -> dict[str, float]:
            values.append(
                float(np.nan_to_num(compute(metric, truth.tally(prediction.predictions.argmax(1)))))
            )
            if not curve or values[-1] > curve[-1][1]:
                curve.append((time.monotonic() - began, values[-1]))
                best["model"] = copy.deepcopy(model)
            trial.report(values[-1], len(values))
            if trial.should_prune():
                raise optuna.TrialPruned
            return {metric: values[-1]}

        settings = arguments(
            learning_rate=trial.suggest_float("learning_rate", 2e-5, 3e-4, log=True),
            num_train_epochs=trial.suggest_int("epochs", 2, 6),
            per_device_train_batch_size=trial.suggest_categorical("batch_size", [8, 16, 32]),
            eval_strategy="epoch",
        )
        more = {"processing_class": tokenizer, "compute_metrics": measure, "callbacks": [_until(deadline)]}
        Trainer(model, settings, train_dataset=train, eval_dataset=validation, **more).train()
        return max(values)

    def arguments(**more: Any) -> TrainingArguments:
        quiet = {
            "save_strategy": "no",
            "report_to": "none",
            "disable_tqdm": True,
            "dataloader_pin_memory": False,
        }
        return TrainingArguments(scratch, **quiet, **more)

    train, validation = rows(data.train), rows(data.validation)
    with tempfile.TemporaryDirectory() as scratch:
        study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
        study.optimize(objective, timeout=max(deadline - time.monotonic(), 1))
        logits = (
            Trainer(best["model"], arguments(), processing_class=tokenizer).predict(rows(test)).predictions
        )
    return {"levels": logits.argmax(1).tolist(), "validation_curve": curve}


def autogluon(data: TrainingData, test: Sequence[Answer], minutes: float) -> Result:
    """Its tabular predictor on the question, our signals and our frozen model, whose time counts."""
    deadline = time.monotonic() + minutes * 60
    import pandas as pd
    from autogluon.tabular import TabularPredictor

    from gradetune.config.schema import NsscConfig, TaggerConfig
    from gradetune.config.search import ENTAILMENT_MODELS
    from gradetune.modeling.batch import Batch
    from gradetune.modeling.entailment import FrozenEncoder
    from gradetune.modeling.pretrained import fetch
    from gradetune.modeling.stack import signal_features
    from gradetune.signals.concepts import ConceptMatcher, stem_frequencies
    from gradetune.signals.reading import read_signals
    from gradetune.signals.tagger import Tagger

    train, scale, encoder = data.merged().train, data.scale, FrozenEncoder(fetch(ENTAILMENT_MODELS[0]), 512)
    tagger, matcher = Tagger(TaggerConfig()), ConceptMatcher(NsscConfig(), stem_frequencies(train))

    def table(answers: Sequence[Answer]) -> pd.DataFrame:
        signals = [read_signals(answer, tagger, matcher) for answer in answers]
        batch = Batch(answers, signals, encoder.encode(answers, signals, encoder.gains_from_bf16))
        numbers = pd.DataFrame(np.hstack([batch.encoding.states, signal_features(batch)])).add_prefix("x")
        return numbers.assign(question=pd.Categorical([answer.question_key for answer in answers]))

    truth, rows, tested = Labels.of(train, scale), table(train), table(test)
    with tempfile.TemporaryDirectory() as scratch:
        kind = "regression" if scale.numeric else "multiclass" if len(scale) > 2 else "binary"
        predictor = TabularPredictor("grade", kind, path=scratch, verbosity=0)
        labelled = rows.assign(grade=truth.values if scale.numeric else truth.levels)
        predicted = predictor.fit(labelled, time_limit=max(deadline - time.monotonic(), 60)).predict(tested)
    return {
        "levels": (Labels.at(predicted.to_numpy(), scale).levels if scale.numeric else predicted).tolist()
    }
