import os

import pytest

from support import browser


@pytest.fixture(scope="package")
def front_end(request):
    if not browser.chromium():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("The browser tests need chromium on PATH.")
    with browser.editor(request.getfixturevalue("server")) as opened:
        yield opened


@pytest.fixture
def editor(front_end):
    """One page serves every test, and no test may leave an error on it."""
    yield front_end
    complaints = front_end.complaints()
    front_end.crashes.clear()
    assert not complaints
