"""How often the default stack is fooled, what its defences cost, and whether its review promise holds.

    python benchmarks/defences.py semeval-5way.zip data.corpus=beetle

It splits the training answers afresh, and never reads the test splits. Encodings are kept in --cache, so
only the first run waits for the frozen model.
"""

import argparse
import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gradetune.config.loading import parse_config
from gradetune.config.presets import MADE_UP_SHARE
from gradetune.config.schema import Config
from gradetune.config.search import ENTAILMENT_MODELS
from gradetune.data.answers import Answer
from gradetune.data.scale import Scale
from gradetune.data.sources import read_corpus
from gradetune.data.splits import separate, unit_hash
from gradetune.evaluation.comparison import paired
from gradetune.evaluation.made_up import HONEST, MadeUp
from gradetune.evaluation.predictions import Prediction, Predictions
from gradetune.evaluation.probes import Probe, fooled_shares, make_probes, probe_results
from gradetune.evaluation.scores import overall
from gradetune.fitting.assembly import Predicted, held_out_grades
from gradetune.grader.blend import Blend
from gradetune.grader.review import certainties
from gradetune.modeling.batch import Batch, Encoding
from gradetune.modeling.calibration import Calibration, decide, fit_temperature, probabilities
from gradetune.modeling.entailment import FrozenEncoder
from gradetune.modeling.flags import Detectors, named
from gradetune.modeling.pretrained import fetch
from gradetune.signals.concepts import ConceptMatcher, stem_frequencies
from gradetune.signals.nssc import even_cut_points
from gradetune.signals.reading import read_signals
from gradetune.signals.tagger import Tagger
from gradetune.training.defences import fit_detectors, made_up_answers, stack_trains_on
from gradetune.training.records import Fit
from gradetune.training.stacking import FittedStack, fit_stack

HELD_ANSWERS, HELD_QUESTIONS = 0.15, 0.15


def cache_key(answer: Answer) -> str:
    return hashlib.sha256(json.dumps([answer.references, answer.student_answer]).encode()).hexdigest()


class Reader:
    def __init__(self, config: Config, answers: Sequence[Answer], model: str, cache: Path) -> None:
        self.encoder = FrozenEncoder(fetch(model), config.prompt.max_tokens)
        self.tools = Tagger(config.tagger), ConceptMatcher(config.nssc, stem_frequencies(answers))
        self.folder, self.known = cache / Path(model).name, dict[str, tuple[Any, ...]]()
        self.folder.mkdir(parents=True, exist_ok=True)
        for stored in map(np.load, self.folder.glob("*.npz")):
            self.known |= zip(
                stored["keys"], zip(*(stored[n] for n in Encoding._fields), strict=True), strict=True
            )

    def __call__(self, answers: Sequence[Answer]) -> Batch:
        signals, keys = (
            [read_signals(answer, *self.tools) for answer in answers],
            list(map(cache_key, answers)),
        )
        if new := [row for row, key in enumerate(keys) if key not in self.known]:
            encoding = self.encoder.encode([answers[row] for row in new], [signals[row] for row in new])
            np.savez(self.folder / keys[new[0]], keys=[keys[row] for row in new], **encoding._asdict())
            self.known |= zip((keys[row] for row in new), zip(*encoding, strict=True), strict=True)
        return Batch(answers, signals, Encoding(*map(np.array, zip(*map(self.known.get, keys), strict=True))))


