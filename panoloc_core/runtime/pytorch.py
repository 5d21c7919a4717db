"""PyTorch, for building maps and training on a GPU."""

import os

import torch
from torch import nn

from panoloc_core.arrays import Array
from panoloc_core.config import Device


def choose_device(wanted: Device) -> torch.device:
    """Under torchrun, each process of a machine takes a GPU of its own."""
    gpu = f"cuda:{os.environ.get('LOCAL_RANK', '0')}"
    return torch.device(gpu if wanted == "auto" and torch.cuda.is_available() else "cpu")


class TorchModel:
    def __init__(self, module: nn.Module, device: torch.device, method: str = "forward") -> None:
        self._run, self._device = getattr(module.eval().to(device), method), device

    def __call__(self, **inputs: Array) -> Array:
        with torch.inference_mode():
            output = self._run(**{name: torch.tensor(a, device=self._device) for name, a in inputs.items()})
        result: Array = output.cpu().numpy()
        return result
