import pytest
import torch

from gradetune.errors import InputError
from gradetune.modeling.embedding import Embedder
from gradetune.signals.concepts import Frequencies
from tiny import shared_model

REFERENCES = ["the water evaporates", "the water evaporates", "heat from the sun"]
ANSWERS = ["the water freezes into solid ice at night", "", "heat from the sun"]


@pytest.mark.parametrize("kind", ["bert", "roberta"])
@pytest.mark.parametrize("weighted", [False, True])
def test_cosines_equal_those_of_each_text_run_alone(kind, weighted):
    embedder = Embedder(shared_model(kind), 512)
    frequencies = embedder.frequencies(REFERENCES + ANSWERS) if weighted else Frequencies()

    def vector(text):
        tokens = embedder.tokenizer(text, return_tensors="pt").input_ids.to(embedder.backbone.device)
        states = embedder.backbone(tokens).last_hidden_state[0]
        return sum(
            frequencies.idf(token) * state for token, state in zip(tokens[0].tolist(), states, strict=True)
        )

    pairs = zip(REFERENCES, ANSWERS, strict=True)
    expected = [torch.cosine_similarity(vector(a), vector(b), dim=0).item() for a, b in pairs]
    found, cut = embedder.compare(REFERENCES, ANSWERS, frequencies)
    assert found == pytest.approx(expected, abs=1e-5) and not any(cut)
    assert (found[0] != embedder.compare(REFERENCES, ANSWERS, Frequencies())[0][0]) == weighted


def test_a_text_that_is_cut_is_reported():
    embedder = Embedder(shared_model("bert"), 32)
    _, cut = embedder.compare(["water"] * 2, ["water " * 30, "water " * 31], Frequencies())
    assert cut == [False, True]


def test_a_causal_model_is_refused():
    with pytest.raises(InputError, match="sentence encoder"):
        Embedder(shared_model("qwen3"), 512)
