"""The type and size of an image, from its headers."""

import re
import struct

_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
}
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_MAX_JPEG_SEGMENTS = 10_000


def media_type(data: bytes) -> str | None:
    return next((kind for kind, signature in _SIGNATURES.items() if signature.match(data)), None)


def dimensions(data: bytes, kind: str) -> tuple[int, int] | None:
    """The width and height, or None if the file is damaged or cut short."""
    measure = {"image/png": _png, "image/jpeg": _jpeg, "image/gif": _gif, "image/webp": _webp}[kind]
    try:
        size = measure(data)
    except struct.error:
        return None
    if size and all(size):
        return size
    return None


def _png(data: bytes) -> tuple[int, int] | None:
    name, width, height = struct.unpack_from(">4sII", data, 12)
    if name != b"IHDR" or b"IEND" not in data:
        return None
    return width, height


def _gif(data: bytes) -> tuple[int, int] | None:
    width, height = struct.unpack_from("<HH", data, 6)
    if not data.rstrip(b"\0\r\n").endswith(b";"):  # This is how a whole GIF ends.
        return None
    return width, height


def _jpeg(data: bytes) -> tuple[int, int] | None:
    at = 2
    for _ in range(_MAX_JPEG_SEGMENTS):
        lead, marker, length = struct.unpack_from(">BBH", data, at)
        if lead != 0xFF:
            break
        if marker in _JPEG_FRAMES:
            height, width = struct.unpack_from(">HH", data, at + 5)
            has_end = data.find(b"\xff\xd9", at) > 0
            return (width, height) if has_end else None
        if marker == 0xFF:  # It is padding.
            at += 1
        else:
            at += 2 + length
    return None


def _webp(data: bytes) -> tuple[int, int] | None:
    length, form = struct.unpack_from("<I4x4s", data, 4)
    if len(data) < length + 8:
        return None
    if form == b"VP8 ":
        width, height = struct.unpack_from("<HH", data, 26)
        return width & 0x3FFF, height & 0x3FFF
    if form == b"VP8L":
        (bits,) = struct.unpack_from("<I", data, 21)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    if form == b"VP8X":
        width, height = (int.from_bytes(side, "little") for side in struct.unpack_from("3s3s", data, 24))
        return width + 1, height + 1
    return None
