import pytest

from comfyui_inbetween.cli.main import main

TINY = ["--data", "demo", "--clips", "4", "--steps", "3", "--batch", "2", "--rate", "0.01", "--no-previews"]
VIDEO = ["--model", "demo", "--size", "32x32", "--frames", "4"]
OPTIONS = {"vtg": [*TINY, *VIDEO], "egoin": [*TINY, *VIDEO], "planner": [*TINY, "--model", "demo"], "base": TINY}


@pytest.fixture(scope="session")
def command():
    return lambda objective, folder, *more: [
        "train",
        objective,
        *OPTIONS[objective],
        "-o",
        str(folder),
        *map(str, more),
    ]


@pytest.fixture(scope="session")
def trained(command, tmp_path_factory):
    """The result of a tiny run, made once for each set of options."""
    results = {}

    def run(objective, *more):
        if (key := (objective, *more)) not in results:
            folder = tmp_path_factory.mktemp(objective)
            assert main(command(objective, folder, *more)) == 0
            results[key] = folder / f"{objective}.safetensors"
        return results[key]

    return run
