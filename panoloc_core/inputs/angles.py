"""Numbers and angles as tables spell them: decimals, or degrees with minutes and seconds."""

import math
import re

from panoloc_core.errors import PanolocError

_NUMBER = r"\d+(?:\.\d*)?"
_SEXAGESIMAL = re.compile(
    rf"""(?P<before>[NSEW])?\s*(?P<sign>[+-])?\s*
    (?P<degrees>{_NUMBER})(?![\d.])\s*(?:°|degrees|deg|d|:)?\s*
    (?:(?P<minutes>{_NUMBER})(?![\d.])\s*(?:'|:|min|(?P<lettered>m))?\s*
       (?:(?P<seconds>{_NUMBER})\s*(?:"|''|sec|(?(lettered)s))?\s*)?  # "s" is south, except in 1d2m3s
    )?(?P<after>(?i:north|south|east|west|[NSEW]))?""",
    re.VERBOSE,
)
_XMP = re.compile(r"\d+,\d+[.,][\d.]+[NSEW]")  # 51,29.766N or 51,29,46N: these commas are not decimal
_TYPOGRAPHY = str.maketrans(
    {
        "\N{MINUS SIGN}": "-",
        **dict.fromkeys("\N{MASCULINE ORDINAL INDICATOR}\N{RING ABOVE}", "°"),
        **dict.fromkeys("\N{PRIME}\N{RIGHT SINGLE QUOTATION MARK}\N{ACUTE ACCENT}", "'"),
        **dict.fromkeys("\N{DOUBLE PRIME}\N{RIGHT DOUBLE QUOTATION MARK}", '"'),
    }
)
_GROUP_MARKS = re.compile(r"(?<=\d)[\s'_](?=\d{3})")  # as in 2'600'000 and 652 345
_GROUPED = re.compile(
    r"[+-]?[1-9]\d{0,2}(?P<mark>[,.])\d{3}(?P<more>(?P=mark)\d{3})*(?P<rest>(?!(?P=mark))[,.]\d*)?"
)
_METRES = re.compile(r"(?P<number>.*?)\s*m?\s*(?:(?:above|(?P<below>below)) sea level)?", re.IGNORECASE)


def _plain(text: str) -> str:
    """Only eastings and northings reach thousands, so elsewhere a comma is decimal."""
    return text.translate(_TYPOGRAPHY).replace(",", ".").removeprefix("'")


def parse_decimal(text: str) -> float:
    try:
        value = float(_plain(text))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise PanolocError("is not a decimal number")
    return value


def parse_lengths(cells: list[tuple[str, str]], expect_decimal_commas: bool) -> list[float]:
    """Numbers that may have their thousands grouped. Each cell is where it stands, and its text.

    What the mark in 652,345 means is learned from the other cells.
    """
    texts = [_GROUP_MARKS.sub("", text.translate(_TYPOGRAPHY).removeprefix("'")) for _, text in cells]
    groupings = [_GROUPED.fullmatch(text) for text in texts]
    # A mark groups thousands if it comes twice in some number, or before the other mark.
    grouping = {one["mark"] for one in groupings if one and (one["rest"] or one["more"])}
    shown = {mark for text, one in zip(texts, groupings, strict=True) if not one for mark in text}
    decimal = shown & {",", "."} or ({",", "."} if expect_decimal_commas else {"."})
    numbers = []
    for (where, written), text, grouped in zip(cells, texts, groupings, strict=True):
        mark = grouped["mark"] if grouped else ""
        if mark and mark not in grouping | decimal:
            raise PanolocError(
                f"{where}: the {mark!r} in {written!r} may be decimal, or group thousands; "
                "write the numbers with a decimal point and no grouping"
            )
        try:
            numbers.append(parse_decimal(text.replace(mark, "") if mark in grouping else text))
        except PanolocError as error:
            raise PanolocError(f"{where}: {written!r} {error}") from error
    return numbers


def parse_metres(text: str) -> float:
    """Also as ExifTool prints them: "4.5 m", or "4.5 m Below Sea Level"."""
    parts = _METRES.fullmatch(text)
    assert parts, "the pattern fits any line"
    value = parse_decimal(parts["number"])
    return -abs(value) if parts["below"] else value


def parse_degrees(text: str, hemispheres: str = "") -> tuple[float, str]:
    """The signed angle, and the letter of the hemisphere that the text names, if it names one.

    `hemispheres` are the letters that it may name, the positive one first: "NS" or "EW".
    """
    parts = _SEXAGESIMAL.fullmatch(text.replace(",", " ") if _XMP.fullmatch(text) else _plain(text))
    if not parts:  # such as 9e1 or .5
        return parse_decimal(_plain(text).removesuffix("°")), ""

    numbers = [parts[name] for name in ("degrees", "minutes", "seconds") if parts[name]]
    if any("." in number for number in numbers[:-1]):
        raise PanolocError("has a fraction before its minutes or seconds")
    if any(float(number) > 60 for number in numbers[1:]):  # 60 itself comes of rounding 59.999
        raise PanolocError("has over 60 minutes or seconds")
    degrees = sum(float(number) / 60**place for place, number in enumerate(numbers))

    letter = (parts["before"] or parts["after"] or "")[:1].upper()
    if letter and not hemispheres:
        raise PanolocError("is not a number of degrees")
    if letter not in hemispheres:
        raise PanolocError(f"is not {' or '.join(hemispheres)}; are latitude and longitude swapped?")
    if letter and (parts["sign"] == "-" or (parts["before"] and parts["after"])):
        raise PanolocError("gives its hemisphere twice; keep one sign or one letter")
    is_negative = parts["sign"] == "-" or letter in ("S", "W")
    return -degrees if is_negative else degrees, letter
