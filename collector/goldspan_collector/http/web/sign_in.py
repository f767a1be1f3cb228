"""Signing in with the collector's key, which a browser then trades for a cookie."""

import re

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from goldspan_collector import access
from goldspan_collector.http.web.pages import FormDep, page_router, render
from goldspan_collector.store.sessions import SESSION_SECONDS

router = page_router()


def refusal(request: Request) -> Response:
    """The form in place of a page. It leads on to that page."""
    wanted = request.url.path + (f"?{request.url.query}" if request.url.query else "")
    return _form(request, 401, wanted if request.method == "GET" else "/")


@router.get(access.SIGN_IN_PATH)
def get_form(request: Request) -> Response:
    return _form(request, 200, "/") if request.app.state.key else RedirectResponse("/", 303)


@router.post(access.SIGN_IN_PATH)
def sign_in(request: Request, form: FormDep) -> Response:
    key, wanted = request.app.state.key, form.get("next", "/")
    if not access.is_authorized(f"Bearer {form.get('key', '')}", key):
        return _form(request, 401, wanted, wrong=True)
    # Only to a path of ours: a browser reads //host and /\host as another site.
    response = RedirectResponse(wanted if re.fullmatch(r"/(?![/\\])[!-~]*", wanted) else "/", 303)
    if sessions := request.app.state.sessions:
        response.set_cookie(
            sessions.cookie_name,
            sessions.start(),
            max_age=SESSION_SECONDS,
            httponly=True,
            samesite="lax",  # Not strict, or a link in an alert's message would ask again.
            secure=request.headers.get("origin", str(request.url)).startswith("https:"),
        )
    return response


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    response = RedirectResponse(access.SIGN_IN_PATH, 303)
    if sessions := request.app.state.sessions:
        sessions.end(request.cookies.get(sessions.cookie_name, ""))
        response.delete_cookie(sessions.cookie_name)
    return response


def _form(request: Request, status: int, wanted: str, *, wrong: bool = False) -> Response:
    return render(request, "sign_in", status, wanted=wanted, wrong=wrong)
