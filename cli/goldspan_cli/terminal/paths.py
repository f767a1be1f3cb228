"""Checks that output files can be written, before any paid work is done, and opens them."""

import gzip
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from goldspan_traces import InputError

_STREAMS = (Path("/dev"), Path("/dev/fd"))  # Such as /dev/stdout, which takes several reports.


def check_outputs(*outputs: Path | None, inputs: Iterable[Path | None] = ()) -> None:
    taken = {os.path.realpath(path) for path in inputs if path}
    for path in filter(None, outputs):
        if path.parent in _STREAMS:
            continue
        real = Path(os.path.realpath(path))
        if str(real) in taken:
            raise InputError(f"{path} is given twice, and would be overwritten.")
        taken.add(str(real))
        try:
            nearest = next(each for each in (path, *real.parents) if each.exists())
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from error
        if nearest == path and path.is_dir():
            raise InputError(f"{path} is a folder. Name a file to write.")
        if not (os.access(nearest, os.W_OK) and (nearest == path or nearest.is_dir())):
            raise InputError(
                f"{path} cannot be written. Name a file in a folder that you can write to."
            )


@contextmanager
def whole_output(path: Path | None) -> Iterator[IO[bytes]]:
    """Writes to a temporary file, which gets its real name only once it is complete."""
    if path is None:
        yield sys.stdout.buffer
        return
    partial = path.with_name(f"{path.name}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with gzip.open(partial, "wb") if path.suffix == ".gz" else partial.open("wb") as file:
            yield cast(IO[bytes], file)
        partial.replace(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    finally:
        if partial.exists():
            partial.unlink()
