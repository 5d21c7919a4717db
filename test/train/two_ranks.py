"""For torchrun: trains a tiny model, and saves what this process ends with. Usage: FOLDER."""

import os
import sys
from pathlib import Path

import torch

from panoloc_core.config import StepConfig
from panoloc_core.train.loop import run_steps, training

folder, rank = Path(sys.argv[1]), int(os.environ["RANK"])
torch.manual_seed(rank)
model, drawn = torch.nn.Linear(1, 1, bias=False), []


def loss_of(random):
    drawn.append(random.random())
    return (model.weight.sum() - 10 * rank) ** 2


with training(folder / "unused.safetensors") as work:
    run_steps(model, torch.optim.SGD(model.parameters(), 0.3), loss_of, StepConfig(steps=40), work, "")
(folder / f"{rank}.txt").write_text(f"{model.weight.item()} {drawn[0]}")
