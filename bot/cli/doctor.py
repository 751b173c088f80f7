"""The checks of the `doctor` command. Each reported problem includes its fix."""

import os
import shutil
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import suppress
from enum import StrEnum
from importlib.metadata import version
from typing import NamedTuple

from yarl import URL

from bot.conversation.responder import Responder
from bot.memory.indexing import get_index_encoder
from bot.names import format_name_list
from bot.services import Services
from bot.store.admins import list_admins
from bot.store.casts import Cast, list_casts
from bot.strings import doctor as texts
from bot.telegram.delivery.http_request import AiohttpRequest, fetch_bot_user
from lm.errors import CodedError, UserError
from lm.worker.client import WorkerClient

GB = 10**9
MIN_FREE_BYTES = GB // 5
RECOMMENDED_FREE_BYTES = 6 * GB
TIMEOUT_SECONDS = 10
MIN_COMPUTE_CAPABILITY = 7.5  # The oldest architecture in torch's CUDA builds.


class CheckStatus(StrEnum):
    OK = "ok"
    NOTE = "note"
    FAIL = "FAIL"


class CheckResult(NamedTuple):
    status: CheckStatus
    subject: str
    message: str


async def run_checks(services: Services) -> AsyncIterator[CheckResult]:
    for result in await _check_telegram(services):
        yield result
    yield await _check_admins(services)
    yield await _check_device(services)
    directory = services.settings.data_dir
    stores_versions = services.settings.worker.url is None
    yield check_disk_space(shutil.disk_usage(directory).free, str(directory), stores_versions)
    casts = await list_casts(services.db)
    if not casts:
        yield CheckResult(CheckStatus.FAIL, "Model", str(CodedError("no_version")))
    for cast in casts:
        yield await _check_model(services, cast)
        encoder = await get_index_encoder(services.settings, services.db, cast)
        if encoder:
            yield await check_encoder(services.worker, cast.name, encoder)


async def _check_telegram(services: Services) -> list[CheckResult]:
    settings = services.settings.telegram
    try:
        bot_user = await fetch_bot_user(settings)
    except UserError as error:
        return [CheckResult(CheckStatus.FAIL, "Token", str(error))]
    privacy_result = CheckResult(CheckStatus.OK, "Privacy mode", texts.PRIVACY_OFF)
    if not bot_user.can_read_all_group_messages:
        privacy_result = privacy_result._replace(status=CheckStatus.NOTE, message=texts.PRIVACY_ON)
    token_result = CheckResult(CheckStatus.OK, "Token", texts.TOKEN_OWNER.format(bot_user.username))
    return [token_result, privacy_result, await check_clock(str(settings.api_url))]


async def check_clock(url: str) -> CheckResult:
    """Compare the local clock with the Date header from `url`, even on an error response."""
    async with AiohttpRequest(URL(url)) as connection:
        with suppress(Exception):  # The token check reports connection errors.
            await connection.do_request(url, "GET")
    clock_skew_seconds = connection.clock_offset.total_seconds()
    if clock_skew_seconds:
        return CheckResult(CheckStatus.NOTE, "Clock", texts.format_clock_skew(clock_skew_seconds))
    return CheckResult(CheckStatus.OK, "Clock", texts.CLOCK_OK)


async def _check_admins(services: Services) -> CheckResult:
    admins = await list_admins(services.db, services.settings)
    if admins:
        return CheckResult(CheckStatus.OK, "Admins", ", ".join(map(str, sorted(admins))) + ".")
    return CheckResult(CheckStatus.NOTE, "Admins", texts.NO_ADMINS)


async def _check_device(services: Services) -> CheckResult:
    url = services.settings.worker.url
    worker_location = texts.WORKER_ADDRESS.format(url) if url else ""
    try:
        device = await services.worker.describe_hardware()
    except UserError as error:
        return CheckResult(CheckStatus.FAIL, "Device", f"{error}{worker_location}")
    if not device.startswith("CPU"):
        return CheckResult(CheckStatus.OK, "Device", f"{device}.{worker_location}")
    advice = None if url else diagnose_unused_gpu(version("torch"))
    if advice:
        return CheckResult(CheckStatus.NOTE, "Device", f"{device}.{advice}")
    return CheckResult(CheckStatus.OK, "Device", f"{device}.{texts.GPU_HINT}{worker_location}")


def diagnose_unused_gpu(torch_version: str) -> str | None:
    """Return why torch does not use the local NVIDIA GPU, or None if no GPU is detected.

    Detection uses nvidia-smi, which is installed with the driver.
    """
    gpu_names = _query_gpus("name")
    if not gpu_names:
        return None
    gpu_name = f"NVIDIA {gpu_names[0].removeprefix('NVIDIA ')}"
    with suppress(IndexError, ValueError):  # Old drivers do not report the capability.
        if float(_query_gpus("compute_cap")[0]) < MIN_COMPUTE_CAPABILITY:
            return texts.GPU_TOO_OLD.format(gpu_name)
    if os.environ.get("SOUNDALIKE_DEVICE") == "cpu":
        return texts.GPU_DISABLED.format(gpu_name)
    # A version without a local suffix is the PyPI build, which includes CUDA only on Linux.
    has_cuda = "+cu" in torch_version or ("+" not in torch_version and sys.platform == "linux")
    if has_cuda:
        return texts.OLD_DRIVER.format(gpu_name)
    return texts.CPU_BUILD.format(gpu_name, torch_version.partition("+")[0])


def _query_gpus(field: str) -> list[str]:
    """Return nvidia-smi's `field` for each GPU, or [] if the tool or the field is unavailable."""
    command = "nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"
    try:
        return subprocess.check_output(command, text=True, timeout=TIMEOUT_SECONDS).splitlines()
    except OSError, subprocess.SubprocessError:
        return []


def check_disk_space(free_bytes: int, directory: str, stores_versions: bool = True) -> CheckResult:
    message = texts.FREE_DISK_SPACE.format(free_bytes / GB, directory)
    if free_bytes >= (RECOMMENDED_FREE_BYTES if stores_versions else MIN_FREE_BYTES):
        return CheckResult(CheckStatus.OK, "Disk", message)
    status = CheckStatus.NOTE if free_bytes >= MIN_FREE_BYTES else CheckStatus.FAIL
    return CheckResult(status, "Disk", message + texts.format_low_disk_space(stores_versions))


async def _check_model(services: Services, cast: Cast) -> CheckResult:
    subject = f"Model of {cast.name}"
    try:
        responder = await Responder.load(services, cast)
        await responder.generate_replies([], None)
    except UserError as error:
        return CheckResult(CheckStatus.FAIL, subject, str(error))
    personas = format_name_list(responder.roster.personas)
    return CheckResult(
        CheckStatus.OK, subject, texts.MODEL_STATUS.format(responder.version.name, personas)
    )


async def check_encoder(worker: WorkerClient, cast_name: str, encoder: str) -> CheckResult:
    """Fetch `encoder` if it is missing or damaged, and run it."""
    subject = f"Memory of {cast_name}"
    try:
        await worker.fetch_encoder(encoder)
        await worker.embed_texts(encoder, ["hello"])
    except UserError as error:
        return CheckResult(CheckStatus.FAIL, subject, f"{error} {texts.KEYWORD_SEARCH_ONLY}")
    return CheckResult(CheckStatus.OK, subject, texts.ENCODER_STATUS.format(encoder))
