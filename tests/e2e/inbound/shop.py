"""The agent of these tests: a FastAPI service. `EDIT` stands for a change to its source."""

import asyncio
import os
import uuid
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import httpx
from fastapi import BackgroundTasks, FastAPI, Header, HTTPException, Response
from fastapi.responses import StreamingResponse

import playhead
from playhead.asgi import PlayheadMiddleware

EDIT = os.environ.get("EDIT", "")
client = httpx.AsyncClient(base_url=os.environ["ORIGIN"])
tasks = set()


@asynccontextmanager
async def lifespan(_):
    await client.get("/token")
    yield
    await client.delete("/token")


app = FastAPI(lifespan=lifespan)
app.add_middleware(PlayheadMiddleware, labels=lambda scope: {"method": scope["method"]})


@playhead.boundary
def refund(order: str) -> int:
    return 0 if EDIT == "refund" else 40


@app.get("/healthz")
def health():
    return "ok"


@app.post("/refund")
async def refund_order(ticket: dict):
    policy = (await client.post("/policy", json={"order": ticket["order"]})).text
    return {
        "policy": policy,
        "amount": refund(ticket["order"]),
        "currency": "USD" if EDIT == "currency" else "EUR",
        "id": str(uuid.uuid4()),
        "at": datetime.now(UTC).isoformat(),
    }


@app.post("/track")
async def track(parcel: dict):
    request_id = str(uuid.uuid4()) if EDIT == "id" else parcel["id"]
    return (await client.post("/track", json={"request_id": request_id})).status_code


@app.get("/together/{order}")
async def together(order: str, then: str):
    await client.get(f"/open/{order}")
    await client.get(f"/wait/{then}")
    return order


@app.get("/stream")
async def stream(background: BackgroundTasks):
    async def pieces():
        yield "first\n"
        await client.get("/wait/seen")
        yield "second\n"
        tasks.add(asyncio.create_task(later()))

    async def later():
        await client.get("/wait/replied")
        tasks.add(asyncio.create_task(client.post("/mail")))

    background.add_task(client.post, "/audit")
    return StreamingResponse(pieces(), background=background)


@app.get("/forever")
async def forever():
    async def pieces():
        yield "first\n"
        await asyncio.Event().wait()

    return StreamingResponse(pieces())


@app.post("/account")
def account(_: dict, response: Response, authorization: str = Header()):
    if authorization[::-1] != os.environ["EXPECTED"]:
        raise HTTPException(401)
    response.set_cookie("session", "canary-set-" + "cookie-5521")
    return {"balance": 12, "access_token": "canary-reply-" + "token-7781"}


@app.get("/broken")
def broken():
    raise ValueError("no such ledger")
