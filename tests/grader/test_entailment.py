import numpy as np
import pytest
import torch
import transformers

from gradetune import InputError
from gradetune.config.schema import NsscConfig, TaggerConfig
from gradetune.modeling.backbone import save_model
from gradetune.modeling.entailment import FrozenEncoder
from gradetune.signals.concepts import ConceptMatcher, Frequencies
from gradetune.signals.reading import read_signals
from gradetune.signals.tagger import Tagger
from tiny import shared_model, some_answers, tiny_model

ANSWERS = some_answers(9) + some_answers(2)
SIGNALS = [
    read_signals(a, Tagger(TaggerConfig()), ConceptMatcher(NsscConfig(), Frequencies())) for a in ANSWERS
]


@pytest.mark.parametrize("kind", ["deberta", "bert", "roberta", "mpnet"])
def test_states_and_logits_equal_those_of_transformers_on_each_pair_alone(kind, tmp_path):
    folder = tiny_model(kind, tmp_path, num_hidden_layers=6, num_labels=3)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder).eval()
    save_model(model, dict(model.named_parameters()), folder)
    encoder, tokenizer = (
        FrozenEncoder(folder, 512),
        transformers.AutoTokenizer.from_pretrained(folder),
    )
    found = encoder.encode(ANSWERS, SIGNALS)
    for row, (answer, one) in enumerate(zip(ANSWERS, encoder.inputs(ANSWERS, SIGNALS), strict=True)):
        pair = tokenizer(f" {answer.student_answer}", f" {answer.reference_answer}", return_tensors="pt")
        with torch.no_grad():
            output = model(**pair, output_hidden_states=True)
        states, middle = output.hidden_states[5][0], len(one.prefix)
        expected = torch.cat([states[0], states[1:middle].mean(0), states[middle:].mean(0)])
        np.testing.assert_allclose(found.states[row], expected, atol=2e-4)
        np.testing.assert_allclose(found.logits[row], output.logits[0], atol=2e-4)


def test_an_encoder_with_no_head_gives_states_alone_and_says_what_it_cut():
    found = FrozenEncoder(shared_model("bert"), 32).encode(ANSWERS, SIGNALS)
    assert found.states.shape == (11, 96) and found.logits.shape == (11, 0) and found.cut.any()


def test_a_causal_model_is_refused():
    with pytest.raises(InputError, match=r"stack\.models.*Give an encoder"):
        FrozenEncoder(shared_model("qwen3"), 512)
