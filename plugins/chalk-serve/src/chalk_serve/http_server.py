"""`chalk serve --http`: many runs at once, over OpenEnv's protocol."""

import asyncio
import functools
import logging

from aiohttp import web
from yarl import URL

from chalk import cli
from chalk.sdk import UsageError
from chalk_serve.catalog import always, catalog_routes
from chalk_serve.guard import HEALTH, guard
from chalk_serve.protocol import MAX_REQUEST_BYTES
from chalk_serve.rpc import serve_rpc
from chalk_serve.served_tasks import ServedTasks
from chalk_serve.sessions import Sessions
from chalk_serve.websocket import serve_websocket


async def serve_http(served: ServedTasks, sessions: Sessions, token: str, host: str, port: int) -> None:
    """Serve until cancelled. The first line on stdout is the server's URL."""
    app = web.Application(middlewares=[guard(token)], client_max_size=MAX_REQUEST_BYTES)
    app.add_routes(
        [
            web.get(HEALTH, always({"status": "healthy"})),
            web.get("/ws", functools.partial(serve_websocket, sessions)),
            web.post("/mcp", functools.partial(serve_rpc, sessions)),
            *catalog_routes(served),
        ]
    )
    app.on_shutdown.append(lambda _: sessions.close())
    # aiohttp logs the line that it cannot parse, and that line may hold the token.
    silent = logging.Logger("aiohttp", logging.CRITICAL)
    runner = web.AppRunner(app, access_log=None, logger=silent, auto_decompress=False, shutdown_timeout=5)
    await runner.setup()
    try:
        await _listen(runner, host, port)
        cli.echo(str(URL.build(scheme="http", host=host, port=runner.addresses[0][1])))
        cli.note(f"Serving {len(served.ids)} tasks to clients that have the token. Ctrl-C stops it.")
        await asyncio.Event().wait()
    finally:
        await runner.cleanup()


async def _listen(runner: web.AppRunner, host: str, port: int) -> None:
    try:
        await web.TCPSite(runner, host, port, backlog=1024).start()
    except OSError as error:
        raise UsageError(f"Cannot listen on port {port} of {host}: {error.strerror}.") from None
