"""Where a value differs from its recording, which may be redacted or cut short."""

import re
from collections.abc import Collection, Iterator
from itertools import zip_longest
from typing import Any

from goldspan.values import MARK, dumps
from goldspan_replay.results.played_calls import Difference
from goldspan_traces.redaction.redactor import PLACEHOLDER

_ABSENT: Any = object()
_CUT_TEXT = re.compile(rf"{re.escape(MARK)}(\d+) characters]\Z")
_LOST_ITEMS = re.compile(rf"{re.escape(MARK)}(\d+ )?items]")
# What a placeholder may have stood for. Another placeholder is another secret.
_SECRETS = {
    "CARD": r"\d[\d \-.]{11,26}\d",
    "EMAIL": r"[^\s@]+@[^\s@]+",
    "PHONE": r"[+(\d][\d ()\-.]{5,24}",
}
_ANY_SECRET = rf"(?:(?!{PLACEHOLDER.pattern.replace('(', '(?:', 1)}).)+?"
_SHOWN = 80


def differences(
    recorded: Any, now: Any, ignored: Collection[str] = (), path: str = ""
) -> Iterator[Difference]:
    """`ignored` are keys that are passed over, at any depth."""
    if isinstance(recorded, dict) and isinstance(now, dict):
        cut = "…" in recorded or "…" in now
        now = _with_recorded_keys(now, recorded)
        for key in recorded | now:
            one, other = recorded.get(key, _ABSENT), now.get(key, _ABSENT)
            if key not in ignored and not (cut and _ABSENT in (one, other)):
                yield from differences(one, other, ignored, f"{path}.{key}" if path else key)
    elif isinstance(recorded, list) and isinstance(now, list):
        for index, pair in _aligned(recorded, now):
            yield from differences(*pair, ignored, f"{path}[{index}]")
    elif not _equal(recorded, now):
        yield _difference(path, recorded, now)


def _aligned(recorded: list[Any], now: list[Any]) -> Iterator[tuple[int, tuple[Any, Any]]]:
    """Pairs of items, from both ends up to any mark. A long history keeps its newest messages."""
    for index, pair in enumerate(zip_longest(recorded, now, fillvalue=_ABSENT)):
        if any(map(_is_mark, pair)):
            break
        yield index, pair
    else:
        return
    for back, pair in enumerate(zip(recorded[index:][::-1], now[index:][::-1], strict=False), 1):
        if any(map(_is_mark, pair)):
            return
        yield -back, pair


def _is_mark(item: Any) -> bool:
    return isinstance(item, str) and bool(_LOST_ITEMS.fullmatch(item))


def same(recorded: Any, now: Any, ignored: Collection[str] = ()) -> bool:
    return next(differences(recorded, now, ignored), None) is None


def shorten(value: Any, length: int = _SHOWN) -> str:
    text = "absent" if value is _ABSENT else dumps(value)
    return text if len(text) <= length else f"{text[: length - 1]}…"


def leaves(data: Any) -> Iterator[Any]:
    if isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from leaves(item)
    else:
        yield data


def texts(data: Any) -> list[str]:
    return [leaf for leaf in leaves(data) if isinstance(leaf, str)]


def _with_recorded_keys(now: dict[str, Any], recorded: dict[str, Any]) -> dict[str, Any]:
    """A key can be a secret too."""
    hidden = [key for key in recorded if key not in now and PLACEHOLDER.search(key)]
    return {
        next((each for each in hidden if _same_text(each, key)), key): value
        for key, value in now.items()
    }


def _equal(recorded: Any, now: Any) -> bool:
    if recorded is _ABSENT or now is _ABSENT:
        return False
    if isinstance(recorded, str) and recorded != now:
        if isinstance(now, str):
            return _same_text(recorded, now)
        return bool(PLACEHOLDER.fullmatch(recorded)) and _same_text(recorded, dumps(now))
    return bool(recorded == now) and isinstance(recorded, bool) == isinstance(now, bool)


def _same_text(recorded: str, now: str) -> bool:
    cuts = [_CUT_TEXT.search(text[-60:]) for text in (recorded, now)]
    if any(cuts):
        (one, one_length), (other, other_length) = map(_uncut, (recorded, now), cuts)
        shared = min(len(one), len(other))
        return one_length == other_length and one[:shared] == other[:shared]
    pieces = PLACEHOLDER.split(recorded)
    if len(pieces) == 1:
        return False
    # Each secret is matched together with the text after it and never revisited, so that a long
    # prompt with many placeholders fails in linear time.
    groups = [
        f"(?>(?:{re.escape(hidden)}|{_SECRETS.get(hidden[1:].partition('_')[0], _ANY_SECRET)})"
        + re.escape(after)
        + (r"\Z)" if 2 * number + 3 == len(pieces) else ")")
        for number, (hidden, after) in enumerate(zip(pieces[1::2], pieces[2::2], strict=True))
    ]
    return bool(re.match(re.escape(pieces[0]) + "".join(groups), now, re.DOTALL))


def _uncut(text: str, cut: re.Match[str] | None) -> tuple[str, int]:
    """What is left of a text, and its full length."""
    if not cut:
        return text, len(text)
    head = text[: -len(cut[0])]
    return head, len(head) + int(cut[1])


def _difference(path: str, recorded: Any, now: Any) -> Difference:
    if isinstance(recorded, str) and isinstance(now, str):
        # Long texts are shown from just before the place where they part.
        pairs = enumerate(zip_longest(recorded, now))
        start = next(place for place, (one, other) in pairs if one != other) - 20
        if start > 0 and max(len(recorded), len(now)) > _SHOWN:
            recorded, now = f"…{recorded[start:]}", f"…{now[start:]}"
    return Difference(path=path, recorded=shorten(recorded), now=shorten(now))
