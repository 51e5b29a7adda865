"""The other end of python.mjs: answers each line of JSON on stdin with one on stdout."""

import asyncio
import json
import os
import sys
import time

setup = json.loads(sys.argv[1])
deadline = setup["deadline"] / 1000 if "deadline" in setup else None


def serve(connect):
    """connect(endpoints) returns an async function from a prompt to its answer."""
    replies = sys.stdout
    sys.stdout = sys.stderr  # What a library prints is not a reply.
    asyncio.run(read_calls(connect, replies))


async def read_calls(connect, replies):
    await connect([setup["warmUp"]])("Hello")
    ask = connect(setup["endpoints"])

    async def answer(id, prompt=None):
        try:
            if prompt is None:
                reply = {"value": 1000 * time.process_time()}
            else:
                reply = {"value": await asyncio.wait_for(ask(prompt), deadline)}
        except Exception as error:
            reply = {"error": repr(error)}
        print(json.dumps({"id": id, **reply}), file=replies, flush=True)

    lines = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)
    calls = []  # The event loop alone does not keep a task alive.
    async for line in lines:
        calls.append(asyncio.create_task(answer(**json.loads(line))))
    os._exit(0)  # The caller is gone, so nobody waits for the calls that are open.
