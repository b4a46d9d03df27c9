"""The shipped workflows in the real ComfyUI server, on the demo model: `python benchmarks/server.py`.

Each is timed from /prompt to its file, with a cold cache and then with only the sampling seed changed.
"""

import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import requests
from PIL import Image
from skimage import data

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.graphs import nodes_of, shipped
from support.server import Server, running

SIZES = {"256×256": (256, 256), "3840×2160": (3840, 2160)}
DEMO = {"checkpoint": "demo", "guidance": 2, "cfg": 2, "vlm": "LLM/tiny"}
"""Inputs that are set wherever a node has them."""
JOBS = {
    "quick_start": {},
    "vtg_morph": {},
    "egoin_typed_plan": {},
    "egoin_action": {},
    "keyframes": {},
    "join_videos": {"file": "clip.mp4"},
}


def timed(server: Server, graph: dict[str, Any], **values: Any) -> tuple[float, Path]:
    for node in graph.values():
        node["inputs"] |= {name: value for name, value in values.items() if name in node["inputs"]}
    start = time.perf_counter()
    [file] = server.saved(server.run(graph))
    return time.perf_counter() - start, file


def main(base: Path) -> None:
    from comfyui_inbetween.models.egoin.demo_vlm import write_tiny_qwen

    write_tiny_qwen(base / "models" / DEMO["vlm"])
    print("| Workflow | Pictures | Seconds | With another seed |\n|---|---|---|---|")
    with running(base) as server:
        timed(server, shipped("demo"))  # the first graph of all pays for imports
        for label, size in SIZES.items():
            for index, pixels in enumerate((data.chelsea(), data.coffee(), data.rocket())):
                Image.fromarray(pixels).resize(size).save(base / f"input/{index}.jpg")
            for name, values in JOBS.items():
                graph = shipped(name)
                for index, inputs in enumerate(nodes_of(graph, "LoadImage")):
                    inputs["image"] = f"{index}.jpg"
                requests.post(f"{server.url}/free", json={"free_memory": True}, timeout=60)
                time.sleep(1)
                cold, file = timed(server, graph, **DEMO, **values)
                warm, _ = timed(server, graph, seed=1, noise_seed=1)
                print(f"| `{name}` | {label} | {cold:.1f} | {warm:.1f} |", flush=True)
                if name == "quick_start":
                    file.replace(base / "input/clip.mp4")


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
