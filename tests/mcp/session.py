"""Drives one session through `strawpot mcp` with the official client, and prints the protocol's revision.

The argument is the client's mode of handshake. The agent takes its task for a shell script.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters


async def main(mode):
    server = StdioServerParameters(command="strawpot", args=["mcp"], env=dict(os.environ))
    async with Client(server, mode=mode) as client:

        async def call(tool, on_progress=None, **arguments):
            result = await client.call_tool(tool, arguments, progress_callback=on_progress)
            assert not result.is_error, result
            return json.loads(result.content[0].text)

        async def let_it_end(_progress, _total, message):
            assert message == "Waiting for paint", message
            await asyncio.to_thread(Path(os.environ["SIGNALS"], "go").touch)

        assert len((await client.list_tools()).tools) == 11
        question = """await go; echo red > colour; report '{"last_message": "Is red right?"}'"""
        started = await call("start", name="paint", task=question)
        assert started["state"] in ("queued", "running"), started

        # The client gives up on this one, and tells the server so.
        try:
            await asyncio.wait_for(call("wait", ids=["paint"]), 0.3)
            sys.exit("The wait has returned too early")
        except TimeoutError:
            pass

        [asking] = await call("wait", let_it_end, ids=["paint"])
        assert asking["last_message"] == "Is red right?", asking
        assert (await call("verify", id="paint"))["verified"] is False
        [held] = await call("merge", id="paint")
        assert held["reason"] == "verify_failed", held

        await call("send", id="paint", text="echo blue > colour")
        await call("wait", ids=["paint"])
        assert "+blue" in (await call("diff", id="paint"))["patch"]
        [landed] = await call("merge", id="paint", message="Paint it", merge_strategy="squash")
        assert landed["state"] == "landed", landed

        assert (await client.call_tool("show", {"id": "nobody"})).is_error
        assert await call("sessions") == []
        print(client.protocol_version)


asyncio.run(main(sys.argv[1]))
