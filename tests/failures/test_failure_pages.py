"""The pages of failure modes."""

from html import unescape

import pytest

from support import failing
from support.collector import running


@pytest.mark.slow
def test_the_pages_show_titles_as_text_and_their_forms_work():
    def errors(number):
        return "sold & gone <script" if number >= 30 else "no seats" if number == 3 else None

    with running(scorers={"grounding": {"enabled": False}}) as collector:
        assert "No failure was seen" in collector.http.get("/failures").text
        failing.send(collector, range(30), errors, attributes={"gen_ai.agent.name": "trips"})
        failing.send(collector, range(30, 40), errors, attributes={"gen_ai.agent.name": "hotels"})
        gone, seats = (mode["id"] for mode in collector.get("/api/failures"))
        for path in ("/", "/failures", f"/failures/{gone}"):
            page = collector.http.get(path).raise_for_status().text
            assert "book: sold &amp; gone &lt;script" in page, path
            assert "The query failed" not in page
        assert "agent hotels" in page

        def submit(mode_id, **form):
            reply = collector.http.post(f"/failures/{mode_id}", data=form, follow_redirects=True)
            return unescape(reply.raise_for_status().text)

        assert f"Mode {seats} was merged" in submit(seats, merge_into=gone)
        assert "<h1>Sold out" in submit(gone, title="Sold out")
        assert "Reopen" in submit(gone, state="ignored")
        assert "Sold out" not in collector.http.get("/failures").text
        assert "<h1>book: no seats" in submit(seats, unmerge="true")
        assert collector.http.post(f"/failures/{gone}", data={"state": "x"}).status_code == 400
        assert collector.http.get("/failures/nothing").status_code == 404
