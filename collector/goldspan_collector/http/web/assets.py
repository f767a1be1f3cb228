"""The style sheet and the scripts, and the policy that lets a browser load nothing else."""

import base64
import functools
import gzip
import hashlib
import re
from importlib.resources import files

from fastapi import APIRouter, HTTPException, Request, Response

router = APIRouter(include_in_schema=False)

_STATIC = files("goldspan_collector.http.web") / "static"
_TYPES = {"css": "text/css", "js": "text/javascript"}


@functools.cache
def content(name: str) -> bytes:
    folder = files("plotly") / "package_data" if name == "plotly.min.js" else _STATIC
    return (folder / name).read_bytes()


@functools.cache
def address(name: str) -> str:
    """It changes with the content, so a browser may keep the file for ever."""
    return f"/static/{name}?v={hashlib.sha256(content(name)).hexdigest()[:12]}"


@functools.cache
def map_style_ids() -> list[str]:
    """Plotly adds inline styles for maps, which we never draw, unless elements have these ids."""
    found = re.findall(rb'getElementById\("([0-9a-f]{64})"\)', content("plotly.min.js"))
    return sorted({each.decode() for each in found})


@functools.cache
def policy() -> str:
    # Plotly puts its rules into an empty style element. The sign-in page holds the whole sheet.
    digests = (hashlib.sha256(style).digest() for style in (b"", content("page.css")))
    styles = " ".join(f"'sha256-{base64.b64encode(digest).decode()}'" for digest in digests)
    return (
        f"default-src 'none'; script-src 'self'; style-src 'self' {styles}; img-src data:; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    )


@router.get("/static/{name}")
def get_asset(request: Request, name: str) -> Response:
    if name not in ("page.css", "page.js", "plotly.min.js"):
        raise HTTPException(404, "no such file")
    headers = {"Cache-Control": "private, max-age=31536000, immutable", "Vary": "Accept-Encoding"}
    body = content(name)
    if "gzip" in request.headers.get("accept-encoding", ""):
        body, headers["Content-Encoding"] = _compressed(name), "gzip"
    return Response(body, headers=headers, media_type=_TYPES[name.rpartition(".")[2]])


@functools.cache
def _compressed(name: str) -> bytes:
    return gzip.compress(content(name), compresslevel=4)
