import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import settings

# With the repository root on the path, our `nodes` would hide the host's.
ROOT = Path(__file__).resolve().parents[1]
sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != ROOT]

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_xdist_auto_num_workers(config):
    """The quick tests run in two processes of one thread. A full-size check needs all the memory to itself."""
    from support.host import host_path

    if config.option.markexpr != "not full":
        return 0
    host_path()  # or both would fetch it
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    return 2


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """Each test starts with nothing cached, and leaves the user's cache alone."""
    monkeypatch.setenv("INBETWEEN_CACHE", str(folder := tmp_path_factory.mktemp("cache")))
    return folder


@pytest.fixture(scope="session")
def small_checkpoint(tmp_path_factory):
    from safetensors.torch import save_file

    from support.checkpoints import small_tensors

    path = tmp_path_factory.mktemp("models") / "small.safetensors"
    save_file(small_tensors(), path)
    return path


@pytest.fixture(scope="session")
def small_pipeline(small_checkpoint):
    from comfyui_inbetween.cli.model import open_pipeline
    from comfyui_inbetween.progress import silent

    return open_pipeline(str(small_checkpoint), device="cpu", track=silent)


@pytest.fixture(scope="session")
def demo_pipeline():
    from comfyui_inbetween.cli.model import open_pipeline
    from comfyui_inbetween.progress import silent

    return open_pipeline("demo", device="cpu", track=silent)


@pytest.fixture(scope="session")
def photographs(tmp_path_factory):
    """Real photographs that scikit-image ships, at a third of their size."""
    from PIL import Image
    from skimage import data

    folder = tmp_path_factory.mktemp("photographs")
    for name, pixels in {"cat": data.chelsea(), "coffee": data.coffee(), "rocket": data.rocket()}.items():
        Image.fromarray(pixels).reduce(3).save(folder / f"{name}.png")
    return folder


@pytest.fixture(scope="session")
def server(tmp_path_factory, small_checkpoint, photographs):
    """The real ComfyUI server, with this pack in its custom_nodes."""
    from support.server import running

    base = tmp_path_factory.mktemp("comfy")
    shutil.copytree(photographs, base / "input")
    (base / "models/checkpoints").mkdir(parents=True)
    shutil.copy(small_checkpoint, base / "models/checkpoints")
    (base / "custom_nodes").mkdir()
    shutil.copy(ROOT / "tests/support/tiny_wan.py", base / "custom_nodes")
    with running(base) as started:
        yield started


@pytest.fixture(scope="session")
def server_vlm(server):
    """The server's name for a Qwen2.5-VL with tiny random weights."""
    from comfyui_inbetween.models.egoin.demo_vlm import write_tiny_qwen

    write_tiny_qwen(server.base / "models/LLM/tiny")
    return "LLM/tiny"
