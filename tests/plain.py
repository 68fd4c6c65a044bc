"""The slow, obvious twins of the fast paths: each input run alone, each pair in a loop, and autograd."""

import torch
from torch.nn.functional import cosine_similarity, cross_entropy


def plain_states(network, one, shared_prefix=False):
    """Every layer's [tokens, width] for one whole `Encoded`, by the model's own attention and positions.

    With `shared_prefix`, a dense mask hides the answer from the question and reference.
    """
    backbone, device = network.backbone, network.head.weight.device
    words = backbone.get_input_embeddings()
    rows = [
        network.tags.weight[-1 - token] if token < 0 else words(torch.tensor(token, device=device))
        for token in one.prefix + one.suffix
    ]
    second = torch.arange(len(one), device=device) >= len(one.prefix)
    arguments = {}
    if getattr(backbone.config, "type_vocab_size", 0) > 1:
        arguments["token_type_ids"] = second.long()[None]
    if shared_prefix and not network.causal:
        hidden = ~second[:, None] & second
        arguments["attention_mask"] = torch.where(hidden, -torch.inf, 0.0)[None, None]
    packed_attention, backbone.config._attn_implementation = backbone.config._attn_implementation, "eager"
    try:
        embeddings = torch.stack([row.to(words.weight.dtype) for row in rows])[None]
        if network.deberta and shared_prefix:  # only its encoder takes a mask of pairs
            output = backbone.encoder(backbone.embeddings(inputs_embeds=embeddings), ~hidden[None])
        else:
            output = backbone(inputs_embeds=embeddings, output_hidden_states=True, **arguments)
    finally:
        backbone.config._attn_implementation = packed_attention
    return [states[0].float() for states in output.hidden_states]


def plain_forward(network, inputs, shared_prefix=False):
    """The logits and the contrastive h of `inputs`. `shared_prefix` matters only to an encoder."""
    logits, h = [], []
    for one in inputs:
        layers = plain_states(network, one, shared_prefix)
        rule = network.pooling or ("last" if network.causal else "mean")
        pooled = [{"first": s[0], "last": s[-1], "mean": s[len(one.prefix) :].mean(0)}[rule] for s in layers]
        logits.append(network.head(pooled[-1]))
        h.append(pooled[network.contrast_layer])
    return torch.stack(logits), torch.stack(h)


def plain_nce(h, levels, tau, self_in_denominator=False, sum_outside=False):
    terms = []
    for i in range(len(h)):
        weights = [torch.exp(cosine_similarity(h[i], h[k], dim=0) / tau) for k in range(len(h))]
        positives = [weights[j] for j in range(len(h)) if j != i and levels[j] == levels[i]]
        everyone = [weights[k] for k in range(len(h)) if k != i or self_in_denominator]
        if positives and sum_outside:
            terms.append(-sum(torch.log(one / sum(everyone)) for one in positives) / len(positives))
        elif positives:
            terms.append(-torch.log(sum(positives) / sum(everyone)))
    return sum(terms) / len(terms) if terms else h.new_zeros(())


def plain_distance(h, values, gap, margin):
    terms = []
    for i in range(len(h)):
        for j in range(len(h)):
            if i != j:
                cosine = cosine_similarity(h[i], h[j], dim=0)
                terms.append(1 - cosine if abs(values[i] - values[j]) <= gap else (cosine - margin).relu())
    return sum(terms) / len(terms) if terms else h.new_zeros(())


def plain_loss(logits, h, levels, scale, config):
    """CE + λ (NCE + DIST) of a whole batch, under a `LossConfig`."""
    loss = cross_entropy(logits, torch.tensor(levels, device=logits.device))
    if config.nce:
        loss = loss + config.lambda_ * plain_nce(
            h, levels, config.tau, config.self_in_denominator, config.sum_outside
        )
    if config.distance:
        gap = (scale.values[-1] - scale.values[0]) / 4 if config.gap is None else config.gap
        values = [scale.values[level] for level in levels]
        loss = loss + config.lambda_ * plain_distance(h, values, gap, config.margin)
    return loss


def plain_gradients(network, inputs, levels, scale, config):
    """The loss of one global batch, and its gradient by the name of each trained parameter.

    `network` is a `Network` in one process, with dropout off, and `config` the whole `Config`.
    The gradient is not clipped, and the parameters' own `.grad` is left alone.
    """
    logits, h = plain_forward(network, inputs, bool(config.model.shared_prefix))
    loss = plain_loss(logits, h, levels, scale, config.loss)
    trained = {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}
    gradients = torch.autograd.grad(loss, list(trained.values()), materialize_grads=True)
    return loss.item(), dict(zip(trained, gradients, strict=True))
