"""The service that the manual's commands speak of."""

from pathlib import Path

from fastapi import FastAPI

import playhead
from playhead.asgi import PlayheadMiddleware

app = FastAPI()
app.add_middleware(PlayheadMiddleware)


@playhead.boundary
def refund(order):
    return 0 if Path("fixed").exists() else 15


@app.post("/refunds")
def refunds(asked: dict):
    return {"amount": refund(asked["for"])}
