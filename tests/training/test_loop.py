import json
import os
import socket
import subprocess
import sys
import time
from itertools import count

import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

from comfyui_inbetween.cli.main import main
from comfyui_inbetween.training.examples import in_epochs
from comfyui_inbetween.training.vtg import BackwardMotion

LONGER = ("--alignment", 0, "--steps", 12, "--save-every", 2)


def gap(a, b):
    a, b = load_file(a), load_file(b)
    return max((a[key] - b[key]).abs().mean() for key in a)


@given(st.integers(1, 30), st.integers(0, 5), st.integers(0, 99))
def test_an_epoch_holds_each_item_once(count, epoch, seed):
    assert sorted(in_epochs(range(count), epoch * count + n, seed) for n in range(count)) == list(range(count))


def test_a_killed_run_resumes_to_the_same_weights(command, trained, tmp_path, capsys):
    words = command("vtg", tmp_path, *LONGER)
    threads = os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    with subprocess.Popen([sys.executable, "-m", "comfyui_inbetween", *words], cwd=tmp_path, env=threads) as process:
        while not (tmp_path / "vtg.pt").exists():
            assert process.poll() is None
            time.sleep(0.01)
        process.kill()
    assert torch.load(tmp_path / "vtg.pt")["step"] < 12
    assert main([*words, "--rate", "0.5"]) == 2 and "rate is 0.01, not 0.5" in capsys.readouterr().err
    assert main(words) == 0 and gap(tmp_path / "vtg.safetensors", trained("vtg", *LONGER)) == 0


def test_two_processes_train_the_same_weights_as_one(command, trained, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # What `accelerate launch` runs for several GPUs. For CPUs it would need MPI.
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    launch += [f"--master-port={port}", "-m", "comfyui_inbetween", *command("vtg", tmp_path, *LONGER)]
    subprocess.run(launch, cwd=tmp_path, env=os.environ | {"ACCELERATE_USE_CPU": "true"}, check=True, timeout=200)
    result, alone = tmp_path / "vtg.safetensors", trained("vtg", *LONGER)
    assert gap(result, alone) < 0.01 * gap(alone, trained("vtg", *LONGER, "--batch", 1))


def test_a_gradient_that_is_not_finite_never_reaches_a_checkpoint(command, tmp_path, monkeypatch, capsys):
    forward, passes = BackwardMotion.forward, count()

    def spoilt(self, batch):
        """From the second step, a finite loss with an infinite slope."""
        value = self.tuned[0].sum()
        return forward(self, batch) | ({"spike": (value - value.detach()).sqrt()} if next(passes) >= 2 else {})

    monkeypatch.setattr(BackwardMotion, "forward", spoilt)
    assert main(command("vtg", tmp_path, "--alignment", 0, "--save-every", 1)) == 2
    assert "step 2 gave NaN" in capsys.readouterr().err and torch.load(tmp_path / "vtg.pt")["step"] == 1
    assert all(value.isfinite().all() for value in load_file(tmp_path / "vtg.safetensors").values())


def test_a_cut_off_checkpoint_is_named(command, trained, tmp_path, capsys):
    (tmp_path / "vtg.pt").write_bytes(trained("vtg", *LONGER).with_suffix(".pt").read_bytes()[:100_000])
    assert main(command("vtg", tmp_path, *LONGER)) == 2 and "vtg.pt is cut off" in capsys.readouterr().err


def test_an_unusable_clip_is_named_and_the_rest_are_trained_on(command, tmp_path, capsys):
    (tmp_path / "broken.mp4").write_text("no video")
    rows = [{"id": "good", "video": "demo://morph/train/0"}, {"id": "bad", "video": "broken.mp4"}]
    (tmp_path / "clips.jsonl").write_text("\n".join(map(json.dumps, rows)))
    data = ("--data", tmp_path / "clips.jsonl")
    assert main(command("vtg", tmp_path / "vtg", *data, "--alignment", 0)) == 0
    assert "Skipped 1 unusable:\n  bad: " in capsys.readouterr().err
    assert main(command("egoin", tmp_path / "egoin", *data)) == 2
    assert "`inbetween curate` writes one" in capsys.readouterr().err
