"""The ports that Playhead listens on. They carry inputs to the engine and its answers back, and decide nothing.

    proxy      runs mitmproxy with the addon. `authority` signs its certificates, and `upstream` says how it gets out.
    control    serves the SDK's routes, and a sidecar's own.
    handlers   joins both of those to the engine. It is the only place where a decision becomes the addon's verdict.
    ingress    stands in front of a recorded service, and opens a run for each request.

- In replay, a request reaches its origin only through a `GoLive` decision. If the handler raises, it is refused.
- In recording, a failure to record does not fail the request, unless the user chose `--strict`.
- A port that is not on loopback needs a token. The ingress is the exception: it leads only to the user's service.
- aiohttp is slow to import, so only `control` and `ingress` import it, and they are loaded when they are needed.
"""
