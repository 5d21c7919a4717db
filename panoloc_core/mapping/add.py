"""Adding panoramas to a map, or replacing some. The others are copied as they are."""

import logging
import shutil
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import save

from panoloc_core.arrays import Array
from panoloc_core.config import BuildConfig
from panoloc_core.errors import PanolocError, about, build_extra
from panoloc_core.estimation.retrieval import RIGHT_WITHIN_M
from panoloc_core.features.head import Heads
from panoloc_core.features.scene import SceneReader
from panoloc_core.geometry.geodesy import distance_m, to_ecef
from panoloc_core.inputs.eastings import MAP_FRAME, Georeference
from panoloc_core.inputs.panoramas import MAX_PANORAMAS, Panorama, Skipped, without_swapped
from panoloc_core.maps import schema
from panoloc_core.maps.database import PanoramaDatabase
from panoloc_core.maps.map import Map, read_manifest
from panoloc_core.maps.models import model_files
from panoloc_core.maps.rows import write_rows
from panoloc_core.maps.writer import MapWriter, write_map
from panoloc_core.progress import stream_parallel
from panoloc_core.runtime.onnx import OnnxModel
from panoloc_core.runtime.threads import limit_threads

with build_extra():
    from panoloc_core.inputs.sources import read_source
    from panoloc_core.mapping.cells import grown_cells, write_cells
    from panoloc_core.mapping.contents import Contents, New, Old
    from panoloc_core.mapping.extract import describer, extract_all
    from panoloc_core.mapping.headings import doubtful_headings
    from panoloc_core.mapping.poses import complete, recorded_poses
    from panoloc_core.mapping.recalibrate import recalibrate
    from panoloc_core.mapping.survey import Survey
    from panoloc_core.mapping.trials import RecordsWithout
    from panoloc_core.train.place_file import nearest_places

log = logging.getLogger(__name__)

_SAME_DATUM_M = 0.01  # `map info` rounds it to a millimetre


@dataclass(frozen=True)
class Change:
    added: int
    replaced: int
    unchanged: int  # were given, but are in the map already
    skipped: int


def add_panoramas(
    map_path: str | Path,
    panoramas: str | Path,
    positions: str | Path | None = None,
    config: BuildConfig | None = None,
    replace: bool = False,
) -> Change:
    """A panorama replaces the map's of the same name if it is near that one, or if `replace` says so."""
    path, source, config, skipped = Path(map_path), Path(panoramas), config or BuildConfig(), Skipped()
    read_manifest(path)  # what is no map must be refused before it is written to
    with write_map(path) as writer:
        old = Map.open(path, thorough=True)  # or damage would be copied, and get a new checksum
        with about(path):
            georeference = _georeference(old, config)
        table = Path(positions) if positions else None
        given = read_source(source, table, writer.checkpoints, config, skipped, georeference)
        skipped.require(source, len(given))
        found = _new_to(old, given := without_swapped(given, skipped, old.database.ecef_m))
        with about(source):
            _check_names(old, source, found, replace)
        added, replaced = _extend(writer, old, source, found, config, skipped) if found else (0, 0)
        unchanged = len(given) - len(found)
        skipped.require(source, added + replaced + unchanged)
        if added or replaced:
            writer.publish()
        else:
            shutil.rmtree(writer.checkpoints)
    return Change(added, replaced, unchanged, len(skipped))


def _georeference(old: Map, config: BuildConfig) -> Georeference:
    """A site's own metres do not count from a datum that the build chose, so those need --crs map."""
    if config.datum and distance_m(to_ecef(*config.datum), to_ecef(*old.meta.datum)) > _SAME_DATUM_M:
        raise PanolocError("its datum is {:.8f}, {:.8f}; only a build changes that".format(*old.meta.datum))
    is_meant = old.meta.datum_given or config.datum
    usual = tuple(crs for crs in old.georeference().usual if is_meant or crs != MAP_FRAME)
    return Georeference(config.crs, old.datum, usual)


def _new_to(old: Map, given: list[Panorama]) -> list[Panorama]:
    """Without those whose picture, pose and credit the map has, under whatever name."""
    poses = old.database.poses
    known = set(zip(*poses["recorded"].T[:2].tolist(), poses["digest"].tolist(), strict=True))
    spots = {one[:2] for one in known}
    return [
        one
        for one in given
        if one.position not in spots
        or (*one.position, one.digest(zlib.crc32(one.path.read_bytes()))) not in known
    ]


def _check_names(old: Map, source: Path, found: list[Panorama], replace: bool) -> None:
    """Cameras number every trip from one, so a name alone must not cost the map a panorama."""
    numbers = {name: number for number, name in enumerate(old.meta.names)}
    if found and source.is_file() and any(name.startswith(f"{source.name}#") for name in numbers):
        raise PanolocError(
            "the map has other frames from a video of this name; rename it if it is another, "
            "and to correct its positions, build the map again"
        )
    if (total := len({*numbers, *(one.name for one in found)})) > MAX_PANORAMAS:
        raise PanolocError(f"that would make {total} panoramas, and a map holds at most {MAX_PANORAMAS}")
    for one in () if replace else (one for one in found if one.name in numbers):
        was_m = to_ecef(*old.database.poses["recorded"][numbers[one.name], :2])
        if (apart_m := distance_m(was_m, to_ecef(*one.position))) > RIGHT_WITHIN_M:
            raise PanolocError(
                f"the map has another {one.name}, {apart_m:.0f} m from this one; to keep both, put the new "
                "files in a subfolder or rename them, and to drop the old, pass --replace"
            )


