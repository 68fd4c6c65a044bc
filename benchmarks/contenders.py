"""One measurement of one contender. Each runs in a new process, so that peak memory is its own."""

import resource
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers.trainer_pt_utils import get_length_grouped_indices

import peers
from gradetune import Grader
from gradetune.config.loading import parse_config
from gradetune.config.schema import Config
from gradetune.data.answers import Answer
from gradetune.data.scale import Scale, infer_scale
from gradetune.data.sources import read_corpus
from gradetune.grader.grader import describe
from gradetune.modeling.backbone import load_architecture, load_tokenizer
from gradetune.modeling.devices import best_device
from gradetune.modeling.network import Network, choose_packer
from gradetune.modeling.pretrained import fetch, model_files
from gradetune.modeling.prompt import Prompt
from gradetune.modeling.vocabulary import Vocabulary
from gradetune.signals.tagger import Tagger
from gradetune.storage import link_or_copy
from gradetune.training.batches import epoch_batches
from gradetune.training.engine import TorchEngine, wants_bf16
from gradetune.training.loop import accumulate_gradient


def now() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def typical(items: Sequence[Any], cost: Callable[[Any], float], count: int) -> list[Any]:
    """From each of `count` equal slices by cost, the item nearest to its mean. So a few stand for all."""
    ranked = sorted(items, key=cost)
    slices = [
        [ranked[i] for i in part] for part in np.array_split(np.arange(len(ranked)), min(count, len(ranked)))
    ]
    means = [np.mean([cost(item) for item in part]) for part in slices]
    return [
        min(part, key=lambda item: abs(cost(item) - mean)) for part, mean in zip(slices, means, strict=True)
    ]


def matmul_peak(config: Config) -> float:
    """The best FLOP/s seen on large square products."""
    device = best_device()
    size = 8192 if device.type == "cuda" else 1536
    matrix = torch.randn(
        size, size, device=device, dtype=torch.bfloat16 if wants_bf16(config.train, device) else None
    )
    seconds = []
    for _ in range(8):
        began = now()
        matrix @ matrix
        seconds.append(now() - began)
    return 2 * size**3 / min(seconds)


def measure(task: str, contender: str, settings: dict[str, Any], size: int) -> dict[str, Any]:
    """`size` is the number of timed steps, or of questions to grade."""
    config = parse_config(settings)
    answers = [a for a in read_corpus(config.data.source or "", config.data).answers if a.split == "train"]
    files, scale = fetch(config.model.name or ""), infer_scale(answers, config.data)
    with redirect_stdout(sys.stderr):
        if task == "grade":
            found = _grade(contender, files, answers, scale, config, size)
        elif contender.startswith("trainer"):
            found = _trainer(contender == "trainer-grouped", files, answers, scale, config, size)
        else:
            found = _gradetune(files, answers, scale, config, size)
    if torch.cuda.is_available():
        peak = torch.cuda.max_memory_allocated()
    else:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    with torch.device("meta"):
        from transformers import AutoModel

        weights = AutoModel.from_config(load_architecture(files)).num_parameters(exclude_embeddings=True)
    flops = found["tokens"] * weights * (2 if task == "grade" else 6) / found["seconds"]
    return found | {"peak_gib": peak / 2**30, "share_of_matmul_peak": flops / matmul_peak(config)}


def _gradetune(
    files: Path, answers: list[Answer], scale: Scale, config: Config, steps: int
) -> dict[str, Any]:
    tokenizer, tagger = load_tokenizer(files), Tagger(config.tagger)
    prompt = Prompt(config.prompt, Vocabulary.of(tokenizer, load_architecture(files)))
    engine = TorchEngine(
        partial(Network.start, files, config.model, tagger.levels, len(scale), -1, 0), config
    )
    packer = choose_packer(engine.network, engine, tokenizer, config.model.shared_prefix, prompt.limit)
    inputs = prompt.encode(answers, [tagger.tag(a.references, a.student_answer) for a in answers])
    size = config.train.batch_size
    epoch = epoch_batches([a.question_key for a in answers], size, config.train.group_size or 1, 0, 1)

    def tokens(rows: list[int]) -> int:
        return packer.tokens([inputs[row] for row in rows])

    batches, predictions = typical([rows for rows in epoch if len(rows) == size], tokens, steps), []
    engine.network.train()
    for step, rows in enumerate([batches[0], *batches]):  # the first step warms up
        levels = [scale.level(answers[row]) for row in rows]
        accumulate_gradient(engine, packer, [inputs[row] for row in rows], levels, scale, config, step)
        engine.step(1.0)
        predictions.append(now())
    return {
        "answers": size * len(batches),
        "tokens": sum(map(tokens, batches)),
        "seconds": predictions[-1] - predictions[0],
    }


