import pytest
import torch

from support.host import import_host

import_host()


@pytest.fixture(autouse=True)
def as_a_node_runs():
    import comfy.model_management

    with torch.inference_mode():
        yield
        comfy.model_management.unload_all_models()


@pytest.fixture(scope="session")
def wan(tmp_path_factory):
    from support.wan_passes import Wan

    with torch.inference_mode():
        return Wan(tmp_path_factory.mktemp("wan"))
