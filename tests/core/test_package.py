import re
import sys

from support.server import ROOT

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGES = PROJECT["tool"]["setuptools"]["packages"]


def test_the_requirements_are_the_dependencies_with_lower_bounds_only():
    requirements = (ROOT / "requirements.txt").read_text().split()
    assert requirements == PROJECT["project"]["dependencies"]
    assert all(re.fullmatch(r"[\w-]+>=[\d.]+", line) for line in requirements)


def test_every_package_is_listed():
    found = [
        ROOT / "__init__.py",
        *(file for top in ROOT.glob("[a-z]*/__init__.py") for file in top.parent.rglob("__init__.py")),
    ]
    assert {".".join(["comfyui_inbetween", *file.parent.relative_to(ROOT).parts]) for file in found} == set(PACKAGES)


def test_the_source_never_imports_itself_by_name():
    # The host names the package after its folder.
    for package in PACKAGES:
        for file in ROOT.joinpath(*package.split(".")[1:]).glob("*.py"):
            assert not re.search(r"(from|import) comfyui_inbetween", file.read_text(encoding="utf-8")), file


def test_no_name_at_the_root_hides_the_standard_library():
    assert not {path.stem for path in ROOT.glob("[a-z]*") if path.suffix in {"", ".py"}} & sys.stdlib_module_names
