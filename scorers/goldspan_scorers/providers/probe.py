"""Finds out whether a model would take the judge's requests, for `goldspan doctor`."""

from goldspan_files.config import unknown
from goldspan_scorers.providers.chat import IGNORES_SCHEMA, ChatRequest, ModelError
from goldspan_scorers.providers.client import ModelClient
from goldspan_traces import InputError, Message
from goldspan_traces.prices import Prices

_DEADLINE_SECONDS = 20
_TEST_CALL = ChatRequest(
    messages=[Message(role="user", text="Is water wet? Give the verdict only.")],
    schema={
        "type": "object",
        "properties": {"passed": {"type": "boolean"}},
        "required": ["passed"],
        "additionalProperties": False,
    },
    max_tokens=256,
)


def probe(model: ModelClient, prices: Prices) -> str | None:
    """Returns a sentence on what was confirmed, or None if nothing could be.

    Raises InputError, with what to fix, if the model would not work.
    """
    quick = model.config.model_copy(update={"retries": 0, "deadline_seconds": _DEADLINE_SECONDS})
    client = ModelClient(quick, prices)
    name, endpoint = quick.model, client.endpoint
    try:
        # A local server answers for free, and may accept names that it does not list.
        if not client.local and (known := client.models()):
            if name not in known:
                raise InputError(f"judge.model: {unknown('model', name, known)}")
            return f"{endpoint.address} accepts the key and {name} (asking cost nothing)"
        if quick.provider == "anthropic" and not client.local:
            return None
        reply = client.chat(_TEST_CALL)
    except ModelError as error:
        if error.status in (401, 403):
            credential = endpoint.key_variable if endpoint.key else "key or credential"
            raise InputError(f"{error}. Give the collector a valid {credential}.") from error
        raise InputError(str(error)) from error
    if reply.stop == "finished" and '"passed"' not in (reply.message.text or ""):
        raise InputError(f"{client} {IGNORES_SCHEMA}.")
    cost = "" if reply.cost_usd is None else f", which cost ${reply.cost_usd:.6f}"
    return f"{client} answered a test call{cost}"
