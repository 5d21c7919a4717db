"""What `--model` can name, and the file that `panoloc train descriptor` writes for it."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import load_file
from torch import from_numpy, nn

from panoloc_core.arrays import Array
from panoloc_core.config import DEFAULT_MODEL, Backbone, NetworkKind, PoolingName
from panoloc_core.errors import PanolocError, about, explain
from panoloc_core.geometry.grid import BACKBONE_WIDTH
from panoloc_core.nets import imagenet
from panoloc_core.nets.aliked import Aliked
from panoloc_core.nets.checkpoints import read_published, read_tensors
from panoloc_core.nets.cnn import Cnn
from panoloc_core.nets.dinov2 import Dinov2
from panoloc_core.nets.foreign import read_foreign
from panoloc_core.nets.trained import Card, read_trained, write_trained
from panoloc_core.nets.weights import FILES, find_weights, has_files, pinned

PRESETS: dict[str, tuple[str, PoolingName]] = {
    DEFAULT_MODEL: ("facebook/dinov2-with-registers-small", "netvlad"),
    "dinov2-small": ("facebook/dinov2-small", "netvlad"),
    "dinov2-base": ("facebook/dinov2-base", "netvlad"),
    "sfrs": ("timm/vgg16.tv_in1k", "netvlad"),
    "gem": ("timm/resnet50.tv_in1k", "gem"),
    "rmac": ("timm/resnet50.tv_in1k", "rmac"),
}
_ALIKED = "aliked-t16.pth"


@dataclass(frozen=True)
class Network:
    kind: NetworkKind
    source: nn.Module | Path  # the path of an ONNX file
    shape: tuple[int, ...] = ()  # of its input, where the kind does not fix it

    @cached_property
    def digest(self) -> str:
        """Of the weights, so that a model whose head alone was trained shares its start's export."""
        if isinstance(self.source, Path):
            return hashlib.sha256(read_foreign(self.source)[0].SerializeToString()).hexdigest()[:16]
        digest = hashlib.sha256(repr((self.shape, self.source)).encode() if self.shape else b"")
        for tensor in self.source.state_dict().values():
            digest.update(tensor.cpu().contiguous().numpy().data)
        return digest.hexdigest()[:16]


@dataclass(frozen=True)
class Descriptor:
    """A network, how its features are pooled, and those parts of the head that are not fitted to a map."""

    name: str
    network: Network
    pooling: PoolingName | None
    head: dict[str, Array] = field(default_factory=dict)
    backbone: Backbone | None = None  # which one it is, if its tokens serve verification too
    start: str = ""  # the name of the DINOv2 that a trained head belongs to


def find_descriptor(model: str, pooling: PoolingName | None = None) -> Descriptor:
    """`pooling` replaces the model's own, and with it any head that was trained."""
    found = _find(model)
    if pooling and found.network.kind == "image":
        raise PanolocError(f"{model}: an ONNX model pools by itself, so it takes no --pooling")
    return found if pooling in (None, found.pooling) else replace(found, pooling=pooling, head={})


def aliked_file() -> Path:
    return find_weights("kornia/aliked", (_ALIKED,)) / _ALIKED


def find_aliked() -> Network:
    path = aliked_file()
    with _reading(path):
        return Network("aliked", Aliked(read_tensors(path)))


def baseline_folder(model: str) -> Path:
    """The weights of plain DINOv2-S, which the benchmark's peer runs: `model` itself if it holds them."""
    own = has_files(Path(model)) and _find(model).backbone == "dinov2-small"
    return Path(model) if own else find_weights(PRESETS["dinov2-small"][0])


def write_descriptor(path: Path, start: Descriptor, head: dict[str, Array], network: Cnn | None) -> None:
    """A CNN is stored whole. DINOv2, which is never trained, is named."""
    arrays = dict(head)
    if network:
        tensors = network.weights() | {"mean": network.mean, "std": network.std}
        arrays |= {f"network.{name}": value.detach().cpu().numpy() for name, value in tensors.items()}
    settings = {"start": start.start or start.name, "pooling": start.pooling}
    write_trained(path, Card(kind="descriptor", settings=settings), arrays)


def _find(model: str) -> Descriptor:
    path, (name, at, revision) = Path(model).expanduser(), model.partition("@")
    if (name := name.lower().removeprefix("facebook/")) in PRESETS and not (at and path.exists()):
        hub_name, pooling = PRESETS[name]
        folder = find_weights(hub_name + at + revision)
        name = pinned(name + at + revision, folder) if at else name
        return replace(_from_folder(folder), name=name, pooling=pooling)
    if has_files(path):
        return _from_folder(path)
    readers = {".onnx": _from_onnx, ".safetensors": _from_trained}
    readers |= dict.fromkeys((".pth", ".pt", ".tar"), _from_published)
    if not path.is_file() or path.suffix.lower() not in readers:
        raise PanolocError(
            f"model {model!r} is none of {', '.join(PRESETS)}, nor a folder with {' and '.join(FILES)}, "
            f"nor an existing file that ends in {', '.join(readers)}"
        )
    return readers[path.suffix.lower()](path)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    with about(path):
        try:
            yield
        except KeyError as error:
            raise PanolocError(f"not the weights of a known model: it lacks {error}") from error
        except (ValueError, RuntimeError, TypeError, AttributeError, SafetensorError) as error:
            raise PanolocError(f"not the weights of a known model: {explain(error)}") from error


def _cnn(arrays: dict[str, Array]) -> Cnn:
    mean, std = arrays.get("mean", imagenet.MEAN), arrays.get("std", imagenet.STD)
    return Cnn({name: from_numpy(a).float() for name, a in arrays.items()}, mean.tolist(), std.tolist())


def _from_folder(folder: Path) -> Descriptor:
    """DINOv2 as transformers saves it, or a ResNet or VGG16 as timm does."""
    with _reading(folder):
        config = json.loads((folder / FILES[0]).read_bytes())
        is_cnn = "architecture" in config
        if is_cnn and not re.fullmatch(r"resnet\d+|vgg16", config["architecture"]):
            raise ValueError(f"{config['architecture']} is no plain ResNet or VGG16")
        network = (
            Network("cnn", _cnn(load_file(folder / FILES[1])))
            if is_cnn
            else Network("dinov2", Dinov2(folder))
        )
    backbone: Backbone | None = None
    if isinstance(network.source, Dinov2) and config["hidden_size"] == BACKBONE_WIDTH:
        backbone = "dinov2-with-registers-small" if network.source.has_registers else "dinov2-small"
    return Descriptor(str(folder.resolve()), network, "gem" if is_cnn else "netvlad", backbone=backbone)


def _from_onnx(path: Path) -> Descriptor:
    return Descriptor(str(path.resolve()), Network("image", path), None)


def _from_published(path: Path) -> Descriptor:
    with _reading(path):
        found = read_published(path)
    return Descriptor(str(path.resolve()), Network("cnn", found.network), found.pooling, found.head)


def _from_trained(path: Path) -> Descriptor:
    trained = read_trained(path, "descriptor")
    facts, head = trained.card.settings, trained.arrays
    weights = {n.removeprefix("network."): head.pop(n) for n in list(head) if n.startswith("network.")}
    if weights:
        with _reading(path):
            return Descriptor(str(path.resolve()), Network("cnn", _cnn(weights)), facts["pooling"], head)
    return replace(
        _find(facts["start"]),
        name=str(path.resolve()),
        start=facts["start"],
        pooling=facts["pooling"],
        head=head,
    )
