"""Ruling out the transcripts that cannot have a text. The page searches the others, as only it knows what it shows."""

import re
from pathlib import Path

_PART_BYTES = 2 << 20
# The page lays out an event's fields in its own way, so only words are sure to be stored as they are shown.
# JSON writes a character above U+FFFF as two escapes, so such a character ends a word.
_WORD = re.compile(r"[^\W\U00010000-\U0010ffff]+")


def words_of(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))


def has_words(file: Path, words: set[str]) -> bool:
    missing = words
    with open(file, "rb") as events:
        while missing and (lines := events.readlines(_PART_BYTES)):
            # This codec turns JSON's `\u00e9` back into its letter, and is far quicker than parsing.
            text = b"".join(lines).decode("raw_unicode_escape", errors="replace").casefold()
            missing = {word for word in missing if word not in text}
    return not missing
