"""An MCP server with a tool that reads and one that writes: `python broker.py` for stdio, or give it a port."""

import random
import sys
from pathlib import Path

import anyio
from mcp.server.mcpserver import Context, MCPServer

PRICES = {"ACME": 101.5, "GLOBEX": 48.25}

server = MCPServer("broker", log_level="WARNING")


@server.tool()
async def get_quote(symbol: str, context: Context) -> float:
    """The price of one share."""
    await context.report_progress(1, 2, f"asking for {symbol}")
    await anyio.sleep(random.uniform(0, 0.2))
    return PRICES[symbol]


@server.tool()
def place_order(symbol: str, shares: int) -> str:
    """Buys shares."""
    with Path("orders.txt").open("a") as orders:
        print(symbol, shares, file=orders)
    return f"order {random.randrange(10**6)} is filled"


if len(sys.argv) > 1:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
