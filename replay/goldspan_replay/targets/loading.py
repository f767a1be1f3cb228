"""From the name of an agent, or from its factory, to the function to call."""

import inspect
from collections.abc import Callable
from typing import Any

from goldspan_traces import InputError
from goldspan_user_code import deadline
from goldspan_user_code.loading import load_object

Agent = Callable[..., Any] | str  # A function, "module:function" or a URL.
_FACTORY_SECONDS = 600


def name_of(agent: Agent) -> str:
    return agent if isinstance(agent, str) else getattr(agent, "__name__", type(agent).__name__)


def is_url(agent: str) -> bool:
    return agent.lower().startswith(("http://", "https://"))


def load_agent(name: str) -> Any:
    """Imports on the thread that will call it, unless the module insists on the main one."""
    try:
        return deadline.call(lambda: load_object(name), None)
    except InputError as error:
        if "thread" not in str(error):
            raise
        return load_object(name)


def is_factory(function: Any) -> bool:
    """A function that takes nothing and is not traced can only be there to make the agent."""
    if not inspect.isfunction(function) or hasattr(function, "goldspan"):
        return False
    return not inspect.signature(function).parameters


def agent_from(factory: Callable[[], Any], name: str) -> Any:
    """Calls the factory where the agent will run: on its thread or, if async, on its loop."""
    try:
        made = deadline.call(factory, None)
        if inspect.isawaitable(made):
            made = deadline.finish(made, _FACTORY_SECONDS)
    except Exception as error:
        raise InputError(f"The factory {name} raised {type(error).__name__}: {error}") from error
    if not callable(made):
        raise InputError(
            f"{name} cannot be called as agent(input). It is not a factory either, since it "
            f"returns {type(made).__name__}, not a function."
        )
    return made