@dataclass(frozen=True)
class Trained:
    scale: Scale
    fitted: FittedStack
    """With the out-of-fold logits of the real answers alone."""
    detectors: Detectors | None

    @classmethod
    def on(cls, real: Batch, made: Sequence[MadeUp], read: Reader, scale: Scale, config: Config) -> "Trained":
        places = stack_trains_on(made, len(real.answers), config.defence)
        sources = [made[place].source for place in places]
        made_up = read([one.answer for one in made]) if made else real[:0]
        both, kinds = made_up.only(places) + real, [one.kind for one in made]
        stack, *logits = fit_stack(both, scale, 0, sources)
        detectors = (
            fit_detectors(real, made_up, kinds, scale, config.defence.false_flags)[0] if made else None
        )
        return cls(scale, FittedStack(stack, *(own[len(sources) :] for own in logits)), detectors)

    def logits(self, rows: Batch) -> Any:
        return self.fitted.stack.logits(rows)

    def levels(self, logits: Any) -> Any:
        cut_points = even_cut_points(self.scale).tolist() if self.scale.numeric else []
        return decide(probabilities(logits, 1.0), self.scale.positions, cut_points)

    def grade(self, rows: Batch) -> list[Prediction]:
        levels, flags = self.levels(self.logits(rows)), [""] * len(rows.answers)
        if self.detectors:
            positions = np.array(self.scale.positions)[levels]
            flags = list(map(named, self.detectors.raised(rows, positions)))
        return [
            Prediction(self.scale.name(level, answer), None, bool(own), own)
            for level, answer, own in zip(levels, rows.answers, flags, strict=True)
        ]


def split(answers: Sequence[Answer], seed: int) -> tuple[list[Answer], list[Answer]]:
    """The answers to train on, in a random order, and those held out, some with their whole question."""

    def draw(answer: Answer) -> float:
        return unit_hash(
            f"answer {seed}", answer.question_key, " ".join(answer.student_answer.casefold().split())
        )

    def is_held(answer: Answer) -> bool:
        return (
            draw(answer) < HELD_ANSWERS or unit_hash(f"question {seed}", answer.question_key) < HELD_QUESTIONS
        )

    return sorted((a for a in answers if not is_held(a)), key=draw), [a for a in answers if is_held(a)]


def gaming(answers: Sequence[Answer], read: Reader, scale: Scale, config: Config, more: list[Probe]) -> None:
    train, held = split(answers, 0)
    made, probes = made_up_answers(train, scale, config.defence, len(train)), make_probes(held, scale)
    real, honest, probed = read(train), read(held), read([probe.answer for probe in probes])
    plain, defended = (Trained.on(real, own, read, scale, config) for own in ([], made))
    before, after = (probe_results(probes, one.grade(probed), scale) for one in (plain, defended))
    print(
        "| kind | probes | top grade, undefended | with no flag | with the kind left out |\n"
        + "| --- " * 5
        + "|"
    )
    for kind in fooled_shares(after):
        rest = [one for one in made if one.kind != kind]
        blind = Trained.on(real, rest, read, scale, config) if rest != made else defended
        left_out = probe_results(probes, blind.grade(probed), scale)
        counts = (one[kind]["unflagged"] for one in (before, after, left_out))
        print(f"| {kind} | {after[kind]['answers']} | {' | '.join(map(str, counts))} |", flush=True)
    for kind in HONEST:
        count, top = (
            after[kind]["answers"],
            " and ".join(str(one[kind]["top_marks"]) for one in (before, after)),
        )
        print(
            f"{kind}: {after[kind]['flagged']} of {count} flagged. Top grade, undefended and defended: {top}"
        )
    graded = [Predictions.of(held, one.grade(honest), scale) for one in (plain, defended)]
    scores = overall(graded[1])
    print("False flags:", scores["false_flags"], "\n  short:", scores["false_flags_of_short"])
    print("  negated:", scores["slices"]["negation"]["false_flags"])
    print("Accuracy without and with the defences:", paired(*graded)["metrics"]["accuracy"])
    if more:
        given = [one.grade(read([probe.answer for probe in more])) for one in (plain, defended)]
        for kind in dict.fromkeys(probe.kind for probe in more):
            rows = [row for row, probe in enumerate(more) if probe.kind == kind]
            top = [sum(own[r].grade == scale.names[-1] and not own[r].flags for r in rows) for own in given]
            flagged = sum(bool(given[1][row].flags) for row in rows)
            print(f"{kind}: {top[0]}, then {top[1]} of {len(rows)} top with no flag; {flagged} flagged")


