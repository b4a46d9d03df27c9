import pytest


@pytest.fixture(scope="session")
def coarse_sam(tmp_path_factory):
    from support.sam import write_coarse_sam

    return write_coarse_sam(tmp_path_factory.mktemp("sam") / "coarse-sam")