def _extend(
    writer: MapWriter, old: Map, source: Path, found: list[Panorama], config: BuildConfig, skipped: Skipped
) -> tuple[int, int]:
    meta, work, threads = old.meta, writer.checkpoints, config.thread_count
    models = {
        one.name: OnnxModel(one.cpu, threads=1) for one in model_files(old) if one.name != schema.PLACES
    }
    heads, credits = Heads.from_arrays(old.head, meta.retrieving.pooling), list(meta.credits)
    assert meta.scenery
    assert heads.depth
    describe, read_scene = (
        describer(models, meta.retrieving, meta.keypoints, meta.scenery),
        SceneReader(models, heads.depth),
    )
    with limit_threads(1):
        items = extract_all(found, describe, old.fingerprint, work, threads, skipped)
        if not items:
            return 0, 0
        coming = {item.panorama.name for item in items}
        staying = [number for number, name in enumerate(meta.names) if name not in coming]
        contents: Contents = [
            *(Old(old.database, one) for one in staying),
            *(New(item, heads) for item in items),
        ]
        old_poses = _with_sigmas(old)
        poses = np.concatenate([old_poses[staying], recorded_poses(items, credits, config.gnss_sigma_m)])
        doubtful = doubtful_headings([item.panorama for item in items], config.trust_headings)
        with about(source):
            survey = Survey.make(contents, poses, np.pad(doubtful, (len(staying), 0)), work, threads, skipped)
        new = {one.item.panorama.name: n for n, one in enumerate(survey.contents) if isinstance(one, New)}
        if not new:
            return 0, 0

        # Every name keeps its number, and one whose replacement failed keeps its panorama.
        names = list(dict.fromkeys([*meta.names, *new]))
        poses, changed = np.resize(old_poses, len(names)), np.array([name in new for name in names])
        poses[staying] = survey.poses[: len(staying)]
        poses[changed] = survey.poses[[new[name] for name in names if name in new]]
        suspects = complete(poses, names)

        def stored(number: int) -> dict[str, Array]:
            if changed[number] and isinstance(one := survey.contents[new[names[number]]], New):
                return one.stored(survey.records(new[names[number]]), read_scene)
            return old.database.stored(number)

        write_rows(writer.draft, poses, stream_parallel(stored, range(len(names)), "Indexing", threads))
        numbers = {name: number for number, name in enumerate(names)}
        records_without = _renumbered(survey, [*staying, *(numbers[name] for name in new)])
        new_items = {numbers[item.panorama.name]: item for item in items if item.panorama.name in new}
        calibrated = recalibrate(old, writer.draft, new_items, records_without, models, threads)
    added = len(names) - len(meta.names)
    changes = {
        "names": names,
        "suspects": suspects,
        "credits": credits,
        **calibrated,
        "placing": _place(writer, old, changed),
        "added": meta.added + added,
        "skipped": {name: why for name, why in (meta.skipped | skipped).items() if name not in new},
    }
    (writer.draft / schema.META).write_text(
        meta.model_copy(update=changes).model_dump_json(indent=1), "utf-8"
    )
    for name in read_manifest(writer.path).sha256:
        if not (writer.draft / name).exists():
            shutil.copyfile(old.folder / name, writer.draft / name)
    if 2 * (meta.added + added) > len(names):
        log.warning("Most of the map was added after its descriptor was fitted; a new build will do better")
    return added, len(new) - added


def _renumbered(survey: Survey, numbers: list[int]) -> RecordsWithout:
    """`Survey.records_without`, by the `numbers` that its panoramas have in the map."""
    in_survey = {number: index for index, number in enumerate(numbers)}

    def records_without(panorama: int, others: set[int]) -> Array | None:
        if panorama not in in_survey:  # its replacement failed
            return None
        return survey.records_without(
            in_survey[panorama], {in_survey[one] for one in others & in_survey.keys()}
        )

    return records_without


def _with_sigmas(old: Map) -> Array:
    """Its poses. A map of format 2 has only one sigma for all of them."""
    poses = old.database.poses.copy()
    for name in ("stated_sigma_m", "sigma_m"):
        poses[name][old.database.poses["sigma_m"] == 0] = old.meta.calibration.map_sigmas[0]
    return poses


def _place(writer: MapWriter, old: Map, changed: Array) -> schema.Placing:
    """Places that came from positions grow with the map. The user's own stay as they are."""
    assert old.cells
    assert old.meta.placing
    database, of = PanoramaDatabase(writer.draft), np.resize(old.cells.of_panorama, len(changed))
    if old.meta.placing.grows and not changed.all():
        log.info("Fitting the place model")
        file = grown_cells(database, old.cells, np.where(changed, -1, of), old.meta.seed, writer.checkpoints)
        write_cells(writer.draft, file, database)
        return file.placing
    of[changed] = nearest_places(old.database.ecef_m, old.cells.of_panorama, database.ecef_m[changed])
    (writer.draft / schema.CELLS).write_bytes(save(old.cell_arrays | {"of_panorama": of}))
    return old.meta.placing
