"""MCP's Python client, which does what mcp_client.cjs does."""

import asyncio
import json
import sys

from mcp import Client
from mcp.client.oauth import BrowserAuth


async def show(address):
    print(address, flush=True)


async def main(url, client_metadata_url=None):
    auth = BrowserAuth("Python SDK", client_metadata_url=client_metadata_url, open_url=show)
    async with Client(url, auth=auth) as client:
        while line := await asyncio.to_thread(sys.stdin.readline):
            result = await client.call_tool(**json.loads(line))
            print(json.dumps(result.structured_content), flush=True)


asyncio.run(main(*sys.argv[1:]))
