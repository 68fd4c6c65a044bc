"""Small, randomly initialised models of real architectures, made with no network."""

import json
import re
import string
from collections import Counter
from functools import cache
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from gradetune.data.sample import read_sample
from gradetune.grader.backbone import quietly

WORDS = 800
# Weights larger than usual make attention sharp, so that a wrong mask or position shows in the output.
SIZE = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 64,
    "initializer_range": 0.1,
}
CAUSAL = {"num_key_value_heads": 2, "head_dim": 8, "max_position_embeddings": 512}


@cache
def _texts():
    answers = read_sample().answers
    return sorted({text for a in answers for text in (a.question, a.reference_answer, a.student_answer)})


@cache
def _byte_pairs(*special):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = trainers.BpeTrainer(
        vocab_size=WORDS,
        special_tokens=list(special),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(_texts(), trainer)
    trained = json.loads(tokenizer.to_str())["model"]
    return {"vocab": trained["vocab"], "merges": [tuple(pair) for pair in trained["merges"]]}


def _qwen_tokenizer():
    pairs = _byte_pairs("<|endoftext|>", "<|im_start|>", "<|im_end|>")
    return transformers.Qwen2Tokenizer(**pairs, extra_special_tokens=["<|im_start|>", "<|im_end|>"])


def _roberta_tokenizer():
    return transformers.RobertaTokenizer(**_byte_pairs("<s>", "<pad>", "</s>", "<unk>", "<mask>"))


def _bert_tokenizer():
    # Counted here, since the library's WordPiece trainer gives another vocabulary on each run.
    counts = Counter(re.findall("[a-z]{2,}", " ".join(_texts()).lower()))
    letters = string.ascii_lowercase + string.digits
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.punctuation, *letters]
    pieces += [f"##{letter}" for letter in letters]
    pieces += [word for word, _ in counts.most_common(WORDS - len(pieces))]
    return transformers.BertTokenizer(vocab={piece: number for number, piece in enumerate(pieces)})


KINDS = {
    "qwen3": ("Qwen3ForCausalLM", _qwen_tokenizer, CAUSAL | {"tie_word_embeddings": True}),
    "bert": ("BertForMaskedLM", _bert_tokenizer, {}),
    "roberta": (
        "RobertaForMaskedLM",
        _roberta_tokenizer,
        {"max_position_embeddings": 514, "type_vocab_size": 1},
    ),
    # These two cannot take a packed row: one has a window, the other an attention of its own.
    "mistral": ("MistralForCausalLM", _qwen_tokenizer, CAUSAL | {"sliding_window": 16}),
    "mpnet": ("MPNetForMaskedLM", _roberta_tokenizer, {"max_position_embeddings": 514}),
}


def tiny_model(kind, folder, seed=0, **architecture):
    """Save a model of one of `KINDS` and its tokenizer in `folder`, and return that as a `Path`."""
    name, make_tokenizer, own = KINDS[kind]
    model_class, tokenizer = getattr(transformers, name), make_tokenizer()
    config = model_class.config_class(vocab_size=len(tokenizer), **(SIZE | own | architecture))
    with torch.random.fork_rng(devices=[]), quietly():
        torch.manual_seed(seed)
        model_class(config).save_pretrained(folder)
        tokenizer.save_pretrained(folder)
    return Path(folder)
