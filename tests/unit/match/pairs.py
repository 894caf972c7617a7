"""Agents whose requests differ between recording and replay: harmlessly, or for real. See scene.py for `w`."""

import gzip
import json
from base64 import b64encode
from datetime import UTC, timedelta, timezone
from email.utils import format_datetime
from urllib.parse import quote, urlencode
from zoneinfo import ZoneInfo

from tests.unit.match.scene import RECORDED, call, chat, form, upload

A, B = "3f2b8c1e-9d4a-4e7b-8a6c-5d1e0f9b7a23", "c7e19a40-52bd-4f38-9e07-b84a6d2c31f5"
JSON = {"content-type": "application/json"}
HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def says(spelling):
    return lambda w: chat(f"You are a broker. It is {w.now.strftime(spelling)}. Be brief.")


def tool_turn(*results):
    calls = [{"id": id, "type": "function", "function": {"name": "quote", "arguments": "{}"}} for id, _ in results]
    answers = [{"role": "tool", "tool_call_id": id, "content": content} for id, content in results]
    return chat("Go", {"role": "assistant", "tool_calls": calls}, *answers)


def rpc(id, arguments, reply=None):
    body = {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"arguments": arguments}}
    return call("https://mcp.test/mcp", body, reply=reply or {"jsonrpc": "2.0", "id": id, "result": {}})


def echoed_id(w):
    id = w.uuid4()
    return [call(body={"request_id": str(id)}, reply={"echo": str(id)}), call(body={"request_id": str(id), "n": 2})]


def one_id_in_three_forms(w):
    id = w.uuid4()
    return [call(body={"ref": str(id)}), call(f"https://api.test/jobs/{id.hex}"), chat(f"Job {id.hex[:8]} is done")]


def one_id_becomes_two(w):
    first, second = w.uuid4(), w.uuid4()
    return [call(body={"create": str(first)}), call(body={"cancel": str(w.pick(first, second))})]


def two_ids_become_one(w):
    first, second = w.uuid4(), w.uuid4()
    return [call(body={"create": str(first)}), call(body={"cancel": str(w.pick(second, first))})]


def start_of_another_id(w):
    first, second = str(w.uuid4()), str(w.uuid4())
    return [call(body={"create": [first, second]}), call(body={"delete": w.pick(first, second)[:8]})]


def ids_swapped(w):
    payer, payee = str(w.uuid4()), str(w.uuid4())
    transfer = w.pick({"from": payer, "to": payee}, {"from": payee, "to": payer})
    return [call(body={"payer": payer}), call(body={"payee": payee}), call(body=transfer)]


def streamed(*pieces):
    events = ({"choices": [{"index": 0, "delta": {"content": piece}}]} for piece in pieces)
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()


