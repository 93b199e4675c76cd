"""Bytes to text and back, with nothing lost."""

import codecs
import contextlib
import re
from typing import NamedTuple

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_SURROGATE = re.compile("[\ud800-\udfff]")


class Encoding(NamedTuple):
    mark: bytes
    codec: str

    def encode(self, text: str) -> bytes:
        return self.mark + text.encode(self.codec, "surrogateescape")


def marked(data: bytes) -> Encoding:
    """The encoding that a byte order mark declares, or else UTF-8."""
    mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
    return Encoding(mark, _MARKS.get(mark, "utf-8"))


def decode(data: bytes) -> tuple[str, Encoding]:
    """Text, and the encoding that turns it back into exactly `data`."""
    encoding = marked(data)
    with contextlib.suppress(UnicodeDecodeError):
        return data[len(encoding.mark) :].decode(encoding.codec), encoding
    if data.decode(errors="ignore").isascii():
        # Not one character is UTF-8, so adding some would leave the file in two encodings.
        return data.decode("latin-1"), Encoding(b"", "latin-1")
    return data.decode(errors="surrogateescape"), Encoding(b"", "utf-8")


def readable(text: str) -> str:
    """`text` with U+FFFD for each byte that `decode` could only carry along."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)
