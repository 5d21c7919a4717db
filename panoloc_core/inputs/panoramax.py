"""Searching a Panoramax server, which is a STAC API, for openly licensed panoramas."""

import logging
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from pystac_client import ItemSearch
from pystac_client.exceptions import APIError
from pystac_client.stac_api_io import StacApiIO
from urllib3 import Retry

from panoloc_core import __version__
from panoloc_core.errors import PanolocError, explain
from panoloc_core.geometry.geodesy import check_position
from panoloc_core.inputs.accuracy import SIGMAS_IN_95_CIRCLE, sigma_from_radius

log = logging.getLogger(__name__)

TIMEOUT_S = (10, 120)
PAGE = 1000
RETRY = Retry(total=5, backoff_factor=1, status_forcelist=(429, 500, 502, 503, 504))  # it obeys Retry-After
_SMALLEST_DEG = 2e-5
_ONLY_360 = "field_of_view=360"
_OPEN = re.compile(r"CC0-1\.0|CC-BY(-SA)?-\d\.\d(-[a-z]+)?|etalab-\d\.\d|ODbL-1\.0|PDDL-1\.0", re.IGNORECASE)

Box = tuple[float, float, float, float]  # west, south, east, north


@dataclass(frozen=True, slots=True)
class Picture:
    name: str
    url: str
    taken: str
    latitude: float
    longitude: float
    angles_deg: tuple[float | None, ...]  # heading, pitch and roll
    author: str
    licence: str
    sigma_m: float | None  # of the position, along one horizontal axis

    @property
    def is_open(self) -> bool:
        return bool(_OPEN.fullmatch(self.licence))


class Server:
    def __init__(self, url: str) -> None:
        if not re.match("https?://", url):
            raise PanolocError(f"{url}: a server's address begins with https://, and usually ends in /api")
        self._url, headers = url.rstrip("/").removesuffix("/search"), {"User-Agent": f"panoloc/{__version__}"}
        self._io = StacApiIO(headers=headers, timeout=TIMEOUT_S, max_retries=RETRY)
        self.session = self._io.session
        self._filter: str | None = _ONLY_360

    def pictures(self, box: Box) -> Iterator[Picture]:
        """Some may come twice."""
        west, south, east, north = box
        try:
            for part in [box] if west < east else [(west, south, 180, north), (-180, south, east, north)]:
                yield from filter(None, map(_picture, self._items(part)))
        except (APIError, ValueError, KeyError, TypeError) as error:
            cause = f"HTTP {error.status_code}" if hasattr(error, "status_code") else explain(error)[:300]
            raise PanolocError(
                f"{self._url}: the search failed ({cause}); is that a Panoramax API?"
            ) from error

    def _items(self, box: Box) -> Iterator[dict[str, Any]]:
        """STAC links each page to the next. Panoramax only cuts its answer off, so a full one is split."""
        sizes = []
        for page in self._pages(box):
            sizes.append(len(page["features"]))
            yield from page["features"]
        west, south, east, north = box
        if sizes == [PAGE] and max(east - west, north - south) > _SMALLEST_DEG:
            x, y = (west + east) / 2, (south + north) / 2
            for part in ((west, south, x, y), (x, south, east, y), (west, y, x, north), (x, y, east, north)):
                yield from self._items(part)

    def _pages(self, box: Box) -> Iterator[dict[str, Any]]:
        """Only the federated catalogue can leave out flat pictures. An instance refuses its filter."""
        search = ItemSearch(
            f"{self._url}/search", method="GET", stac_io=self._io, bbox=box, limit=PAGE, filter=self._filter
        )
        try:
            yield from search.pages_as_dicts()
        except APIError as error:
            if not self._filter or getattr(error, "status_code", None) != HTTPStatus.BAD_REQUEST:
                raise
            self._filter = None
            yield from self._pages(box)


def _sigma_m(accuracy: object) -> float | None:
    """Panoramax's API calls it a 95% confidence interval in metres."""
    return sigma_from_radius(accuracy, SIGMAS_IN_95_CIRCLE) if isinstance(accuracy, int | float) else None


def _picture(item: dict[str, Any]) -> Picture | None:
    try:
        facts, assets = item["properties"], item["assets"]
        if (lens := facts.get("pers:interior_orientation") or {}).get("field_of_view") != 360:
            return None
        # The 2048-pixel copy lacks the XMP that places a crop on the sphere.
        asset = assets["hd" if lens.get("visible_area") or "sd" not in assets else "sd"]
        longitude, latitude = map(float, item["geometry"]["coordinates"][:2])
        check_position(latitude, longitude)
        angles = (facts.get(name) for name in ("view:azimuth", "pers:pitch", "pers:roll"))
        producers = [one["name"] for one in item.get("providers") or () if "producer" in one.get("roles", ())]
        return Picture(
            re.sub(r"^\W|[^\w-]", "_", item["id"], flags=re.ASCII)[:200] + ".jpg",
            asset["href"],
            str(facts.get("datetime") or ""),
            latitude,
            longitude,
            tuple(None if angle is None else math.fmod(float(angle), 360) for angle in angles),
            " ".join(
                " and ".join(dict.fromkeys(producers or [facts.get("geovisio:producer") or ""])).split()
            ),
            str(facts.get("license") or ""),
            _sigma_m(facts.get("quality:horizontal_accuracy")),
        )
    except (KeyError, TypeError, ValueError, AttributeError, PanolocError) as error:
        log.warning("Skipped the item %r, which is incomplete or garbled: %s", item.get("id"), explain(error))
        return None
