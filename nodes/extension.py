"""The list of nodes that ComfyUI is given."""

from comfy_api.latest import ComfyExtension, io

from . import (
    conditioning,
    demo,
    frame_conditions,
    loaders,
    loras,
    noise,
    planner,
    plans,
    samplers,
    save,
    score,
    transition,
)

MODULES = (
    transition,
    loaders,
    conditioning,
    noise,
    loras,
    samplers,
    save,
    demo,
    frame_conditions,
    planner,
    plans,
    score,
)


class InbetweenExtension(ComfyExtension):
    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [node for module in MODULES for node in module.NODES]
