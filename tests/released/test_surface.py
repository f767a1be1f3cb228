"""Nothing joins or leaves the public surface unnoticed."""

from pathlib import Path

import pytest

from support import surface
from support.collector import running


def test_the_manual_lists_the_public_surface_as_it_is():
    with running() as collector:
        current = surface.current_page(collector.get("/openapi.json"))

    assert surface.PAGE.read_text() == current, (
        "Removing or renaming any of this breaks users' programs. "
        "After an addition, run `python -m support.surface` in tests/."
    )


@pytest.mark.parametrize(
    "release", sorted(Path(__file__).parent.glob("*/surface.txt")), ids=lambda p: p.parent.name
)
def test_all_that_a_release_listed_is_still_there(release):
    promised = set(
        release.read_text().replace("/{trace_id}", "/{id}").splitlines()
    )  # The same URLs.

    assert len(promised) > 1000
    assert not promised - surface.promises(surface.PAGE.read_text())
