import os

import pytest
from browser import chromium
from rig import Programs, eventually, free_port, get

# Everything here is on loopback.
for name in list(os.environ):
    if name.lower().endswith("_proxy"):
        del os.environ[name]


@pytest.fixture
def programs(tmp_path):
    with Programs(tmp_path) as started:
        yield started


@pytest.fixture
def open_page(programs):
    """This asks for `programs` so that they outlive the browser."""
    with chromium() as open_page:
        yield open_page


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """The port of llama.cpp, serving a small real model as `smollm2`."""
    port = free_port()
    with Programs(tmp_path_factory.mktemp("model")) as started:
        options = f"--alias smollm2 --offline --host 127.0.0.1 --port {port} --threads 1 --threads-batch 1"
        weights = f"{os.environ['E2E_CACHE']}/model.gguf"
        started.start(port, "llama-server", "--model", weights, "--ctx-size", 8192, *options.split())
        eventually("the model to load", lambda: get(port, "/health"))
        yield port
