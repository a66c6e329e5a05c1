"""A chat-completions server on loopback, which misbehaves on request."""

import contextlib
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG, TRICKLE, DROP = object(), object(), object()
USAGE = {"prompt_tokens": 100, "completion_tokens": 10}


@dataclass
class Raw:
    status: int
    body: object
    headers: dict = field(default_factory=dict)


def error(status, message="no", headers=None, **fields):
    return Raw(status, {"error": {"message": message, **fields}}, headers or {})


def completion(content, *, finish="stop", usage=USAGE, **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish}
    return Raw(200, {"model": "judge-2025", "choices": [choice], "usage": usage})


def data_of(request):
    return json.loads(request["messages"][-1]["content"])


def schema_of(request):
    return json.loads(request["messages"][0]["content"].split("nothing else:\n")[1].split("\n")[0])


def fitting(schema, yes=True):
    """A verdict that says yes to everything, or no."""
    if "enum" in schema:
        return schema["enum"][0 if yes else -1]
    if schema["type"] == "object":
        return {key: fitting(part, yes) for key, part in schema["properties"].items()}
    if schema["type"] == "array":
        return [fitting(schema["items"], yes)]
    return yes if schema["type"] == "boolean" else "because"


def yes_man(request):
    return completion(json.dumps(fitting(schema_of(request))))


def by_substring(request):
    """A judge that works, as long as right answers are quoted word for word."""
    data = data_of(request)
    answer, expected = data.get("answer", "\0"), data.get("expected", ["\0"])[0]
    contexts = " ".join(data.get("contexts", {}).values())
    yes = {
        "faithfulness": answer in contexts,
        "answer_relevancy": answer == "answer" + data.get("question", "").rpartition(" ")[2],
        "answer_correctness": answer == expected,
        "context_precision": expected in contexts,
        "context_recall": expected in contexts,
        "refusal": answer == "beats me",
    }
    parts = schema_of(request)["properties"]
    return completion(json.dumps({key: fitting(parts[key], yes.get(key, True)) for key in parts}))


class Server(ThreadingHTTPServer):
    """Plays `script` first, then `then`. Each is a reply, or a function of the request."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.script, self.then = [], yes_man
        self.requests, self.envelopes = [], []
        self.closing = threading.Event()
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def handle(self):
        with contextlib.suppress(OSError):  # the client has gone
            super().handle()

    def do_POST(self):
        server, length = self.server, int(self.headers.get("Content-Length", 1))
        if len(body := self.rfile.read(length)) < length:  # a stopped run hung up midway
            return
        request = json.loads(body)
        with server.lock:
            server.requests.append(request)
            server.envelopes.append((self.path, self.headers))
            reply = server.script.pop(0) if server.script else server.then
        self._play(reply(request) if callable(reply) else reply)

    def _play(self, reply):
        if reply is HANG:
            self.server.closing.wait()
        elif reply is TRICKLE:
            self.send_response(200)
            self.end_headers()
            while not self.server.closing.wait(0.02):
                self.wfile.write(b"\n")
        elif reply is not DROP:
            body = (reply.body if isinstance(reply.body, str) else json.dumps(reply.body)).encode()
            self.send_response(reply.status)
            for name, value in (reply.headers | {"Content-Length": len(body)}).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *args):
        pass
