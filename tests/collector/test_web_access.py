import time

import httpx2
import pytest

from goldspan_collector import access
from goldspan_collector.store.sessions import SESSION_SECONDS, Sessions
from support.collector import running
from support.otlp import TRACE_ID, agent

KEY = "a key & more"
HTML = {"accept": "text/html"}
LABEL = f"/labels/{TRACE_ID}", {"scorer": "grounding", "verdict": "pass"}


@pytest.fixture(scope="module")
def collector():
    with running(key=KEY) as collector:
        collector.send(agent("Where is order 7?", "It has shipped."))
        collector.drain()
        yield collector


@pytest.fixture
def visitor(collector):
    with httpx2.Client(base_url=collector.url, headers=HTML) as client:
        yield client


@pytest.mark.parametrize(
    "path",
    ["/", "/runs", f"/runs/{TRACE_ID}", "/labels", "/static/page.js", "/api/runs", "/no/such/page"],
)
def test_without_the_key_a_browser_gets_401_and_the_form(visitor, path):
    reply = visitor.get(path)
    assert reply.status_code == 401
    assert 'type="password"' in reply.text
    assert f'name="next" value="{path}"' in reply.text
    assert "order 7" not in reply.text
    assert visitor.get(path, headers={"accept": "*/*"}).json()["detail"]


def test_signing_in_sets_a_cookie_that_is_not_the_key(visitor):
    assert visitor.get("/sign-in").status_code == 200
    wrong = visitor.post("/sign-in", data={"key": "wröng"})
    assert (wrong.status_code, dict(visitor.cookies)) == (401, {})

    reply = visitor.post("/sign-in", data={"key": KEY, "next": "/runs?text=order"})
    assert (reply.status_code, reply.headers["location"]) == (303, "/runs?text=order")
    assert {"HttpOnly", "SameSite=lax"} <= set(reply.headers["set-cookie"].split("; "))
    assert "order 7" in visitor.get("/runs").text
    (cookie,) = visitor.cookies.values()
    assert "key" not in cookie
    assert not access.is_authorized(f"Bearer {cookie}", KEY)


def test_the_cookie_is_for_https_only_if_the_page_was(visitor):
    reply = visitor.post("/sign-in", data={"key": KEY}, headers={"origin": "https://proxy.test"})
    assert "Secure" in reply.headers["set-cookie"]


def test_a_session_ends_with_its_time_and_with_its_key(collector, monkeypatch):
    sessions = Sessions(collector.store, KEY)
    cookie = sessions.start()
    assert sessions.is_genuine(cookie)
    assert not Sessions(collector.store, "another key").is_genuine(cookie)
    assert not any(map(sessions.is_genuine, ("", "é.é", f"9{cookie}", KEY)))
    later = time.time() + SESSION_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: later)
    assert not sessions.is_genuine(cookie)


def test_signing_out_ends_that_session_in_every_process_and_no_other(collector, visitor):
    def signed_in():
        return visitor.post("/sign-in", data={"key": KEY}).headers["set-cookie"].partition(";")[0]

    def status(url, cookie):
        return httpx2.get(f"{url}/api/runs", headers={"cookie": cookie}).status_code

    colleague, mine = signed_in(), signed_in()
    with running(collector.store, key=KEY) as replica:
        assert status(replica.url, mine) == 200
        visitor.post("/sign-out", headers={"origin": collector.url})

        assert [status(each.url, mine) for each in (collector, replica)] == [401, 401]
        assert status(collector.url, colleague) == 200


def test_two_collectors_on_one_host_keep_their_own_sessions(collector, visitor):
    with running(key=KEY) as other:
        visitor.post("/sign-in", data={"key": KEY})
        assert visitor.get(f"{other.url}/runs").status_code == 401
        visitor.post(f"{other.url}/sign-in", data={"key": KEY})
        visitor.post(f"{other.url}/sign-out", headers={"origin": other.url})

    assert visitor.get("/runs").status_code == 200


@pytest.mark.parametrize(
    "wanted", ["//other.test", "/\\other.test", "/\t/x.test", "https://x.test"]
)
def test_signing_in_leads_to_no_other_site(visitor, wanted):
    assert visitor.post("/sign-in", data={"key": KEY, "next": wanted}).headers["location"] == "/"


def test_an_endless_form_is_refused(visitor):
    assert visitor.post("/sign-in", data={"key": "x" * 200_000}).status_code == 413


def test_the_cookie_writes_only_from_our_own_pages(collector, visitor):
    visitor.post("/sign-in", data={"key": KEY})

    def status(headers):
        return visitor.post(LABEL[0], data=LABEL[1], headers=headers).status_code

    for origin in ("http://other.test", "http://127.0.0.1:1", "null", "http://["):
        assert status({"origin": origin}) == 403
    assert status({}) == 403
    assert status({"sec-fetch-site": "same-site"}) == 403
    assert status({"origin": collector.url}) == 303
    assert status({"origin": "https://proxy.test", "sec-fetch-site": "same-origin"}) == 303


def test_without_a_key_another_site_still_cannot_write(collector):
    with running(collector.store) as unlocked:
        foreign = unlocked.http.post(LABEL[0], data=LABEL[1], headers={"origin": "http://x.test"})
        assert foreign.status_code == 403
        assert unlocked.http.post(LABEL[0], data=LABEL[1]).status_code == 303
        assert unlocked.http.get("/sign-in").headers["location"] == "/"


@pytest.mark.browser
def test_signing_in_and_out_in_a_browser(collector, page):
    page.goto(f"{collector.url}/sign-in")
    assert page.evaluate("getComputedStyle(document.body).margin") == "0px"  # It has its style.
    page.evaluate("document.forms[0].next.value = '/runs'")
    page.get_by_label("Key").fill(KEY)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Where is order 7?").click()
    page.locator("#labels select").select_option("no_answer")
    page.get_by_role("button", name="Fails").click()
    page.get_by_text("fails no_answer").wait_for()
    assert page.evaluate("document.cookie") == ""

    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("**/sign-in")
    assert page.context.cookies() == []
