"""A stored network, ready to give logits."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from ..config.network import Pooling, PromptConfig
from ..errors import GradetuneError
from .backbone import load_tokenizer
from .devices import best_device, grading_dtype, multiply_with_onednn
from .fast_path import CheckedPath, choose_path
from .network import Network, choose_packer
from .packing import TOKENS_PER_PASS, Packer
from .pretrained import BACKBONE
from .prompt import Encoded, Prompt
from .vocabulary import Vocabulary

_PER_FAST_PASS = 4 * TOKENS_PER_PASS


def logits_of(network: Network, packer: Packer, inputs: Sequence[Encoded]) -> NDArray[np.float32]:
    device, budget = network.head.weight.device, _PER_FAST_PASS if packer.varlen else TOKENS_PER_PASS
    logits = np.empty((len(inputs), network.head.out_features), np.float32)
    if parts := packer.split(inputs, range(len(inputs)), budget):
        found = [network(packer.pack([inputs[row] for row in part], device))[0] for part in parts]
        logits[np.concatenate(parts)] = torch.cat(found).cpu().numpy()  # the one wait for a GPU
    return logits


class Inference:
    def __init__(
        self,
        folder: Path,
        layout: PromptConfig,
        pooling: Pooling | None,
        shared_prefix: bool,
        fp32: bool = False,
    ) -> None:
        tokenizer = load_tokenizer(folder / BACKBONE)
        dtype = torch.float32 if fp32 else grading_dtype()
        self.network = Network.load(folder, dtype, pooling).to(best_device()).requires_grad_(False)
        multiply_with_onednn(self.network.backbone)
        self.path: CheckedPath | None = None
        self.prompt = Prompt(layout, Vocabulary.of(tokenizer, self.network.backbone.config))
        shared = self.network.causal or shared_prefix
        self.packer = choose_packer(self.network, self.network, tokenizer, shared, self.prompt.limit)
        if shared_prefix and not self.network.causal and self.packer.mode != "shared":
            raise GradetuneError(
                f"The network in {folder} needs the shared-prefix mask, which this version of transformers "
                "does not pass on. Install the versions in the registered model's requirements.txt."
            )

    @torch.no_grad()
    def logits(self, inputs: Sequence[Encoded]) -> NDArray[np.float32]:
        """The first inputs check the fast path. Nothing is compiled, so that a server starts at once."""
        if inputs and self.path is None:
            batch = [inputs[row] for row in self.packer.split(inputs, range(len(inputs)), TOKENS_PER_PASS)[0]]
            is_bf16 = self.network.backbone.dtype == torch.bfloat16
            self.path = choose_path(
                self.network, self.network, self.packer, batch, self.prompt.limit, bf16=is_bf16
            )
        return logits_of(self.network, self.path.packer if self.path else self.packer, inputs)
