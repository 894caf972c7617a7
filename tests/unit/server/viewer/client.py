"""A running viewer, asked as its page would ask."""

from dataclasses import dataclass

import httpx

from tests.harness.process import PATIENCE, Process


@dataclass(frozen=True)
class Viewer:
    url: str
    token: str
    fragment: str = ""
    process: Process | None = None

    @property
    def link(self) -> str:
        return f"{self.url}?token={self.token}"

    def request(self, path: str, method: str = "GET", **options) -> httpx.Response:
        options["headers"] = {"Authorization": f"Bearer {self.token}", **options.get("headers", {})}
        # There is no TLS here, and loading the authorities would take longer than the request.
        return httpx.request(method, self.url + path, trust_env=False, verify=False, timeout=PATIENCE, **options)

    def ask(self, name: str, *, status: int = 200, **parameters: object) -> dict:
        response = self.request(f"api/{name}", params=parameters)
        assert response.status_code == status, response.text + (self.process.stderr if self.process else "")
        return response.json()
