"""Holds the payloads of a long trace in little memory, since each model call repeats the last."""

from collections.abc import Iterator, Sequence

# Where a message or one of its parts starts: in JSON, and in attributes that are flat or nested.
_BOUNDARIES = (b'"role"', b"role\x12", b'"type"')
_PIECE_BYTES = 2**15
_POINTER_BYTES = 8


class SharedBytes:
    """A payload in pieces, which other payloads may hold too."""

    __slots__ = ("_length", "_pieces")

    def __init__(self, pieces: Sequence[bytes], length: int) -> None:
        self._pieces, self._length = pieces, length

    def __len__(self) -> int:
        return self._length

    def __bytes__(self) -> bytes:
        return b"".join(self._pieces)


class PayloadPool:
    """The payloads of one trace. Those of a trace that stays small are left as they are."""

    def __init__(self, unshared_bytes: int) -> None:
        self.size = 0  # In bytes, with each piece counted once.
        self._unshared_bytes = unshared_bytes
        self._pieces: dict[bytes, bytes] = {}

    def add(self, payload: bytes) -> bytes | SharedBytes:
        if len(payload) < _PIECE_BYTES or self.size < self._unshared_bytes:
            self.size += len(payload)
            return payload
        pieces = []
        for piece in _cut(payload, _BOUNDARIES):
            known = len(self._pieces)
            pieces.append(self._pieces.setdefault(piece, piece))
            self.size += _POINTER_BYTES + (len(piece) if len(self._pieces) > known else 0)
        return SharedBytes(pieces, len(payload))


def _cut(data: bytes, boundaries: Sequence[bytes]) -> Iterator[bytes]:
    for place, part in enumerate(data.split(boundaries[0])):
        if place:
            yield boundaries[0]
        if len(part) > _PIECE_BYTES and boundaries[1:]:
            yield from _cut(part, boundaries[1:])
        else:
            yield part
