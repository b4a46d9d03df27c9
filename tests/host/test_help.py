"""The help pages and the node reference are generated, and can't drift from the nodes."""

import subprocess
import sys

import requests

from support.server import ROOT


def test_the_pages_are_what_the_builder_writes(server, tmp_path):
    subprocess.run([sys.executable, ROOT / "docs/build.py", server.url, tmp_path], check=True)
    built, kept = (
        {path.name: path.read_text(encoding="utf-8") for path in [root / "docs/nodes.md", *root.glob("web/docs/*")]}
        for root in (tmp_path, ROOT)
    )
    assert built == kept, "Run `python tests/regenerate.py`."


def test_every_node_has_its_page_where_the_front_end_looks(server):
    ours = [node for name, node in server.get("/object_info").items() if name.startswith("Inbetween")]
    assert ours
    for node in ours:
        pack = node["python_module"].split(".")[1]
        page = requests.get(f"{server.url}/extensions/{pack}/docs/{node['name']}.md", timeout=60)
        assert page.text.startswith(f"# {node['display_name']}\n"), node["name"]
