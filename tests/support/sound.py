"""Numbered videos with a beep, and the reading of both."""

from fractions import Fraction

import av
import numpy as np
import torch

from support.footage import BITS, write_video


def write_beeping(path, count, rate, beep, sample_rate=44_100, delay=0.0, **options):
    """Mono sound, whose track starts `delay` seconds late, with a beep at `beep` seconds."""
    silent = write_video(path.with_name("silent-" + path.name), count, rate, **options)
    times = delay + np.arange(int((count / rate - delay) * sample_rate)) / sample_rate
    wave = (np.sin(times * 6000) * ((times >= beep) & (times < beep + 0.05)) * 0.8).astype(np.float32)
    with av.open(silent) as source, av.open(path, "w") as video:
        copy = video.add_stream_from_template(source.streams.video[0])
        audio = video.add_stream("aac", sample_rate, layout="mono")
        for packet in source.demux(video=0):
            if packet.size:
                packet.stream = copy
                video.mux(packet)
        frame = av.AudioFrame.from_ndarray(wave[None], "fltp", "mono")
        frame.sample_rate, frame.time_base, frame.pts = sample_rate, Fraction(1, sample_rate), int(delay * sample_rate)
        video.mux([*audio.encode(frame), *audio.encode()])
    return path


def beeps(path):
    """When each starts, in seconds."""
    with av.open(path) as video:
        frames = [*video.decode(audio=0)]
    wave = np.concatenate([frame.to_ndarray()[0] for frame in frames])
    loud = frames[0].time + np.flatnonzero(np.abs(wave) > 0.2) / frames[0].sample_rate
    return loud[np.diff(loud, prepend=-1) > 0.1].tolist()


def numbers(clip):
    assert clip.shape[1:] == (32, 48, 3)
    return ((clip[:, 4:24:8, 6::12, 1].flatten(1) > 0.5) * 2 ** torch.arange(BITS)).sum(1).tolist()
