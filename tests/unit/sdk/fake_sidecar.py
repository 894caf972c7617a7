"""The sidecar's end of the protocol in the standard library alone, so that these tests run on Python 3.10."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from playhead._client import link


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class FakeSidecar:
    def __init__(self):
        self.mode = "record"
        self.events = []
        self.asked = []
        self.authorizations = set()
        # By name: a verdict, or a function that gives one.
        self.verdicts = {}
        # Statuses to answer the next batches with, after taking them in.
        self.failures = []
        self._seen = set()
        self._unplayed = []
        self._server = _Server(("127.0.0.1", 0), _handler(self))
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()

    def recording(self):
        return link.attach(self.url, "record")

    @contextmanager
    def replaying(self, **options):
        self._unplayed = self.steps
        with link.attach(self.url, "replay", **options):
            yield

    def of_kind(self, kind):
        return [event for event in self.events if event["event"] == kind]

    @property
    def steps(self):
        ends = {event["id"]: event for event in self.of_kind("end")}
        return [{**ends.get(begin["id"], {}), **begin} for begin in self.of_kind("begin")]

    def parents(self):
        """Each step's name, and its parent's."""
        names = {step["id"]: step["name"] for step in self.steps}
        return {step["name"]: step["parent"] and names[step["parent"]] for step in self.steps}

    def answer(self, route, body):
        if route == "/v1/mode":
            return 200, {"mode": self.mode}
        if route == "/v1/ask":
            self.asked.append(body)
            verdict = self.verdicts.get(body["name"], self._match)
            return 200, verdict(body) if callable(verdict) else verdict
        for event in body["events"]:
            if (body["process"], event["seq"]) not in self._seen:
                self._seen.add((body["process"], event["seq"]))
                self.events.append({**event, "process": body["process"]})
        return (self.failures.pop(0), {"error": "not now"}) if self.failures else (200, {})

    def _match(self, begin):
        for step in self._unplayed:
            if _input(step, begin) == _input(begin, step) and "lost" not in begin:
                self._unplayed.remove(step)
                outcome = {key: step.get(key) for key in ("returned", "items", "changed", "error")}
                return {"verdict": "serve", "seconds": 0, "pace": 0, **outcome}
        return {"verdict": "miss", "message": f"nothing like {begin['name']}"}


def _input(step, other):
    arguments = {name: value for name, value in step["arguments"].items() if name != "$objects"}
    variables, others = arguments.pop("$variables", {}), other["arguments"].get("$variables", {})
    return step["name"], arguments, {name: value for name, value in variables.items() if name in others}


def _handler(sidecar):
    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            sidecar.authorizations.add(self.headers["Authorization"])
            body = self.rfile.read(int(self.headers["Content-Length"]))
            status, reply = sidecar.answer(self.path, json.loads(body or "null"))
            content = json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = answer

        def log_message(self, *_):
            pass

    return Handler
