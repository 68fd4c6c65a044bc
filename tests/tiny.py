"""Small, randomly initialised models of real architectures, made offline, and small jobs for them."""

import json
import re
import string
import tempfile
from collections import Counter
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from gradetune.config.loading import parse_config
from gradetune.config.schema import Config
from gradetune.data.scale import SEMEVAL, Scale
from gradetune.data.sources import read_sample
from gradetune.data.splits import TrainingData
from gradetune.fitting.finalize import finalize
from gradetune.fitting.trial import run_trial
from gradetune.grader.grader import BaseGrader
from gradetune.members import learner_of
from gradetune.modeling.backbone import load_tokenizer, quietly, save_model
from gradetune.modeling.network import Network, choose_packer
from gradetune.modeling.packing import Packer
from gradetune.modeling.prompt import Prompt
from gradetune.modeling.vocabulary import Vocabulary
from gradetune.signals.tagger import Tagger
from gradetune.storage import Folder
from gradetune.training.engine import Engine, TorchEngine
from gradetune.training.records import Job, Selection, Trial, write_training_data

SCALE = Scale.named(SEMEVAL[5])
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
# So few buckets that short inputs reach the distances that share one, and those beyond the last.
DEBERTA_V3 = {"relative_attention": True, "position_buckets": 16, "max_relative_positions": 40}
DEBERTA_V3 |= {"share_att_key": True, "pos_att_type": ["p2c", "c2p"], "norm_rel_ebd": "layer_norm"}
DEBERTA_V3 |= {"position_biased_input": False}


@cache
def _sample():
    return read_sample().answers


@cache
def _texts():
    answers = _sample()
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
    tokenizer = transformers.Qwen2Tokenizer(**pairs, extra_special_tokens=["<|im_start|>", "<|im_end|>"])
    tokenizer.add_tokens(["<think>"])  # as in Qwen3: a control token that is not flagged as special
    return tokenizer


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
    "deberta": ("DebertaV2ForSequenceClassification", _bert_tokenizer, DEBERTA_V3),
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
        model = model_class(config)
        save_model(model, dict(model.named_parameters()), Path(folder))
        tokenizer.save_pretrained(folder)
    return Path(folder)


@cache
def _scratch():
    return tempfile.TemporaryDirectory(prefix="tiny-")


@cache
def shared_model(kind):
    """`tiny_model`, made once per process. Do not change its files."""
    return tiny_model(kind, Path(_scratch().name, kind))


def tiny_config(kind, settings=None):
    """A `Config` for `shared_model(kind)` in fp32, with dotted `settings` over it."""
    defaults = {"train.epochs": 1, "train.learning_rate": 3e-3, "train.precision": "fp32"}
    defaults |= {"defence.enabled": False, "grade.guarantee": False}
    return parse_config({"model.name": str(shared_model(kind))} | defaults | (settings or {}))


def some_answers(count, questions=3, split="train"):
    """Answers of the sample, of mixed grades, that take turns among its first questions."""
    answers = [answer for answer in _sample() if answer.split == split]
    keys = list(dict.fromkeys(answer.question_key for answer in answers))[:questions]
    groups = [[answer for answer in answers if answer.question_key == key] for key in keys]
    groups = [sorted(group, key=lambda answer: answer.student_answer[::-1]) for group in groups]
    return [groups[n % questions][n // questions] for n in range(count)]


@dataclass(frozen=True)
class Rig:
    """An engine set up as the training loop does it, and left in eval mode."""

    config: Config
    engine: Engine
    packer: Packer
    prompt: Prompt

    @classmethod
    def of(cls, config, start_engine=TorchEngine):
        files = Path(config.model.name)
        shape = Tagger(config.tagger).levels, len(SCALE), config.loss.layer
        engine = start_engine(partial(Network.start, files, config.model, *shape, config.train.seed), config)
        tokenizer = load_tokenizer(files)
        prompt = Prompt(config.prompt, Vocabulary.of(tokenizer, engine.network.backbone.config))
        packer = choose_packer(engine.network, engine, tokenizer, config.model.shared_prefix, prompt.limit)
        return cls(config, engine, packer, prompt)

    @property
    def network(self):
        return self.engine.network

    def encode(self, answers):
        tagger = Tagger(self.config.tagger)
        return self.prompt.encode(answers, [tagger.tag(a.references, a.student_answer) for a in answers])

    def forward(self, inputs):
        return self.engine(self.packer.pack(inputs, self.engine.device))


def tiny_job(config, folder, data=None, **more):
    """A `Job` that is ready to run in `folder`, by default on 23 answers, with 9 more for validation."""
    answers = some_answers(32)
    study = Folder.at(folder)
    write_training_data(study, data or TrainingData(SCALE, answers[:23], answers[23:]))
    Trial(number=0).write(study / "trial")
    return Job(config, study, study / "trial", **{"member": learner_of(config.method).kind} | more)


def trained_grader(job):
    """Run the job, finalize its best epoch to the study's folder `grader`, and load that."""
    *_, trial = run_trial(job, TorchEngine)
    finalize([job], Selection.of_one(trial), job.study, [])
    return BaseGrader.load(str(job.study / "grader"))
