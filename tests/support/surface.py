"""What users may rely on, as docs/surface.md lists it.

The page's Python names are written by hand, and checked against the code. Its other lists are
written from the code by:

cd tests && python -m support.surface
"""

import inspect
import pkgutil
import re
import textwrap
from itertools import takewhile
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

# A command, a route, a table, a member, or a Python name. Other lines are plain lists.
_HEAD = re.compile(r"goldspan( [a-z]+)+|[A-Z]+ /\S*|\[\S+|\.\w+|\S+?(?=\(|$| =)|")


def listed_python(page):
    """Each Python name that the page lists, with its parameters as text where it has any."""
    block = page.partition("\n## Python\n")[2].partition("```text\n")[2].partition("```")[0]
    owner = ""
    for line in block.replace("\n    ", " ").splitlines():
        for name, parameters in re.findall(r"(?:^| )([\w.]+)(?:\((.*?)\))?", line):
            owner = owner if name.startswith(".") else name
            yield (owner + name if name.startswith(".") else name), parameters


def broken_python(page):
    """The listed names and parameters that the code lacks, or has in another form."""
    for name, listed in listed_python(page):
        if name == "options":
            yield from set(listed.split(", ")) - set(Options.__annotations__)
            continue
        try:
            thing = pkgutil.resolve_name(name)
        except (AttributeError, ImportError):
            yield name
            continue
        if listed and not _accepts(inspect.signature(thing), listed.split(", ")):
            yield f"{name}({listed})"


def _accepts(signature, listed):
    """Whether every call that the listed parameters allow can be made."""
    known = [each for each in signature.parameters.values() if each.name != "self"]
    positional = [name.rstrip("=") for name in takewhile(lambda name: name[0] != "*", listed)]
    positional = [name for name in positional if name != "/"]
    named = {name.strip("*=") for name in listed} - {"", "/"}
    optional = {name.strip("*=") for name in listed if name.endswith("=") or name[0] == "*"}
    in_order = [each.name for each in known if each.kind is not each.KEYWORD_ONLY]
    return (
        in_order[: len(positional)] == positional
        and named <= {each.name for each in known}
        and all(
            each.name in named - optional
            for each in known
            if each.default is each.empty
            and each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)
        )
    )


def span_attributes():
    names = (v for key, v in vars(attributes).items() if key.isupper() and isinstance(v, str))
    yield " ".join(sorted(name for name in names if name.startswith("goldspan.")))


def _usage(words, command):
    if hasattr(command, "commands"):
        for name, each in sorted(command.commands.items()):
            yield from _usage([*words, name], each)
    else:
        yield " ".join([*words, *map(_spelling, command.params)])


def _spelling(parameter):
    """An option's flags, or an argument as `--help` shows it."""
    flags = "/".join(parameter.opts + parameter.secondary_opts)
    return flags if flags[0] == "-" else (parameter.metavar or flags).upper().strip("[].")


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
    # No program depends on what a command calls its arguments.
    return {
        each for each in found if each and not re.fullmatch(r"goldspan( [a-z]+)+ [A-Z_]+", each)
    }


if __name__ == "__main__":
    from support.collector import running

    with running() as collector:
        PAGE.write_text(current_page(collector.get("/openapi.json")))
