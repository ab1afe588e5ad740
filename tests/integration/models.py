"""Stand-ins for model APIs. Each asks for one tool call and for any shell commands, and then streams its reply."""
import json
import threading

from sites import Site

FIRST, LAST = "first-part-of-the-reply\n\n", "last-part-of-the-reply"


def reply_json(exchange, value):
    exchange.reply(200, json.dumps(value).encode(), {"Content-Type": "application/json"})


class Model(Site):
    """Sends the end of its reply only once the client has shown the start."""
    HOST = ROUTE = TOOL = RESULT = ""
    PARAMETERS, PARTS = ("file_path", "content"), (FIRST, LAST)

    def __init__(self, far, path, text):
        super().__init__(far, self.HOST)
        self.path, self.text, self.turns = str(path), text, []
        self.commands = []
        self.shown = threading.Event()

    def arguments(self):
        return dict(zip(self.PARAMETERS, (self.path, self.text)))

    def pieces(self):
        yield self.PARTS[0]
        assert self.shown.wait(120)
        yield self.PARTS[1]

    def turn(self, results):
        if results > len(self.commands):
            return self.reply(self.pieces())
        return self.shell(self.commands[results - 1], results + 1) if results else self.call()

    def answer(self, exchange):
        if self.ROUTE not in exchange.path or exchange.command != "POST":
            return exchange.reply(404, b"{}")
        body = exchange.body.decode()
        if f'"name":"{self.TOOL}"' in body:
            self.turns.append(body)
            events = self.turn(body.count(self.RESULT))
        else:
            events = self.reply(["{}"])  # a side task, such as finding a title
        exchange.stream("text/event-stream", (self.frame(event).encode() for event in events))

    def frame(self, event):
        return (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"


class Anthropic(Model):
    HOST, ROUTE, TOOL, RESULT = "api.anthropic.com", "/v1/messages", "Write", '"tool_use_id"'

    def message(self, block, deltas, reason):
        usage = {"input_tokens": 1, "output_tokens": 1}
        yield {"type": "message_start", "message": {"id": f"msg_{len(self.seen)}", "type": "message", "role": "assistant",
                                                    "model": "mock", "content": [], "usage": usage}}
        yield {"type": "content_block_start", "index": 0, "content_block": block}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": 0, "delta": delta}
        yield {"type": "content_block_stop", "index": 0}
        yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
        yield {"type": "message_stop"}

    def use(self, tool, arguments, number):
        return self.message({"type": "tool_use", "id": f"toolu_{number}", "name": tool, "input": {}},
                            [{"type": "input_json_delta", "partial_json": json.dumps(arguments)}], "tool_use")

    def call(self):
        return self.use(self.TOOL, self.arguments(), 1)

    def shell(self, command, number):
        return self.use("Bash", {"command": command}, number)

    def reply(self, pieces):
        return self.message({"type": "text", "text": ""}, ({"type": "text_delta", "text": piece} for piece in pieces),
                            "end_turn")


class OpenAI(Model):
    HOST, ROUTE, TOOL, RESULT = "api.openai.com", "/v1/responses", "exec", '_call_output"'

    def response(self, item):
        usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
        yield {"type": "response.output_item.done", "output_index": 0, "item": item}
        yield {"type": "response.completed", "response": {"id": "resp_1", "usage": usage}}

    def patch(self):
        return f"*** Begin Patch\n*** Add File: {self.path}\n+{self.text}*** End Patch\n"

    def use(self, tool, argument, number):
        return self.response({"type": "custom_tool_call", "call_id": f"call_{number}", "name": "exec",
                              "input": f"await tools.{tool}({json.dumps(argument)})"})

    def call(self):
        return self.use("apply_patch", self.patch(), 1)

    def shell(self, command, number):
        return self.use("exec_command", {"cmd": command}, number)

    def reply(self, pieces):
        item, text = {"type": "message", "id": "msg_1", "role": "assistant"}, ""
        yield {"type": "response.output_item.added", "output_index": 0, "item": item | {"content": []}}
        for piece in pieces:
            text += piece
            yield {"type": "response.output_text.delta", "item_id": "msg_1", "delta": piece}
        yield from self.response(item | {"content": [{"type": "output_text", "text": text}]})


class Google(Model):
    HOST = "generativelanguage.googleapis.com"
    ROUTE, TOOL, RESULT = ":streamGenerateContent", "write_file", '"functionResponse"'

    def answer(self, exchange):
        if ":generateContent" not in exchange.path:
            return super().answer(exchange)
        # It asks a small model which model should do the task.
        choice = {"complexity_reasoning": "", "complexity_score": 1, "reasoning": "", "model_choice": "flash"}
        reply_json(exchange, self.chunk({"text": json.dumps(choice)}, finishReason="STOP"))

    def chunk(self, part, **more):
        return {"candidates": [{"content": {"role": "model", "parts": [part]}, **more}]}

    def call(self):
        call = {"name": self.TOOL, "args": self.arguments()}
        yield self.chunk({"functionCall": call}, finishReason="STOP")

    def reply(self, pieces):
        for piece in pieces:
            yield self.chunk({"text": piece})
        yield self.chunk({"text": ""}, finishReason="STOP")


class CopilotAccount(Site):
    def answer(self, exchange):
        if exchange.path not in ("/user", "/copilot_internal/user"):
            return exchange.reply(404, b"{}")
        endpoints = {name: f"https://{name}.individual.githubcopilot.com" for name in ("api", "exp", "proxy", "telemetry")}
        reply_json(exchange, {"login": "alice", "id": 1, "copilot_plan": "individual", "chat_enabled": True,
                              "is_mcp_enabled": True, "endpoints": endpoints})


class Copilot(Anthropic):
    """With the model "auto", the service picks one, and hands out a token that has to come back with each turn."""
    HOST, TOOL, PARAMETERS = "api.individual.githubcopilot.com", "create", ("path", "file_text")
    # Its screen reveals a reply a few letters at a time, so only a single letter is sure to arrive whole.
    PARTS, SESSION = ("α\n\n", "ω"), "dummy-session"
    MODEL = {"id": "claude-sonnet-4.6", "name": "Mock", "vendor": "Anthropic", "model_picker_enabled": True,
             "policy": {"state": "enabled"}, "supported_endpoints": ["/v1/messages"],
             "capabilities": {"type": "chat", "family": "claude-sonnet-4.6",
                              "supports": {"streaming": True, "tool_calls": True},
                              "limits": {"max_context_window_tokens": 200000, "max_prompt_tokens": 128000,
                                         "max_output_tokens": 32000}}}

    def __init__(self, far, path, text):
        super().__init__(far, path, text)
        self.account = CopilotAccount(far, "api.github.com")

    def answer(self, exchange):
        if exchange.path == "/models":
            return reply_json(exchange, {"data": [self.MODEL]})
        if exchange.path == "/auto":
            return reply_json(exchange, {"selected_model": self.MODEL, "session_token": self.SESSION, "expires_at": 2**32})
        super().answer(exchange)


class OpencodeAnthropic(Anthropic):
    # It draws only the cells that differ from the last frame, so a longer text may never arrive whole.
    PARTS = Copilot.PARTS
    TOOL, PARAMETERS = "write", ("filePath", "content")


class OpencodeGoogle(Google):
    TOOL, PARAMETERS = "write", ("filePath", "content")


class OpencodeOpenAI(OpenAI):
    TOOL = "apply_patch"

    def call(self):
        item = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": self.TOOL, "status": "completed",
                "arguments": json.dumps({"patchText": self.patch()})}
        yield {"type": "response.output_item.added", "output_index": 0, "item": item}
        yield from self.response(item)
