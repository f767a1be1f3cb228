"""A scripted candidate model for the airline conversations, which may be asked in any order."""

import json

from goldspan_replay.playback.responses import response
from goldspan_traces import Message
from goldspan_traces.assembly.messages import call_messages
from goldspan_traces.run import ModelCall, ToolCall, Usage
from support.airline.script import scripted_turns
from support.servers.model_server import Loopback
from support.servers.tool_model import APIS


class AirlineModel(Loopback):
    """Says what the recorded model said at the same point, or what `change` makes of that."""

    def __init__(self, conversations, change=lambda reply, request: reply):
        super().__init__()
        self.change, self.replies = change, {}
        for conversation in conversations:
            asked = ()
            for words, replies, _ in scripted_turns(conversation):
                asked += (words,)
                self.replies[asked] = replies

    def answer(self, path, body):
        request = json.loads(body)
        messages = call_messages(request, "user")
        users = [place for place, message in enumerate(messages) if message.role == "user"]
        later = messages[users[-1] :]
        step = sum(message.role == "tool" for message in later)
        said = self.replies[tuple(messages[place].text for place in users)][step]
        calls = tuple(
            ToolCall(
                name=call["function"]["name"],
                arguments=json.loads(call["function"]["arguments"]),
                call_id=f"new_{call['id']}",
            )
            for call in said["tool_calls"]
        )
        reply = Message(role="assistant", text=said["content"], tool_calls=calls)
        usage = Usage(input_tokens=len(body) // 4, output_tokens=len(json.dumps(said)) // 4)
        call = ModelCall(model=request["model"], output=(self.change(reply, request),), usage=usage)
        api = APIS.get(path.partition("?")[0].rpartition("/")[2], "openai.responses")
        return 200, "application/json", [json.dumps(response(api, call, stream=False))]
