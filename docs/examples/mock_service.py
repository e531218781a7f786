"""A loopback stand-in for a language model's API, with latency, a rate limit and a price."""

import json
import random
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CALLS_PER_SECOND, DOLLARS_PER_CALL, DOLLARS_PER_WORD = 150, 0.002, 0.00002
_lock, _call_times = threading.Lock(), []


def is_rate_limited():
    with _lock:
        now = time.monotonic()
        _call_times[:] = [each for each in _call_times if each > now - 1]
        if len(_call_times) < CALLS_PER_SECOND:
            _call_times.append(now)
            return False
        return True


def complete_prompt(prompt, temperature):
    """Look the question up in the context. Long prompts and vague instructions cause errors."""
    *lines, question = prompt.splitlines()
    fact = question.removeprefix("What is ").removesuffix("?") + " is "
    skill = 0.6 + 0.25 * ("only the context" in prompt) + 0.15 * ("step by step" in prompt)
    skill -= len(prompt.split()) / 1500 + temperature**2 / 3
    _, found, rest = " ".join(lines).partition(fact)
    is_correct = found and rest and random.Random(f"{prompt}{temperature}").random() < skill
    return rest.split()[0] if is_correct else "unknown"


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status, reply = 429, {}
        if not is_rate_limited():
            dollars = DOLLARS_PER_CALL + DOLLARS_PER_WORD * len(request["prompt"].split())
            with open("invoice.txt", "a") as invoice:  # noqa: PTH123
                invoice.write(f"{request['id']} {dollars}\n")
            time.sleep(random.uniform(0.02, 0.08))
            text = complete_prompt(request["prompt"], request["temperature"])
            status, reply = 200, {"text": text, "dollars": dollars}
        body = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def start_service():
    """Start the server in a background thread, and return its URL."""
    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"
