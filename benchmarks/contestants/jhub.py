"""jhub-client as deployers use it: a new user and server for each notebook, one after another.

It stops at the first failure. Usage: jhub.py URL PROFILES NOTEBOOK...
"""

import asyncio
import sys
import uuid

from jhub_client.execute import execute_notebook

# As in 2i2c's health check. It has to outlast z2jh's startTimeout of 300 s.
_SPAWN_SECONDS = 360


async def main(url, profiles, *paths):
    for profile in profiles.split(","):
        for path in paths:
            cells = await execute_notebook(
                url,
                path,
                username=f"jhub-{uuid.uuid4().hex[:8]}",
                create_user=True,
                delete_user=True,
                user_options={"profile": profile},
                server_creation_timeout=_SPAWN_SECONDS,
            )
            print(cells[-1][1])


asyncio.run(main(*sys.argv[1:]))
