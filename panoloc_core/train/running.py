"""Running a network on the machine that builds or trains."""

from collections.abc import Sequence
from pathlib import Path

from panoloc_core.config import BuildConfig
from panoloc_core.features.trunks import Trunk, make_trunk
from panoloc_core.features.warp import Strip
from panoloc_core.nets.catalog import Network
from panoloc_core.runtime.model import Model
from panoloc_core.runtime.onnx import OnnxModel
from panoloc_core.runtime.pytorch import TorchModel, choose_device
from panoloc_core.train.export import exported
from panoloc_core.train.foreign import read_foreign


class Running:
    """PyTorch on a GPU, or else ONNX Runtime on one thread: panoramas are faster side by side."""

    def __init__(self, network: Network, config: BuildConfig, samples: Sequence[Strip]) -> None:
        self.network, device = network, choose_device(config.device)
        self.onnx = exported(network, config.precision, [band.pixels for band in samples])
        self.model: Model
        self.image_size = read_foreign(network.source)[1] if isinstance(network.source, Path) else None
        if device.type == "cpu" or isinstance(network.source, Path):
            self.model, self.key = OnnxModel(self.onnx, threads=1), self.onnx.stem
        else:
            self.model, self.key = TorchModel(network.source, device), network.digest

    @property
    def trunk(self) -> Trunk:
        return make_trunk(self.network.kind, self.model, self.image_size)
