import av
import pytest
import torch

from comfyui_inbetween.cli.main import main
from comfyui_inbetween.clips.read import read_clip
from comfyui_inbetween.joining import Frames, Join, Recording
from support.footage import write_video
from support.sound import beeps, numbers, write_beeping


def join(first, second, output, *options):
    brief = ["--model", "demo", "--steps", "1", "--work-size", "24x16"]
    return main(["join", str(first), str(second), "-o", str(output), *brief, *options])


def test_the_rate_is_matched_and_each_beep_stays_on_its_frame(tmp_path):
    first = write_beeping(tmp_path / "a.mp4", 24, 24, beep=0.5)
    second = write_beeping(tmp_path / "b.mkv", 60, 60, beep=0.75, sample_rate=32_000, delay=0.3, first=100)
    assert join(first, second, tmp_path / "out.mp4", "--seconds", "0.5") == 0
    shown = numbers(read_clip(tmp_path / "out.mp4"))
    assert shown[:24] == [*range(24)] and shown[36:] == [*(100 + int(index * 2.5) for index in range(23)), 159]
    assert beeps(tmp_path / "out.mp4") == pytest.approx([0.5, 1.5 + 0.75], abs=0.005)
    with av.open(tmp_path / "out.mp4") as video:
        assert video.streams.video[0].average_rate == 24 and "inbetween" in video.metadata


def test_a_silent_video_delays_the_others_sound(tmp_path):
    first, second = write_video(tmp_path / "a.mp4", 15), write_beeping(tmp_path / "b.mp4", 15, 30, beep=0.2)
    assert join(first, second, tmp_path / "out.mp4", "--frames", "5") == 0
    assert beeps(tmp_path / "out.mp4") == pytest.approx([0.5 + 0.1 + 0.2], abs=0.005)


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv"])
def test_the_bridge_leaves_from_the_frame_that_plays_last_in_a_turned_clip_of_variable_rate(tmp_path, name):
    path = write_video(tmp_path / name, 6, times=[0, 10, 20, 400, 800, 810], first=7, rotation=90)
    assert numbers(torch.stack(Join(Recording(path), Recording(path)).ends())) == [12, 7]
    assert numbers(torch.stack(Join(Recording(path, 0, 0.4), Recording(path, 0.5)).ends())) == [9, 10]


def test_a_last_frame_that_lasts_a_millisecond_is_still_the_end(tmp_path):
    path = write_video(tmp_path / "clip.mkv", 3, 1000, times=[0, 400, 800])
    assert numbers(torch.stack(Join(Recording(path), Recording(path)).ends())) == [2, 0]


def test_a_phones_wandering_timestamps_repeat_no_frame_but_for_one_that_it_dropped(tmp_path):
    times = [round(index * 1000 / 30) + (0, 3, -3)[index % 3] for index in range(60) if index != 40]
    path = write_video(tmp_path / "a.mp4", 59, times=times)
    assert join(path, path, tmp_path / "out.mp4", "--frames", "2") == 0
    assert numbers(read_clip(tmp_path / "out.mp4")) == [*range(40), *range(39, 59)] * 2
    assert Recording(tmp_path / "out.mp4").rate == 30


def test_sound_in_memory_is_resampled_in_place():
    wave = torch.zeros(1, 8000)
    wave[0, 4000] = 1
    assert Frames(torch.zeros(8, 2, 2, 3), 8, (wave, 8000)).sound(48_000).argmax(1).tolist() == [24_000] * 2


@pytest.mark.parametrize(
    ("second", "output", "message"),
    [("cut.mp4", "out.mp4", "cut.mp4 can't be read"), ("a.mp4", "a.mp4", "one of the inputs"), ("a.mp4", "o", ".mp4")],
)
def test_bad_input_is_named_and_loses_nothing(tmp_path, capsys, second, output, message):
    whole = write_video(tmp_path / "a.mp4", 90).read_bytes()
    (tmp_path / "cut.mp4").write_bytes(whole[: len(whole) // 2])
    assert join(tmp_path / "a.mp4", tmp_path / second, tmp_path / output) == 2 and message in capsys.readouterr().err
    assert len([*tmp_path.iterdir()]) == 2 and (tmp_path / "a.mp4").read_bytes() == whole
