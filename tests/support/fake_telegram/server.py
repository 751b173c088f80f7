"""The HTTP server. It runs on its own thread, so that a test can block while the bot sends
requests.
"""

import asyncio
import copy
import threading
import traceback
from email.utils import formatdate
from typing import Any

from aiohttp import web

from tests.support.fake_telegram.errors import ApiError
from tests.support.fake_telegram.methods import METHODS
from tests.support.fake_telegram.parameters import decode_parameters, read_fields
from tests.support.fake_telegram.polling import LongPollHandler
from tests.support.fake_telegram.request_validation import RequestValidator
from tests.support.fake_telegram.state import ServerState

MAX_UPLOAD_BYTES = 50 * 2**20


class HttpServer:
    def __init__(self, state: ServerState, validator: RequestValidator | None) -> None:
        self._state = state
        self._validator = validator
        self._polling = LongPollHandler(state)
        self._stopping = False
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(
            target=self._loop.run_forever, name="fake-telegram", daemon=True
        )

    def start(self) -> str:
        """Start the server thread and return the base URL."""
        self._thread.start()
        self._state.wake_poll = lambda: self._loop.call_soon_threadsafe(self._polling.wake_poll)
        return asyncio.run_coroutine_threadsafe(self._start_site(), self._loop).result()

    def stop(self) -> None:
        with self._state.lock:
            self._state.wake_poll = lambda: None
        asyncio.run_coroutine_threadsafe(self._shut_down(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _start_site(self) -> str:
        @web.middleware
        async def handle_errors(request: web.Request, handler: Any) -> web.StreamResponse:
            response = await self._run_handler(request, handler)
            response.headers["Date"] = formatdate(self._state.get_time(), usegmt=True)
            return response

        app = web.Application(client_max_size=MAX_UPLOAD_BYTES, middlewares=[handle_errors])
        app.router.add_get("/file/bot{token}/{path:.+}", self._handle_download)
        app.router.add_route("*", "/bot{token}/{method}", self._handle_method_call)
        # Handler cancellation prevents a killed bot's abandoned poll from consuming updates.
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=1
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{self._runner.addresses[0][1]}"

    async def _shut_down(self) -> None:
        self._stopping = True
        self._polling.wake_poll()
        await self._runner.cleanup()
        await self._loop.shutdown_default_executor()

    async def _run_handler(self, request: web.Request, handler: Any) -> web.StreamResponse:
        try:
            return await handler(request)
        except ApiError as exception:
            error = exception
        except web.HTTPException as exception:
            error = ApiError(exception.status, exception.reason)
        except ConnectionError:  # the client disconnected during the request
            error = ApiError(400, "Bad Request")
        except Exception:
            # The bot recovers from HTTP 500, so record a violation to fail the test.
            with self._state.lock:
                self._state.violations.append(f"the server failed: {traceback.format_exc()}")
            error = ApiError(500, "Internal Server Error")
        finally:
            with self._state.lock:
                self._state.lock.notify_all()
        return web.json_response(error.to_json(), status=error.status)

    async def _handle_download(self, request: web.Request) -> web.Response:
        with self._state.lock:
            self._check_token(request)
            return web.Response(body=self._state.files.read_download(request.match_info["path"]))

    async def _handle_method_call(self, request: web.Request) -> web.Response:
        state, name = self._state, request.match_info["method"]
        method = name.lower()
        self._check_token(request)
        fields = await read_fields(request)

        def raise_if_failed() -> None:
            self._check_token(request)
            if self._stopping:
                raise ApiError(502, "Bad Gateway")
            if state.injected_errors[method]:
                raise state.injected_errors[method].popleft()

        with state.lock:
            if self._validator:
                state.violations += [
                    f"request {error}" for error in self._validator.find_errors(name, fields)
                ]
            params = decode_parameters(fields)
            state.calls[method].append(copy.deepcopy(params))
            raise_if_failed()

        if method == "getupdates":
            result = await self._polling.get_updates(params, raise_if_failed)
        elif method in METHODS:
            handler, result_type = METHODS[method]
            with state.lock:
                result = copy.deepcopy(handler(state, params))
                state.validate_schema(result_type, result)
        else:
            raise ApiError(404, "Not Found")

        with state.lock:
            if state.pending_drops[method] and request.transport:
                state.pending_drops[method] -= 1
                request.transport.abort()
        return web.json_response({"ok": True, "result": result})

    def _check_token(self, request: web.Request) -> None:
        if self._state.revoked or request.match_info["token"] != self._state.token:
            raise ApiError(401, "Unauthorized")
