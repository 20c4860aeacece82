"""Pictures that a model can be shown."""

import base64

from lsp_server.models.messages import Image
from lsp_server.protocol import limits

_STARTS = {b"\x89PNG\r\n\x1a\n": "png", b"\xff\xd8\xff": "jpeg", b"GIF87a": "gif", b"GIF89a": "gif"}


def image_type(data: bytes) -> str | None:
    """One of the four that every provider takes. It goes by the bytes, since a provider refuses a wrong name."""
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return "image/webp"
    return next((f"image/{name}" for start, name in _STARTS.items() if data.startswith(start)), None)


def as_image(data: bytes, *, is_seen: bool) -> tuple[Image | None, str]:
    """The picture, and what to tell the model of it."""
    if not (kind := image_type(data)):
        return None, "It is not a PNG, JPEG, GIF or WebP picture, so it cannot be shown."
    if not is_seen:
        return None, "You are not shown it, since your model does not take pictures. Do not guess at what it shows."
    if len(data) > limits.IMAGE_BYTES:
        return None, f"It is past the limit of {limits.IMAGE_BYTES // limits.MIB} MiB. Make a smaller copy in /tmp."
    return Image(kind, base64.b64encode(data).decode()), "It is attached."
