"""The one training loop. It runs alike in a Tune actor and on each of Ray Train's workers."""

import logging
import math
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import zip_longest

import numpy as np
import torch
from torch import Tensor

from ..config.schema import Config, TrainConfig
from ..config.training import SHARED_GROUP_SIZE
from ..data.scale import Scale
from ..evaluation.metrics import sign
from ..modeling.backbone import load_architecture, load_tokenizer
from ..modeling.fast_path import CheckedPath, choose_path
from ..modeling.memory import Memory
from ..modeling.network import Network, choose_packer
from ..modeling.packing import FIXED_ROWS, Pack, Packer
from ..modeling.prompt import Encoded, Prompt
from ..modeling.transfer import to_device
from ..modeling.vocabulary import Vocabulary
from ..records import Record
from ..signals.tagger import Tagger
from . import collectives
from .batches import Passes, epoch_batches, shard_batch
from .cache import known_tokens
from .checkpoints import Checkpointer, load_checkpoint
from .dataset import TrainDataset
from .engine import Engine, StartEngine, wants_bf16
from .exports import Exporter
from .failures import OutOfTime, PassTooLarge, TrialFailure, is_out_of_memory
from .loss import LossTerms, contrastive_terms, diffcl_loss, per_answer_terms
from .pace import Pace
from .records import Epoch, Job, Progress
from .stop_signal import Heartbeat
from .trial_data import TrialData, pretrained_files
from .validation import Validation

log = logging.getLogger(__name__)
_STEPS_AHEAD = {"cuda": 8}
"""To read a loss, the host waits for the device. So it reads a GPU's only after so many steps."""


