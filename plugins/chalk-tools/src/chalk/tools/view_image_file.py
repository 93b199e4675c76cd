"""The `view_image_file` tool."""

import base64
import os

from chalk.proctor import ToolOutput
from chalk.tools._errors import ToolError
from chalk.tools._files import FilePath, check_size, off_loop, opened
from chalk.tools._images import dimensions, media_type

# A model API that refuses an image fails the whole request, so these stay within what the strictest takes.
MAX_IMAGE_BYTES = 3_750_000  # 5 MB in base64
MAX_IMAGE_SIDE = 8000


async def view_image_file(file_path: FilePath) -> ToolOutput:
    """Look at a PNG, JPEG, GIF or WebP image of up to 3.75 MB and 8,000 pixels a side."""
    with opened(file_path) as fd:
        size = os.fstat(fd).st_size
        check_size(file_path, size, MAX_IMAGE_BYTES, "Make a smaller copy.")
        data = os.read(fd, size)
    kind = media_type(data)
    if not kind:
        raise ToolError(f"{file_path} is not a PNG, JPEG, GIF or WebP image. Convert it to one of those.")
    sides = dimensions(data, kind)
    if not sides:
        raise ToolError(f"{file_path} is damaged or incomplete.")
    shape = f"{sides[0]}x{sides[1]} pixels"
    if max(sides) > MAX_IMAGE_SIDE:
        raise ToolError(f"{file_path}: {shape} is over the limit of {MAX_IMAGE_SIDE:,} a side. Scale it down.")
    encoded = await off_loop(size, lambda: base64.b64encode(data).decode())
    image = {"type": "image", "data": encoded, "mimeType": kind}
    return ToolOutput([image, {"type": "text", "text": f"{file_path}: {kind}, {shape}"}])
