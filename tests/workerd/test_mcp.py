import asyncio

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_the_official_client_lists_posts_and_reads_back(relay, mode, version):
    agent = relay.person("agent")

    async def use():
        async with (
            httpx2.AsyncClient(headers=relay.credentials(agent["token"])) as http,
            Client(
                streamable_http_client(f"{relay.url}/mcp", http_client=http), mode=mode
            ) as client,
        ):
            assert client.protocol_version == version
            tools = (await client.list_tools()).tools
            assert {tool.name: tool.annotations.read_only_hint for tool in tools} == {
                "list_events": True,
                "get_event": True,
                "list_sources": True,
                "post_event": False,
            }

            async def call(name, **arguments):
                return (await client.call_tool(name, arguments)).structured_content

            event = await call("post_event", kind="note", subject="From MCP", summary="Hello")
            assert await call("get_event", id=event["id"]) == event
            assert await call("list_events", source=agent["id"]) == {
                "events": [event],
                "next": None,
            }
            assert (await call("list_sources"))["sources"][0]["source"] == agent["id"]
            assert (await client.call_tool("get_event", {"id": 0})).is_error

    asyncio.run(use())
