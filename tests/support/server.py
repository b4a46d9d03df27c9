"""The real ComfyUI server, and a client for it."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import requests

from support.host import host_path

ROOT = Path(__file__).resolve().parents[2]


class GraphError(Exception):
    pass


@dataclass
class Server:
    url: str
    base: Path
    pid: int

    def get(self, route):
        return requests.get(self.url + route, timeout=60).json()

    def queue(self, graph):
        reply = requests.post(self.url + "/prompt", json={"prompt": graph}, timeout=60).json()
        if reply.get("error") or reply.get("node_errors"):
            raise GraphError(reply)
        return reply["prompt_id"]

    def wait(self, job, seconds=600):
        deadline = time.monotonic() + seconds
        while not (history := self.get(f"/history/{job}")):
            assert time.monotonic() < deadline, "the graph did not finish"
            time.sleep(0.05)
        return history[job]

    def run(self, graph, seconds=600):
        """The history entry of a graph in API format. A node's failure is raised as a GraphError."""
        entry = self.wait(self.queue(graph), seconds)
        for event, data in entry["status"]["messages"]:
            if event == "execution_error":
                error = GraphError(f"{data['node_type']}: {data['exception_message']}")
                raise error from RuntimeError("".join(data["traceback"]))
        return entry

    def saved(self, entry):
        """The files that a finished graph wrote to the output folder."""
        files = (file for output in entry["outputs"].values() for file in output.get("images", []))
        return [self.base / "output" / f["subfolder"] / f["filename"] for f in files if f["type"] == "output"]


@contextmanager
def running(base, *options):
    for folder in ("custom_nodes", "user", "input", "models/checkpoints", "models/loras"):
        (base / folder).mkdir(parents=True, exist_ok=True)
    (base / "custom_nodes/ComfyUI-Inbetween").symlink_to(ROOT)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, "main.py", "--cpu", "--listen", "127.0.0.1", "--port", str(port), *options]
    command += [
        "--disable-api-nodes",
        "--base-directory",
        base,
        "--database-url",
        f"sqlite:///{base}/user/c.db",
    ]
    log = base / "server.log"
    with log.open("w") as output:
        process = subprocess.Popen(command, cwd=host_path(), stdout=output, stderr=subprocess.STDOUT)
    try:
        server = Server(f"http://127.0.0.1:{port}", base, process.pid)
        deadline = time.monotonic() + 300
        while True:
            assert process.poll() is None and time.monotonic() < deadline, log.read_text(errors="replace")
            with suppress(requests.ConnectionError):
                server.get("/system_stats")
                break
            time.sleep(0.2)
        yield server
    finally:
        process.kill()
        process.wait()
