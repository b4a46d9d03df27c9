"""The client against `transformers serve`, and against a scripted server for faults that it never makes."""

import json
import shutil
import socket
import subprocess
import sysconfig
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.metadata import version

import pytest
import requests

from comfyui_inbetween.cli.main import main
from comfyui_inbetween.errors import InbetweenError
from comfyui_inbetween.models.egoin.endpoint import KEY, URL, EndpointVlm, with_schema
from comfyui_inbetween.models.egoin.local_vlm import open_local
from support.teaching import CLOSING, OPENING, RED, teach

YES_OR_NO = {"type": "object", "properties": {"yes": {"type": "boolean"}}, "required": ["yes"]}


@pytest.fixture
def served(qwen, tmp_path, monkeypatch):
    """This server does not constrain its replies, so its model has learnt them by heart."""
    folder, log = tmp_path / "served", tmp_path / "serve.log"
    with open_local(str(qwen)) as vlm:
        teach(vlm, vlm.model.requires_grad_().parameters(), prompt=with_schema)
        vlm.model.save_pretrained(folder)
        vlm.processor.save_pretrained(folder)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [shutil.which("transformers", path=sysconfig.get_path("scripts")), "serve", "--device", "cpu"]
    with log.open("w") as output:
        command += ["--host", "127.0.0.1", "--port", str(port)]
        process = subprocess.Popen(command, cwd=tmp_path, stdout=output, stderr=subprocess.STDOUT)
    try:
        deadline = time.monotonic() + 300
        while True:
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            with suppress(requests.ConnectionError):
                requests.get(f"http://127.0.0.1:{port}/health", timeout=60)
                break
            time.sleep(0.2)
        monkeypatch.setenv(URL, f"http://127.0.0.1:{port}/v1/")
        monkeypatch.delenv(KEY, raising=False)
        yield str(folder), process
    finally:
        process.kill()
        process.wait()


@pytest.mark.skipif(version("transformers").startswith("4."), reason="its server streams every reply, asked to or not")
def test_a_real_server_plans_from_the_pictures(served, red_and_blue, capsys):
    name, process = served
    options = ["--prompt", "move it", "--vlm-endpoint", name]
    for images, plan in ((red_and_blue, OPENING), (red_and_blue[::-1], CLOSING)):
        capsys.readouterr()
        assert main(["plan", *images, *options]) == 0
        assert json.loads(capsys.readouterr().out) == plan.to_dict()
    process.kill()
    process.wait()
    assert main(["plan", *red_and_blue, *options]) == 2
    assert "did not answer" in capsys.readouterr().err


@pytest.fixture
def scripted(monkeypatch):
    """Answers with each (status, body) in `answers`, and keeps each (headers, body) in `asked`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.asked.append((self.headers, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            status, body = server.answers.pop(0)
            server.awake.wait(30)
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.answers, server.awake = [], [], threading.Event()
        server.awake.set()
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv(URL, f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv(KEY, "sesame\n")
        yield server
        server.awake.set()
        server.shutdown()


def said(text, reason="stop"):
    return 200, {"choices": [{"message": {"content": text}, "finish_reason": reason}]}


def test_a_bad_reply_is_sent_back_and_a_fenced_one_is_read(scripted, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("default login me password other")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    scripted.answers += [
        said('{"yes": "maybe"}'),
        said('<think>{hm}</think>Sure!\n```json\n{"yes": true}\n```'),
    ]
    assert EndpointVlm("qwen").ask([RED], "Red?", YES_OR_NO, seed=5) == {"yes": True}
    (headers, first), (_, second) = scripted.asked
    assert headers["Authorization"] == "Bearer sesame"
    assert first["response_format"]["json_schema"]["schema"] == YES_OR_NO
    assert first["seed"] == 5 and first["temperature"] > 0
    assert "'maybe' is not of type 'boolean'" in second["messages"][-1]["content"]


def refused(setting):
    return 400, {"error": {"message": "Unsupported parameter", "type": "invalid_request_error", "param": setting}}


def test_settings_that_a_reasoning_model_refuses_are_left_out_from_then_on(scripted):
    scripted.answers += [refused("max_tokens"), refused("temperature"), said('{"yes": true}'), said('{"yes": false}')]
    vlm = EndpointVlm("thinker")
    assert [vlm.ask([RED], "Red?", YES_OR_NO)["yes"] for _ in range(2)] == [True, False]
    assert scripted.asked[-1][1].keys() == {"model", "messages", "seed", "response_format"}


@pytest.mark.parametrize(
    ("answers", "message"),
    [
        ([said('{"yes": tr', "length")], "cut off"),
        ([said("No idea."), said(None)], "twice"),
        ([(401, {"error": "bad key sesame"})], f"Set {KEY}"),
        ([refused("response_format")], "takes several images and a JSON schema"),
        ([refused("seed")] * 2, "status 400"),
        ([(429, {})], "quota"),
        ([(307, {})], "status 307"),
        ([(200, ["hello"])], "not a chat completion"),
    ],
)
def test_faults_are_refused_without_showing_the_key(scripted, answers, message):
    scripted.answers += answers
    with pytest.raises(InbetweenError, match=message) as error:
        EndpointVlm("qwen").ask([RED], "Red?", YES_OR_NO)
    assert "sesame" not in str(error.value) and len(scripted.asked) == len(answers)


def test_a_silent_server_can_be_cancelled(scripted):
    def cancel(items, label):
        yield items[0]
        raise KeyboardInterrupt

    scripted.awake.clear()
    scripted.answers.append(said('{"yes": true}'))
    with pytest.raises(KeyboardInterrupt):
        EndpointVlm("qwen", cancel).ask([RED], "Red?", YES_OR_NO)


def test_there_is_no_default_address(monkeypatch):
    monkeypatch.delenv(URL, raising=False)
    with pytest.raises(InbetweenError, match=URL):
        EndpointVlm("qwen")
