"""DiffCL's loss (sections 3.2 and 3.3), over the global batch, in fp32."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..config.schema import LossConfig
from ..data.scale import Scale
from ..modeling.transfer import to_device


class LossTerms(NamedTuple):
    """Each is a tensor or a number. They are logged by these names, and checkpoints keep their order."""

    ce: Any = 0.0
    """Cross-entropy with the true grade."""
    nce: Any = 0.0
    """InfoNCE, which draws answers of equal grade together."""
    distance: Any = 0.0
    """DIST, which draws near grades together and pushes far ones apart."""
    ordinal: Any = 0.0
    """The ranked probability score. It is not in the paper, and counts only where `loss.ordinal` is set."""


def diffcl_loss(terms: LossTerms, config: LossConfig) -> Any:
    """The paper's equation 12, L = CE + λ (NCE + DIST), and our ordinal term.

    It must stay a weighted sum, since the loop takes the gradients of `per_answer_terms` and of
    `contrastive_terms` apart.
    """
    return terms.ce + config.lambda_ * (terms.nce + terms.distance) + config.ordinal * terms.ordinal


def per_answer_terms(
    logits: Tensor,
    levels: Tensor,
    level_weights: Tensor | None,
    batch_size: int,
    scale: Scale,
    config: LossConfig,
) -> LossTerms:
    """One micro-batch's part of the terms that are a mean over the global batch's answers."""
    return LossTerms(
        ce=torch.nn.functional.cross_entropy(logits, levels, level_weights, reduction="sum") / batch_size,
        ordinal=ranked_probability_score(logits, levels, scale).sum() / batch_size if config.ordinal else 0.0,
    )


def ranked_probability_score(logits: Tensor, levels: Tensor, scale: Scale) -> Tensor:
    """Each answer's squared gap between the predicted and the true cumulative distribution.

    Each step of the scale counts by its width, with a mean of 1. Like CE, it is least for true probabilities.
    """
    widths = to_device(scale.positions, logits.device, logits.dtype).diff() * (len(scale) - 1)
    at_most = levels[:, None] <= torch.arange(len(scale) - 1, device=levels.device)
    return (logits.softmax(dim=1).cumsum(dim=1)[:, :-1] - at_most.float()) ** 2 @ widths


def side_by_side(configs: Sequence[LossConfig]) -> LossConfig:
    """For an h that has a leading axis of heads. What may differ between them becomes a tensor along it."""
    names = "lambda_", "tau", "nce", "distance", "sum_outside"
    return configs[0].model_copy(
        update={n: torch.tensor([getattr(one, n) for one in configs]) for n in names}
    )


def contrastive_terms(h: Tensor, levels: Tensor, scale: Scale, config: LossConfig) -> LossTerms:
    """The terms that join all pairs of the global batch's embeddings. A term that is switched off is 0."""
    unit = torch.nn.functional.normalize(h.float(), dim=-1)
    cosines = unit @ unit.mT
    values = to_device(scale.values, h.device, torch.float64)[levels]
    gap = scale.span / 4 if config.gap is None else config.gap
    return LossTerms(
        nce=config.nce * nce(cosines, levels, config.tau, config.self_in_denominator, config.sum_outside),
        distance=config.distance * distance(cosines, values, gap, config.margin),
    )


def nce(
    cosines: Tensor, levels: Tensor, tau: Any, self_in_denominator: bool = False, sum_outside: Any = False
) -> Tensor:
    """The mean over anchors of -log(positives' share of the softmax). One with no positive is left out."""
    others = ~torch.eye(len(levels), dtype=torch.bool, device=levels.device)
    positives = (levels[:, None] == levels) & others
    anchors = positives.any(dim=1)
    # Selecting the anchors' rows would make the host wait for a GPU. The other rows stay finite, and count 0.
    scaled, is_anchor = (cosines.movedim((-2, -1), (0, 1)) / tau).movedim((0, 1), (-2, -1)), anchors[:, None]
    inside = scaled.masked_fill(~positives & is_anchor, -torch.inf).logsumexp(dim=-1)
    outside = (scaled * positives).sum(dim=-1) / positives.sum(dim=1).clamp(min=1)
    denominator = (
        scaled if self_in_denominator else scaled.masked_fill(~others & is_anchor, -torch.inf)
    ).logsumexp(dim=-1)
    of_inside, of_outside = (((denominator - own) * anchors).sum(dim=-1) for own in (inside, outside))
    return (of_inside + sum_outside * (of_outside - of_inside)) / anchors.sum().clamp(min=1)


def distance(cosines: Tensor, values: Tensor, gap: float, margin: float) -> Tensor:
    """The mean over pairs of 1 - s for grades within `gap`, else of max(0, s - margin)."""
    others = ~torch.eye(len(values), dtype=torch.bool, device=values.device)
    close = (values[:, None] - values).abs() <= gap + 1e-9
    pairs = torch.where(close, 1 - cosines, (cosines - margin).relu())
    return (pairs * others).sum(dim=(-2, -1)) / others.sum().clamp(min=1)
