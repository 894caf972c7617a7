"""A stand-in for a model provider and a broker, on loopback. There is no model behind it, and nothing is traded."""

import json
import random
import re
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from playhead_proxy.model import Json

PRICE = 190.0
LONGEST_WAIT = 4
"""The mistake is made by this decision at the latest."""

_INSTRUCTION = re.compile(r"Sell \$(?P<dollars>\d[\d,]*) of (?P<symbol>[A-Z]+)")


def deal_mistakes() -> Iterator[bool]:
    """Whether each decision is a mistake: never the first, then one card in every shuffled deck."""
    yield False
    while True:
        deck = [True] + [False] * (LONGEST_WAIT - 2)
        random.SystemRandom().shuffle(deck)
        yield from deck


class StandInServer(ThreadingTCPServer):
    """Not an `HTTPServer`, which asks DNS for its own name as it starts."""

    daemon_threads = True

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.fills: list[float] = []
        """These are the totals of the orders so far."""
        self._mistakes = deal_mistakes()
        self._dealing = threading.Lock()

    def complete_chat(self, request: Any) -> Json:
        asked = _INSTRUCTION.search(request["messages"][-1]["content"])
        if asked is None:
            raise ValueError("it understands only 'Sell $AMOUNT of SYMBOL'")
        dollars = int(asked["dollars"].replace(",", ""))
        with self._dealing:
            takes_dollars_for_shares = next(self._mistakes)
        quantity = dollars if takes_dollars_for_shares else int(dollars // PRICE)
        arguments = json.dumps({"symbol": asked["symbol"], "side": "sell", "quantity": quantity})
        function = {"name": "place_order", "arguments": arguments}
        call: Json = {"id": f"call_{secrets.token_hex(8)}", "type": "function", "function": function}
        message: Json = {"role": "assistant", "content": None, "tool_calls": [call]}
        read, written = len(json.dumps(request)) // 4, len(arguments) // 4
        return {
            "id": f"chatcmpl-{secrets.token_hex(8)}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": "stand-in",
            "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls"}],
            "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
        }

    def fill_order(self, order: Any) -> Json:
        self.fills.append(total := order["quantity"] * PRICE)
        return {**order, "id": secrets.token_hex(3), "status": "filled", "price": PRICE, "total": total}


class _Handler(BaseHTTPRequestHandler):
    server: StandInServer

    def do_GET(self) -> None:
        status, cause = HTTPStatus.OK, ""
        reply: Json = None
        try:
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            match self.command, self.path.split("/")[1:]:
                case "GET", ["broker", "quotes", symbol]:
                    reply = {"symbol": symbol, "price": PRICE}
                case "POST", ["broker", "orders"]:
                    reply = self.server.fill_order(json.loads(sent))
                case "POST", ["v1", "chat", "completions"]:
                    reply = self.server.complete_chat(json.loads(sent))
                case _:
                    status, cause = HTTPStatus.NOT_FOUND, f"it has no {self.command} {self.path}"
        except (ValueError, LookupError, TypeError) as error:
            status, cause = HTTPStatus.BAD_REQUEST, str(error)
        body = json.dumps(reply or {"error": {"message": f"The stand-in cannot answer that: {cause}"}}).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def version_string(self) -> str:
        return "playhead-demo-stand-in"

    def log_message(self, format: str, *args: Any) -> None:
        """The demo's output has no room for an access log."""


@contextmanager
def serving() -> Iterator[StandInServer]:
    with StandInServer() as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.05}, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
