"""The list of nodes that ComfyUI is given."""

from comfy_api.latest import ComfyExtension, io

MODULES = ()


class InbetweenExtension(ComfyExtension):
    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        return [node for module in MODULES for node in module.NODES]
