"""The files that `panoloc train` writes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save
from torch import from_numpy, nn

from panoloc_core.arrays import Array
from panoloc_core.config import Backbone
from panoloc_core.errors import PanolocError, explain
from panoloc_core.files import replacing

SHIPPED = Path(__file__).parents[1] / "models"
_MARK = "panoloc"


class Card(BaseModel):
    kind: str
    settings: dict[str, Any] = {}
    licence: str = ""
    backbone: Backbone = "dinov2-small"  # whose tokens the model reads, if it reads any


@dataclass(frozen=True)
class Trained:
    path: Path
    card: Card
    arrays: dict[str, Array]

    def load(self, make: type[nn.Module]) -> Any:
        """The module that `make` builds from the settings, with these weights."""
        try:
            module = make(**self.card.settings)
            module.load_state_dict({name: from_numpy(array) for name, array in self.arrays.items()})
        except (TypeError, RuntimeError, ValueError) as error:
            raise PanolocError(f"{self.path}: its weights do not fit its card: {explain(error)}") from error
        return module.eval()


def check_backbone(path: Path, trained_on: Backbone, backbone: Backbone) -> None:
    """A head gives nonsense on another backbone's tokens."""
    if trained_on != backbone:
        raise PanolocError(
            f"{path}: it was trained on the tokens of {trained_on}, and this map has those of {backbone}; "
            f"train it again, or build with --model {trained_on}"
        )


def read_card(path: Path) -> Card | None:
    try:
        with safe_open(path, "numpy") as file:
            return Card.model_validate_json((file.metadata() or {}).get(_MARK, ""))
    except (OSError, SafetensorError, ValidationError):
        return None


def read_trained(path: str | Path, *kinds: str) -> Trained:
    if not (path := Path(path).expanduser()).is_file():
        raise PanolocError(f"{path}: no such file")
    if not (card := read_card(path)):
        raise PanolocError(f"{path}: 'panoloc train' did not write it, or it is damaged")
    if card.kind not in kinds:
        raise PanolocError(f"{path}: it holds a model of kind {card.kind}, not {' or '.join(kinds)}")
    return Trained(path, card, load_file(path))


def write_trained(path: Path, card: Card, weights: nn.Module | dict[str, Array]) -> None:
    arrays = weights if isinstance(weights, dict) else arrays_of(weights)
    with replacing(path) as scratch:
        contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
        scratch.write_bytes(save(contiguous, {_MARK: card.model_dump_json()}))


def arrays_of(module: nn.Module) -> dict[str, Array]:
    return {name: value.cpu().numpy() for name, value in module.state_dict().items()}