def train(
    job: Job, start_engine: StartEngine, describe: Callable[..., Record]
) -> Generator[tuple[Progress, bool], None, None]:
    """Yield the progress after each epoch, and whether that was the last.

    Starts from the job's newest checkpoint. If the study is told to stop, writes one and returns early.
    `describe` makes the record that is exported beside the weights, from what training has settled.
    """
    config, read = job.config, TrialData.of(job)
    data, settings, first = read.data, job.config.train, collectives.rank() == 0
    validation = None if job.refit_of else Validation(data, config.search)  # refuses before time is spent
    with pretrained_files(job) as files:
        tokenizer = load_tokenizer(files)
        prompt = Prompt(config.prompt, Vocabulary.of(tokenizer, load_architecture(files)), known_tokens(job))
        shape = Tagger(config.tagger).levels, len(data.scale), config.loss.layer
        start = partial(Network.start, files, config.model, *shape, settings.seed)
        engine = start_engine(
            partial(Network.continued, job.continues, config.model) if job.continues else start, config
        )
    network = engine.network
    packer = choose_packer(network, engine, tokenizer, config.model.shared_prefix, prompt.limit)
    if settings.activation_checkpointing:
        network.recompute_activations()

    dataset = TrainDataset(read, prompt, config)
    levels, questions = dataset.levels, dataset.questions
    weights = dataset.level_weights(config.loss.class_balance)
    validation_inputs = prompt.encode(
        data.validation, [s.tagging for s in read.validation], dataset.exemplars
    )
    memory = (
        Memory.fit(data.train, levels[: len(data.train)], len(data.scale)) if config.model.memory else None
    )
    evidence = memory.evidence(data.validation) if memory and validation else None
    group_size = settings.group_size or (SHARED_GROUP_SIZE if packer.mode == "shared" else 1)
    mixed = levels.tolist() if settings.mix_grades else None
    steps_per_epoch = math.ceil(len(levels) / settings.batch_size)
    candidates = job.candidates or (config.nssc.coefficients,)
    direction = sign(config.search.metric)
    batches_of = partial(
        epoch_batches, questions, settings.batch_size, group_size, settings.seed, levels=mixed
    )
    packer, path = checked_path(engine, packer, dataset.inputs(1, batches_of(1)[0]), prompt.limit, config)

    heartbeat = Heartbeat(job.study, job.folder)
    pace = Pace(
        job, engine, steps_per_epoch, validation_inputs, partial(predict, engine, packer, config=config)
    )
    exporter = Exporter(engine, engine.device.type == "cuda" and wants_bf16(settings, engine.device))
    checkpoints = Checkpointer(job, engine, exporter.wait)
    progress = load_checkpoint(checkpoints.folder, engine).model_copy(update={"path": path})
    if first and progress.step:
        log.warning("%s resumes from step %d.", job.label, progress.step)

    def scheduled_epochs() -> int:
        return progress.limits.get("train.epochs", settings.epochs)

    def last_epoch() -> int:
        """A refit stops at the winner's best epoch, on the winner's schedule."""
        return job.refit_of.epoch if job.refit_of else scheduled_epochs()

    with exporter.waiting_at_the_end():
        while (epoch := len(progress.epochs) + 1) <= last_epoch():
            inputs = dataset.inputs(epoch)
            if first and not progress.step and (cut := sum(one.cut for one in inputs)):
                log.warning(
                    "%d training answers or their references are cut to %d tokens.", cut, prompt.limit
                )
            network.train()
            began, unread = time.monotonic(), list[Tensor]()
            for rows in batches_of(epoch)[progress.step - (epoch - 1) * steps_per_epoch :]:
                step, batch = progress.step + len(unread), [inputs[row] for row in rows]
                unread.append(
                    accumulate_gradient(
                        engine, packer, batch, levels[rows].tolist(), data.scale, config, step, weights
                    )
                )
                engine.step(lr_multiplier(step, steps_per_epoch * scheduled_epochs(), settings))
                ends_epoch, is_due = (
                    not (step + 1) % n for n in (steps_per_epoch, settings.checkpoint_steps)
                )
                if len(unread) < _STEPS_AHEAD.get(engine.device.type, 1) and not (ends_epoch or is_due):
                    continue

                for terms in torch.stack(unread).tolist():
                    losses = named_losses(terms, config)
                    progress = _after_step(progress, losses)
                seconds = time.monotonic() - began
                progress = progress.model_copy(update={"seconds": progress.seconds + seconds})
                if job.deadline:
                    if (
                        paced := collectives.broadcast(pace.after_step(progress, seconds / len(unread)))
                    ) is None:
                        raise OutOfTime
                    progress = paced
                stopped = first and heartbeat.stopped(
                    progress.step, steps_per_epoch * last_epoch(), losses["loss"]
                )
                if collectives.broadcast(stopped):
                    checkpoints.save(progress)
                    return
                if is_due and not ends_epoch and checkpoints.is_worth_it():
                    checkpoints.save(progress)
                began, unread = time.monotonic(), []

            is_last, complete_checkpoint = epoch == last_epoch(), None
            if not is_last and checkpoints.is_worth_it():
                complete_checkpoint = checkpoints.begin(progress.step, epoch)
            network.eval()
            # A refit has nothing to validate on, but its last update must not have broken the network either.
            logits = predict(engine, packer, validation_inputs or inputs[:1], config).cpu()
            if not logits.isfinite().all():
                raise TrialFailure(
                    f"The network's output is not finite after epoch {epoch}. Lower train.learning_rate."
                )
            if validation:
                fit, metrics = collectives.broadcast(
                    validation.fit(epoch, logits.numpy(), read.validation, candidates, evidence)
                )
                is_best = progress.best is None or direction * fit.value > direction * progress.best.value
            else:
                assert job.refit_of
                fit, metrics, is_best = job.refit_of, {}, is_last
            can_win = job.to_beat is None or direction * fit.value >= direction * job.to_beat
            if is_best and job.exports and can_win:
                weight, is_shared = fit.calibration.memory_weight, packer.mode == "shared"
                spec = describe(shared_prefix=is_shared, exemplars=dataset.exemplars, memory_weight=weight)
                exporter.begin(job.export(epoch), spec, memory if weight else None)
            summary = Epoch(
                number=epoch,
                losses={
                    name: total / steps_per_epoch
                    for name, total in zip(("loss", *LossTerms._fields), progress.loss_sums, strict=False)
                },
                value=None if job.refit_of else fit.value,
                metrics=metrics,
                seconds=progress.seconds,
            )
            ended = {"epochs": (*progress.epochs, summary), "best": fit if is_best else progress.best}
            progress = progress.model_copy(update=ended | {"loss_sums": (), "seconds": 0.0})
            if complete_checkpoint:
                complete_checkpoint(progress)
            if is_last:
                exporter.wait()
            yield progress, is_last


def accumulate_gradient(
    engine: Engine,
    packer: Packer,
    inputs: Sequence[Encoded],
    true_levels: Sequence[int],
    scale: Scale,
    config: Config,
    step: int,
    level_weights: Sequence[float] | None = None,
) -> Tensor:
    """Leave the global batch's gradient in the engine, and return the `LossTerms`, still on the device.

    Every rank passes the whole batch, and the gradient is the same however that is spread over workers and
    micro-batches. NCE and DIST join every pair in the batch. So all embeddings are gathered first, every
    rank takes the terms' gradient with respect to them, and each sends its own rows' part back.
    """
    levels = to_device(true_levels, engine.device)
    weights = to_device(level_weights, engine.device, torch.float32) if level_weights else None

    def forward(number: int) -> tuple[Tensor, Tensor]:
        # Dropout follows from the seed and the place in training, so a replay or a resume repeats it.
        place = [config.train.seed, step, collectives.rank(), number]
        torch.manual_seed(int(np.random.SeedSequence(place).generate_state(1)[0]))
        logits, h = engine(_pack(inputs, passes[number], packer, engine.device))
        return logits[: len(passes[number])], h[: len(passes[number])]

    with _own_passes(inputs, packer, config) as passes:
        contrastive, only_pass, h_gradient = LossTerms(), None, None
        if config.loss.is_contrastive:
            only_pass = forward(0) if len(passes) == 1 else None
            with torch.no_grad():  # gradient caching: embed now, replay each pass with its graph below
                parts = [(only_pass or forward(number))[1].detach() for number in range(len(passes))]
            everyones_h = _gather(parts, passes, len(inputs)).requires_grad_()
            contrastive = contrastive_terms(everyones_h, levels, scale, config.loss)
            (h_gradient,) = torch.autograd.grad(diffcl_loss(contrastive, config.loss), everyones_h)

        per_answer = torch.zeros(len(LossTerms._fields), device=engine.device)
        for number, rows in enumerate(passes):
            logits, h = only_pass or forward(number)
            places = to_device(rows, engine.device, torch.long)
            own = per_answer_terms(logits, levels[places], weights, len(inputs), scale, config.loss)
            loss = diffcl_loss(own, config.loss)
            engine.backward(loss if h_gradient is None else loss + (h * h_gradient[places]).sum())
            per_answer += _stacked(own, engine.device)
    return collectives.all_reduce_sum(per_answer) + _stacked(contrastive, engine.device)


