"""The terms of Lyu's losses. Numbers are the thesis's equations."""

import torch
from torch import Tensor
from torch.nn import functional

Gaussian = tuple[Tensor, Tensor]  # means and log variances along the last axis


def kl(p: Gaussian, q: Gaussian) -> Tensor:
    """4.14, with the -1/2 that it lacks, summed over the dimensions."""
    return 0.5 * (q[1] - p[1] + (p[1].exp() + (p[0] - q[0]) ** 2) / q[1].exp() - 1).sum(-1)


def symmetric_kls(p: Gaussian) -> Tensor:
    """4.13 between every two rows. The closed form 4.15 is twice this."""
    one_way = kl((p[0][:, None], p[1][:, None]), p)
    return (one_way + one_way.T) / 2


def triplet(distances: Tensor, positive: Tensor, negative: Tensor, margin: float) -> Tensor:
    """4.5, whose second distance is to the negative, for each anchor's hardest positive and negative."""
    farthest = distances.masked_fill(~positive, -1e9).amax(1)
    nearest = distances.masked_fill(~negative, 1e9).amin(1)
    return functional.relu(farthest - nearest + margin).mean()


def geographic(chances: Tensor, positive: Tensor, negative: Tensor, margin: float) -> Tensor:
    """What 4.27 means: p(c|z) is nearer to that of the positives than to that of the negatives, by a margin.

    As printed, it would draw the positives' and the negatives' together.
    """
    squares = (chances**2).sum(1)
    apart = (squares[:, None] + squares - 2 * chances @ chances.T).clamp(min=1e-6).sqrt()
    near, far = ((apart * group).sum(1) / group.sum(1).clamp(min=1) for group in (positive, negative))
    return (functional.relu(near - far + margin) * (positive.any(1) & negative.any(1))).mean()


def sampled(p: Gaussian) -> Tensor:
    """5.1."""
    return p[0] + (p[1] / 2).exp() * torch.randn_like(p[0])
