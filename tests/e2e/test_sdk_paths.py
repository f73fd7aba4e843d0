"""Which of the official SDKs' POST paths are inference, when each is answered with a plain object."""

import re
from pathlib import Path

import anthropic
import openai
import pytest
from provider import Provider, serve
from rig import Proxy, post, route

RUN_A_MODEL = {
    openai: {
        "/v1/audio/speech",
        "/v1/audio/transcriptions",
        "/v1/audio/translations",
        "/v1/chat/completions",
        "/v1/completions",
        "/v1/embeddings",
        "/v1/images/edits",
        "/v1/images/generations",
        "/v1/images/variations",
        "/v1/responses",
        "/v1/responses/compact",
    },
    anthropic: {"/v1/messages"},
}


class PlainObject(Provider):
    def do_POST(self):
        self.read_body()
        self.answer(200, {"id": "x", "object": "thing"})


def post_paths(sdk):
    """Read from the SDK's source, with `id1` in the place of each parameter."""
    source = "".join(file.read_text() for file in Path(sdk.__path__[0], "resources").rglob("*.py"))
    templates = re.findall(r'self\._post\(\s*(?:path_template\(\s*)?"([^"?]+)', source)
    return {"/v1" + re.sub(r"\{\w+\}", "id1", template).removeprefix("/v1") for template in templates}


@pytest.mark.parametrize("sdk", RUN_A_MODEL, ids=lambda sdk: sdk.__name__)
def test_only_the_paths_that_run_a_model_are_inference(programs, sdk):
    proxy, paths = Proxy(programs, route(serve(programs, PlainObject))), post_paths(sdk)
    assert len(paths) > 100
    for path in paths:
        assert post(proxy.port, path, {"model": "m"})[0] == 200
    inference = {record["path"] for record in proxy.records(len(paths)) if record["operation"] != "other"}
    print(f"{sdk.__name__} {sdk.__version__}: {len(inference)} of {len(paths)} POST paths are inference")
    assert inference == RUN_A_MODEL[sdk]
