"""A row of a table, and the values in its cells."""

import re
from dataclasses import dataclass
from pathlib import Path

from panoloc_core.errors import PanolocError, about
from panoloc_core.geometry.geodesy import check_position
from panoloc_core.inputs.angles import parse_degrees, parse_metres
from panoloc_core.inputs.columns import Columns
from panoloc_core.inputs.metadata import declination_deg

FORMULA = ("=", "+", "-", "@", "\t", "\r")
BLANKS = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}
_HEMISPHERES = {"latitude": "NS", "longitude": "EW"}
_BELOW_SEA_LEVEL = ("1", "below sea level")  # GPSAltitudeRef, with and without ExifTool's -n


@dataclass(frozen=True)
class Row:
    table: Path
    line: int
    cells: dict[str, str]
    columns: Columns

    @property
    def where(self) -> str:
        return f"{self.table}, line {self.line}"

    @property
    def titles(self) -> dict[str, str]:
        return self.columns.titles

    @property
    def image(self) -> str:
        return self.cells["image"].replace("\\", "/")

    @property
    def off_map(self) -> bool:
        return self.text("map").lower() == "off"

    @property
    def needs_position(self) -> bool:
        """Whether, in a table of true positions, a blank one is a mistake."""
        return not self.off_map and "time" not in self.titles

    def text(self, column: str) -> str:
        """The inverse of `as_text`."""
        text = self.cells.get(column, "")
        return text[1:] if text.startswith("'") and text[1:].startswith(FORMULA) else text

    def number(self, column: str) -> float | None:
        """In degrees or metres, with north and east positive and headings true. None for a blank."""
        if problem := self.columns.problems.get(column):
            raise PanolocError(f"{self.table}: {problem}")
        if (text := self.cells.get(column, "")).lower() in BLANKS:
            return None
        try:
            return self._value(column, text) * self.columns.meanings[column].scale
        except PanolocError as error:
            raise PanolocError(f"{self.where}: {column} is {text!r}, which {error}") from error

    def position(self) -> tuple[float, float] | None:
        latitude, longitude = self.number("latitude"), self.number("longitude")
        if latitude is None or longitude is None:
            return None
        with about(self.where):
            check_position(latitude, longitude)
        return latitude, longitude

    def _value(self, column: str, text: str) -> float:
        if column in _HEMISPHERES:
            return self._coordinate(column, text)
        if column == "heading":
            return self._true_heading(text)
        if column in ("altitude", "sigma"):
            metres = parse_metres(text)
            return -abs(metres) if self.text(f"{column}ref").lower() in _BELOW_SEA_LEVEL else metres
        return parse_degrees(text)[0]

    def _reference(self, column: str) -> str:
        """The first letter in the column beside it, such as GPSLongitudeRef."""
        text = self.cells.get(f"{column}ref", "")
        return "" if text.lower() in BLANKS else text[0].upper()

    def _coordinate(self, column: str, text: str) -> float:
        """The hemisphere comes from the cell, the column beside it, or else the title."""
        positive, negative = hemispheres = _HEMISPHERES[column][0], _HEMISPHERES[column][1]
        degrees, letter = parse_degrees(text, _HEMISPHERES[column])
        reference = self._reference(column)
        if reference.isalpha() and reference not in ((letter,) if letter else hemispheres):
            title, cell = self.titles[f"{column}ref"], self.cells[f"{column}ref"]
            raise PanolocError(f"needs {letter or f'{positive} or {negative}'} under {title!r}, not {cell!r}")
        if letter or reference in hemispheres:
            return -abs(degrees) if reference == negative else degrees
        if self.columns.meanings[column].reference != negative:
            return degrees
        if degrees < 0:
            raise PanolocError(
                f"under {self.titles[column]!r} could be {positive} or {negative}; "
                f"name the column {column}, and give {negative} a minus sign"
            )
        return -degrees

    def _true_heading(self, text: str) -> float:
        degrees, _ = parse_degrees(text)
        if abs(degrees) > 360:
            raise PanolocError("is not in compass degrees")
        is_magnetic = (self._reference("heading") or self.columns.meanings["heading"].reference) == "M"
        if not is_magnetic or degrees == 0:  # 0 is what cameras without a compass write
            return degrees
        if not (position := self.position()):
            raise PanolocError(
                f"is magnetic, and the row has no position to correct it for; add one, or put true "
                f"headings in the place of {self.titles['heading']!r}"
            )
        years = re.findall(r"\b20\d\d\b", f"{self.text('date')} {self.text('time')}")
        return (degrees + declination_deg(*position, " ".join(years))) % 360


def as_text(cell: str) -> str:
    """So that a spreadsheet sees no formula."""
    return f"'{cell}" if cell.startswith(FORMULA) else cell
