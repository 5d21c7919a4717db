"""Running a network on the machine that builds or trains."""

import logging
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from panoloc_core.config import BuildConfig
from panoloc_core.errors import PanolocError, explain
from panoloc_core.features.trunks import Trunk, make_trunk
from panoloc_core.features.warp import Strip
from panoloc_core.nets.catalog import Network
from panoloc_core.nets.foreign import read_foreign
from panoloc_core.runtime.model import Model
from panoloc_core.runtime.onnx import OnnxModel
from panoloc_core.runtime.pytorch import TorchModel, choose_device
from panoloc_core.train.export import exported

log = logging.getLogger(__name__)


class Running:
    """PyTorch on a GPU, or else ONNX Runtime on one thread: panoramas are faster side by side."""

    def __init__(self, network: Network, config: BuildConfig, samples: Sequence[Strip]) -> None:
        self.network, self._precision, self._samples = network, config.precision, samples
        self.model: Model
        device, source, self.image_size = choose_device(config.device), network.source, None
        if isinstance(source, Path):
            self.image_size = read_foreign(source)[1]
        elif device.type != "cpu":
            log.info("Running %s through PyTorch on the GPU", network.kind)
            self.model, self.key = TorchModel(source, device), network.digest
            return
        path = self.onnx
        try:
            self.model, self.key = OnnxModel(path, threads=1), path.stem
            if self.image_size:
                self.trunk.view(samples[0])
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            if not self.image_size:
                raise
            raise PanolocError(
                "{}: it does not run on a {}x{} image: {}".format(source, *self.image_size, explain(error))
            ) from error

    @cached_property
    def onnx(self) -> Path:
        """The file for a CPU."""
        return exported(self.network, self._precision, [band.pixels for band in self._samples])

    @property
    def trunk(self) -> Trunk:
        return make_trunk(self.network.kind, self.model, self.image_size)
