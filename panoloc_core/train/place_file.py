"""A trained place model, with all that belongs to it, and its file."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from scipy.spatial import KDTree

from panoloc_core.arrays import Array
from panoloc_core.config import DEFAULT_MODEL, Backbone
from panoloc_core.errors import PanolocError
from panoloc_core.maps.schema import Placing
from panoloc_core.nets.trained import Card, Trained, arrays_of, read_trained, write_trained
from panoloc_core.nets.vae import Vae
from panoloc_core.train.vae_batches import pose_features

_KIND = "places"
_OWN = ("calibration", "centres_m", "points_m", "labels")
_KNOWN_WITHIN_M = 50.0


@dataclass(frozen=True)
class PlaceFile:
    vae: Vae
    placing: Placing
    calibration: Array
    centres_m: Array
    points_m: Array  # where its images were taken,
    labels: Array  # and their places
    head: dict[str, Array] = field(default_factory=dict)  # that made its descriptors
    descriptor: str = ""  # the digest of the map's, if it observes that
    licence: str = ""
    backbone: Backbone = DEFAULT_MODEL  # whose tokens that head pools

    def write(self, path: Path) -> None:
        settings = {
            "vae": self.vae.settings,
            "placing": self.placing.model_dump(),
            "descriptor": self.descriptor,
        }
        arrays = {f"vae.{name}": array for name, array in arrays_of(self.vae).items()}
        arrays |= {f"head.{name}": array for name, array in self.head.items()}
        arrays |= {name: getattr(self, name) for name in _OWN}
        card = Card(kind=_KIND, settings=settings, licence=self.licence, backbone=self.backbone)
        write_trained(path, card, arrays)

    @classmethod
    def read(cls, path: Path) -> "PlaceFile":
        file = read_trained(path, _KIND)
        settings = file.card.settings

        def part(prefix: str) -> dict[str, Array]:
            return {
                name.removeprefix(prefix): a for name, a in file.arrays.items() if name.startswith(prefix)
            }

        vae = Trained(path, Card(kind=_KIND, settings=settings["vae"]), part("vae.")).load(Vae)
        own = {name: file.arrays[name] for name in _OWN}
        more = {"head": part("head."), "descriptor": settings["descriptor"], "licence": file.card.licence}
        return cls(vae, Placing(**settings["placing"]), **own, **more, backbone=file.card.backbone)  # type: ignore[arg-type]

    def places_at(self, ecef_m: Array) -> Array:
        return nearest_places(self.points_m, self.labels, ecef_m)

    def render(self, ecef_m: Array, heading_deg: float) -> Array:
        """What a holistic model expects a camera to see there."""
        if self.vae.settings["kind"] != "holistic" or self.vae.settings["width"]:
            raise PanolocError("only a model from 'train places --kind holistic --input pixels' renders")
        if (place := int(self.places_at(ecef_m))) < 0:
            raise PanolocError(f"it knows no place within {_KNOWN_WITHIN_M:g} m of that position")
        poses = pose_features(self.centres_m[[place]], ecef_m[None], np.array([heading_deg]))
        with torch.inference_mode():
            return np.asarray(
                self.vae.render(torch.tensor([place]), torch.tensor(poses))[0].round(), np.uint8
            )


def nearest_places(points_m: Array, labels: Array, ecef_m: Array) -> Array:
    """For each of `ecef_m`, the label of the nearest point, or -1 if none is near."""
    nearest = KDTree(np.nan_to_num(points_m)).query(ecef_m, distance_upper_bound=_KNOWN_WITHIN_M)[1]
    return np.asarray(np.append(labels, -1)[nearest])


def descriptor_digest(head: dict[str, Array]) -> str:
    return hashlib.sha256(head["reduce.matrix"].tobytes()).hexdigest()[:16]
