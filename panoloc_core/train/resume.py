"""A training run's state between epochs."""

import copy
import logging
from typing import Generic, TypeVar

import numpy as np
import torch
from torch import nn

from panoloc_core.train.stash import Stash

log = logging.getLogger(__name__)

M = TypeVar("M", bound=nn.Module)


class Progress(Generic[M]):
    """Takes up the checkpoint if there is one, and keeps a copy of the model that was judged best."""

    def __init__(
        self, checkpoint: Stash, model: M, optimizer: torch.optim.Optimizer, *others: nn.Module
    ) -> None:
        self.best, self.recalls = copy.deepcopy(model), list[float]()
        self._checkpoint, self._model, self._optimizer = checkpoint, model, optimizer
        self._modules = nn.ModuleList([model, self.best, *others])
        if names := checkpoint.names():
            tensors = {name: torch.from_numpy(checkpoint.read(name)) for name in names}
            self.recalls = tensors.pop("recalls").tolist()
            state = optimizer.state_dict()
            for name in [name for name in tensors if name.startswith("optimizer.")]:
                _, number, field = name.split(".")
                state["state"].setdefault(int(number), {})[field] = tensors.pop(name)
            optimizer.load_state_dict(state)
            self._modules.load_state_dict(tensors)
            log.info("Resuming after epoch %d", len(self.recalls))

    def judge(self, recall: float) -> None:
        if recall > max(self.recalls, default=-1):
            self.best.load_state_dict(self._model.state_dict())
        self.recalls.append(recall)

    def save(self) -> None:
        tensors = dict(self._modules.state_dict())
        for number, fields in self._optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer.{number}.{name}": value for name, value in fields.items()}
        arrays = {name: value.cpu().numpy() for name, value in tensors.items()}
        self._checkpoint.write(recalls=np.array(self.recalls), **arrays)
