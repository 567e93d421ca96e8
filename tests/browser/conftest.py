import os

import pytest

from jupyterlab_server_helpers import CHROMIUM, launch_chromium, start_jupyterlab


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no Chromium on PATH or in FEWFIT_CHROMIUM")
    with launch_chromium() as chromium:
        yield chromium


@pytest.fixture(scope="module")
def lab(tmp_path_factory, browser):
    with start_jupyterlab(tmp_path_factory.mktemp("jupyter"), browser) as server:
        yield server
