from dataclasses import replace

from markdown_it import MarkdownIt

from gradetune.config.loading import parse_config
from gradetune.data.answers import Answer
from gradetune.data.scale import Scale
from gradetune.data.splits import TrainingData
from gradetune.evaluation.predictions import Predictions
from gradetune.evaluation.scores import overall
from gradetune.registry.card import as_description, model_card

NAMES = ["<script>alert(1)</script>", "a|b", "![x](http://example.invalid/x)", "*_`c`_* &amp;", "top_mark"]
TAGS = dict.fromkeys(("base_model", "data_fingerprint", "tagger_version", "code_version"), "x")


def card_of(settings):
    scale = Scale.named(NAMES)
    answers = [replace(Answer("Q", "R", "A"), grade=name) for name in NAMES * 5]
    scores = {"test": overall(Predictions.at_levels(answers, [4] * 25, scale))}
    return model_card(
        "quiz", TAGS, parse_config(settings), TrainingData(scale, answers, []), False, scores, None
    )


def test_users_text_stays_text():
    tokens = MarkdownIt().enable("table").parse(card_of({"nssc.weights": {"a\n# b": 1}}))
    inline = [child for token in tokens for child in token.children or ()]
    assert {child.type for child in inline} == {"text"}
    assert ", ".join(f"{name} (5)" for name in NAMES) in [child.content for child in inline]
    assert any(f"“{NAMES[2]}” to only 0 of the 5" in child.content for child in inline)


def test_a_long_card_is_cut_to_fit_mlflows_description():
    card = card_of({"nssc.weights": {f"word{n}": 1 for n in range(1000)}})
    kept, _, ending = as_description(card).rpartition("\n\n")
    assert len(as_description(card)) <= 5000 and card.startswith(f"{kept}\n") and "MODEL_CARD.md" in ending
