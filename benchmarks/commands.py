"""Whole commands on the demo model, with small and large inputs: `python benchmarks/commands.py`. Linux only."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from skimage import data

GENERATE = "generate --model demo"
TRAIN = "--model demo --data demo --steps 20 --batch 2"
COMMANDS = {
    "Start and load: 2 raw frames": f"{GENERATE} a-small.jpg b-small.jpg --frames 2 --raw --steps 1 -o two.mp4",
    "Plain, 256×256": f"{GENERATE} a-small.jpg b-small.jpg --no-cache -o videos/small.mp4",
    "Plain, 3840×2160": f"{GENERATE} a-large.jpg b-large.jpg --no-cache -o videos/large.mp4",
    "Morph, 256×256": f"{GENERATE} a-small.jpg b-small.jpg --task morph -o morph.mp4",
    "The same, with another seed": f"{GENERATE} a-small.jpg b-small.jpg --task morph --seed 1 -o morph.mp4",
    "Plain, 256×256, 240 frames": f"{GENERATE} a-small.jpg b-small.jpg --frames 240 -o long.mp4",
    "Join the 240 frames to themselves": "join --model demo long.mp4 long.mp4 -o joined.mp4",
    "Join the 3840×2160 clip to itself": "join --model demo videos/large.mp4 videos/large.mp4 -o joined.mp4",
    "Plan, on the tiny VLM, 256×256": "plan a-small.jpg b-small.jpg --vlm demo --steps 2",
    "Plan, on the tiny VLM, 3840×2160": "plan a-large.jpg b-large.jpg --vlm demo --steps 2",
    "Import those two plain clips": "import folder videos -o clips.jsonl",
    "Evaluate 1 action": "evaluate --data demo --tasks action --count 1 -o one",
    "Evaluate 8 actions": "evaluate --data demo --tasks action --count 8 -o eight",
    "Train vtg: 20 steps of 2 clips": f"train vtg {TRAIN} --clips 20 -o vtg",
    "Train planner: likewise": f"train planner {TRAIN} -o planner",
    "Train egoin: likewise, in each stage": f"train egoin {TRAIN} --clips 20 --joint-steps 20 -o egoin",
}

if __name__ == "__main__":
    print("| Command | CPU seconds | Peak memory, GB |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name, pixels in {"a": data.chelsea(), "b": data.coffee()}.items():
            for kind, size in {"small": (256, 256), "large": (3840, 2160)}.items():
                Image.fromarray(pixels).resize(size).save(Path(folder, f"{name}-{kind}.jpg"))
        own = os.environ | {"OMP_NUM_THREADS": "1", "INBETWEEN_CACHE": str(Path(folder, "cache"))}
        for name, words in COMMANDS.items():
            command, quiet = [sys.executable, "-m", "comfyui_inbetween", *words.split()], subprocess.DEVNULL
            process = subprocess.Popen(command, cwd=folder, env=own, stdout=quiet, stderr=quiet)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                sys.exit(f"inbetween {words} failed.")
            print(f"| {name} | {usage.ru_utime + usage.ru_stime:.1f} | {usage.ru_maxrss / 1e6:.1f} |", flush=True)
