"""A training run's state, kept so that it resumes."""

import copy
import logging
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import nn

from panoloc_core.train import ranks
from panoloc_core.train.stash import Stash

log = logging.getLogger(__name__)

M = TypeVar("M", bound=nn.Module)


class Checkpoint:
    """Modules, their optimizer, and some numbers."""

    def __init__(self, stash: Stash, optimizer: torch.optim.Optimizer, *modules: nn.Module) -> None:
        self._stash, self._optimizer, self._modules = stash, optimizer, nn.ModuleList(modules)

    def load(self) -> list[float]:
        """No numbers if nothing was saved."""
        if not (saved := ranks.from_first(lambda: {n: self._stash.read(n) for n in self._stash.names()})):
            return []
        tensors = {name: torch.from_numpy(array) for name, array in saved.items()}
        numbers, state = tensors.pop("numbers").tolist(), self._optimizer.state_dict()
        for name in [name for name in tensors if name.startswith("optimizer.")]:
            _, number, field = name.split(".")
            state["state"].setdefault(int(number), {})[field] = tensors.pop(name)
        self._optimizer.load_state_dict(state)
        self._modules.load_state_dict(tensors)
        return numbers

    def save(self, numbers: list[float]) -> None:
        if ranks.rank():
            return
        tensors = dict(self._modules.state_dict())
        for number, fields in self._optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer.{number}.{name}": value for name, value in fields.items()}
        arrays = {name: value.cpu().numpy() for name, value in tensors.items()}
        self._stash.write(numbers=np.array(numbers), **arrays)


def latest_good(recalls: list[float], queries: int) -> int:
    """The last that is within a standard error of the best. Few queries cannot tell those apart."""
    best = max(recalls)
    slack = (max(best * (1 - best), 0) / queries) ** 0.5
    return max(number for number, recall in enumerate(recalls) if recall >= best - slack)


class Progress(Generic[M]):
    """Takes up the checkpoint if there is one, and keeps a copy of the model that was judged best."""

    def __init__(self, stash: Stash, model: M, optimizer: torch.optim.Optimizer, *others: nn.Module) -> None:
        self.best, self._model = copy.deepcopy(model), model
        self._checkpoint = Checkpoint(stash, optimizer, model, self.best, *others)
        self.recalls = self._checkpoint.load()
        if self.recalls:
            log.info("Resuming after epoch %d", len(self.recalls))

    def judge(self, recall: float, queries: int) -> None:
        self.recalls.append(recall)
        if latest_good(self.recalls, queries) == len(self.recalls) - 1:
            self.best.load_state_dict(self._model.state_dict())

    def save(self) -> None:
        self._checkpoint.save(self.recalls)
