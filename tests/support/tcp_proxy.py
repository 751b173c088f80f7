"""A loopback TCP proxy for injecting network faults."""

import asyncio
import threading
from contextlib import suppress


class TcpProxy:
    """Forwards connections from `url` to the local `port`, or closes them if `port` is None."""

    def __init__(self, port=None):
        self.port = port
        self.blackholes_new_connections = False  # If true, accept connections but forward nothing.
        self._writers = set()
        self._blackholed_writers = set()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self):
        self._thread.start()
        self._server = self._run_on_loop(
            asyncio.start_server(self._handle_connection, "127.0.0.1", 0)
        )
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    def __exit__(self, *_):
        self.disconnect_upstream()
        self._run_on_loop(self._close_server())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def disconnect_upstream(self):
        """Abort all connections, and reject new ones until `port` is set again."""
        self.port = None
        self._run_on_loop(self._abort_connections())

    def blackhole_open_connections(self):
        """Stop forwarding data and EOF on the open connections, leaving them half-open."""
        self._run_on_loop(self._mark_blackholed())

    def _run_on_loop(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _abort_connections(self):
        for writer in self._writers:
            writer.transport.abort()

    async def _mark_blackholed(self):
        self._blackholed_writers |= self._writers

    async def _close_server(self):
        self._server.close()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})

    async def _handle_connection(self, client_reader, client_writer):
        self._writers.add(client_writer)
        if self.blackholes_new_connections:
            return
        if self.port is None:
            client_writer.close()
            return
        upstream_reader, upstream_writer = await asyncio.open_connection("127.0.0.1", self.port)
        self._writers.add(upstream_writer)
        await asyncio.gather(
            self._forward_data(client_reader, upstream_writer),
            self._forward_data(upstream_reader, client_writer),
        )

    async def _forward_data(self, reader, writer):
        with suppress(OSError):
            while data := await reader.read(2**16):
                if writer not in self._blackholed_writers:
                    writer.write(data)
        if writer not in self._blackholed_writers:
            writer.close()
