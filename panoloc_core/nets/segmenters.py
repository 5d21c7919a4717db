"""What `--segmenter` and `--encoder` can name."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from panoloc_core.config import DEFAULT_MODEL, Backbone, Modality
from panoloc_core.errors import PanolocError
from panoloc_core.geometry.grid import FINE_PX
from panoloc_core.nets.catalog import Network
from panoloc_core.nets.encoder import Encoder
from panoloc_core.nets.mask_head import MaskHead
from panoloc_core.nets.trained import SHIPPED, Trained, read_trained
from panoloc_core.nets.unet import Unet


@dataclass(frozen=True)
class Found:
    file: Trained
    network: Network  # for frames
    sphere: Network | None = None  # a UNet, for whole panoramas
    height: int = 0  # of a panorama at the scale that a UNet knows


def find_segmenter(name: str | Path, backbone: Backbone = DEFAULT_MODEL) -> Found:
    """`backbone` chooses among the shipped heads."""
    shipped = "segmenter" if backbone == DEFAULT_MODEL else f"segmenter-{backbone}"
    file = read_trained(SHIPPED / f"{shipped}.safetensors" if name == "default" else name, "head", "unet")
    if file.card.kind == "head":
        return Found(file, Network("head", file.load(MaskHead)))
    unet = file.load(Unet)
    if not unet.panoramic:  # its images are taken to be as high as the band
        return Found(file, Network("unet", unet), height=min(3 * unet.height, 36 * FINE_PX))
    sphere = Network("unet", unet, (unet.height, 2 * unet.height, 3))
    return Found(file, Network("unet", unet.flat()), sphere, unet.height)


def find_encoders(given: Sequence[Path], segmenter: str) -> dict[Modality, Found]:
    """Those given, and the shipped ones for the rest."""
    kinds: list[Modality] = ["semantic", "depth"]
    files = {file.card.kind: file for file in (read_trained(path, *kinds) for path in given)}
    if len(files) < len(given):
        raise PanolocError("--encoder takes at most one file for masks and one for depth")
    if segmenter == "none":
        kinds.remove("semantic")
        if "semantic" in files:
            raise PanolocError(f"{files['semantic'].path}: an encoder of masks needs a segmenter")
    for kind in kinds:
        files[kind] = files.get(kind) or read_trained(SHIPPED / f"{kind}.safetensors", kind)
    return {kind: Found(files[kind], Network("encoder", files[kind].load(Encoder))) for kind in kinds}
