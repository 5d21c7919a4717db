"""The losses of SFRS (Ge et al. 2020) and of GeM (Radenović et al. 2018), on descriptors of length one."""

import torch
from torch import Tensor
from torch.nn import functional

TEMPERATURE = 0.07
TEACHER_TEMPERATURES = (0.07, 0.07, 0.06, 0.05)  # by generation; the first has no teacher
SOFT_WEIGHT = 0.5
MARGIN = 1.35  # wider than the paper's 0.85, because whitening puts all descriptors about 1.4 apart


def two_way_softmax(positive: Tensor, negatives: Tensor) -> Tensor:
    """Each negative competes with the positive on its own. The arguments are similarities to the query."""
    return functional.softplus((negatives - positive) / TEMPERATURE).mean()


def region_supervision(student: Tensor, teacher: Tensor, generation: int) -> Tensor:
    """Cross-entropy to the last generation's belief about which regions show what the query does."""
    belief = torch.softmax(teacher.flatten() / TEACHER_TEMPERATURES[generation], 0)
    return SOFT_WEIGHT * functional.cross_entropy(student.flatten() / TEMPERATURE, belief)


def contrastive(positive: Tensor, negatives: Tensor) -> Tensor:
    """Half the squares of the distance to the positive, and of each negative's reach into the margin."""
    distances = (2 - 2 * negatives).clamp(min=1e-9).sqrt()
    return 1 - positive + 0.5 * (functional.relu(MARGIN - distances) ** 2).sum()


def nt_xent(projected: Tensor, temperature: float) -> Tensor:
    """Orhan's equation 5.2, as a mean. The first half of the rows is paired with the second."""
    numbers = torch.arange(len(projected), device=projected.device)
    logits = (projected @ projected.T / temperature).masked_fill(numbers[:, None] == numbers, -torch.inf)
    return functional.cross_entropy(logits, numbers.roll(len(numbers) // 2))