def named_losses(terms: Sequence[float], config: Config) -> dict[str, float]:
    return {"loss": diffcl_loss(LossTerms(*terms), config.loss), **LossTerms(*terms)._asdict()}


def checked_path(
    engine: Engine, packer: Packer, batch: Sequence[Encoded], longest: int, config: Config
) -> CheckedPath:
    """The fastest that the settings allow, of those that pass their check on this batch's first pass."""
    if config.model.fast_path == "plain":
        return CheckedPath(packer, "plain")
    rows = packer.split(batch, range(len(batch)), min(config.train.tokens_per_micro_batch, FIXED_ROWS[-1]))[0]
    # ZeRO-3's hooks would cut a compiled layer into pieces, and torch cannot compile one that is recomputed.
    is_whole = not (config.cluster.zero_stage == 3 or config.train.activation_checkpointing)
    return choose_path(
        engine.network,
        engine,
        packer,
        [batch[row] for row in rows],
        longest,
        bf16=wants_bf16(config.train, engine.device),
        compiles=config.model.fast_path == "compiled" and is_whole,
        from_all_ranks=collectives.all_gather,
    )


def _stacked(terms: LossTerms, device: torch.device) -> Tensor:
    return torch.stack(
        [term.detach() if isinstance(term, Tensor) else torch.zeros((), device=device) for term in terms]
    )


@torch.no_grad()
def predict(engine: Engine, packer: Packer, inputs: Sequence[Encoded], config: Config) -> Tensor:
    """The logits of all inputs, on every rank. Each is computed by exactly one."""
    with _own_passes(inputs, packer, config) as passes:
        parts = [engine(_pack(inputs, rows, packer, engine.device))[0][: len(rows)] for rows in passes]
    return _gather(parts, passes, len(inputs))


def lr_multiplier(step: int, steps: int, config: TrainConfig) -> float:
    """The share of the peak learning rate at a step, counted from 0."""
    warmup = math.ceil(steps * config.warmup_share)
    return (step + 1) / warmup if step < warmup else (steps - step) / (steps - warmup)


def _after_step(progress: Progress, losses: dict[str, float]) -> Progress:
    if not math.isfinite(losses["loss"]):
        raise TrialFailure(
            f"The loss is {losses['loss']} at step {progress.step + 1}. Lower train.learning_rate."
        )
    sums = tuple(map(sum, zip_longest(progress.loss_sums, losses.values(), fillvalue=0.0)))
    return progress.model_copy(update={"step": progress.step + 1, "loss_sums": sums})


@contextmanager
def _own_passes(inputs: Sequence[Encoded], packer: Packer, config: Config) -> Iterator[Passes]:
    """This rank's passes. If they run out of memory and could be smaller, that is a `PassTooLarge`."""
    shares = shard_batch(inputs, packer, collectives.world_size(), config.train.tokens_per_micro_batch)
    passes = shares[collectives.rank()]
    try:
        yield passes
    except (RuntimeError, MemoryError) as error:
        divisible = [packer.tokens([inputs[row] for row in rows]) for rows in passes if len(rows) > 1]
        if divisible and is_out_of_memory(error):
            raise PassTooLarge(max(divisible)) from error
        raise


def _pack(inputs: Sequence[Encoded], rows: Sequence[int], packer: Packer, device: torch.device) -> Pack:
    """A rank with no rows still runs a pass, whose output is dropped: ZeRO's collectives wait for it."""
    return packer.pack([inputs[row] for row in rows] or [min(inputs, key=len)], device)


def _gather(parts: Sequence[Tensor], passes: Sequence[list[int]], count: int) -> Tensor:
    everyones = parts[0].new_zeros(count, parts[0].shape[1])
    for part, rows in zip(parts, passes, strict=True):
        everyones[to_device(rows, part.device, torch.long)] = part
    return collectives.all_reduce_sum(everyones)
