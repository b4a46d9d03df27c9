"""Packages that only the planner needs. They are imported late, so that the other nodes work without them."""

from importlib.metadata import PackageNotFoundError, version

from packaging.version import Version

from ...errors import InbetweenError

OLDEST = {
    "accelerate": "1.0",
    "bitsandbytes": "0.46",
    "jsonschema": "4.18",
    "llguidance": "1.0",
    "qwen-vl-utils": "0.0.14",
    "transformers": "4.57",
}


def require(*packages: str) -> None:
    for package in packages:
        try:
            found = version(package)
        except PackageNotFoundError:
            found = None
        if found is None or Version(found) < Version(OLDEST[package]):
            raise InbetweenError(
                f"The VLM needs {package} {OLDEST[package]} or later, and {found or 'none'} is installed. "
                f'With the Python that runs Inbetween: python -m pip install "{package}>={OLDEST[package]}"'
            )
