"""A collector with a few tenants' runs, for tests of filters and breakdowns.

acme has 40 runs of version a1 for user 1042, of which 10 fail; globex 60 good ones of a2 for user
10427; tiny one, which fails. The service `billing` has 3 runs with no tenant and no version.
The tenant is a framework's metadata, which [dimensions] maps; the plan is set by the agent.
"""

import itertools
import json
from contextlib import contextmanager

from support import otlp
from support.collector import running

AWKWARD = "O'Neil & Söhne, a=b (100% $__all \\"
_PRICES = {"dear": {"input": 10.0, "output": 0.0}, "cheap": {"input": 1.0, "output": 0.0}}


def _run(number, tenant=None, user=None, *, error=False):
    known = {
        "metadata": tenant and json.dumps({"org": tenant}),
        "goldspan.dimension.plan": tenant and ("pro", "free")[number % 2],
        "user.id": user,
    }
    root = otlp.agent(
        "Where is my order?",
        "It has shipped.",
        attributes={key: value for key, value in known.items() if value},
        trace_id=f"{number + 1:032x}",
        start=number * 10,
        error=error,
    )
    yield root
    if tenant == "acme":
        yield otlp.chat(model="dear", tokens=(1000, 1), parent=root, start=number * 10)
        yield otlp.tool("refund", parent=root, start=number * 10)
    if tenant:
        yield otlp.chat(model="cheap", tokens=(100, 1), parent=root, start=number * 10 + 0.5)


@contextmanager
def tenants():
    a1 = [_run(n, "acme", "1042", error=n < 10) for n in range(40)]
    a2 = [_run(n, "globex", "10427") for n in range(40, 100)]
    a2 += [_run(100, "tiny", error=True), _run(101, AWKWARD), _run(102, AWKWARD)]
    with running(prices=_PRICES, dimensions={"tenant": "org"}) as collector:
        for runs, resource in (
            (a1, {"service.name": "shop", "service.version": "a1"}),
            (a2, {"service.name": "shop", "service.version": "a2"}),
            (map(_run, range(103, 106)), {"service.name": "billing"}),
        ):
            collector.send(*itertools.chain(*runs), resource=resource)
        collector.drain()
        yield collector
