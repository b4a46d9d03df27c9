"""Progress, and with it a chance to cancel, for work whose length is not known."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from threading import Thread
from typing import TypeVar

from ...progress import Track

Result = TypeVar("Result")


def ticks(track: Track, label: str) -> Iterator[int]:
    """Endless: the bar starts again whenever it fills."""
    while True:
        yield from track(range(128), label)


def wait_for(call: Callable[[], Result], track: Track, label: str) -> Result:
    """The result of a call that blocks on the network. If cancelled, it is left to end by itself."""
    future: Future[Result] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()  # an executor's thread would hold up the exit after Ctrl+C
    for _ in ticks(track, label):
        if wait([future], timeout=0.25).done:
            break
    return future.result()
