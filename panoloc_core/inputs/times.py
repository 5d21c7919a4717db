"""The time column of a table, as exact stamps in nanoseconds."""

import re
from collections import Counter
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from itertools import pairwise
from statistics import median_high

from dateutil import parser  # type: ignore[import-untyped, unused-ignore]

from panoloc_core.errors import PanolocError
from panoloc_core.inputs.columns import TIME_UNITS_NS
from panoloc_core.inputs.rows import BLANKS, Row

_SECOND_NS = 10**9
_HOUR_NS = 3600 * _SECOND_NS
_DAY_NS = 24 * _HOUR_NS
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
# 1989 to 2099. Units are a factor of 1000 apart, so at most one of them puts a number in these years.
_RECENT_NS = (600_000_000 * _SECOND_NS, 4_100_000_000 * _SECOND_NS)
_LAST_SPREADSHEET_DAY = 73_050  # the end of 2099, counted from 1900
_SHORTEST_STEP_S = Decimal("0.001")  # no vehicle's camera is faster; as days, this is 86 s
_NO_TIME = BLANKS | {"nat", "0000:00:00 00:00:00"}  # from pandas, and from a camera whose clock is not set

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d{1,2})?", re.IGNORECASE)
_PACKED_DATE = re.compile(r"20\d\d[01]\d[0-3]\d[0-2]\d[0-5]\d[0-5]\d(\.\d+)?")  # 20240501120003
_EXIF_DATE = re.compile(r"^(\d{4}):(\d\d):(\d\d)")
_YEAR_LAST_DATE = re.compile(r"(?<![\d:./-])(\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d)(?!\d)")
_CLOCK = re.compile(r"\d\d?:\d\d")
_CLOCK_WITH_SECONDS = re.compile(r"(\d:\d\d:\d\d|\d{8}[T_ ]?\d{6})(?:[.,](?P<fraction>\d+))?")
_RENAME = "or rename the column to localize each frame on its own"


def read_stamps_ns(rows: list[Row]) -> list[int | None]:
    """Each row's time, or None where it has none. No stamp is negative."""
    timed = [row for row in rows if row.text("time").lower() not in _NO_TIME]
    if not timed:
        return [None] * len(rows)
    stamps_ns = _from_numbers(timed) if _is_number(timed[0]) else _from_dates(timed)
    if "camera" not in timed[0].titles:  # the cameras of a rig do share their stamps
        stamps_ns = _spread_over_seconds(stamps_ns)
    origin_ns = min(0, *stamps_ns)
    by_line = {row.line: stamp_ns - origin_ns for row, stamp_ns in zip(timed, stamps_ns, strict=True)}
    return [by_line.get(row.line) for row in rows]


def _error(row: Row, cause: str) -> PanolocError:
    return PanolocError(f"{row.where}: the time {_with_date(row)!r} {cause}")


def _as_decimal(row: Row) -> str:
    return row.text("time").replace(",", ".").replace("\N{MINUS SIGN}", "-").removeprefix("'")


def _is_number(row: Row) -> bool:
    text = _as_decimal(row)
    is_packed_date = _PACKED_DATE.fullmatch(text) and not _stated_unit_ns(row)
    return bool(_NUMBER.fullmatch(text)) and not is_packed_date


def _stated_unit_ns(row: Row) -> int | None:
    """The unit in a title such as "time (ms)", "stamp_ns" or "timeMs"."""
    title = row.titles["time"].casefold().replace("\N{GREEK SMALL LETTER MU}", "u")
    words = re.findall("[a-z]+", re.sub("time|stamp", " ", title))
    return next((TIME_UNITS_NS[word] for word in words if word in TIME_UNITS_NS), None)


def _from_numbers(rows: list[Row]) -> list[int]:
    """In the title's unit, else in the unit that makes them Unix times of our years, else in seconds."""
    for row in rows:
        if not _is_number(row):
            raise _error(row, "is not a number, as the first row's is")
    values = [Decimal(_as_decimal(row)) for row in rows]  # a float would round the nanoseconds
    if not _stated_unit_ns(rows[0]) and _look_like_days(values):
        raise _error(rows[0], "looks like a spreadsheet's days; save dates and times, or write 'time (s)'")
    median = median_high(values)
    earliest_ns, latest_ns = _RECENT_NS
    unix_units_ns = (unit_ns for unit_ns in (10**6, 10**3, 1) if earliest_ns < median * unit_ns < latest_ns)
    unit_ns = _stated_unit_ns(rows[0]) or next(unix_units_ns, _SECOND_NS)

    for row, value in zip(rows, values, strict=True):
        if abs(value) * unit_ns > latest_ns:
            raise _error(row, "is too large; state its unit in the header, as in 'time (ns)'")
        last_digit_ns = 10 ** int(value.as_tuple().exponent) * unit_ns
        if value * unit_ns > earliest_ns and last_digit_ns > max(unit_ns, _SECOND_NS):
            raise _error(row, "has lost digits, as in a spreadsheet; save the column with all of them")
    return [round(value * unit_ns) for value in values]


def _look_like_days(values: list[Decimal]) -> bool:
    """A spreadsheet saves an unformatted date as days, so that a whole drive would last under a second."""
    steps = [later - earlier for earlier, later in pairwise(sorted(set(values)))]
    if not steps or max(values) > _LAST_SPREADSHEET_DAY:
        return False
    return sum(steps) < 1 and median_high(steps) < _SHORTEST_STEP_S


