"""The video between two images, as ComfyUI nodes and a command line."""

from typing import Any

WEB_DIRECTORY = "web"


async def comfy_entrypoint() -> Any:
    """Called by ComfyUI. The import waits until now, so that the package also works without the host."""
    from .nodes.extension import InbetweenExtension

    return InbetweenExtension()
