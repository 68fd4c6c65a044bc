"""Runs on each of Ray Train's workers: a table of layouts, each held against the plain loop."""

import json
from itertools import chain
from pathlib import Path

import torch

from gradetune.modeling.backbone import load_tokenizer
from gradetune.modeling.network import Network, choose_packer
from gradetune.modeling.pretrained import model_files
from gradetune.storage import link_or_copy
from gradetune.training import collectives
from gradetune.training.engine import TorchEngine
from gradetune.training.loop import accumulate_gradient, named_losses, predict
from plain import plain_forward, plain_gradients
from tiny import SCALE, Rig, some_answers

# Prime sizes, and a batch with fewer rows than workers.
BATCHES = (slice(0, 7), slice(7, 8), slice(8, 19), slice(19, 24))
RATES = (1.0, 0.5, 0.8, 0.3)


def measure_all(configs, folder):
    for name, config in configs.items():
        found = measure(config, Path(folder, name))
        if collectives.rank() == 0:
            Path(folder, f"{name}.json").write_text(json.dumps(found))


def measure(config, folder):
    """The largest differences from the plain loop."""
    from gradetune.cluster.zero import ZeroEngine

    whole_at_load = []

    def start(build, config):
        def watched(dtype):
            network = build(dtype)
            base = [p for name, p in network.backbone.named_parameters() if "lora_" not in name]
            whole_at_load.append(sum(p.numel() for p in base))
            return network

        return (ZeroEngine if config.cluster.uses_deepspeed else TorchEngine)(watched, config)

    rig, twin = (
        Rig.of(config, start),
        Rig.of(config.model_copy(update={"train": config.train.model_copy(update={"precision": "fp32"})})),
    )
    if config.train.activation_checkpointing:
        rig.network.recompute_activations()
    answers = some_answers(24)
    inputs, levels = rig.encode(answers), [SCALE.level(answer) for answer in answers]
    trained = {name: p for name, p in twin.network.named_parameters() if p.requires_grad}
    optimizer = torch.optim.Adam(trained.values(), config.train.learning_rate)
    found = {"whole_at_load": whole_at_load[0], "gradient": 0.0, "loss": 0.0, "largest_gradient": 0.0}
    start_weights = {name: p.detach().clone() for name, p in trained.items()}
    moments = dict.fromkeys(trained, 0.0)
    folder.mkdir(exist_ok=True)
    for step, (rows, rate) in enumerate(zip(BATCHES, RATES, strict=True)):
        if step == 3:  # the last step runs on a new engine, from a checkpoint
            rig.engine.save(folder)
            collectives.barrier()
            rig = Rig.of(config, start)
            rig.engine.load(folder)
        rig.network.train()
        terms = accumulate_gradient(rig.engine, rig.packer, inputs[rows], levels[rows], SCALE, config, step)
        losses = named_losses(terms.tolist(), config)
        rig.engine.step(rate)
        loss, gradients = plain_gradients(twin.network, inputs[rows], levels[rows], SCALE, config)
        for name, parameter in trained.items():
            parameter.grad = gradients[name]
        if config.train.max_gradient_norm:
            torch.nn.utils.clip_grad_norm_(trained.values(), config.train.max_gradient_norm)
        optimizer.param_groups[0]["lr"] = config.train.learning_rate * rate
        optimizer.step()
        found["loss"] = max(found["loss"], abs(loss - losses["loss"]))
        # Adam's first moment gives back the very gradient that the optimizer was handed, scale and all.
        for name, moment in first_moments(rig).items():
            gradient, moments[name] = (moment - 0.9 * moments[name]) / 0.1, moment
            found["gradient"] = max(found["gradient"], difference(gradient, trained[name].grad))
            found["largest_gradient"] = max(found["largest_gradient"], difference(gradient, 0 * gradient))
    rig.network.eval()
    logits, weights = predict(rig.engine, rig.packer, inputs[:13], config), rig.engine.full_state_dict()
    if collectives.rank() == 0:
        with torch.no_grad():
            found["weights"] = max(difference(weights[name], trained[name]) for name in trained)
            found["moved"] = max(difference(weights[name], start_weights[name]) for name in trained)
            found["logits"] = difference(logits, plain_forward(twin.network, inputs[:13])[0])
            found["export"] = difference(
                logits, exported_logits(rig, weights, inputs[:13], folder / "export")
            )
    return found


def first_moments(rig):
    from deepspeed.utils import safe_get_full_optimizer_state

    optimizer = getattr(rig.engine, "engine", rig.engine).optimizer
    # DeepSpeed's accessor sees only the first parameter group's state until this is called.
    getattr(optimizer, "_relink_hp_params_optimizer_state", lambda: None)()

    def moment(parameter):
        if isinstance(optimizer, torch.optim.AdamW):
            return optimizer.state[parameter]["exp_avg"]
        if hasattr(optimizer, "fp32_groups"):  # stage 0 in bf16, which keeps a master copy of each weight
            pairs = zip(chain(*optimizer.fp16_groups), chain(*optimizer.fp32_groups), strict=True)
            return optimizer.state[next(master for low, master in pairs if low is parameter)]["exp_avg"]
        return safe_get_full_optimizer_state(parameter, "exp_avg")

    return {
        name: moment(p).float().cpu().clone() for name, p in rig.network.named_parameters() if p.requires_grad
    }


def exported_logits(rig, weights, inputs, folder):
    (folder / "backbone").mkdir(parents=True)
    for file in model_files(Path(rig.config.model.name)) if rig.config.model.lora else ():
        link_or_copy(file, folder / "backbone" / file.name)
    rig.network.save(folder, weights)
    network = Network.load(folder, torch.float32)
    packer = choose_packer(network, network, load_tokenizer(Path(rig.config.model.name)), None, 512)
    return network(packer.pack(inputs, torch.device("cpu")))[0]


def difference(one, other):
    return (one.detach().float().cpu() - other.detach().float().cpu()).abs().max().item()