def _from_dates(rows: list[Row]) -> list[int]:
    """Dates with times, or clock times alone. A time without a zone counts as UTC."""
    readings: list[list[int]] = []
    failures: list[tuple[int, PanolocError]] = []
    has_day_and_month = any(_YEAR_LAST_DATE.search(_with_date(row)) for row in rows)
    for day_first in (True, False) if has_day_and_month else (True,):
        parsed: list[tuple[int, str]] = []
        try:
            for row in rows:
                parsed.append(_parse_date(row, day_first))
        except PanolocError as error:
            failures.append((len(parsed), error))
            continue
        _check_comparable(rows, [form for _, form in parsed])
        readings.append([stamp_ns for stamp_ns, _ in parsed])
    if not readings:  # the order that read more rows is the table's own, so its error is the true one
        raise max(failures, key=lambda failure: failure[0])[1]

    stamps_ns, other_ns = readings[0], readings[-1]
    for row, stamp_ns, alternative_ns in zip(rows, stamps_ns, other_ns, strict=True):
        if stamp_ns - stamps_ns[0] != alternative_ns - other_ns[0]:
            raise _error(row, "could have the day or the month first; write dates as 2024-05-31")
    _check_seconds_kept(rows, stamps_ns)
    return _across_midnight(stamps_ns)


def _with_date(row: Row) -> str:
    """The row's time, behind the day in its `date` column if it is only a clock time."""
    time = row.text("time")
    date = re.split(r"[T ]\d\d?:\d\d:", row.text("date"))[0]  # spreadsheets append 00:00:00
    return f"{date} {time}" if _CLOCK.match(time) and date.lower() not in _NO_TIME else time


def _parse_date(row: Row, day_first: bool) -> tuple[int, str]:
    """The row's stamp, and the form of its time in words."""

    def year_first(date: re.Match[str]) -> str:
        day, separator, month, year = date.groups()
        if not day_first and separator != ".":  # dates with dots have the day first
            day, month = month, day
        return f"{year if len(year) == 4 else '20' + year}-{month:0>2}-{day:0>2}"

    # dateutil would read EXIF's date as a clock time, and choose the day and the month anew in each row.
    text = _EXIF_DATE.sub(r"\1-\2-\3", _with_date(row))
    text = _YEAR_LAST_DATE.sub(year_first, text)
    text = re.sub(r"(UTC|GMT)(?=[+-])", "", text)  # it would take UTC+2 for west of Greenwich
    fraction_ns = 0
    if clock := _CLOCK_WITH_SECONDS.search(text):  # and it would drop the nanoseconds
        fraction_ns = round(Decimal(f"0.{clock['fraction'] or 0}") * _SECOND_NS)
        text = text[: clock.start()] + clock[1].replace("_", "T") + text[clock.end() :]
    elif _CLOCK.match(text):
        raise _error(row, "could be hours or minutes; write hours, minutes and seconds, as in 12:00:03.5")

    unreadable = f"is not seconds, or a date and time such as 2024-05-31 12:00:03; mend it, {_RENAME}"
    if not _CLOCK.search(text) and not clock:
        raise _error(row, unreadable)
    try:
        moment = parser.parse(text, default=datetime(1970, 1, 1), tzinfos=lambda _, offset_s: offset_s)
        since_epoch = moment.replace(tzinfo=moment.tzinfo or timezone.utc) - _EPOCH
    except (ValueError, OverflowError) as error:
        raise _error(row, unreadable) from error
    form = "a clock time" if _CLOCK.match(text) and moment.date() == _EPOCH.date() else "a date and time"
    zone = "with a zone" if moment.tzinfo else "without a zone"
    return since_epoch // timedelta(seconds=1) * _SECOND_NS + fraction_ns, f"{form} {zone}"


def _check_comparable(rows: list[Row], forms: list[str]) -> None:
    for row, form in zip(rows, forms, strict=True):
        if form != forms[0]:
            raise _error(row, f"is {form}, but the first row's is {forms[0]}; write them alike")


def _check_seconds_kept(rows: list[Row], stamps_ns: list[int]) -> None:
    """A spreadsheet saves 12:00:03 as 12:00 unless told otherwise, which gives many frames one time."""
    frames = Counter((row.text("camera"), stamp_ns) for row, stamp_ns in zip(rows, stamps_ns, strict=True))
    for row, stamp_ns in zip(rows, stamps_ns, strict=True):
        if frames[row.text("camera"), stamp_ns] > 1 and not _CLOCK_WITH_SECONDS.search(row.text("time")):
            raise _error(row, f"has no seconds, and other rows share it; save the seconds too, {_RENAME}")


def _across_midnight(stamps_ns: list[int]) -> list[int]:
    """Clock times in both the last and the first hour of a day are of a drive through midnight."""
    if min(stamps_ns) < _HOUR_NS and _DAY_NS - _HOUR_NS < max(stamps_ns) < _DAY_NS:
        return [stamp_ns + _DAY_NS if stamp_ns < _DAY_NS // 2 else stamp_ns for stamp_ns in stamps_ns]
    return stamps_ns


def _spread_over_seconds(stamps_ns: list[int]) -> list[int]:
    """Where the clock gives only whole seconds, the frames of a second divide it evenly, in file order."""
    if any(stamp_ns % _SECOND_NS for stamp_ns in stamps_ns):
        return stamps_ns
    frames, earlier = Counter(stamps_ns), Counter[int]()
    spread_ns = []
    for stamp_ns in stamps_ns:
        spread_ns.append(stamp_ns + earlier[stamp_ns] * _SECOND_NS // frames[stamp_ns])
        earlier[stamp_ns] += 1
    return spread_ns
