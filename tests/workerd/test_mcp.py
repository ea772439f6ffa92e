import asyncio
from contextlib import asynccontextmanager

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from tests.support import seeding
from tests.support.callers import DEFAULT_LIMITS, eventually


@asynccontextmanager
async def connected(relay, token, mode="auto"):
    async with (
        httpx2.AsyncClient(headers=relay.credentials(token), trust_env=False) as http,
        Client(streamable_http_client(f"{relay.url}/mcp", http_client=http), mode=mode) as client,
    ):
        yield client


@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_the_official_client_lists_posts_and_reads_back(relay, mode, version):
    agent = relay.person("agent")

    async def use():
        async with connected(relay, agent["token"], mode) as client:
            assert client.protocol_version == version
            tools = (await client.list_tools()).tools
            assert {tool.name: tool.annotations.read_only_hint for tool in tools} == {
                "list_events": True,
                "wait_for_event": True,
                "get_event": True,
                "get_payload": True,
                "list_sources": True,
                "post_event": False,
                "publish": False,
            }

            async def call(name, **arguments):
                return (await client.call_tool(name, arguments)).structured_content

            event = await call("post_event", kind="note", subject="From MCP", summary="Hello")
            assert await call("get_event", id=event["id"]) == event
            assert await call("list_events", source=agent["id"]) == {
                "events": [event | {"has_data": False}],
                "next": None,
            }
            assert (await call("list_sources"))["sources"][0]["source"] == agent["id"]
            assert (await client.call_tool("get_event", {"id": 0})).is_error

    asyncio.run(use())


def test_an_agent_waits_for_builds_across_timeouts_and_then_finds_an_old_failure(start):
    relay, sizes = start(), []
    long = {"summary": "注" * 200, "data": {"log": "x" * 16_000}}
    seeding.begin_with_1000(
        relay, source="ci", kind="build.finished", subject="Build 7 FAILED", **long
    )
    seeding.multiply_events(relay, 5)
    relay.sql("UPDATE events SET received_at = received_at - 6 * 86400000 WHERE id = 1")
    for _ in range(30):
        relay.post(**long)
    relay.configure(**DEFAULT_LIMITS)
    token = relay.person("agent")["token"]

    async def build(number):
        fields = {"source": "ci", "kind": "build.finished", "subject": str(number)}
        await asyncio.to_thread(relay.post, **fields, **long)

    async def use():
        async with connected(relay, token) as client:

            async def call(name, **arguments):
                result = await client.call_tool(name, arguments)
                sizes.append(len(result.model_dump_json()))
                return result.structured_content

            async def wait(after, timeout_sec=1):
                filters = {"kind": "build.finished", "timeout_sec": timeout_sec}
                return await call("wait_for_event", after=after, **filters)

            timed_out = await wait(None)
            assert timed_out["event"] is None
            await build(1), await build(2)  # between two calls
            first = await wait(timed_out["after"])
            second = await wait(first["after"])
            waiting = asyncio.create_task(wait((await wait(second["after"]))["after"], 30))
            await asyncio.to_thread(eventually, lambda: relay.get("/health")["clients"])
            await build(3)
            builds = [first, second, await waiting]
            assert [each["event"]["subject"] for each in builds] == ["1", "2", "3"]

            await call("list_events"), await call("list_sources")
            page = {"events": [], "next": None}
            for _ in range(5):
                page = await call("list_events", q="failed", until="5d", before=page["next"])
                if page["events"]:
                    break
            assert [(each["id"], each["has_data"]) for each in page["events"]] == [(1, True)]

    asyncio.run(use())
    assert max(sizes) < 20_000
