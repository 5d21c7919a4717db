"""The networks that a map carries."""

from safetensors.numpy import load_file

from panoloc_core.arrays import Array
from panoloc_core.maps import schema
from panoloc_core.maps.map import Map
from panoloc_core.runtime.model import ModelFiles


def model_files(map_: Map) -> list[ModelFiles]:
    """Every model that the vehicle runs."""
    folder = map_.folder
    stored = load_file(folder / schema.PROBES) if (folder / schema.PROBES).exists() else {}
    models = []
    for name in map_.meta.models:
        probes: dict[str, dict[str, Array]] = {}
        for key, array in stored.items():
            model, number, argument = key.split(".")
            if model == name:
                probes.setdefault(number, {})[argument] = array
        models.append(
            ModelFiles(
                name,
                folder / f"{name}.onnx",
                folder / f"{name}.fp16.onnx",
                [*probes.values()],
                name != schema.KEYPOINTS,
            )
        )
    return models
