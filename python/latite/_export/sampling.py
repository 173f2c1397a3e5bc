"""Chooses the next token on the device, by temperature, top-k and top-p in transformers' order.

`sampling` holds those three and a uniform number in [0, 1), which picks from the tokens in descending order. Sorting a
vocabulary would cost a good part of a step, so a step ranks only the likeliest few. It gives `UNDECIDED` if the choice
depends on the others, and `sample_sorted` then makes the same choice from all.
"""

import math

import torch
from torch import Tensor

CANDIDATES = 64
UNDECIDED = -1
PADDING = -1e30


def _not_after(scores: Tensor) -> Tensor:
    """Whether each column comes no later than each row, in a stable descending order. This is never stored."""
    places, own = torch.arange(len(scores), dtype=torch.int32), scores[:, None]
    return (scores > own) | ((scores == own) & (places <= places[:, None]))


def _choose(
    ranks: Tensor, weights: Tensor, running: Tensor, total: Tensor, known: int, vocabulary: int, sampling: Tensor
) -> tuple[Tensor, Tensor]:
    """The place of the chosen candidate, and whether the choice stands.

    Ranks count from 1, and are right up to `known`. The likeliest token weighs 1, and all of them `total`. `running` is
    the weight of a candidate with all that rank before it.
    """
    _, top_k, top_p, uniform = sampling.split(1)
    eligible = ranks <= top_k.clamp(max=known)
    eligible_weight = torch.where(eligible, running, 0).amax(0, keepdim=True)
    nucleus = top_p * torch.where(top_k <= known, eligible_weight, total)
    kept_weight = torch.where(eligible & (running - weights < nucleus), running, 0).amax(0, keepdim=True)
    none_left_out = (top_k <= known) | (eligible_weight >= nucleus)
    drawn = uniform * torch.where(none_left_out, kept_weight, total)
    place = torch.where(running > drawn, ranks, vocabulary + 1).argmin(0, keepdim=True).int()
    uncut = (top_k >= vocabulary) & (top_p >= 1)
    # Top-p is a share of what top-k leaves, whose weight is unknown if top-k cuts among the tokens that are not ranked.
    is_weighed = (top_k <= known) | (top_k >= vocabulary)
    # A logit that is NaN or infinite spoils the total.
    return place, is_weighed & (none_left_out | uncut) & (drawn < eligible_weight) & (total > 0.5)


def sample_likeliest(logits: Tensor, sampling: Tensor) -> Tensor:
    """Ranks by comparing all pairs, which takes one wide dispatch where a sort takes several slow ones."""
    # The n greatest logits lie in the n groups with the greatest maxima. This width makes both rankings about as long.
    width = 1 << int(math.log2(max(1, len(logits) / CANDIDATES)) / 2)
    groups = torch.nn.functional.pad(logits, (0, -len(logits) % width), value=PADDING).view(-1, width)
    maxima, known = groups.amax(1), min(CANDIDATES, len(groups))
    group_ranks, wanted = _not_after(maxima).float().sum(1), torch.arange(1, known + 1).float()
    best = torch.where(group_ranks == wanted[:, None], torch.arange(len(groups), dtype=torch.int32), 0).amax(1)

    scores, greatest = groups[best].flatten(), maxima.amax()
    weights, all_weights = (((some - greatest) / sampling[:1]).exp() for some in (scores, groups))
    ranks, running = _not_after(scores).float().sum(1), torch.where(_not_after(scores), weights, 0).sum(1)
    total = all_weights.sum(1).sum(0, keepdim=True)
    place, stands = _choose(ranks, weights, running, total, known, len(logits), sampling)
    return torch.where(stands, best[place // width] * width + place % width, UNDECIDED)


def sample_sorted(logits: Tensor, sampling: Tensor) -> Tensor:
    (scores, tokens), count = logits.sort(descending=True, stable=True), len(logits)
    weights = ((scores - scores[:1]) / sampling[:1]).exp()
    ranks, running = torch.arange(1, count + 1).float(), weights.cumsum(0)
    place, stands = _choose(ranks, weights, running, running[-1:], count, count, sampling)
    return torch.where(stands, tokens[place].int(), UNDECIDED)
