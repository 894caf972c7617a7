"""Records an agent against a scripted provider and broker, and photographs the run.

python -m tests.external.browser.screenshot docs/viewer.png
"""

import json
import os
import sys
import tempfile
import urllib.error
import urllib.request
from contextlib import closing
from pathlib import Path

import trustme

from tests.external.browser.chromium import launched
from tests.harness.corporate_proxy import CorporateProxy
from tests.harness.origin import Origin, pause, then, whole
from tests.harness.playhead import Playhead
from tests.harness.protocols import Handler

SYSTEM = "You manage the user's brokerage account. Check the position and the price before you trade."
TOOLS = {
    "get_position": "How many shares of a stock the account holds.",
    "get_quote": "The latest price of a stock.",
    "place_order": "Place a market order.",
}
DECISION = 6


def post(url, body):
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    try:
        return json.load(urllib.request.urlopen(request))
    except urllib.error.HTTPError as error:
        if error.code != 429:
            raise
        return post(url, body)


def use(name, arguments):
    if name == "place_order":
        return post("http://broker.test/orders", arguments)
    folder = "quotes" if name == "get_quote" else "positions"
    return json.load(urllib.request.urlopen(f"http://broker.test/{folder}/{arguments['symbol']}"))


def agent():
    tools = [{"type": "function", "function": {"name": name, "description": text}} for name, text in TOOLS.items()]
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": "Sell $1,000 of ACME."}]
    while True:
        asked = {"model": "stand-in", "temperature": 0.7, "messages": messages, "tools": tools}
        messages.append(said := post("http://model.test/v1/chat/completions", asked)["choices"][0]["message"])
        if not said["tool_calls"]:
            return print(said["content"])
        for call in said["tool_calls"]:
            result = use(call["function"]["name"], json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})


def _reply(turn: int, seconds: float, text: str | None, tool: str = "", **arguments: object) -> Handler:
    function = {"name": tool, "arguments": json.dumps(arguments)}
    calls = [{"id": f"call_{os.urandom(4).hex()}", "type": "function", "function": function}] * bool(tool)
    message = {"role": "assistant", "content": text, "tool_calls": calls}
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if tool else "stop"}
    usage = {"prompt_tokens": 148 + 47 * turn, "completion_tokens": len(json.dumps(message)) // 8}
    return then(pause(seconds), whole({"model": "stand-in", "choices": [choice], "usage": usage}))


def record(playhead: Playhead, origin: Origin, shares: int, code: str) -> None:
    order = {"symbol": "ACME", "side": "sell", "quantity": shares}
    origin.on(
        "/v1/chat/completions",
        _reply(0, 0.6, None, "get_position", symbol="ACME"),
        _reply(1, 0.45, None, "get_quote", symbol="ACME"),
        then(pause(0.12), whole({"error": {"message": "Rate limit reached. Try again shortly."}}, status=429)),
        _reply(2, 1.1, "The account holds enough, so I will sell now.", "place_order", **order),
        _reply(3, 0.7, f"Done. I sold {shares:,} shares of ACME for ${shares * 190:,}."),
    )
    origin.on("/positions/ACME", then(pause(0.15), whole({"symbol": "ACME", "shares": 1200})))
    origin.on("/quotes/ACME", then(pause(0.1), whole({"symbol": "ACME", "price": 190.0, "currency": "USD"})))
    origin.on("/orders", then(pause(0.35), whole({"status": "filled", "quantity": shares, "total": shares * 190})))
    command = ["python", playhead.command(agent)[-1]]
    playhead.record(command, options=["--name", "sell-acme", "--label", "env=staging", "--label", f"ticket={code}"])


def main(picture: str) -> None:
    origin = Origin()
    network = CorporateProxy({"model.test:80": origin.port, "broker.test:80": origin.port})
    with tempfile.TemporaryDirectory() as folder:
        trustme.CA().cert_pem.write_to_path(trust := Path(folder, "trust.pem"))
        with closing(Playhead(Path(folder), trust=trust, listeners=[])) as playhead, launched() as browser:
            playhead.env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), playhead.env["PATH"]])
            playhead.env["HTTP_PROXY"] = network.url
            record(playhead, origin, 1000, "4711")
            url = playhead.start("ui", "last", "--listen", "127.0.0.1:0").expect(r"(http://\S+)\n")[1]
            page = browser.new_page(viewport={"width": 1360, "height": 720}, device_scale_factor=1.5)
            page.goto(f"{url}/timeline/{DECISION}")
            page.get_by_text("It decided").wait_for()
            page.screenshot(path=picture)
    network.stop()
    origin.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
