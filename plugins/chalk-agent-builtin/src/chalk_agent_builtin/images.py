"""Takes images out of a conversation that has too many, or that the API refuses because of them."""

import re
from collections.abc import Iterator, Sequence

from chalk_agent_builtin.conversation import Json
from chalk_gateway import ModelCallError

# The type of an image's block in each API, and that of the text which replaces it.
_TEXT_TYPES = {"image": "text", "image_url": "text", "input_image": "input_text"}
_MAX_SIZE = 24 << 20
_SIZE_AFTER_REMOVAL = 16 << 20
_MADE_WAY = "This image was removed, as the conversation had too many. View it again if you need it."
_ABOUT_IMAGES = re.compile(r"image|vision|multi-?modal", re.IGNORECASE)
# With more than 20 images, Anthropic refuses any that is over 2,000 pixels long.
_TOO_MANY = re.compile(r"many.images?|too much media|(at most|maximum of|more than|up to) \d+ image", re.IGNORECASE)


def remove_refused(messages: Sequence[Json], accepted: int, error: ModelCallError) -> int:
    """Say how many were removed. The API has already taken the first `accepted` messages."""
    if error.policy_block or error.context_full:
        return 0
    if error.status == 413 or _TOO_MANY.search(str(error)):
        images = list(_images_in(messages))
        # Removing half leaves room for more, so that the prompt's cache is not lost at every call.
        refused = images[: (len(images) + 1) // 2]
        note = _MADE_WAY
    elif _ABOUT_IMAGES.search(str(error)):
        refused = list(_images_in(messages[accepted:]))
        note = f"This image was removed, as the model's API refused it or one beside it: {error}"
    else:
        return 0
    for block in refused:
        _replace(block, note)
    return len(refused)


def remove_excess(messages: Sequence[Json]) -> None:
    """Keep the images within a limit, as each call takes several times their size of the host's memory."""
    images = list(_images_in(messages))
    size = sum(map(_size_of, images))
    if size <= _MAX_SIZE:
        return
    for block in images:
        if size > _SIZE_AFTER_REMOVAL:
            size -= _size_of(block)
            _replace(block, _MADE_WAY)


def _size_of(value: object) -> int:
    if isinstance(value, dict):
        return sum(map(_size_of, value.values()))
    return len(str(value))


def _replace(block: Json, note: str) -> None:
    text_type = _TEXT_TYPES[block["type"]]
    block.clear()
    block.update(type=text_type, text=note)


def _images_in(blocks: Sequence[Json]) -> Iterator[Json]:
    for block in blocks:
        if block.get("role") == "assistant":
            continue
        if block.get("type") in _TEXT_TYPES:
            yield block
        inner = block.get("content") or block.get("output")
        if isinstance(inner, list):
            yield from _images_in(inner)
