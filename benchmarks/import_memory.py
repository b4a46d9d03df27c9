"""The peak memory of `inbetween import ego4d` as the data set grows. Run it on Linux, from the root."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.footage import fho_action, fho_video, write_video

ACTIONS = 50
"""In each video."""
# The child reports its own high-water mark, since `ru_maxrss` would include its parent's.
CHILD = """
import re, sys
from comfyui_inbetween.cli.main import main
assert main(sys.argv[1:]) == 0
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def measure(root: Path, videos: int) -> str:
    video = write_video(root / "video.mp4", 30 + ACTIONS)
    actions = [fho_action(first, first + 20) for first in range(5, 5 + ACTIONS)]
    (root / "full_scale").mkdir()
    for uid in range(videos):
        os.link(video, root / f"full_scale/{uid}.mp4")
    labels = root / "fho_main.json"
    labels.write_text(json.dumps({"videos": [fho_video(str(uid), actions) for uid in range(videos)]}))
    command = [sys.executable, "-c", CHILD, "import", "ego4d", ".", "-o", "clips.jsonl", "--jobs=1"]
    peak = subprocess.run(command, cwd=root, capture_output=True, check=True).stdout.split()[-1]
    clips = len((root / "clips.jsonl").read_bytes().splitlines())
    return f"| {clips:,} | {labels.stat().st_size / 2**20:.1f} | {int(peak) / 1024:.0f} |"


if __name__ == "__main__":
    print("| Clips | Annotations, MiB | Peak memory, MiB |\n|---|---|---|")
    for count in (4, 100, 400, 1200):
        with tempfile.TemporaryDirectory() as folder:
            print(measure(Path(folder), count), flush=True)
