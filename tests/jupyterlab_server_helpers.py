"""Start JupyterLab on a loopback port, and Chromium to drive it."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.request import ProxyHandler, build_opener

import nbformat

from fewfit._files import get_resource_directory

CHROMIUM = os.environ.get("FEWFIT_CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
OFFLINE_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
SETTINGS = {
    "notebook-extension/tracker": {"windowingMode": "none"},
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "apputils-extension/themes": {"adaptive-theme": True},
}


class JupyterLabServer:
    def __init__(self, browser, url, token, root_directory):
        self.browser, self.url, self.token, self.root_directory = browser, url, token, root_directory

    def run(self, name, *cells, dark=False, size=(1280, 720)):
        """Run the shipped notebook `name`, or a new notebook of `cells`, and return its page."""
        template_name = "00_start_here.ipynb" if cells else name
        notebook = nbformat.read(get_resource_directory("notebooks") / template_name, 4)
        notebook.cells = [nbformat.v4.new_code_cell(cell) for cell in cells] or notebook.cells
        notebook.cells.append(nbformat.v4.new_code_cell("print('all', 'done')"))
        nbformat.write(notebook, self.root_directory / name)
        page = self.browser.new_page(
            viewport={"width": size[0], "height": size[1]}, color_scheme="dark" if dark else "light"
        )
        page.set_default_timeout(30_000)
        page.errors = []
        page.on("pageerror", lambda error: page.errors.append(error.stack))
        page.goto(f"{self.url}/lab/workspaces/w{secrets.token_hex(4)}/tree/{name}?token={self.token}")
        page.get_by_text("| Idle").wait_for(timeout=90_000, state="attached")
        page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells').then(() => null)")
        page.get_by_text("all done").or_(
            page.locator("[data-mime-type$='stderr'] >> text=Traceback")
        ).wait_for(timeout=90_000)
        notebook_text = page.locator(".jp-Notebook").inner_text()
        assert "Traceback" not in notebook_text, notebook_text
        return page

    def stop_kernels(self, page):
        page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")
        page.close()


@contextmanager
def launch_chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE_FLAGS)


@contextmanager
def start_jupyterlab(temporary_directory, browser):
    home, root_directory, token = (
        temporary_directory / "home",
        temporary_directory / "lab",
        secrets.token_hex(),
    )
    root_directory.mkdir()
    for plugin, values in SETTINGS.items():
        path = home / "lab/user-settings/@jupyterlab" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--expose-app-in-browser"]
    command += [
        "--ip=127.0.0.1",
        f"--port={port}",
        "--LabApp.extension_manager=readonly",
        "--LabApp.news_url=None",
    ]
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    jupyter_paths = dict.fromkeys(["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR"], str(home))
    with (home / "log").open("w") as log:
        server = subprocess.Popen(
            command, cwd=root_directory, env=os.environ | jupyter_paths | {"JUPYTER_TOKEN": token}, stderr=log
        )
    url = f"http://127.0.0.1:{port}"
    try:
        for _ in range(300):
            try:
                build_opener(ProxyHandler({})).open(f"{url}/api").close()
                break
            except OSError:
                time.sleep(0.2)
        yield JupyterLabServer(browser, url, token, root_directory)
    finally:
        server.terminate()
        server.wait(30)
