"""The agent of these tests, which acts for many users: as a script, as an ASGI service, or called by a test.

It keeps each user's profile and token, so a process that starts anew asks for what the recorded one had at hand.
"""

import asyncio
import json
import os
import sys
from urllib.parse import urlencode

import httpx

WAYS = ("bearer", "session", "cookie", "minted", "url", "nothing")
"""How the bank's API can tell the users apart."""


class Missed(Exception):
    pass


def shown_by(user):
    """The headers of the user's own request that the agent passes on."""
    return {
        "bearer": {"authorization": f"Bearer {user.get('password')}"},
        "session": {"cookie": f"session={user.get('password')}"},
        "cookie": {"cookie": f"user={user['name']}"},
    }.get(user["way"], {})


async def assist(user, headers, send, cache, heard):
    """`send` makes a request. Each answer is added to `heard`. The user is told the profile and nothing else."""

    async def ask(method, path, headers, body=b""):
        status, content = await send(method, path, headers, body)
        if status != 200:
            raise Missed(content)
        return json.loads(content)

    name, folder = user["name"], f"/users/{user['number']}" * (user["way"] == "url")
    if user["way"] == "minted":
        if (name, "token") not in cache:
            form = urlencode({"grant_type": "password", "username": name, "password": user["password"]}).encode()
            signed_in = await ask("POST", "/token", {"content-type": "application/x-www-form-urlencoded"}, form)
            cache[name, "token"] = signed_in["access_token"]
        headers = {"authorization": f"Bearer {cache[name, 'token']}"}
    if (name, "profile") not in cache:
        cache[name, "profile"] = (await ask("GET", f"{folder}/profile", headers))["answer"]
    heard.append(cache[name, "profile"])
    prompt = {"model": "m", "messages": [{"role": "user", "content": f"{user['question']} I am {heard[0]}."}]}
    reply = await ask("POST", "/v1/chat/completions", {"content-type": "application/json"}, json.dumps(prompt).encode())
    heard.append(reply["choices"][0]["message"]["content"])
    for _ in range(2):
        heard.append((await ask("GET", f"{folder}/balance", headers))["answer"])


async def attend(user, headers, send, cache):
    """What the agent heard, up to its first miss."""
    heard = []
    try:
        await assist(user, headers, send, cache, heard)
    except Missed:
        heard.append("miss")
    return heard


client = httpx.AsyncClient(timeout=45)
remembered = {}


async def over_http(method, path, headers, body):
    reply = await client.request(method, os.environ["BANK"] + path, headers=headers, content=body)
    return reply.status_code, reply.content


async def attend_aloud(user, headers):
    heard = await attend(user, headers, over_http, remembered)
    print(json.dumps([user["visit"], heard]), file=sys.stderr, flush=True)
    return heard


async def service(scope, receive, send):
    user = json.loads((await receive())["body"])
    headers = {
        name.decode(): value.decode() for name, value in scope["headers"] if name in (b"authorization", b"cookie")
    }
    heard = await attend_aloud(user, headers)
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"application/json")]})
    await send({"type": "http.response.body", "body": json.dumps({"profile": heard[0]}).encode()})


def with_middleware():
    from playhead.asgi import PlayheadMiddleware

    return PlayheadMiddleware(service)


async def main(how, users):
    if how == "together":
        await asyncio.gather(*(attend_aloud(user, shown_by(user)) for user in users))
    else:
        for user in users:
            await attend_aloud(user, shown_by(user))


if __name__ == "__main__":
    with open(sys.argv[2]) as file:
        asyncio.run(main(sys.argv[1], json.load(file)))
