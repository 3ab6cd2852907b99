"""The least that the work can take: the same spawns and cells, all four servers at once.

It checks nothing, waits for events and never polls. Usage: floor.py URL PROFILES NOTEBOOK...
"""

import asyncio
import json
import os
import sys
import uuid
from pathlib import Path

import aiohttp


async def serve(http, profile, notebooks):
    user = f"hub/api/users/floor-{profile}"
    await http.post(user)
    await http.post(f"{user}/server", json={"profile": profile})
    await (await http.get(f"{user}/server/progress")).read()
    for cells in notebooks:
        kernels = f"user/floor-{profile}/api/kernels"
        kernel = f"{kernels}/{(await (await http.post(kernels)).json())['id']}"
        async with http.ws_connect(f"{kernel}/channels") as socket:
            for code in cells:
                await execute(socket, code)
        await http.delete(kernel)
    await http.delete(f"{user}/server")
    await http.delete(user)


async def execute(socket, code):
    header = {"msg_id": uuid.uuid4().hex, "msg_type": "execute_request", "version": "5.3"}
    request = {"header": header, "parent_header": {}, "metadata": {}, "channel": "shell"}
    await socket.send_json({**request, "content": {"code": code, "silent": False}})
    async for frame in socket:
        message = frame.json()
        if message["parent_header"].get("msg_id") == header["msg_id"]:
            if message["msg_type"] == "execute_result":
                print(message["content"]["data"]["text/plain"])
            if message["content"].get("execution_state") == "idle":
                return


async def main(url, profiles, *paths):
    documents = (json.loads(Path(path).read_text()) for path in paths)
    notebooks = [["".join(cell["source"]) for cell in each["cells"]] for each in documents]
    headers = {"Authorization": f"token {os.environ['JUPYTERHUB_API_TOKEN']}"}
    async with aiohttp.ClientSession(url, headers=headers, raise_for_status=True) as http:
        await asyncio.gather(*(serve(http, each, notebooks) for each in profiles.split(",")))


asyncio.run(main(*sys.argv[1:]))