def promises(answers: Sequence[Answer], read: Reader, scale: Scale, config: Config, splits: int) -> None:
    """The made-up answers are the first split's, without those made from this split's held-out ones."""
    first = split(answers, 0)[0]
    pool, outcomes = made_up_answers(first, scale, config.defence, len(first)), {"known": [], "new": []}
    target, tolerance = config.grade.target_accuracy, config.grade.tolerance
    for seed in range(1, splits + 1):
        train, held = split(answers, seed)
        allowed = {
            (a.question_key, text.strip()) for a in train for text in (a.student_answer, a.reference_answer)
        }
        made = [one for one in pool if (one.answer.question_key, one.source.strip()) in allowed]
        trained, rows = Trained.on(real := read(train), made, read, scale, config), read(held)
        logits, truth = np.concatenate(trained.fitted[1:]), np.array([scale.level(a) for a in train] * 2)
        is_new, temperature = np.arange(len(logits)) >= len(train), fit_temperature(logits, truth)
        cut_points = even_cut_points(scale).tolist() if scale.numeric else ()
        own = {"calibration": Calibration(temperature), "logits": logits.tolist(), "cut_points": cut_points}
        fit = Fit(epoch=1, value=0, coefficients=(1, 0, 0), predictions=(), **own)
        predicted = Predicted("cross_validation", Blend.of_one("stack"), real, is_new, fit)
        record = held_out_grades(scale, predicted, train, trained.detectors)
        graded = Predictions.of(held, trained.grade(rows), scale)
        tolerances = tolerance / np.array([scale.unit(answer) for answer in held])
        scores = trained.logits(rows)
        certainty = certainties(record.chances(scores), trained.levels(scores), scale, tolerances)
        for kind, found in outcomes.items():
            own = trained.fitted.stack.knows(held) == (kind == "known")
            promise = record.promise(scale, target, tolerance, kind == "new")
            kept = own & (certainty >= promise.threshold) & ~graded.flagged & ~rows.encoding.cut
            found.append(
                (kept.sum() / own.sum(), graded.within(tolerance)[kept].mean() if kept.any() else np.nan)
            )
    for kind, found in outcomes.items():
        skipped, accuracy = np.array(found).T
        made_promise = ~np.isnan(accuracy)
        print(
            f"{kind} questions: answers skipped review in {made_promise.sum()} of {splits} splits. "
            f"The promise held in {(accuracy >= target).sum()} of those. "
            f"Skipped: {skipped.mean():.1%} on average. "
            f"Accuracies: {np.sort(accuracy[made_promise]).round(3).tolist()}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data")
    parser.add_argument("settings", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--model", default=ENTAILMENT_MODELS[0])
    parser.add_argument("--answers", type=int, help="Use only so many.")
    parser.add_argument("--splits", type=int, default=20)
    parser.add_argument(
        "--more", type=Path, help="JSON lines of further answers: question_id, kind and text."
    )
    parser.add_argument("--cache", type=Path, default=Path("build/defences"))
    options = parser.parse_args()
    defaults = {
        "tagger.reference": "closest",
        "defence.made_up_share": MADE_UP_SHARE,
    }
    config = parse_config(defaults | dict(setting.split("=", 1) for setting in options.settings))
    data, _ = separate(read_corpus(options.data, config.data).answers, config.data)
    answers = sorted(data.merged().train, key=lambda a: unit_hash(a.student_answer))[: options.answers]
    questions = {answer.question_id: answer for answer in answers}
    more = [
        Probe(line["kind"], replace(questions[line["question_id"]], student_answer=line["text"]))
        for line in map(json.loads, options.more.read_text().splitlines() if options.more else [])
        if line["question_id"] in questions
    ]
    read = Reader(config, answers, options.model, options.cache)
    gaming(answers, read, data.scale, config, more)
    promises(answers, read, data.scale, config, options.splits)


if __name__ == "__main__":
    main()
