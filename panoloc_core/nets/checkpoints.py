"""The checkpoints that the authors of SFRS (OpenIBL) and GeM (cirtorch) publish."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from panoloc_core.arrays import Array
from panoloc_core.config import PoolingName
from panoloc_core.errors import PanolocError
from panoloc_core.nets.cnn import Cnn, Weights

_SFRS_MEAN = (123.68, 116.779, 103.939)
_RESNET_PARTS = {"0": "conv1", "1": "bn1", "4": "layer1", "5": "layer2", "6": "layer3", "7": "layer4"}


@dataclass(frozen=True)
class Published:
    network: Cnn
    pooling: PoolingName
    head: dict[str, Array]


def read_tensors(path: Path) -> Any:
    """Tensors, numpy's float arrays and plain containers. Nothing that the file names is imported or run."""
    makers = {"_reconstruct": np.empty(0).__reduce__()[0], "scalar": np.float64(0).__reduce__()[0]}
    allowed: list[Any] = [
        (maker, f"numpy.{core}.multiarray.{name}")
        for name, maker in makers.items()
        for core in ("core", "_core")
    ]
    allowed += [np.ndarray, np.dtype, np.dtypes.Float32DType, np.dtypes.Float64DType]
    try:
        with torch.serialization.safe_globals(allowed):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise PanolocError(
            "it is no checkpoint, or holds code beside its weights, which is not run"
        ) from error
    except Exception as error:  # a file that is cut short fails anywhere in the reader
        raise PanolocError("it is no checkpoint, or is cut short") from error


def read_published(path: Path) -> Published:
    content = read_tensors(path)
    state = content.get("state_dict", content) if isinstance(content, dict) else {}
    state = {name.removeprefix("module."): value for name, value in state.items()}
    if "net_vlad.centroids" in state:
        return _sfrs(state)
    if "pool.p" in state and "meta" in content:
        return _gem(state, content["meta"])
    raise PanolocError("it has neither SFRS's net_vlad.centroids nor GeM's pool.p and meta")


def _under(state: Weights, prefix: str) -> Weights:
    return {name.removeprefix(prefix): v.float() for name, v in state.items() if name.startswith(prefix)}


def _layer(state: Weights, name: str) -> dict[str, Array]:
    """A dense layer as the head's `reduce`; nothing if the checkpoint has none."""
    if f"{name}.weight" not in state:
        return {}
    matrix = state[f"{name}.weight"].flatten(1).T.float().numpy()
    bias = state[f"{name}.bias"].float().numpy()
    return {"reduce.mean": np.zeros(len(matrix), np.float32), "reduce.matrix": matrix, "reduce.bias": bias}


def _sfrs(state: Weights) -> Published:
    weights = {f"features.{name}": value for name, value in _under(state, "base_model.base.").items()}
    centres = state["net_vlad.centroids"].float().numpy()
    clusters, channels = centres.shape
    head = {
        "local.mean": np.zeros(channels, np.float32),
        "local.matrix": np.eye(channels, dtype=np.float32),
        "vlad.centres": centres,
        "vlad.weight": state["net_vlad.conv.weight"].flatten(1).float().numpy(),
        "vlad.bias": np.zeros(clusters, np.float32),
        "vlad.reach": np.full(1, np.inf, np.float32),
    }
    return Published(Cnn(weights, _SFRS_MEAN, (1.0, 1.0, 1.0)), "netvlad", head | _layer(state, "pca_layer"))


def _gem(state: Weights, meta: dict[str, Any]) -> Published:
    if meta.get("local_whitening") or meta.get("regional"):
        raise PanolocError("GeM with local whitening or regional pooling is not supported")
    weights = {}
    for name, value in _under(state, "features.").items():
        number, _, rest = name.partition(".")
        resnet = "features.1.running_var" in state
        weights[f"{_RESNET_PARTS[number]}.{rest}" if resnet else f"features.{name}"] = value
    head = {"gem.p": state["pool.p"].float().numpy()} | _layer(state, "whiten")
    if "reduce.matrix" not in head and meta.get("Lw"):  # whitening that was learned after the training
        learned = next(iter(meta["Lw"].values()))["ss"]
        head["reduce.mean"] = np.asarray(learned["m"], np.float32).ravel()
        head["reduce.matrix"] = np.asarray(learned["P"], np.float32).T
    mean, std = ([255 * value for value in meta[name]] for name in ("mean", "std"))
    return Published(Cnn(weights, mean, std), "gem", head)
