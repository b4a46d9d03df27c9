"""A graph that can be written both in the editor's format and in the API's, so that the two can't drift apart."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

WIDTH, GAP, TITLE = 340, 30, 70
WIDGETS = {"INT", "FLOAT", "STRING", "BOOLEAN", "COMBO"}
TALL = {
    "LoadVideo": 350,
    "InbetweenJoinVideos": 300,
    "LoadImage": 260,
    "InbetweenSaveClip": 330,
    "InbetweenPreviewPlan": 220,
    "InbetweenScoreClip": 260,
    "InbetweenWritePlan": 240,
    "InbetweenTransition": 100,
    "InbetweenKeyframeClip": 230,
    "InbetweenBidirectionalSampler": 230,
    "SamplerCustomAdvanced": 230,
    "KSamplerAdvanced": 230,
}
"""Room for a node's picture, timeline or live preview."""


@dataclass
class Node:
    id: int
    kind: str
    title: str | None
    inputs: dict[str, Any]
    properties: dict[str, Any] = field(default_factory=dict)

    def __getitem__(self, slot: int) -> list[Any]:
        """A link from one of its outputs."""
        return [str(self.id), slot]


class Graph:
    """Each group is a column. `info` is the server's /object_info."""

    def __init__(self, info: dict[str, Any], note: str) -> None:
        self.info, self.note = info, note
        self.columns: dict[str, list[Node]] = {}
        self.nodes: list[Node] = []

    def add(self, group: str, kind: str, title: str | None = None, **inputs: Any) -> Node:
        defaults = {name: _default(*spec) for name, spec in self._specs(kind).items() if _is_widget(spec[0])}
        node = Node(len(self.nodes) + 1, kind, title, defaults | inputs)
        self.columns.setdefault(group, []).append(node)
        self.nodes.append(node)
        return node

    def api(self) -> dict[str, Any]:
        return {
            str(node.id): {
                "class_type": node.kind,
                "_meta": {"title": node.title or self.info[node.kind]["display_name"] or node.kind},
                "inputs": node.inputs,
            }
            for node in self.nodes
        }

    def editor(self) -> dict[str, Any]:
        links: list[list[Any]] = []
        drawn = {node.id: self._drawn(node, links) for node in self.nodes}
        for number, source, slot, *_ in links:
            drawn[source]["outputs"][slot]["links"].append(number)
        groups = []
        for column, (title, nodes) in enumerate(self.columns.items(), 1):
            left, top = column * (WIDTH + 2 * GAP), TITLE + 10
            for node in nodes:
                drawn[node.id]["pos"] = [left, top]
                top += drawn[node.id]["size"][1] + 2 * GAP
            bounds = [left - 15, 0, WIDTH + 30, top - GAP - 15]
            groups.append({"id": column, "title": f"{column}. {title}", "bounding": bounds, "color": "#6aaee0"})
        note = {"id": len(drawn) + 1, "type": "MarkdownNote", "title": "Start here", "pos": [0, 30]}
        lines = sum(1 + len(line) // 55 for line in re.sub(r"\(http.*?\)", "", self.note).splitlines())
        note |= {"size": [WIDTH, 60 + 15 * lines], "flags": {}, "order": 0, "mode": 0, "inputs": [], "outputs": []}
        note |= {"properties": {}, "widgets_values": [self.note]}
        return {
            "version": 0.4,
            "last_node_id": note["id"],
            "last_link_id": len(links),
            "nodes": [*drawn.values(), note],
            "links": links,
            "groups": groups,
            "config": {},
            "extra": {"ds": {"scale": 0.8, "offset": [100, 130]}, "inbetween_first_view": True},  # see first_view.js
        }

    def _specs(self, kind: str) -> dict[str, list[Any]]:
        info = self.info[kind]
        parts = [part for part in ("required", "optional") if part in info["input"]]
        return {name: [*info["input"][part][name], {}][:2] for part in parts for name in info["input_order"][part]}

    def _drawn(self, node: Node, links: list[list[Any]]) -> dict[str, Any]:
        info, sockets, values, height = self.info[node.kind], [], [], TALL.get(node.kind, 0) + 16
        specs = sorted(self._specs(node.kind).items(), key=lambda item: _is_widget(item[1][0]))
        for name, (kind, options) in specs:
            value = node.inputs.get(name)
            linked, socket = isinstance(value, list), {"name": name, "type": kind, "link": None}
            if _is_widget(kind):
                values.append(_default(kind, options) if linked else value)
                values += ["fixed"] * bool(options.get("control_after_generate"))
                values += ["image"] * bool(options.get("image_upload"))
                values += ["image"] * bool(options.get("video_upload"))
                height += 90 if options.get("multiline") else 0
                socket["widget"] = {"name": name}
            if linked:
                links.append([len(links) + 1, int(value[0]), value[1], node.id, len(sockets), kind])
                socket["link"] = len(links)
            if linked or not _is_widget(kind):
                sockets.append(socket)
        rows = max(sum("widget" not in socket for socket in sockets), len(info["output"]))
        outputs = zip(info["output_name"], info["output"], strict=True)
        return {
            "id": node.id,
            "type": node.kind,
            **({"title": node.title} if node.title else {}),
            "size": [WIDTH, height + 22 * rows + 26 * len(values)],
            "flags": {},
            "order": node.id,
            "mode": 0,
            "inputs": sockets,
            "outputs": [{"name": name, "type": kind, "links": []} for name, kind in outputs],
            "properties": {"Node name for S&R": node.kind, **node.properties},
            "widgets_values": values,
        }


def _is_widget(kind: Any) -> bool:
    return isinstance(kind, list) or kind in WIDGETS


def _default(kind: Any, options: dict[str, Any]) -> Any:
    choices = kind if isinstance(kind, list) else options.get("options")
    return options.get("default", choices[0] if choices else "")
