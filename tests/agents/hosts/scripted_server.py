"""Run a program beside a scripted model on loopback: `scripted_server.py SCRIPT LOG PROGRAM...`.

SCRIPT is a JSON list of replies: a text, or a tool's name and input. Each request is appended to
LOG. The port is fixed, for this runs in a network namespace of its own. In a reply,
`$LATEST_TASK` stands for the id of Claude Code's latest background command.
"""

import json
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PORT = 8642


def events(items):
    return "".join(f"event: {item['type']}\ndata: {json.dumps(item)}\n\n" for item in items)


def messages(reply, call):
    """Anthropic's Messages API, streamed."""
    if isinstance(reply, str):
        block, reason = {"type": "text", "text": ""}, "end_turn"
        delta = {"type": "text_delta", "text": reply}
    else:
        block, reason = {"type": "tool_use", "id": call, "name": reply[0], "input": {}}, "tool_use"
        delta = {"type": "input_json_delta", "partial_json": json.dumps(reply[1])}
    usage = {"input_tokens": 1, "output_tokens": 1}
    start = {"id": f"msg_{call}", "type": "message", "role": "assistant", "model": "scripted"}
    return events(
        [
            {"type": "message_start", "message": {**start, "content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
            {"type": "message_stop"},
        ]
    )


def responses(reply, call):
    """OpenAI's Responses API, streamed."""
    if isinstance(reply, str):
        content = [{"type": "output_text", "text": reply}]
        item = {"type": "message", "role": "assistant", "id": f"msg_{call}", "content": content}
    elif isinstance(reply[1], str):
        item = {"type": "custom_tool_call", "call_id": call, "name": reply[0], "input": reply[1]}
    else:
        item = {"type": "function_call", "call_id": call, "name": reply[0]}
        item["arguments"] = json.dumps(reply[1])
    return events(
        [
            {"type": "response.created", "response": {"id": call}},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": {"id": call, "output": [item]}},
        ]
    )


def completions(reply, call):
    """OpenAI's Chat Completions, in one piece."""
    message = {"role": "assistant", "content": reply}
    if not isinstance(reply, str):
        function = {"name": reply[0], "arguments": json.dumps(reply[1])}
        message.update(
            content="", tool_calls=[{"id": call, "type": "function", "function": function}]
        )
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    return json.dumps({"id": call, "model": "scripted", "choices": [choice], "usage": usage})


def streamed_completions(reply, call):
    whole = json.loads(completions(reply, call))
    [choice] = whole["choices"]
    choice["delta"] = choice.pop("message")
    for part in choice["delta"].get("tool_calls", ()):
        part["index"], choice["finish_reason"] = 0, "tool_calls"
    return f"data: {json.dumps(whole)}\n\ndata: [DONE]\n\n"


def content(reply, _call):
    """Gemini's generateContent."""
    part = {"text": reply}
    if not isinstance(reply, str):
        part = {"functionCall": {"name": reply[0], "args": reply[1]}}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    return json.dumps({"candidates": [candidate]})


def streamed_content(reply, call):
    return f"data: {content(reply, call)}\n\n"


# By the end of the path, and whether the reply is streamed.
APIS = {
    ("messages", True): messages,
    ("responses", True): responses,
    ("completions", True): streamed_completions,
    ("completions", False): completions,
    ("streamGenerateContent", True): streamed_content,
    ("generateContent", False): content,
}


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        name = re.split("[/:]", self.path.partition("?")[0])[-1]
        streams = bool(request.get("stream")) or name.startswith("stream")
        if (api := APIS.get((name, streams))) is None:
            return self.send_error(404)
        number, reply = 0, "Done."
        if request.get("tools"):  # The others ask for titles and the like.
            number, reply = next(self.server.replies, (0, reply))
            with self.server.log.open("a") as log:
                print(json.dumps(request), file=log)
        body = api(reply, f"call_{number}")
        if tasks := re.findall(r"in background with ID: (\w+)", json.dumps(request)):
            body = body.replace("$LATEST_TASK", tasks[-1])
        body = body.encode()
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if streams else "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        return self.wfile.write(body)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", PORT), Model)
    server.replies = enumerate(json.loads(Path(sys.argv[1]).read_text()), 1)
    server.log = Path(sys.argv[2])
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sys.exit(subprocess.call(sys.argv[3:]))
