"""Opening and decoding users' files, with errors that name the line. Text must be UTF-8."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from goldspan_traces.errors import InputError

_NOT_SPACE = re.compile(r"[^\s\ufeff]")


@contextmanager
def open_unzipped(path: Path) -> Iterator[Any]:
    """The bytes of a file, gzipped or not. A failure to read it is an error that names it."""
    try:
        with Path(path).open("rb") as file:
            if file.peek(2)[:2] == b"\x1f\x8b":
                with gzip.GzipFile(fileobj=file) as unpacked:
                    yield unpacked
            else:
                yield file
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def decode_utf8(data: bytes, path: Path, first_line: int = 1) -> str:
    """The text without its byte-order mark. Any other encoding is an error that names the line."""
    try:
        if data[:4].count(0) < 2:  # ASCII in UTF-16 is valid UTF-8, with every other byte zero.
            return data.decode("utf-8-sig")
        line = first_line
    except UnicodeDecodeError as error:
        line = first_line - 1 + len(error.object[: error.start + 1].splitlines())
    raise InputError(
        f'{path}:{line}: The text is not UTF-8. Save the file as UTF-8 (in Excel, as "CSV UTF-8" '
        "or as .xlsx; in PowerShell, with Out-File -Encoding utf8)."
    )


def json_values(
    text: str, path: Path, line: int = 1, decoder: json.JSONDecoder | None = None
) -> Iterator[tuple[int, Any]]:
    """Each JSON value of a text that holds one or many, with the line on which it starts."""
    decoder, start, end = decoder or json.JSONDecoder(strict=False), 0, 0
    while found := _NOT_SPACE.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            # A line that is cut short is only noticed on the next one.
            line += text[start : error.pos].rstrip().count("\n")
            near = text[max(start, error.pos - 15) : error.pos + 15]
            raise InputError(
                f"{path}:{line}: This is not valid JSON near {near!r}: {error.msg}."
                + " Remove the Markdown fence." * near.startswith("```")
            ) from error
        except InputError as error:
            raise InputError(f"{path}:{line}: {error}") from error
        except (ValueError, RecursionError):
            raise InputError(
                f"{path}:{line}: The JSON is nested too deeply, or has a number that is too long."
            ) from None
        yield line, value
