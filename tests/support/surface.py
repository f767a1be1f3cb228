"""Lists what users may rely on, as docs/surface.md shows it.

cd tests && python -m support.surface    # Writes the lists into that page.
"""

import importlib
import inspect
import re
import textwrap
from typing import get_args, get_origin

import typer
from pydantic import BaseModel

from goldspan import attributes
from goldspan.decorators import Options
from goldspan_cli import app
from goldspan_collector.config import Config
from goldspan_replay.config import EvalConfig
from goldspan_scorers import catalog
from support import ROOT

PAGE = ROOT / "docs/surface.md"
MODULES = (
    *("goldspan", "goldspan_traces", "goldspan_scorers"),
    *("goldspan_scorers.intent", "goldspan_replay"),
)

# A command, a route, a table, a member, or a Python name. Other lines are plain lists.
_HEAD = re.compile(r"goldspan( [a-z]+)+|[A-Z]+ /\S*|\[\S+|\.\w+|\S+?(?=\(|$| =)|")


def _parameters(function):
    """Their names and order, with `=` after those that are optional."""
    signature = inspect.signature(function)
    bare = [
        each.replace(annotation=each.empty, default=each.empty if each.default is each.empty else 0)
        for each in signature.parameters.values()
        if each.name != "self" and not each.name.startswith("_")
    ]
    return str(inspect.Signature(bare)).replace("=0", "=")


def _members(kind):
    for name, member in inspect.getmembers_static(kind):
        if name.startswith("_"):
            continue
        if isinstance(member, classmethod) or inspect.isfunction(member):
            yield f"  .{name}{_parameters(getattr(kind, name))}"
        elif isinstance(member, property):
            yield f"  .{name}"


def python_names():
    yield f"The decorators' options: {' '.join(Options.__annotations__)}"
    listed = {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            thing = getattr(module, name)
            if first := listed.get(thing):
                yield f"{module.__name__}.{name} = {first}"
                continue
            listed[thing] = f"{module.__name__}.{name}"
            if inspect.isclass(thing) and issubclass(thing, Exception):
                yield f"{module.__name__}.{name}"
                continue
            yield f"{module.__name__}.{name}{_parameters(thing)}"
            if inspect.isclass(thing) and (members := "".join(_members(thing))):
                yield members


def span_attributes():
    names = (v for key, v in vars(attributes).items() if key.isupper() and isinstance(v, str))
    yield " ".join(sorted(name for name in names if name.startswith("goldspan.")))


def _usage(words, command):
    if hasattr(command, "commands"):
        for name, each in sorted(command.commands.items()):
            yield from _usage([*words, name], each)
    else:
        options = ["/".join(each.opts + each.secondary_opts) for each in command.params]
        yield " ".join([*words, *(each if each[0] == "-" else each.upper() for each in options)])


def command_line():
    return _usage(["goldspan"], typer.main.get_command(app.build()))


def variables():
    sources = (path for path in ROOT.glob("*/goldspan*/**/*.py") if ".bench" not in path.parts)
    found = (re.findall(r'"((?:GOLDSPAN|GRAFANA)_[A-Z_]+)"', path.read_text()) for path in sources)
    yield " ".join(sorted(set().union(*found)))


def routes(openapi):
    for path, methods in sorted(openapi["paths"].items()):
        for method, route in methods.items():
            names = [each["name"] for each in route.get("parameters", ()) if each["in"] == "query"]
            yield " ".join([method.upper(), path, *names])


def _tables(kind, path=()):
    if get_origin(kind) is None and inspect.isclass(kind) and issubclass(kind, BaseModel):
        fields = {f.alias or name.removesuffix("_"): f for name, f in kind.model_fields.items()}
        inner = {name: list(_tables(f.annotation, (*path, name))) for name, f in fields.items()}
        if keys := [name for name, tables in inner.items() if not tables]:
            yield " ".join([f"[{'.'.join(path)}]", *keys])
        yield from (table for tables in inner.values() for table in tables)
    for argument in get_args(kind):
        yield from _tables(argument, (*path, "NAME") if get_origin(kind) is dict else path)


def configuration():
    yield from sorted({*_tables(Config), *_tables(EvalConfig)})
    for name, settings in sorted(catalog.BUILT_IN.items()):
        yield from list(_tables(settings, ("scorers", name))) or [f"[scorers.{name}]"]


def current_page(openapi):
    """The page, with the block under each of these headings as the code has it."""
    page = PAGE.read_text()
    for heading, lines in {
        "Python": python_names(),
        "Span attributes": span_attributes(),
        "Commands": command_line(),
        "Environment variables": variables(),
        "Routes": routes(openapi),
        "Configuration": configuration(),
    }.items():
        wrap = {"subsequent_indent": "    ", "break_on_hyphens": False}
        block = "".join(f"{textwrap.fill(line, 100, **wrap)}\n" for line in lines)
        start = page.index("```text\n", page.index(f"\n## {heading}\n")) + len("```text\n")
        page = page[:start] + block + page[page.index("```", start) :]
    return page


def promises(page):
    """Each name on the page, after what it belongs to: "goldspan serve --port"."""
    found, owner = set(), ""
    for block in re.findall(r"```text\n(.*?)```", page, re.DOTALL):
        for line in block.replace("\n    ", " ").splitlines():
            members = line.startswith("  .")
            for entry in re.split(r" +(?=\.)", line)[1:] if members else [line]:
                head = _HEAD.match(entry)[0]
                words = re.findall(r"[-\w.]+=?", entry.removeprefix(head))
                head, owner = (owner + head, owner) if members else (head, head)
                # An optional parameter keeps the promise of a required one, but not the reverse.
                words += [word.removesuffix("=") for word in words]
                found |= {f"{head} {word}".strip() for word in ("", *words)}
    return found - {""}


if __name__ == "__main__":
    from support.collector import running

    with running() as collector:
        PAGE.write_text(current_page(collector.get("/openapi.json")))
