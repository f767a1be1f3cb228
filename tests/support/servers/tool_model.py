"""A scripted model for tool loops, on loopback, in all three APIs and with streams."""

import json

from goldspan_replay.playback.responses import response
from goldspan_traces import Message
from goldspan_traces.assembly.messages import call_messages
from goldspan_traces.run import ModelCall, ToolCall, Usage
from support.servers.model_server import Loopback

APIS = {"messages": "anthropic.messages", "completions": "openai.chat"}


class ToolModel(Loopback):
    """Calls `tool` with the last word of the user's message, and then repeats the tool's result.

    It calls whichever tool is offered first if `tool` is None.
    """

    tool = None
    argument = "order_id"
    suffix = ""  # Added to the argument.
    answer_text = "Done: {}"

    @property
    def prompts(self):
        return [call_messages(json.loads(body), "user") for *_, body in self.requests]

    def answer(self, path, body):
        request = json.loads(body)
        last = call_messages(request, "user")[-1]
        if last.role == "user" and request.get("tools"):
            offered = request["tools"][0]
            call = ToolCall(
                name=self.tool or offered.get("function", offered)["name"],
                arguments={self.argument: last.text.split()[-1] + self.suffix},
            )
            reply = Message(role="assistant", tool_calls=(call,))
        else:
            reply = Message(role="assistant", text=self.answer_text.format(last.text))
        usage = Usage(input_tokens=100, output_tokens=10)
        call = ModelCall(model=request["model"], output=(reply,), usage=usage)
        api = APIS.get(path.partition("?")[0].rpartition("/")[2], "openai.responses")
        made = response(api, call, stream=bool(request.get("stream")))
        if not request.get("stream"):
            return 200, "application/json", [json.dumps(made)]
        lines = [
            f"event: {e.get('type')}\n" * ("type" in e) + f"data: {json.dumps(e)}\n\n" for e in made
        ]
        return 200, "text/event-stream", lines + ["data: [DONE]\n\n"] * (api == "openai.chat")
