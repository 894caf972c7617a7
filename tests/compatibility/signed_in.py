"""An agent with every sort of credential, recorded by each release. Its origin is never reached in replay."""

import base64
import os

import httpx

import playhead

SHOP = "http://127.0.0.1:47311"


class Account:
    def __init__(self, owner):
        self.owner = owner

    @playhead.boundary(name="add")
    def add(self, cart, item):
        cart.append(item)
        return len(cart)


with httpx.Client(base_url=SHOP, cookies={"lang": "en"}) as shop:
    key, word = os.environ["SHOP_API_KEY"], os.environ["DB_PASSWORD"]
    token = shop.post("/login", auth=("jo", key), json={"password": word}).json()["access_token"]
    shop.headers["Authorization"] = f"Bearer {token}"
    print(shop.get("/me", params={"api_key": key}).text)
    print(shop.post("/ask", json={"prompt": f"use {word}", "blob": base64.b64encode(key.encode()).decode()}).text)
    print(Account("jo").add([], "pen"))
