"""The loop's engine under DeepSpeed ZeRO."""

import logging
from pathlib import Path
from typing import Any

import deepspeed
import torch
from torch import Tensor
from transformers.integrations.deepspeed import HfDeepSpeedConfig, unset_hf_deepspeed_config

from ..config.schema import Config
from ..modeling.devices import best_device
from ..modeling.packing import Pack
from ..training import collectives
from ..training.engine import BuildNetwork, make_optimizer, set_rate, wants_bf16

_TAG = "state"
_BUCKET_ELEMENTS = 20_000_000


def deepspeed_settings(config: Config, bf16: bool) -> dict[str, Any]:
    zero: dict[str, Any] = {
        "stage": config.cluster.stage,
        # It needs CUDA's streams. At stage 2 it would cost memory for more buckets.
        "overlap_comm": config.cluster.stage == 3 and torch.cuda.is_available(),
        "reduce_bucket_size": _BUCKET_ELEMENTS,  # the default sets 2 GB aside, whatever the model
        "allgather_bucket_size": _BUCKET_ELEMENTS,
    }
    if config.cluster.offload_optimizer:
        zero["offload_optimizer"] = {"device": "cpu", "pin_memory": torch.cuda.is_available()}
    return {
        # The loop decides how many passes make a step, so DeepSpeed's batch arithmetic is left at 1.
        "train_micro_batch_size_per_gpu": 1,
        "gradient_accumulation_steps": 1,
        "managed_gradient_accumulation": False,
        "gradient_clipping": config.train.max_gradient_norm,
        "zero_optimization": zero,
        "zero_force_ds_cpu_optimizer": False,
        "bf16": {"enabled": bf16},
    }


class ZeroEngine:
    """Needs torch's process group. In bf16, DeepSpeed keeps fp32 master weights."""

    def __init__(self, build: BuildNetwork, config: Config) -> None:
        deepspeed.logger.setLevel(logging.ERROR)
        # On CPUs, DeepSpeed would spend minutes compiling a shared-memory all-reduce.
        deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
        deepspeed.init_distributed(torch.distributed.get_backend())
        self.device = best_device()
        bf16 = wants_bf16(config.train, self.device)
        settings = deepspeed_settings(config, bf16)
        # While this object lives, transformers partitions ZeRO-3 weights as it reads them.
        loading = HfDeepSpeedConfig(settings)
        try:
            self.network = build(torch.bfloat16 if bf16 else torch.float32)
        finally:
            del loading
            unset_hf_deepspeed_config()
        optimizer = make_optimizer(self.network, config.train)
        self.engine = deepspeed.initialize(model=self.network, optimizer=optimizer, config=settings)[0]

    def __call__(self, pack: Pack) -> tuple[Tensor, Tensor]:
        return self.engine(pack)

    def backward(self, loss: Tensor) -> None:
        self.engine.backward(loss * collectives.world_size())  # DeepSpeed averages over the ranks

    def step(self, lr_multiplier: float) -> None:
        set_rate(self.engine.optimizer, lr_multiplier)
        self.engine.step()

    def save(self, folder: Path) -> None:
        (folder / _TAG).mkdir(exist_ok=True)  # bound for S3, each rank has a folder of its own
        self.engine.save_checkpoint(str(folder), _TAG, save_latest=False, exclude_frozen_parameters=True)

    def load(self, folder: Path) -> None:
        loaded, _ = self.engine.load_checkpoint(str(folder), _TAG, load_module_strict=False)
        if loaded is None:
            raise OSError(f"DeepSpeed could not read the checkpoint in {folder}.")

    def full_state_dict(self) -> dict[str, Tensor]:
        whole = {}
        for name, parameter in self.network.exported_parameters().items():
            with deepspeed.zero.GatheredParameters([parameter]):  # one at a time, to fit any GPU
                if collectives.rank() == 0:
                    whole[name] = parameter.detach().to("cpu", copy=True)
        return whole
