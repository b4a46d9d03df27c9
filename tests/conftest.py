import sys
from pathlib import Path

import pytest
from hypothesis import settings

# With the repository root on the path, our `nodes` would hide the host's.
ROOT = Path(__file__).resolve().parents[1]
sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != ROOT]

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """The real ComfyUI server, with this pack in its custom_nodes."""
    from support.server import running

    with running(tmp_path_factory.mktemp("comfy")) as started:
        yield started
