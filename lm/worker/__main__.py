"""`python -m lm.worker --models DIR`: serves the casts in DIR, and prints its address when ready.

The secret that clients must send comes from SOUNDALIKE_WORKER_SECRET: a long random text.
"""

import argparse
import asyncio
import json
import os
import sys
from contextlib import suppress
from pathlib import Path

from aiohttp import web
from yarl import URL

from lm.errors import MessageKey
from lm.logs import configure_logging
from lm.processes import attach_to_parent
from lm.schema import DEFAULT_PORT, SECRET_VARIABLE
from lm.worker.server import WorkerServer


async def run_server(worker: WorkerServer, host: str, port: int) -> None:
    runner = web.AppRunner(worker.create_app(), access_log=None, handler_cancellation=True)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port).start()
    except OSError as error:
        message = MessageKey("cannot_listen", host=host, port=port, cause=error.strerror)
        print(json.dumps({"error": message.to_json()}), flush=True)
        sys.exit(1)
    print(URL.build(scheme="http", host=host, port=runner.addresses[0][1]), flush=True)
    await asyncio.Event().wait()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m lm.worker", description=__doc__)
    parser.add_argument("--models", type=Path, required=True, help="holds a folder for each cast")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=DEFAULT_PORT, help="0 takes any free one")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    secret = os.environ.get(SECRET_VARIABLE)
    if not secret:
        parser.error(f"{SECRET_VARIABLE} is not set")
    configure_logging()
    if options.child:
        attach_to_parent()
    worker = WorkerServer(options.models.resolve(), secret)
    with suppress(KeyboardInterrupt):
        asyncio.run(run_server(worker, options.host, options.port))


if __name__ == "__main__":
    main()
