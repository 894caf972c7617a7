import json

from tests.harness.agents import post, send
from tests.harness.origin import whole


def test_a_run_is_listed_and_shown_with_the_documented_keys(playhead, origin):
    origin.on("/orders", whole({"state": "filled"}, status=201))
    options = ["--name", "trade", "--label", "desk=equities", "--label", "formula=a=b"]
    playhead.record(
        send, f"{origin.url}/quote?s=ACME", post(f"{origin.url}/orders", json={"sell": 1000}), options=options
    )
    labels = {"desk": "equities", "formula": "a=b"}

    (listed,) = playhead.runs()
    assert listed.items() >= {"name": "trade", "status": "complete", "labels": labels, "steps": 2}.items()
    assert listed["started"]

    shown = playhead.show()
    assert shown.items() >= {"id": listed["id"], "name": "trade", "status": "complete", "labels": labels}.items()
    quote, order = shown["steps"]
    assert (quote["index"], quote["input"]["url"]) == (1, f"{origin.url}/quote?s=ACME")
    assert order.items() >= {"index": 2, "kind": "http", "parent": None, "error": None}.items()
    assert order["name"] == f"POST {origin.address}/orders"
    assert order["input"].keys() >= {"method", "url", "headers", "body"}
    assert order["output"].keys() >= {"status", "headers", "body"}
    assert (order["input"]["method"], order["output"]["status"]) == ("POST", 201)
    assert "1000" in json.dumps(order["input"]["body"])

    assert "trade" in playhead.cli("ls").stdout
    assert "/orders" in playhead.cli("show", "trade").stdout
    assert "filled" in playhead.cli("show", "trade", "2").stdout


def test_a_run_is_found_by_id_prefix_name_or_as_the_last(playhead):
    ids = []
    for name in ("nightly", "nightly", "other"):
        playhead.record(["true"], options=["--name", name])
        ids.append(playhead.show("last")["id"])

    assert len(set(ids)) == 3
    assert playhead.show(ids[0])["id"] == playhead.show(ids[0][:8])["id"] == ids[0]
    assert playhead.show("nightly")["id"] == ids[1]


def test_the_store_is_the_option_else_the_variable_else_a_folder_here(playhead):
    def names(*options):
        return [run["name"] for run in json.loads(playhead.cli("ls", "--json", *options).stdout)]

    playhead.record(["true"], options=["--name", "chosen", "--store", "elsewhere"])
    assert names() == []
    assert names("--store", "elsewhere") == ["chosen"]

    del playhead.env["PLAYHEAD_STORE"]
    playhead.record(["true"], options=["--name", "default"])
    assert names("--store", ".playhead") == ["default"]


def test_listing_loads_neither_the_proxy_nor_a_server(playhead):
    playhead.record(["true"])
    imported = playhead.cli("ls", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "playhead_proxy.store" in imported
    unneeded = ("mitmproxy", "aiohttp", "cryptography", "obstore", "asyncio", "playhead_proxy.redact")
    assert [heavy for heavy in unneeded if heavy in imported] == []
