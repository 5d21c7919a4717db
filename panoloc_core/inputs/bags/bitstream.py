"""What a packet of H.264 or H.265 holds, in the byte stream format of the standards' Annex B."""

import re
from collections.abc import Iterator

_START_CODE = re.compile(b"\x00\x00\x01(?=.)", re.DOTALL)
_HEADER_BYTES = 512  # holds the fields that are read here, even after scaling lists
_H264_SLICE, _H264_IDR_SLICE, _H264_SEQUENCE_PARAMETERS = 1, 5, 7
_H264_INTRA = 2  # a slice's type, modulo 5
_NO_NUMBER = -1
_H265_FIRST_THAT_IS_NO_SLICE = 32
_PROFILES_WITH_CHROMA_FORMAT = {44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244}


def _units(packet: bytes) -> Iterator[bytes]:
    """The beginning of each NAL unit."""
    return (packet[found.end() : found.end() + _HEADER_BYTES] for found in _START_CODE.finditer(packet))


def is_only_parameters(packet: bytes, codec: str) -> bool:
    """Some encoders send their parameter sets in a message of their own, which is no frame."""
    is_slice = [
        _H264_SLICE <= unit[0] & 0x1F <= _H264_IDR_SLICE
        if codec == "h264"
        else unit[0] >> 1 < _H265_FIRST_THAT_IS_NO_SLICE
        for unit in _units(packet)
    ]
    return bool(is_slice) and not any(is_slice)


class _Bits:
    """The fields of a NAL unit after its first byte. Past its end, they raise a ValueError."""

    def __init__(self, unit: bytes) -> None:
        data = unit[1:].replace(b"\x00\x00\x03", b"\x00\x00")  # the 3 only keeps start codes out
        self._bits, self._at = f"{int.from_bytes(data, 'big'):0{8 * len(data)}b}", 0

    def fixed(self, count: int) -> int:
        self._at += count
        return int(self._bits[self._at - count : self._at], 2)

    def golomb(self) -> int:
        zeros = self._bits.index("1", self._at) - self._at
        return self.fixed(2 * zeros + 1) - 1

    def signed_golomb(self) -> int:
        code = self.golomb()
        return (code + 1) // 2 if code % 2 else -code // 2


class H264Numbering:
    """Finds lost packets by `frame_num`, which counts the pictures that others are predicted from.

    FFmpeg's H.264 decoder silently puts an older picture in a lost one's place, so what follows shows
    parts of the street where they no longer are. Its H.265 decoder refuses such pictures itself.
    """

    def __init__(self) -> None:
        self._number_bits, self._plane_bits = 0, 0
        self._expected: int | None = None

    def follows_a_loss(self, packet: bytes) -> bool:
        """Takes each packet in turn."""
        try:
            for unit in _units(packet):
                if (kind := unit[0] & 0x1F) == _H264_SEQUENCE_PARAMETERS:
                    self._read_sequence_parameters(_Bits(unit))
                elif kind in (_H264_SLICE, _H264_IDR_SLICE) and self._number_bits:
                    return self._skips_a_number(unit)
        except ValueError:
            return True
        return False

    def _skips_a_number(self, unit: bytes) -> bool:
        """From a slice's header (H.264, 7.3.3)."""
        bits, is_reference, expected = _Bits(unit), bool(unit[0] >> 5), self._expected
        _first_macroblock, slice_type, _parameter_set = bits.golomb(), bits.golomb(), bits.golomb()
        number = bits.fixed(self._plane_bits + self._number_bits) % (1 << self._number_bits)
        self._expected = (number + is_reference) % (1 << self._number_bits)
        if number == 0 and expected != 0 and slice_type % 5 != _H264_INTRA:
            # Begun here, FFmpeg would pass off a rolling intra refresh as complete a whole cycle too early.
            self._expected = _NO_NUMBER
        return unit[0] & 0x1F != _H264_IDR_SLICE and expected not in (None, number)

    def _read_sequence_parameters(self, bits: _Bits) -> None:
        """As far as the width of `frame_num` (H.264, 7.3.2.1.1)."""
        profile, self._plane_bits = bits.fixed(8), 0
        bits.fixed(16)  # constraints and level
        bits.golomb()  # the set's number
        if profile in _PROFILES_WITH_CHROMA_FORMAT:
            is_444 = bits.golomb() == 3
            self._plane_bits = 2 if is_444 and bits.fixed(1) else 0
            bits.golomb()  # the depth of luma
            bits.golomb()  # and of chroma
            bits.fixed(1)  # whether it is lossless
            if bits.fixed(1):
                _skip_scaling_lists(bits, 12 if is_444 else 8)
        self._number_bits = min(bits.golomb() + 4, 16)


def _skip_scaling_lists(bits: _Bits, count: int) -> None:
    for number in range(count):
        if bits.fixed(1):
            scale = 8
            for _ in range(16 if number < 6 else 64):
                if not (scale := (scale + bits.signed_golomb()) % 256):
                    break
