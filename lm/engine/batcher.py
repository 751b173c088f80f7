"""The asynchronous interface of the engine, which runs on a single compute thread."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor

from lm.engine.engine import Engine, Sequence, SequenceGroup
from lm.engine.likelihood import score_continuations
from lm.engine.prefix_cache import OmittedSpan

PREFILL_CHUNK_TOKENS = 256


class RequestBatcher:
    """Callers must not run more concurrent requests than the engine has slots."""

    def __init__(self, engine: Engine, executor: Executor) -> None:
        self._engine = engine
        self._executor = executor
        self._pending: dict[SequenceGroup, asyncio.Future[list[Sequence]]] = {}
        self._engine_task: asyncio.Task[None] | None = None

    async def generate(self, group: SequenceGroup) -> list[Sequence]:
        self._pending[group] = asyncio.get_running_loop().create_future()
        self._engine.submit(group)
        if self._engine_task is None or self._engine_task.done():
            self._engine_task = asyncio.create_task(self._run_engine_loop())
        try:
            return await asyncio.shield(self._pending[group])
        except asyncio.CancelledError:
            group.is_aborted = True
            raise

    async def compute_log_likelihoods(
        self, prompt: list[int], continuations: list[list[int]]
    ) -> list[float]:
        """Return the log-likelihood of each of `continuations` after `prompt`."""
        cache = self._engine.prefix_cache
        sequences = await self.run_in_executor(score_continuations, cache, prompt, continuations)
        return [sum(sequence.logprobs) for sequence in sequences]

    async def prefill(self, prompt: list[int], omitted: OmittedSpan | None = None) -> None:
        """Add `prompt` to the prefix cache in chunks, so that a cancellation takes effect soon."""
        cache = self._engine.prefix_cache
        cached_count = await self.run_in_executor(cache.load_cached_prefix, prompt, omitted)
        for start in range(cached_count, len(prompt), PREFILL_CHUNK_TOKENS):
            await self.run_in_executor(cache.prefill, prompt[: start + PREFILL_CHUNK_TOKENS])

    async def run_in_executor[*Arguments, Result](
        self, function: Callable[[*Arguments], Result], *arguments: *Arguments
    ) -> Result:
        return await asyncio.get_running_loop().run_in_executor(
            self._executor, function, *arguments
        )

    async def _run_engine_loop(self) -> None:
        try:
            while self._pending:
                for group in await self.run_in_executor(self._engine.step):
                    self._pending.pop(group).set_result(group.sequences)
        except Exception as error:  # such as out of memory; later requests are unaffected
            self._engine.clear()
            while self._pending:
                _, future = self._pending.popitem()
                future.set_exception(error)