# Each with the explanation that it needs, if any.
HARMLESS = {
    "key order and spacing": (
        None,
        lambda w: call(body=w.pick('{"a":1,"b":[2]}', '{ "b": [2], "a": 1 }'), headers=JSON),
    ),
    "JSON escapes": (None, lambda w: call(body=w.pick('{"a":"\\u00e9\\/"}', '{"a":"é/"}'), headers=JSON)),
    "a number spelt another way": (None, lambda w: call(body=w.pick('{"t":0.50}', '{"t":5e-1}'), headers=JSON)),
    "order of query names": (None, lambda w: call("https://api.test/s?" + w.pick("a=1&b=x+y", "b=x%20y&a=1"))),
    "order of form fields": (None, lambda w: form(w.pick("a=1&b=2", "b=2&a=1"))),
    "user agent": (None, lambda w: call(headers={"User-Agent": w.pick("sdk/1", "sdk/2")})),
    "retry count": (None, lambda w: call(headers={"x-stainless-retry-count": w.pick("0", "1")})),
    "trace parent": (None, lambda w: call(headers={"traceparent": f"00-{w.unseen_uuid().hex}-01"})),
    "another API key": ("credential", lambda w: call(headers={"Authorization": "Bearer " + w.letters(30)})),
    "multipart boundary": (None, lambda w: upload("a.txt", "text", w.letters(20))),
    "compressed this time": (
        None,
        lambda w: w.pick(
            call(body='{"a":1}', headers=JSON),
            call(body=gzip.compress(b'{"a":1}'), headers={**JSON, "content-encoding": "gzip"}),
        ),
    ),
    "ISO with offset, across summer time": ("clock", lambda w: chat(f"Event Date: {w.now.isoformat()}")),
    "ISO in UTC": ("clock", lambda w: call(body={"at": w.now.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")})),
    "str(datetime.now())": ("clock", lambda w: chat(f"Now: {w.now.replace(tzinfo=None)}")),
    "spelt out": ("clock", says("%A, %B %d, %Y, %I:%M:%S %p")),
    "spelt out with at and a zone": ("clock", says("%a %d %b %Y at %H:%M %Z")),
    "ctime": ("clock", lambda w: chat(w.now.ctime())),
    "the date command": ("clock", says("%a %b %e %H:%M:%S %Z %Y")),
    "American digits": ("clock", says("%m/%d/%Y, %-I:%M:%S\u202f%p")),
    "European digits": ("clock", says("%d.%m.%Y %H:%M")),
    "today, in a prompt": ("clock", says("%Y-%m-%d")),
    "today with its weekday": ("clock", says("%B %-d, %Y (%A)")),
    "date and time on two lines": ("clock", says("Date: %Y-%m-%d\nTime: %H:%M:%S\nDay: %A")),
    "HTTP date in a header": ("clock", lambda w: call(headers={"x-at": format_datetime(w.now.astimezone(UTC), True)})),
    "epoch seconds": ("clock", lambda w: call(body={"ts": int(w.now.timestamp())})),
    "epoch as a float": ("clock", lambda w: call(body={"ts": w.now.timestamp()})),
    "epoch milliseconds in a query": ("clock", lambda w: call(f"https://api.test/q?_={w.now.timestamp() * 1e3:.0f}")),
    "a clock in JSON in a string": ("clock", lambda w: tool_turn(("c1", json.dumps({"log": f"at\n{w.now}"})))),
    "a clock in a form": ("clock", lambda w: form(urlencode({"at": w.now.isoformat()}))),
    "a clock in the path": ("clock", lambda w: call(f"https://api.test/log/{quote(w.now.isoformat())}")),
    "a clock in a file name": ("clock", lambda w: upload(w.now.strftime("report_%Y%m%d_%H%M%S.csv"), "a,b")),
    "a clock in the second that dated a model's reply": (
        "clock",
        lambda w: [chat("Hi", reply={"created": int(RECORDED.timestamp())}), chat(f"At {int(w.now.timestamp())}")],
    ),
    "a log line": (
        "clock",
        lambda w: chat(f"{w.now:%Y-%m-%d %H:%M:%S},{w.now.microsecond // 1000:03} - INFO - started"),
    ),
    "a name with microseconds": ("clock", says("run_%Y%m%d_%H%M%S_%f and %Y%m%d-%H%M")),
    "a zone's name and offset": ("clock", says("%Y-%m-%d %H:%M:%S %Z%z")),
    "another zone than the run's": ("clock", lambda w: chat(w.now.astimezone(ZoneInfo("Europe/Berlin")).isoformat())),
    "a weekday and a Japanese date": ("clock", says("%A, %Y年%m月%d日")),
    "today, which a search result mentions": (
        "clock",
        lambda w: [call(reply={"published": f"{RECORDED:%Y-%m-%d}"}), chat(f"Today is {w.now:%Y-%m-%d}.")],
    ),
    "a URL-safe token": ("fresh id", lambda w: chat(f"Session {w.token()}.")),
    "the start of a uuid4": ("fresh id", lambda w: chat(f"Run {str(w.uuid4())[:13]}, part {w.uuid4().hex[:8]}-001")),
    "a short tool-call id": ("fresh id", lambda w: tool_turn((f"call_{w.choices(9)}", "190"))),
    "a temporary name in a folder of its own": ("place", lambda w: chat(f"See /tmp/app/job_{w.temp_name()}.txt")),
    "uuid4 in a prompt": ("fresh id", lambda w: chat(f"Session {w.uuid4()}.")),
    "uuid4 in a header": ("fresh id", lambda w: call(headers={"x-session": str(w.uuid4()).upper()})),
    "uuid4 as a JSON name": ("fresh id", lambda w: call(body={"items": {str(w.uuid4()): 1, "b": 2}})),
    "one id in three forms": ("fresh id", one_id_in_three_forms),
    "idempotency key": ("fresh id", lambda w: call(headers={"Idempotency-Key": f"retry-{w.uuid4()}"})),
    "request_id that a reply echoed": ("fresh id", echoed_id),
    "request_id in JSON in a string": ("fresh id", lambda w: chat(json.dumps({"request_id": w.uuid4().hex}))),
    "client-made tool-call id": ("fresh id", lambda w: tool_turn((f"pyd_ai_{w.uuid4().hex}", "190"))),
    "tool-call id in base 62": ("fresh id", lambda w: tool_turn((f"call_{w.choices(24)}", "190"))),
    "random bytes in a prompt": ("fresh id", lambda w: chat(f"Session {w.urandom(8).hex()}.")),
    "random bytes in base 64": ("fresh id", lambda w: call(body={"request_id": b64encode(w.urandom(15)).decode()})),
    "a UUID that holds its time": ("fresh id", lambda w: call(body={"order": str(w.uuid7())})),
    "a key of two random parts": (
        "fresh id",
        lambda w: call(headers={"Idempotency-Key": f"pay-{w.choices(10)}-{w.urandom(6).hex()}"}),
    ),
    "JSON-RPC id": ("fresh id", lambda w: rpc(w.pick(3, 7), {"q": "a"})),
    "temporary folder": ("place", lambda w: chat(f"Read {w.pick('/tmp', '/var/folders/x1/T')}/tmp{w.temp_name()}/a")),
    "temporary file with a prefix": ("place", lambda w: chat(f"Saved to /tmp/agent-{w.temp_name()}.json")),
    "temporary name of an upload": ("place", lambda w: upload(f"tmp{w.temp_name()}.wav", "sound")),
    "working folder": ("place", lambda w: chat(f"You work in {w.cwd}. See {w.cwd}/README.md")),
    "home folder": ("place", lambda w: call(body={"file": f"{w.home}/.config/app.toml"})),
}

REAL = {
    "one word": lambda w: chat(w.pick("sell 1000", "sell 9000")),
    "a long number": lambda w: chat(f"refund order {w.pick(10000001, 10000002)}"),
    "temperature": lambda w: chat("Hi", temperature=w.pick(0.2, 0.7)),
    "a tool's description": lambda w: chat("Hi", tools=[{"description": w.pick("in dollars", "in shares")}]),
    "a number's type": lambda w: call(body={"qty": w.pick(1, "1")}),
    "true for one": lambda w: call(body={"all": w.pick(1, True)}),
    "the last digit of a huge integer": lambda w: call(body={"id": 10**30 + w.pick(1, 2)}),
    "beyond a float's precision": lambda w: call(body=f'{{"x":0.1000000000000000000{w.pick(1, 2)}}}', headers=JSON),
    "null for absent": lambda w: call(body=w.pick({"a": 1}, {"a": 1, "limit": None})),
    "array order": lambda w: call(body={"route": w.pick(["a", "b"], ["b", "a"])}),
    "a repeated JSON name": lambda w: call(body=f'{{"qty":{w.pick(1, 9)},"qty":5}}', headers=JSON),
    "a blank query value": lambda w: call("https://api.test/s?a=1" + w.pick("", "&force=")),
    "order of repeated query values": lambda w: call("https://api.test/s?" + w.pick("by=a&by=b", "by=b&by=a")),
    "an escaped slash": lambda w: call("https://api.test/" + w.pick("a/b", "a%2Fb")),
    "the method": lambda w: call(method=w.pick("GET", "DELETE")),
    "the port": lambda w: call(f"https://api.test:{w.pick(8443, 9443)}/a"),
    "a tenant header": lambda w: call(headers={"X-Tenant-Id": w.pick("acme", "globex")}),
    "a tenant header that is a UUID": lambda w: call(headers={"X-Tenant-Id": w.pick(A, B)}),
    "a beta header": lambda w: chat("Hi", headers={"anthropic-beta": w.pick("pdfs-2024-09-25", "pdfs-2025-09-25")}),
    "one byte of a file": lambda w: upload("a.txt", w.pick("text", "test")),
    "swapped tool results": lambda w: tool_turn(*zip("ab", w.pick(["190", "12"], ["12", "190"]), strict=True)),
    "an amount beside a clock": lambda w: chat(f"{w.now} {w.pick(1000, 9000)}"),
    "an amount straight after a date": lambda w: chat(f"{w.now:%Y-%m-%d %H:%M:%S},{w.pick(100, 200)}"),
    "a counter after a clock in a name": lambda w: upload(f"{w.now:%Y%m%d_%H%M%S}_00{w.pick(1, 2)}.csv", "a,b"),
    "an amount that is an epoch in size": lambda w: call(body={"cents": w.pick(1500000000, 1900000000)}),
    "in one hour, in two": lambda w: call(body={"at": (w.now + w.pick(1, 2) * HOUR).isoformat()}),
    "now, in one hour": lambda w: call(body={"at": (w.now + w.pick(0, 1) * HOUR).isoformat()}),
    "in one minute, now": lambda w: call(body={"at": int(w.now.timestamp()) + w.pick(60, 0)}),
    "in five hours, which is now in UTC": lambda w: chat(f"At {w.now + w.pick(0, 4) * HOUR:%Y-%m-%d %H:%M}"),
    "another zone": lambda w: call(body={"at": w.now.astimezone(timezone(w.pick(1, 9) * HOUR)).isoformat()}),
    "seconds for milliseconds": lambda w: call(body={"ts": int(w.now.timestamp() * w.pick(1000, 1))}),
    "day and month swapped": lambda w: chat(w.now.strftime(w.pick("%m/%d/%Y %H:%M", "%d/%m/%Y %H:%M"))),
    "a booking date": lambda w: chat(f"Today is {w.now:%Y-%m-%d}. Book {w.pick('2027-06-01', '2027-06-02')}."),
    "today, then tomorrow": lambda w: chat(f"Book a table for {w.now + w.pick(0, 1) * DAY:%B %d, %Y}"),
    "a bare date outside a model call": lambda w: call(body={"trade_date": f"{w.now:%Y-%m-%d}"}),
    "a wrong weekday": lambda w: chat(f"{w.pick('Friday', 'Sunday')}, {w.now:%B %d, %Y}"),
    "a reply's time replaced by now": lambda w: [
        call("https://api.test/quote", reply={"at": RECORDED.isoformat()}),
        call(body={"quoted_at": w.now.isoformat()}),
    ],
    "a time from the command line": lambda w: call(body={"as_of": w.argument(w.now.isoformat())}),
    "an id changed in the source": lambda w: call(body={"account": w.pick(A, B)}),
    "an id in the path changed in the source": lambda w: call(
        f"https://api.test/users/{w.pick(A, B)}", method="DELETE"
    ),
    "a constant id, now a fresh one": lambda w: call(body={"account": w.pick(A, str(w.uuid4()))}),
    "a fresh id, now a constant one": lambda w: call(body={"account": w.pick(str(w.uuid4()), A)}),
    "another id from an earlier reply": lambda w: [call(reply={"ids": [A, B]}), call(body={"cancel": w.pick(A, B)})],
    "another request_id from an earlier reply": lambda w: [
        call(reply={"pending": [A, B]}),
        call(body={"request_id": w.pick(A, B)}),
    ],
    "a request_id that a model streamed in pieces": lambda w: [
        chat("Which?", reply=streamed(A[:10], A[10:21], A[21:])),
        call(body={"request_id": w.pick(A, str(w.uuid4()))}),
    ],
    "a result under the model's other call id": lambda w: [
        chat("Go", reply={"tool_calls": [{"id": "call_Zk3q9XbT7mWp2Lr8"}, {"id": "call_h5Nv1CyD4sGj6Fa0"}]}),
        tool_turn((w.pick("call_Zk3q9XbT7mWp2Lr8", "call_h5Nv1CyD4sGj6Fa0"), "190")),
    ],
    "a constant request_id": lambda w: call(body={"request_id": w.pick(A, B)}),
    "a constant request_id in a form": lambda w: form(f"request_id={w.pick(A, B)}"),
    "a constant request_id in JSON in a string": lambda w: chat(json.dumps({"request_id": w.pick(A, B)})),
    "a constant idempotency key": lambda w: call(headers={"Idempotency-Key": f"pay-{w.pick(A, B)}"}),
    "a constant key in base 62": lambda w: call(body={"clientToken": w.pick("Zk3q9XbT7mWp2Lr8", "h5Nv1CyD4sGj6Fa0")}),
    "a constant tool-call id": lambda w: tool_turn((w.pick("call_Zk3q9XbT7mWp", "call_h5Nv1CyD4sGj"), "190")),
    "a constant message id": lambda w: call(body={"message": {"messageId": w.pick(A, B), "parts": []}}),
    "a constant request_id, now a uuid4": lambda w: call(body={"request_id": w.pick(A, str(w.uuid4()))}),
    "a constant request_id, now random bytes": lambda w: call(
        body={"request_id": w.pick(A.replace("-", ""), w.urandom(16).hex())}
    ),
    "a fresh request_id, now a constant": lambda w: call(body={"request_id": w.pick(str(w.uuid4()), B)}),
    "another name before a fresh key": lambda w: call(
        headers={"Idempotency-Key": f"{w.pick('alice', 'bobby')}-{w.choices(20)}"}
    ),
    "a constant UUID that holds a time": lambda w: call(
        body={"request_id": w.pick("019b5700-0000-7abc-8def-0123456789ab", "019b5701-1111-7cba-9fed-ba9876543210")}
    ),
    "a constant file that looks temporary": lambda w: chat(f"Read /tmp/tmp{w.pick('a8k2x9q1', 'z3m7c4w6')}"),
    "a constant upload that looks temporary": lambda w: upload(f"tmp{w.pick('a8k2x9q1', 'z3m7c4w6')}.csv", "a,b"),
    "a reply's date replaced by today, after the word now": lambda w: [
        call(reply={"due": f"{RECORDED:%Y-%m-%d}"}),
        chat(f"Now ship it on {w.now:%Y-%m-%d}."),
    ],
    "a request_id from the command line": lambda w: call(body={"request_id": w.argument(w.pick(A, B))}),
    "a request_id that counts": lambda w: call(body={"request_id": w.pick("REQ-20260001", "REQ-20260002")}),
    "an idempotency key with a meaning": lambda w: call(headers={"Idempotency-Key": w.pick("pay-alice", "pay-bobby")}),
    "a request_id to look up": lambda w: call(f"https://api.test/status?request_id={w.pick(A, B)}"),
    "a request_id in prose": lambda w: chat(f"Approve refund request_id: {w.pick(A, B)}"),
    "another id that a reply spelt otherwise": lambda w: [
        call(reply={"pending": [A.upper(), "urn:1:" + B.replace("-", "")]}),
        call(body={"request_id": w.pick(A, B)}),
    ],
    "the start of another id": start_of_another_id,
    "start and end swapped": lambda w: call(
        body=dict(zip(w.pick("ab", "ba"), [w.now.timestamp() - 0.5, w.now.timestamp()], strict=True))
    ),
    "a counter after a point": lambda w: chat(f"Open report-{w.now:%Y%m%d_%H%M%S}.00{w.pick(1, 2)}"),
    "a route that is called like the folder": lambda w: call(f"https://api.test{w.cwd}/1", method="DELETE"),
    "the scheme": lambda w: call(w.pick("https", "http") + "://api.test:8443/a"),
    "a table whose name starts with tmp": lambda w: chat(f"DROP TABLE {w.pick('tmp_q1sales', 'tmp_q4costs')}"),
    "a branch called like pytest's folder": lambda w: chat(f"Merge feature/pytest-{w.pick(7, 8)}"),
    "an API of one's own at /v1/logs": lambda w: call("https://api.test/v1/logs", {"hours": w.pick(8, 80)}),
    "one id becomes two": one_id_becomes_two,
    "two ids become one": two_ids_become_one,
    "payer and payee swapped": ids_swapped,
    "an id beside JSON-RPC's": lambda w: rpc(w.pick(3, 7), {"id": w.pick(3, 7)}),
    "a JSON-RPC call answered on another stream": lambda w: rpc(w.pick(3, 7), {}, reply=b"Accepted"),
    "another file in the temporary folder": lambda w: chat(f"Delete /tmp/{w.pick('customer', 'supplier')}"),
    "a name that only looks temporary": lambda w: chat(f"Drop {w.pick('tmp_invoice', 'tmp_payment')}"),
    "another file under a temporary name": lambda w: chat(f"rm /tmp/tmp{w.temp_name()}/{w.pick('a', 'b')}.txt"),
    "home for the working folder": lambda w: chat(f"rm -r {w.pick(w.cwd, w.home)}/data"),
    "another file's name": lambda w: upload(w.pick("q1-2026.csv", "q2-2026.csv"), "a,b"),
}
