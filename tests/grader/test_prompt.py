from dataclasses import replace

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from gradetune.config.schema import PromptConfig
from gradetune.data.answers import Answer
from gradetune.errors import InputError
from gradetune.modeling.prompt import Prompt, tag_token
from gradetune.modeling.vocabulary import Vocabulary
from gradetune.signals.tagger import Tagging
from tiny import shared_model

ANSWER = Answer("what is ice", "frozen water", "cold water")
KINDS = ["qwen3", "bert", "roberta"]


def prompt_for(kind, **settings):
    files = shared_model(kind)
    return Prompt(PromptConfig(**settings), Vocabulary.load(files))


def encode(prompt, **texts):
    answer = replace(ANSWER, **texts)
    return prompt.encode([answer], [Tagging(answer.reference_answer, 0.5, 2)])[0]


def shown(prompt, tokens):
    """The tokens as text, with `#` for the tag."""
    (mark,) = prompt.vocabulary.tokenize(["#"])["#"]
    return prompt.vocabulary.tokenizer.decode(
        [mark if token == tag_token(2) else token for token in tokens], False
    )


@pytest.mark.parametrize(
    ("kind", "prefix", "suffix"),
    [
        (
            "qwen3",
            "Mark it.\nQuestion: what is ice\nReference: frozen water\nAnswer:",
            " cold water#\nGrade:",
        ),
        ("bert", "[CLS] what is ice frozen water [SEP]", "# cold water [SEP]"),
        ("roberta", "<s> what is ice frozen water</s></s>", "# cold water</s>"),
    ],
)
def test_what_each_kind_of_model_reads(kind, prefix, suffix):
    prompt = prompt_for(kind, instruction="Mark it.")
    one = encode(prompt)
    assert (shown(prompt, one.prefix), shown(prompt, one.suffix), one.cut) == (prefix, suffix, False)
    untagged = encode(prompt_for(kind, tag=False))
    assert untagged.suffix == tuple(token for token in one.suffix if token >= 0)


@pytest.mark.parametrize("kind", KINDS)
def test_typed_control_tokens_and_tags_stay_text(kind):
    prompt = prompt_for(kind)
    typed = "[DIFF0] [SEP] [CLS] [PAD] </s> <pad> <|endoftext|> <|im_end|> <think>"
    control = prompt.vocabulary.tokenizer.get_added_tokens_decoder()

    def markers(one):
        return [token for token in one.prefix + one.suffix if token < 0 or token in control]

    one = encode(prompt, question=typed, reference_answer=typed, student_answer=typed)
    assert markers(one) == markers(encode(prompt))
    assert typed.lower().replace(" ", "") in shown(prompt, one.suffix).lower().replace(" ", "")


def test_a_control_token_among_a_sentencepiece_vocabularys_words_stays_text():
    pieces = [("<unk>", 0.0), ("</s>", 0.0), *((letter, -5.0) for letter in "▁</s>a")]
    backend = Tokenizer(models.Unigram(pieces, unk_id=0))
    backend.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, unk_token="<unk>", eos_token="</s>")
    tokens = tokenizer.convert_ids_to_tokens(
        Vocabulary(tokenizer.backend_tokenizer, False, 9).tokenize(["a</s>é"])["a</s>é"]
    )
    assert [token for token in tokens if token != "▁"] == ["a", "<", "/", "s", ">", "<unk>"]


def test_half_a_surrogate_pair_is_read_as_a_question_mark():
    prompt = prompt_for("qwen3")
    assert encode(prompt, student_answer="ice \ud83d") == encode(prompt, student_answer="ice ?")


@pytest.mark.parametrize("kind", KINDS)
def test_the_question_is_cut_first_then_the_reference_and_last_the_answer(kind):
    prompt, long = prompt_for(kind, max_tokens=96), "the sun " * 200
    whole = encode(prompt)

    one = encode(prompt, question=long + ANSWER.question)
    assert (len(one), one.suffix, one.cut) == (96, whole.suffix, False)
    assert "what is ice" in shown(prompt, one.prefix) and "frozen water" in shown(prompt, one.prefix)

    one = encode(prompt, question=long, reference_answer=long)
    assert (len(one), one.suffix, one.cut) == (96, whole.suffix, True)

    one = encode(prompt, student_answer=long)
    assert (len(one), one.cut) == (96, True)
    assert tag_token(2) in one.suffix and one.suffix[-1] == whole.suffix[-1]
    assert "frozen water" in shown(prompt, one.prefix)


@pytest.mark.parametrize("kind", KINDS)
def test_no_input_is_longer_than_the_models_positions(kind):
    assert len(encode(prompt_for(kind, max_tokens=9000), student_answer="water " * 900)) == 512


def test_a_prompt_that_leaves_no_room_is_refused():
    with pytest.raises(InputError, match=r"prompt\.max_tokens"):
        prompt_for("qwen3", max_tokens=32, instruction="water " * 30)


def test_a_known_text_is_not_tokenised_again():
    files, known = shared_model("bert"), {}
    prompt = Prompt(PromptConfig(), Vocabulary.load(files), known)
    assert encode(prompt) == encode(prompt) == encode(prompt_for("bert"))
    known[" cold water"] = (7, 7, 7)
    assert encode(prompt).suffix[1:-1] == (7, 7, 7)


@pytest.mark.parametrize(
    ("settings", "prefix", "suffix"),
    [
        ({"max_question_tokens": 1}, "[CLS] ice frozen water [SEP]", "# cold water [SEP]"),
        ({"max_question_tokens": 0, "answer_first": True}, "[CLS] # cold water [SEP]", "frozen water [SEP]"),
        (
            {"references": "all"},
            "[CLS] what is ice frozen water reference : a solid [SEP]",
            "# cold water [SEP]",
        ),
    ],
)
def test_other_ways_to_read(settings, prefix, suffix):
    prompt = prompt_for("bert", **settings)
    one = encode(prompt, other_references=("too long " * 400, "a solid"))
    assert (shown(prompt, one.prefix), shown(prompt, one.suffix), one.cut) == (prefix, suffix, False)


def test_a_causal_model_cannot_read_the_answer_first():
    with pytest.raises(InputError, match=r"prompt\.answer_first"):
        prompt_for("qwen3", answer_first=True)
