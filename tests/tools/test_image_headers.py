import struct

import pytest

from chalk.tools._images import dimensions, media_type


def webp(form: bytes, body: bytes) -> bytes:
    return b"RIFF" + struct.pack("<I4s4sI", len(body) + 12, b"WEBP", form, len(body)) + body


HEADERS = {
    "png": b"\x89PNG\r\n\x1a\n" + struct.pack(">I4sII", 13, b"IHDR", 300, 20) + b"IEND",
    "gif": b"GIF89a" + struct.pack("<HH", 300, 20) + b";",
    "jpeg": b"\xff\xd8\xff\xe0\0\4..\xff\xc2\0\x11\x08" + struct.pack(">HH", 20, 300) + b"\xff\xd9",
    "webp-lossy": webp(b"VP8 ", bytes(6) + struct.pack("<HH", 300, 20)),
    "webp-lossless": webp(b"VP8L", b"/" + struct.pack("<I", 299 | 19 << 14)),
    "webp-extended": webp(b"VP8X", bytes(4) + (299).to_bytes(3, "little") + (19).to_bytes(3, "little")),
}


@pytest.mark.parametrize("name", HEADERS)
def test_a_whole_image_is_measured_and_a_part_of_one_is_not(name: str) -> None:
    data, kind = HEADERS[name], f"image/{name.partition('-')[0]}"
    assert media_type(data) == kind
    assert dimensions(data, kind) == (300, 20)
    assert not any(dimensions(data[:length], kind) for length in range(len(data)))
