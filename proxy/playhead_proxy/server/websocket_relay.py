"""Passes a WebSocket through the ingress, message by message. It starts no run."""

import asyncio
from contextlib import suppress

import aiohttp
from aiohttp import WSCloseCode, WSMsgType, web
from multidict import CIMultiDict
from yarl import URL

type _End = web.WebSocketResponse | aiohttp.ClientWebSocketResponse

_HANDSHAKE = ("Key", "Version", "Extensions", "Protocol")
_NEVER_SENT = (0, 1005, WSCloseCode.ABNORMAL_CLOSURE)


async def relay(
    request: web.Request, session: aiohttp.ClientSession, url: URL, headers: CIMultiDict[str]
) -> web.StreamResponse:
    offered = [each.strip() for each in ",".join(headers.getall("Sec-WebSocket-Protocol", ())).split(",") if each]
    for name in _HANDSHAKE:
        headers.popall(f"Sec-WebSocket-{name}", None)
    try:
        agent = await session.ws_connect(url, headers=headers, protocols=offered, autoping=False, max_msg_size=0)
    except aiohttp.WSServerHandshakeError as refusal:
        return web.Response(status=refusal.status if refusal.status >= 300 else 502)
    except aiohttp.ClientError:
        return web.Response(status=502, text=f"playhead: the agent at {url.origin()} could not be reached\n")
    async with agent:
        client = web.WebSocketResponse(
            protocols=[agent.protocol] if agent.protocol else (), autoping=False, max_msg_size=0, compress=False
        )
        await client.prepare(request)
        await asyncio.gather(_pump(client, agent), _pump(agent, client))
    return client


async def _pump(source: _End, sink: _End) -> None:
    code, reason = int(WSCloseCode.GOING_AWAY), b""
    with suppress(ConnectionError):
        while True:
            message = await source.receive()
            match message.type:
                case WSMsgType.TEXT:
                    await sink.send_str(message.data)
                case WSMsgType.BINARY:
                    await sink.send_bytes(message.data)
                case WSMsgType.PING:
                    await sink.ping(message.data)
                case WSMsgType.PONG:
                    await sink.pong(message.data)
                case WSMsgType.CLOSE:
                    code = WSCloseCode.OK if message.data in _NEVER_SENT else message.data
                    reason = (message.extra or "").encode()
                    break
                case WSMsgType.CLOSING:  # The other pump is closing it.
                    return
                case _:
                    break
    await sink.close(code=code, message=reason)
