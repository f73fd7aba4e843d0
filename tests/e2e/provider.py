"""A simulated provider, whose timing each request chooses, and steady traffic for it."""

import contextlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WORD = b'data: {"choices":[{"delta":{"content":" word"}}]}\n\n'
END = (
    b'data: {"choices":[{"delta":{},"finish_reason":"stop"}],"usage":{"prompt_tokens":9,'
    b'"prompt_tokens_details":{"cached_tokens":0}},"timings":{"prompt_ms":10}}\n\ndata: [DONE]\n\n'
)
REPORT_HEADERS = {"openai-processing-ms": 0, "x-ratelimit-limit-tokens": 100, "x-ratelimit-remaining-tokens": 50}


def ask(ttft=0.02, tokens=10, itl=0.01, status=200):
    return {"model": "m", "stream": True, "ttft": ttft, "tokens": tokens, "itl": itl, "status": status}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def read_body(self):
        return self.rfile.read(int(self.headers["content-length"]))

    def begin(self, content_type, status=200, headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.send_header("content-type", content_type)
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def log_message(self, *_):
        pass


class Provider(Handler):
    def answer(self, status, body):
        self.begin("application/json", status)
        self.chunk(json.dumps(body).encode())
        self.chunk(b"")

    def do_GET(self):
        self.answer(200, {"status": "ok"})

    def do_POST(self):
        plan = json.loads(self.read_body())
        if plan["status"] != 200:
            return self.answer(plan["status"], {"error": {"type": "server_error"}})
        is_reporting = plan.get("reports", True)
        self.begin("text/event-stream", headers=REPORT_HEADERS if is_reporting else None)
        time.sleep(plan["ttft"])
        for _ in range(plan["tokens"] if plan["itl"] else 0):
            self.chunk(WORD)
            time.sleep(plan["itl"])
        end = END if is_reporting else END.replace(b"timings", b"ignored")
        self.chunk(end if plan["itl"] else WORD * plan["tokens"] + end)
        self.chunk(b"")


class Server(ThreadingHTTPServer):
    request_queue_size = 1024
    block_on_close = False


def serve(programs, handler=Provider):
    server = Server(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    programs.callback(server.server_close)
    programs.callback(server.shutdown)
    return server.server_port


@contextlib.contextmanager
def traffic(clients, call):
    """Calls `call` over and over from many threads. Yields its results and exceptions so far."""
    results, stop = [], threading.Event()

    def client():
        while not stop.is_set():
            try:
                results.append(call())
            except Exception as error:  # noqa: BLE001
                results.append(error)

    threads = [threading.Thread(target=client) for _ in range(clients)]
    for thread in threads:
        thread.start()
    try:
        yield results
    finally:
        stop.set()
        for thread in threads:
            thread.join()
