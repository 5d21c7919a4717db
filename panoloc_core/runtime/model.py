"""What every runtime gives."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from panoloc_core.arrays import Array


class Model(Protocol):
    """A network with named inputs and one output. Several threads may call it at once."""

    def __call__(self, **inputs: Array) -> Array: ...


@dataclass(frozen=True)
class ModelFiles:
    name: str
    cpu: Path
    half: Path
    probes: list[dict[str, Array]]  # real inputs, on which a new engine is checked
    ordered: bool = True  # whether the order of the output's rows means anything
