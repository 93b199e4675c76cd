"""A relay to an engine's socket, which can hold a request back and can speak TLS."""

import asyncio
import contextlib
import re
import threading


class Relay:
    """Listens on the Unix socket `path`, or on a loopback port. A request that matches `hold` waits for `release`."""

    def __init__(self, engine_address, *, path=None, tls=None, hold=None):
        self._engine, self._hold = engine_address.removeprefix("unix://"), hold
        self.holding, self.release, self.answered = threading.Event(), threading.Event(), threading.Event()
        self._loop = asyncio.new_event_loop()
        if path:
            self._server = self._loop.run_until_complete(asyncio.start_unix_server(self._serve, path))
            self.address = f"unix://{path}"
        else:
            self._server = self._loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0, ssl=tls))
            self.address = f"tcp://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        self._thread = threading.Thread(target=self._loop.run_forever)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        async def stop():
            self._server.close()
            others = asyncio.all_tasks() - {asyncio.current_task()}
            for task in others:
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)

        self.release.set()
        asyncio.run_coroutine_threadsafe(stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _serve(self, reader, writer):
        engine_reader, engine_writer = await asyncio.open_unix_connection(self._engine)
        held = False

        async def forward():
            nonlocal held
            with contextlib.suppress(OSError):
                while data := await reader.read(1 << 16):
                    if self._hold and not self.holding.is_set() and re.match(self._hold, data):
                        held = True
                        while b"Content-Type: application/json" in data and not data.endswith(b"}"):
                            data += await reader.read(1 << 16)
                        self.holding.set()
                        await asyncio.to_thread(self.release.wait)
                    engine_writer.write(data)
            if not held:  # the engine must not learn that the sender of a late request is gone
                engine_writer.close()

        async def answer():
            with contextlib.suppress(OSError):
                while data := await engine_reader.read(1 << 16):
                    if held:
                        self.answered.set()
                    writer.write(data)
            writer.close()

        try:
            await asyncio.gather(forward(), answer())
        except asyncio.CancelledError:
            engine_writer.close()
            writer.close()
