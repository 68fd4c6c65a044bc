import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers

from gradetune.config.schema import NsscConfig, TaggerConfig
from gradetune.modeling.backbone import save_model
from gradetune.modeling.entailment import FrozenEncoder
from gradetune.modeling.frozen_deberta import FrozenDeberta
from gradetune.modeling.prompt import Encoded
from gradetune.modeling.vocabulary import Vocabulary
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


@pytest.mark.parametrize("kind", ["qwen3", "mistral"])
def test_a_causal_models_states_equal_those_of_transformers_on_each_input_alone(kind, tmp_path):
    folder = tiny_model(kind, tmp_path, num_hidden_layers=6)
    encoder, model = (
        FrozenEncoder(folder, 512, stores=True),
        transformers.AutoModel.from_pretrained(folder).eval(),
    )
    inputs, found = encoder.inputs(ANSWERS, SIGNALS), encoder.encode(ANSWERS, SIGNALS)
    assert len({one.prefix for one in inputs}) == 3 and found.logits.shape == (11, 0)
    for row, one in enumerate(inputs):
        with torch.no_grad():
            output = model(torch.tensor([one.prefix + one.suffix]), output_hidden_states=True)
            states = model.norm(output.hidden_states[4][0])
        expected = torch.cat([states[-1], states[len(one.prefix) :].mean(0)])
        np.testing.assert_allclose(found.states[row], expected, atol=2e-4)


def random_inputs(rng, count, longest):
    def part(least):
        return tuple(rng.integers(5, 60, rng.integers(least, longest // 2)).tolist())

    return [Encoded(part(1), part(1)) for _ in range(count)]


@pytest.fixture(scope="module")
def deberta(tmp_path_factory):
    """With the real models' distances, and weights large enough for those to matter."""
    sizes = {"position_buckets": 256, "max_relative_positions": -1, "max_position_embeddings": 512}
    folder = tmp_path_factory.mktemp("deberta")
    tiny_model("deberta", folder, num_hidden_layers=6, num_labels=3, initializer_range=0.3, **sizes)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder).eval()
    save_model(model, dict(model.named_parameters()), folder)
    return folder, model


@pytest.mark.parametrize(("layers", "longest"), [(None, 12), (None, 512), (2, 60), (6, 60)])
def test_our_own_deberta_equals_transformers_at_any_length_and_depth(deberta, layers, longest):
    (folder, model), inputs = deberta, random_inputs(np.random.default_rng(longest), 20, longest)
    encoder = FrozenEncoder(folder, 512, layers=layers)
    assert isinstance(encoder._model(False), FrozenDeberta)
    encoder.outputs([Encoded((5,), (6,))])  # longer inputs must then get more distances
    for row, one in zip(encoder.outputs(inputs), inputs, strict=True):
        with torch.no_grad():
            output = model(torch.tensor([one.prefix + one.suffix]), output_hidden_states=True)
        states, middle = output.hidden_states[layers or 5][0], len(one.prefix)
        parts = [states[0], states[1:middle].mean(0).nan_to_num(), states[middle:].mean(0)]
        np.testing.assert_allclose(
            row, torch.cat([*parts, output.logits[0][: 0 if layers else 3]]), atol=1e-3
        )


def test_any_other_encoder_can_end_early_too(tmp_path):
    folder = tiny_model("bert", tmp_path, num_hidden_layers=6)
    whole, five, two = (FrozenEncoder(folder, 512, layers=n).encode(ANSWERS, SIGNALS) for n in (None, 5, 2))
    np.testing.assert_allclose(five.states, whole.states, atol=1e-5)
    assert abs(two.states - whole.states).max() > 1e-3


def test_a_stored_deberta_encodes_the_same_without_importing_transformers(deberta, tmp_path):
    folder = shutil.copytree(deberta[0], tmp_path / "stored")
    texts = ["x² µm  [SEP]\n", "Ünï 水"]
    tokens = Vocabulary.load(folder).tokenize(texts)
    Vocabulary.load(folder).save(folder)
    code = f"""import sys, pathlib; from gradetune.modeling.entailment import FrozenEncoder
encoder = FrozenEncoder(pathlib.Path(sys.argv[1]), 512)
assert encoder.prompt.vocabulary.tokenize({texts!r}) == {tokens!r} and "transformers" not in sys.modules"""
    subprocess.run([sys.executable, "-c", code, folder], check=True)
