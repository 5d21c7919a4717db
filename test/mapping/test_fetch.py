import io
import json
import math
import threading
import time
from datetime import datetime, timezone
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

import numpy as np
import pytest
from PIL import Image

from panoloc_core import PanolocError
from panoloc_core.geometry.geodesy import distance_m, to_ecef
from panoloc_core.inputs import panoramax
from panoloc_core.inputs.panoramas import Skipped, read_panoramas
from panoloc_core.mapping.fetch import parse_box

from support import command, read_csv, write_csv

BOX = "1.99,47.99,2.01,48.01"
Image.new("RGB", (64, 32), "teal").save(_buffer := io.BytesIO(), "JPEG")
JPEG = _buffer.getvalue()


class Handler(BaseHTTPRequestHandler):
    """STAC's item search, as strict as Panoramax's (geovisio 2.15.1, web/items.py and utils/cql2.py).

    Like an instance, it has no next links and filters only by semantic tags, unless `pages` or `federated`.
    """

    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        server.asked.append(url.path)
        if faults := server.faults.get(url.path):
            self.answer(*faults.pop(0))
        elif url.path == "/api/search":
            try:
                self.answer(200, json.dumps(self.search(dict(parse_qsl(url.query)))).encode())
            except ValueError as error:
                server.refused.append(str(error))
                self.answer(400, json.dumps({"message": str(error), "status": 400}).encode())
        else:
            self.answer(*((200, JPEG) if url.path.endswith("d.jpg") else (404,)))

    def search(self, query):
        server, items = self.server, self.server.items
        if not 1 <= (limit := int(query.get("limit") or 10)) <= 10_000:
            raise ValueError("limit")
        west, south, east, north = map(float, query["bbox"].split(","))
        if max(abs(west), abs(east)) > 180 or max(abs(south), abs(north)) > 90:
            raise ValueError("bbox")
        if server.federated and query.get("filter") == "field_of_view=360":
            items = [i for i in items if i["properties"]["pers:interior_orientation"]["field_of_view"] == 360]
        elif query.get("filter", "").strip('"').startswith("semantics"):
            items = []
        elif query.get("filter"):
            raise ValueError("filter")
        inside = [i for i in items if west <= i["bbox"][0] <= east and south <= i["bbox"][1] <= north]
        inside.sort(key=lambda i: math.dist(i["bbox"][:2], ((west + east) / 2, (south + north) / 2)))
        end = (first := int(query.get("token", 0))) + limit
        link = {"rel": "next", "href": f"{server.url}/search?{urlencode(query | {'token': end})}"}
        links = [link] if server.pages and end < len(inside) else []
        return {"type": "FeatureCollection", "features": inside[first:end], "links": links}

    def answer(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in (("Content-Length", len(body)), *headers):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def item(url, name, north_m, **facts):
    point = [2.0, 48 + north_m / 111_200]
    usual = {"datetime": "2026-05-01T10:00:00Z", "license": "CC-BY-SA-4.0", "view:azimuth": 12}
    return {
        "type": "Feature",
        "id": name,
        "bbox": point * 2,
        "geometry": {"type": "Point", "coordinates": point},
        "providers": [{"name": "=mapper é", "roles": ["producer"]}],
        "properties": usual | {"pers:interior_orientation": {"field_of_view": 360}} | facts,
        "assets": {size: {"href": f"{url}/pictures/{north_m}/{size}.jpg"} for size in ("hd", "sd")},
    }


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setattr(panoramax, "PAGE", 7)
    monkeypatch.setattr(panoramax, "RETRY", panoramax.RETRY.new(total=2, backoff_factor=0))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as made:
        made.url = f"http://127.0.0.1:{made.server_port}/api"
        made.asked, made.refused, made.faults, made.pages, made.federated = [], [], {}, False, False
        made.items = [item(made.url, f"p{north_m:03}", north_m) for north_m in range(0, 100, 4)]
        threading.Thread(target=made.serve_forever, args=(0.01,), daemon=True).start()
        yield made
        made.shutdown()


def fetch(server, out, box=BOX):
    return command("map", "fetch", "--bbox", box, "--out", out, "--server", server.url, "--spacing", 10)


@pytest.mark.parametrize("federated", [True, False])
@pytest.mark.parametrize("pages", [True, False])
def test_open_panoramas_come_thinned_and_credited(server, tmp_path, pages, federated):
    server.pages, server.federated, url = pages, federated, server.url
    crop = {"field_of_view": 360, "visible_area": [0, 9, 0, 9]}
    server.items += [
        item(url, "closed", 200, license="CC-BY-NC-4.0"),
        item(url, "unstated", 220, license=None),
        item(url, "flat", 240, **{"pers:interior_orientation": {"field_of_view": 70}}),
        item(url, "../../newer", 50, datetime="2026-06-01T10:00:00Z", license="etalab-2.0"),
        item(url, "cropped", 260, **{"pers:interior_orientation": crop}),
    ]
    out = tmp_path / "a/b"
    assert "2 without an open licence" in fetch(server, out)
    found = read_panoramas(out, None, skipped := Skipped())
    assert not skipped
    assert server.refused == ([] if federated else ["filter"])
    assert {one.credit for one in found} == {("=mapper é", "CC-BY-SA-4.0"), ("=mapper é", "etalab-2.0")}
    assert {row["author"] for row in read_csv(out / "positions.csv")} == {"'=mapper é"}
    assert len(found) == len(list(tmp_path.rglob("*.jpg"))) == 9
    assert "/api/pictures/260/hd.jpg" in server.asked
    points_m = to_ecef(*np.transpose([one.position for one in found]))
    assert np.sort(distance_m(points_m, points_m[:, None]), axis=1)[:, 1].min() >= 10


def test_a_panorama_is_found_among_more_flat_pictures_than_an_answer_holds(server, tmp_path):
    flat = {"pers:interior_orientation": {"field_of_view": 70}}
    server.items = [*(item(server.url, f"f{n}", n, **flat) for n in range(30)), item(server.url, "far", 90)]
    assert "holds 1 panoramas" in fetch(server, tmp_path)


def test_it_waits_when_told_to_and_takes_others_for_those_that_fail(server, tmp_path):
    server.faults = {
        "/api/search": [(429, b"", [("Retry-After", "1")])],
        "/api/pictures/96/sd.jpg": [(404,)],
        "/api/pictures/84/sd.jpg": [(200, JPEG[:300])],
        "/api/pictures/12/sd.jpg": [(500,)] * 99,
    }
    began = time.monotonic()
    assert "3 that failed" in fetch(server, tmp_path)
    assert time.monotonic() - began >= 1
    had = {file.name for file in tmp_path.glob("*.jpg")}
    assert had == {row["image"] for row in read_csv(tmp_path / "positions.csv")}
    assert "p092.jpg" in had
    assert not had & {"p096.jpg", "p084.jpg", "p012.jpg"}


def test_it_resumes_after_an_outage_and_keeps_the_users_edits(server, tmp_path):
    server.faults = {f"/api/pictures/{north_m}/sd.jpg": [(503,)] * 99 for north_m in range(76)}
    with pytest.raises(PanolocError, match="the same command goes on"):
        fetch(server, tmp_path)
    write_csv(table := tmp_path / "positions.csv", [row | {"note": "mine"} for row in read_csv(table)])
    server.faults, server.asked = {}, []
    assert "holds 9 panoramas, of which 7 are new" in fetch(server, tmp_path)
    assert "/api/pictures/96/sd.jpg" not in server.asked
    assert [row["note"] for row in read_csv(table)] == ["mine"] * 2 + [""] * 7
    (tmp_path / "p048.jpg").unlink()
    assert "holds 8 panoramas, of which 0 are new" in fetch(server, tmp_path)


def test_mistakes_are_named(server, tmp_path):
    with pytest.raises(PanolocError, match="WEST,SOUTH"):
        fetch(server, tmp_path / "a", "47.99,1.99,48.01,2.01")
    server.faults["/api/search"] = [(200, b"<html>")]
    with pytest.raises(PanolocError, match="is that a Panoramax API"):
        fetch(server, tmp_path / "a")
    server.faults["/api/search"] = [(400,)] * 2
    with pytest.raises(PanolocError, match="HTTP 400"):
        fetch(server, tmp_path / "a")
    (tmp_path / "mine.txt").touch()
    with pytest.raises(PanolocError, match="left alone"):
        fetch(server, tmp_path)
    for box, cause in (
        ("1,2,3", "expected"),
        ("2,48,1,49", "empty"),
        ("1,40,9,49", "km"),
        ("1,nan,2,3", "±90"),
    ):
        with pytest.raises(PanolocError, match=cause):
            parse_box(box)
    assert parse_box("179.99 -17 -179.99 -16.99")[2] == -179.99


def test_accuracy_and_time_reach_the_panoramas_also_in_a_table_without_their_columns(server, tmp_path):
    server.items = [item(server.url, "a", 0)]
    fetch(server, tmp_path)
    (row,) = read_csv(table := tmp_path / "positions.csv")
    write_csv(table, [{name: cell for name, cell in row.items() if name not in ("sigma_m", "time")}])
    server.items += [
        item(server.url, "b", 20, **{"quality:horizontal_accuracy": 4.9}),
        item(server.url, "c", 40),
    ]
    fetch(server, tmp_path)
    found = read_panoramas(tmp_path, None, Skipped())
    assert [one.sigma_m for one in found] == [None, pytest.approx(2, abs=0.01), None]
    assert found[0].time_s is None
    assert found[1].time_s == pytest.approx(datetime(2026, 5, 1, 10, tzinfo=timezone.utc).timestamp(), abs=1)
