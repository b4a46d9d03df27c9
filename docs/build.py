"""Writes each node's help page and the node reference from the nodes' own schemas.

`python docs/build.py [COMFYUI_URL [ROOT]]`
"""

import json
import re
import sys
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.request import urlopen

from node_notes import NOTES

Info = dict[str, Any]
INTRODUCTION = """# Nodes

Every node, by menu. ComfyUI shows the same text as a node's help. It hides inputs marked *advanced* only under its
Nodes 2.0 design. A choice that reads a folder also lists your own files.

`python tests/regenerate.py` writes this page from the nodes' schemas and from `docs/node_notes.py`.
"""
KINDS = {"INT": "whole number", "FLOAT": "number", "STRING": "text", "BOOLEAN": "switch", "COMBO": "choice"}
MATCHED = "COMFY_MATCHTYPE_V3"
KINDS[MATCHED] = "the input's type"
ON_DISK = re.compile(r"^LLM/|\.[a-z][a-z0-9]+( \[\w+\])?$", re.IGNORECASE)
"""A choice that is one of this install's files."""
UNBOUNDED = 2**31 - 1


def table(heads: list[str], rows: Iterable[list[str]]) -> str:
    cells = ([" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in [heads, *rows])
    first, *rest = (f"| {' | '.join(row)} |" for row in cells)
    return "\n".join([first, "|---" * len(heads) + "|", *rest])


def choices(options: Info) -> list[str]:
    return [str(choice) for choice in options.get("options", ()) if not ON_DISK.search(str(choice))]


def takes(kind: str, options: Info) -> str:
    if choices(options):
        return ", ".join(f"`{choice}`" for choice in choices(options))
    if kind == MATCHED:
        return options["template"]["allowed_types"].replace(",", " or ")
    words = KINDS.get(kind, kind)
    if "min" in options and options.get("max", UNBOUNDED) < UNBOUNDED:
        return f"{words}, {options['min']:,.10g} to {options['max']:,.10g}"
    return f"{words}, from {options['min']:,.10g}" if "min" in options else words


def default(options: Info) -> str:
    value = options.get("default", next(iter(choices(options)), ""))
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, int | float):
        return f"{value:.10g}"
    return f"`{value}`" if value and "\n" not in value else ""


def inputs(node: Info) -> Iterable[list[str]]:
    for part in ("required", "optional"):
        for name in node["input_order"].get(part, ()):
            kind, options = node["input"][part][name]
            marks = ["optional"] * (part == "optional") + ["advanced"] * bool(options.get("advanced"))
            label = f"{options['display_name']} (`{name}`)" if "display_name" in options else f"`{name}`"
            label += f" *({', '.join(marks)})*" if marks else ""
            yield [label, takes(kind, options), default(options), options.get("tooltip", "")]


def body(node: Info) -> str:
    parts = [node["description"], NOTES.get(node["name"])]
    parts.append(table(["Input", "Takes", "Default", "Meaning"], inputs(node)))
    if node["output"]:
        outputs = zip(node["output_name"], node["output"], node["output_tooltips"], strict=True)
        rows = ([f"`{name}`", KINDS.get(kind, kind), tooltip or ""] for name, kind, tooltip in outputs)
        parts.append(table(["Output", "Gives", "Meaning"], rows))
    return "\n\n".join(filter(None, parts)) + "\n"


def reference(nodes: list[Info]) -> str:
    parts = [INTRODUCTION]
    ordered = sorted(nodes, key=lambda node: (node["category"], node["display_name"]))
    for category, members in groupby(ordered, lambda node: node["category"]):
        parts.append(f"## {category}\n")
        parts += [f"### {node['display_name']}\n\n`{node['name']}`. {body(node)}" for node in members]
    return "\n".join(parts)


def main(url: str = "http://127.0.0.1:8188", root: str | Path = Path(__file__).parents[1]) -> None:
    with urlopen(f"{url}/object_info") as reply:
        nodes = {name: node for name, node in json.load(reply).items() if name.startswith("Inbetween")}
    if missing := NOTES.keys() - nodes.keys():
        sys.exit(f"There are notes for {sorted(missing)}, which the server lacks. See its log, or remove the notes.")
    pages = {f"web/docs/{name}.md": f"# {node['display_name']}\n\n{body(node)}" for name, node in nodes.items()}
    for stale in Path(root, "web/docs").glob("Inbetween*.md"):
        stale.unlink()
    for name, text in (pages | {"docs/nodes.md": reference([*nodes.values()])}).items():
        Path(root, name).parent.mkdir(parents=True, exist_ok=True)
        Path(root, name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
