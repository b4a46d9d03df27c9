"""The list of nodes that ComfyUI is given."""

from comfy_api.latest import ComfyExtension, io

from . import (
    conditioning,
    demo,
    finish,
    frame_conditions,
    join,
    keyframes,
    loaders,
    loras,
    noise,
    planner,
    plans,
    samplers,
    save,
    score,
    timeline,
    transition,
    wan_settings,
)

MODULES = (
    transition,
    keyframes,
    join,
    finish,
    loaders,
    wan_settings,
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
    async def on_load(self) -> None:
        timeline.add_route()

    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [node for module in MODULES for node in module.NODES]
