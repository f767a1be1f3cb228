"""The web page: rendered on the server, with nothing to build and nothing from the internet."""

from goldspan_collector.http.web import (
    alerts,
    assets,
    boards,
    conversation,
    failures,
    labelling,
    run,
    runs,
    sign_in,
)

ROUTERS = tuple(
    each.router
    for each in (boards, runs, run, conversation, failures, alerts, labelling, sign_in, assets)
)
