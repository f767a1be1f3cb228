"""Nothing joins or leaves the public surface unnoticed."""

from support import surface
from support.collector import running


def test_the_manual_lists_the_public_surface_as_it_is():
    with running() as collector:
        current = surface.current_page(collector.get("/openapi.json"))

    assert surface.PAGE.read_text() == current, (
        "Removing or renaming any of this breaks users' programs. "
        "After an addition, run `python -m support.surface` in tests/."
    )
