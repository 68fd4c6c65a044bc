"""What each stand-in for a missing reference is worth to a stack. It reads training answers only.

    python benchmarks/no_reference.py semeval-5way.zip data.corpus=scientsbank

Two fifths of the questions lose their references, and a quarter of their answers are held out.
"""

import sys
from dataclasses import replace

from gradetune.config.loading import parse_config, parse_pairs
from gradetune.data.scale import infer_scale
from gradetune.data.sources import read_corpus
from gradetune.data.splits import unit_hash
from gradetune.data.top_graded import StandIns
from gradetune.evaluation.metrics import Labels
from gradetune.modeling.batch import Batch
from gradetune.modeling.calibration import nll
from gradetune.modeling.entailment import FrozenEncoder
from gradetune.modeling.pretrained import fetch
from gradetune.signals.concepts import ConceptMatcher, stem_frequencies
from gradetune.signals.reading import read_signals
from gradetune.signals.tagger import Tagger
from gradetune.training.stacking import fit_stack


def main(data, *settings):
    config = parse_config(parse_pairs(settings) | {"tagger.reference": "closest"})
    own = [
        a
        for a in read_corpus(data, config.data).answers
        if a.split == "train" and unit_hash(a.question_id) < 0.4
    ]
    bare = [replace(a, reference_answer="", other_references=()) for a in own]
    train = [a for a in bare if unit_hash("v", a.question_id, a.wording) >= 0.25]
    held = [replace(a, split="validation") for a in bare if unit_hash("v", a.question_id, a.wording) < 0.25]
    scale, encoder = infer_scale(own, config.data), FrozenEncoder(fetch(config.stack.models[0]), 256)
    tagger, levels = Tagger(config.tagger), Labels.of(held, scale).levels
    for name, given in {
        "nothing": replace,
        "shared words": StandIns(train, scale, False).given,
        "whole answers": StandIns(train, scale, True).given,
    }.items():
        answers = [*map(given, [*train, *held])]
        matcher = ConceptMatcher(config.nssc, stem_frequencies(answers[: len(train)]))
        signals = [read_signals(answer, tagger, matcher) for answer in answers]
        batch = Batch(answers, signals, encoder.encode(answers, signals))
        logits = fit_stack(batch[: len(train)], scale).stack.logits(batch[len(train) :])
        accuracy, loss = (logits.argmax(1) == levels).mean(), nll(logits, 1, levels).mean()
        print(f"{name}: accuracy {accuracy:.3f} and log loss {loss:.3f}, on {len(held)} answers", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