def _trainer(
    grouped: bool, files: Path, answers: list[Answer], scale: Scale, config: Config, steps: int
) -> dict[str, Any]:
    recipe, size = peers.Recipe(files, scale), config.train.batch_size
    rows = recipe.rows(answers, config)
    lengths, random = [len(row["input_ids"]) for row in rows], torch.Generator().manual_seed(0)
    if grouped:
        order = get_length_grouped_indices(lengths, size, generator=random)
    else:
        order = torch.randperm(len(rows), generator=random).tolist()
    epoch = [order[start : start + size] for start in range(0, len(order) - size + 1, size)]

    def tokens(batch: list[int]) -> int:
        return size * max(lengths[row] for row in batch)

    batches, predictions = typical(epoch, tokens, steps), list[float]()
    warm_up = sorted(range(len(rows)), key=lengths.__getitem__)[:size]
    timed = [rows[row] for batch in (warm_up, *batches) for row in batch]
    peers.train_in_order(recipe, timed, config, lambda: predictions.append(now()))
    return {
        "answers": size * len(batches),
        "tokens": sum(map(tokens, batches)),
        "seconds": predictions[-1] - predictions[0],
    }


def _grade(
    contender: str, files: Path, answers: list[Answer], scale: Scale, config: Config, questions: int
) -> dict[str, Any]:
    recipe, tagger = peers.Recipe(files, scale), Tagger(config.tagger)
    lengths = {
        id(a): len(row["input_ids"]) for a, row in zip(answers, recipe.rows(answers, config), strict=True)
    }
    by_question: dict[str, list[Answer]] = {}
    for answer in answers:
        by_question.setdefault(answer.question_key, []).append(answer)
    chosen = typical(
        list(by_question.values()), lambda group: np.mean([lengths[id(a)] for a in group]), questions
    )
    batch = [answer for group in chosen for answer in group]
    # An untrained head costs the same. Centring it on these answers makes it give mixed grades.
    network = Network.start(files, config.model, tagger.levels, len(scale), -1, 0, torch.float32)
    packer = choose_packer(network, network, load_tokenizer(files), None, config.prompt.max_tokens)
    prompt = Prompt(config.prompt, Vocabulary.of(load_tokenizer(files), network.backbone.config))
    inputs = prompt.encode(batch, [tagger.tag(a.references, a.student_answer) for a in batch])
    with torch.no_grad():
        mean = network(packer.pack(inputs[:: len(inputs) // 4], torch.device("cpu")))[1].mean(0)
        network.head.weight -= torch.outer(network.head.weight @ mean, mean) / (mean @ mean)
    if contender == "pipeline":
        classify = peers.pipeline_of(
            network.to(torch.bfloat16) if wants_bf16(config.train, best_device()) else network, recipe
        )
        del network
        words = config.prompt
        texts = [
            f"{words.instruction}{words.question_label} {a.question}"
            f"{words.reference_label} {a.reference_answer}{words.answer_label} {a.student_answer}"
            f"{tagger.tag(a.references, a.student_answer).tag}{words.closing}"
            for a in batch
        ]
        classify(texts[:1])
        order, size = (
            sorted(range(len(batch)), key=lambda row: lengths[id(batch[row])]),
            config.train.batch_size,
        )
        began = now()
        output = dict(zip(order, classify([texts[row] for row in order], batch_size=size), strict=True))
        seconds = now() - began
        grades = [scale.names[int(output[row]["label"].rpartition("_")[2])] for row in range(len(batch))]
        parts = [order[start : start + size] for start in range(0, len(order), size)]
        tokens = sum(len(part) * lengths[id(batch[part[-1]])] for part in parts)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            network.save(
                Path(scratch), {name: p.detach() for name, p in network.exported_parameters().items()}
            )
            del network
            for file in model_files(files):
                if not Path(scratch, "backbone", file.name).exists() and "safetensors" not in file.name:
                    link_or_copy(file, Path(scratch, "backbone", file.name))
            describe(config, scale).save(Path(scratch))
            grader = Grader.load(scratch)
        grader.grade(batch[:1])
        began = now()
        grades = [graded.predicted_grade for graded in grader.grade(batch)]
        seconds, tokens = now() - began, packer.tokens(list(set(inputs)))
    return {"answers": len(batch), "tokens": tokens, "seconds": seconds, "grades": grades}
