"""Which answers make each global batch, and which worker runs them."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..modeling.packing import Packer
from ..modeling.prompt import Encoded

Passes = list[list[int]]
"""One worker's forward passes, each a list of rows. An empty pass keeps the ranks in step."""


def epoch_batches(
    questions: Sequence[str],
    batch_size: int,
    group_size: int,
    seed: int,
    epoch: int,
    levels: Sequence[int] | None = None,
) -> list[list[int]]:
    """Every row once, in groups of answers to one question. The number of workers has no say.

    Given the rows' `levels`, each group has the grades in about their shares among its question's answers.
    """
    random = np.random.default_rng([seed, epoch])
    rows_of: dict[str, list[int]] = defaultdict(list)
    for row in random.permutation(len(questions)).tolist():
        rows_of[questions[row]].append(row)
    if levels is not None:
        rows_of = {question: _interleaved(rows, levels, random) for question, rows in rows_of.items()}
    groups = [rows[i : i + group_size] for rows in rows_of.values() for i in range(0, len(rows), group_size)]
    shuffled = [groups[group] for group in random.permutation(len(groups))]
    # A short group would put all later ones astride two batches, each of which runs their prefix.
    # So the short ones are batched together, and those batches are then mixed in among the rest.
    order = [row for group in sorted(shuffled, key=lambda group: len(group) < group_size) for row in group]
    batches = [order[i : i + batch_size] for i in range(0, len(order), batch_size)]
    if any(len(group) < group_size for group in groups):
        batches[:-1] = [batches[place] for place in random.permutation(len(batches) - 1)]
    return batches


def _interleaved(rows: list[int], levels: Sequence[int], random: np.random.Generator) -> list[int]:
    """Each level's rows at even distances, from a random start."""
    own, places = np.array([levels[row] for row in rows]), np.empty(len(rows))
    for level, count in zip(*np.unique(own, return_counts=True), strict=True):
        places[own == level] = (np.arange(count) + random.random()) / count
    return [rows[place] for place in places.argsort()]


def shard_batch(inputs: Sequence[Encoded], packer: Packer, workers: int, budget: int) -> list[Passes]:
    """Each worker's passes over `inputs`: about equal in tokens, and exactly equal in number."""

    def tokens(rows: list[int]) -> int:
        return packer.tokens([inputs[row] for row in rows])

    together: dict[object, list[int]] = defaultdict(list)
    for row, one in enumerate(inputs):
        together[one.prefix if packer.mode == "shared" else row].append(row)
    fair_share = sum(map(tokens, together.values())) / workers
    pieces = []
    for group in reversed(together.values()):
        # Each part runs the prefix again, so cut no finer than it takes to occupy the workers.
        parts = min(len(group), -int(-tokens(group) // fair_share))
        pieces += [group[part::parts] for part in range(parts)]
    shares: list[list[int]] = [[] for _ in range(workers)]
    loads = [0] * workers
    for piece in sorted(pieces, key=tokens, reverse=True):
        lightest = loads.index(min(loads))
        shares[lightest] += piece
        loads[lightest] += tokens(piece)
    passes = [packer.split(inputs, share, budget) for share in shares]
    most = max(map(len, passes))
    return [own + [[] for _ in range(most - len(own))] for own in passes]
