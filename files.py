"""Writing that leaves either the whole result or nothing, and telling when a file has changed."""

import os
import secrets
import shutil
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A place to make a file or a folder, which becomes `path` if the block ends without an error."""
    path = path.resolve() if path.is_dir() else path.absolute()
    # Not tempfile's folder: on Windows, what is made in that one stays closed to other users wherever it is moved.
    scratch = path.with_name(_prefix(path) + secrets.token_hex(4))
    scratch.mkdir(parents=True)
    with ExitStack() as cleanup:
        cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
        yield (draft := scratch / path.name)
        try:
            if draft.is_dir() and path.is_dir():
                path.rmdir()  # only an empty folder gives way
            draft.replace(path)
        except PermissionError as error:
            cleanup.pop_all()
            raise PermissionError(
                f"{path} can't be replaced. Close any program that has it open, and move {draft} there."
            ) from error


def remove_drafts(path: Path) -> None:
    """Those that killed runs left of `path`."""
    for scratch in path.parent.glob(_prefix(path) + "*"):
        shutil.rmtree(scratch, ignore_errors=True)


def stamp(path: Path) -> str:
    """Changes when the file does."""
    status = path.stat()
    return f"{status.st_size}:{status.st_mtime_ns}"


def _prefix(path: Path) -> str:
    return f".inbetween-{zlib.crc32(os.fsencode(path.name)):08x}"
