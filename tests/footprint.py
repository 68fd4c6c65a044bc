"""The tensor memory that a trial really holds at its peak, beside what the plan says of it."""

import gc
import json
from itertools import accumulate
from pathlib import Path

import torch
from torch.profiler import ProfilerActivity, profile

from gradetune.data.splits import TrainingData
from gradetune.planning.memory import ParallelLayout, Training, estimate
from gradetune.planning.shapes import read_shape
from gradetune.planning.workload import measured
from gradetune.training import collectives
from gradetune.training.batches import epoch_batches
from gradetune.training.engine import TorchEngine
from gradetune.training.loop import accumulate_gradient, predict
from tiny import SCALE, Rig, some_answers


def live_bytes():
    gc.collect()
    plain = [one for one in gc.get_objects() if type(one) in (torch.Tensor, torch.nn.Parameter)]
    # Other tests' tracing leaves tensors behind that have no storage.
    tensors = [one for one in plain if not one.is_meta and not torch._is_functional_tensor(one)]
    return sum({t.untyped_storage().data_ptr(): t.untyped_storage().nbytes() for t in tensors}.values())


def peak_bytes(config, data, start_engine):
    """What is held after a first step, and the most that the allocator adds in the epoch's heaviest."""
    before = live_bytes()
    rig = Rig.of(config, start_engine)
    if config.train.activation_checkpointing:
        rig.network.recompute_activations()
    inputs, levels = rig.encode(data.train), [SCALE.level(answer) for answer in data.train]
    group_size = config.train.group_size or (4 if rig.packer.mode == "shared" else 1)
    batches = epoch_batches([a.question_key for a in data.train], config.train.batch_size, group_size, 0, 1)
    heaviest = max(batches, key=lambda rows: rig.packer.tokens([inputs[row] for row in rows]))

    def step(rows):
        batch, grades = [inputs[row] for row in rows], [levels[row] for row in rows]
        accumulate_gradient(rig.engine, rig.packer, batch, grades, SCALE, config, 0)
        rig.engine.step(1.0)

    rig.network.train()
    step(heaviest[:2])
    held = live_bytes() - before
    if rig.engine.device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        at_rest = (
            torch.cuda.memory_allocated()
        )  # with cuBLAS's workspace, which the plan counts as CUDA's own
        step(heaviest)
        return held + torch.cuda.max_memory_allocated() - at_rest
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        step(heaviest)
        rig.network.eval()
        predict(rig.engine, rig.packer, rig.encode(data.validation), config)
    events = [event for event in profiler.profiler.kineto_results.events() if event.name() == "[memory]"]
    return held + max(accumulate(event.nbytes() for event in sorted(events, key=lambda e: e.start_ns())))


def planned_and_measured(config, start_engine=TorchEngine):
    answers, cluster, train = some_answers(176, questions=11), config.cluster, config.train
    data = TrainingData(SCALE, answers[:-11], answers[-11:])
    workload = measured(config, data, Path(config.model.name))
    training = Training(config, read_shape(config.model.name), workload, train.precision == "bf16")
    layout = ParallelLayout(
        cluster.workers,
        cluster.zero_stage,
        cluster.offload_optimizer,
        train.activation_checkpointing,
        train.tokens_per_micro_batch,
    )
    return estimate(training, layout).peak, peak_bytes(config, data, start_engine)


def measure_under_zero(configs, folder):
    """Runs on each of Ray Train's workers."""
    from gradetune.cluster.zero import ZeroEngine

    found = {name: planned_and_measured(config, ZeroEngine) for name, config in configs.items()}
    Path(folder, f"{collectives.rank()}.json").write_text(json.dumps(found))
