"""HTTP requests to the Hugging Face Hub, or to the mirror in `HF_ENDPOINT`.

`huggingface_hub` provides the session, the token and the URLs. Its own download functions are not
used: they restart a killed transfer at byte 0, require Xet from mirrors that advertise it without
serving it, and take timeouts from the environment, where a large one overflows the socket's.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from pathlib import Path, PurePosixPath

from huggingface_hub import errors, get_hf_file_metadata, get_session, hf_hub_url, model_info
from huggingface_hub.utils import (  # type: ignore[attr-defined]  # exported lazily
    build_hf_headers,
    hf_raise_for_status,
    httpx,
)

from lm.errors import CodedError, DownloadError

METADATA_TIMEOUT_SECONDS = 10
READ_TIMEOUT_SECONDS = 120  # a caching mirror may send nothing while it fetches the file itself
RETRY_DELAYS_SECONDS = 1, 2, 4, 8
SHA256_HEX_LENGTH = 64


@dataclass(frozen=True)
class RemoteFile:
    name: str  # the path in the repository
    url: str
    size: int
    sha256: str | None  # the hub reports it only for large files


def fetch_latest_revision(name: str) -> str:
    return _fetch_listing(name, revision=None)[0]


def list_files(name: str, patterns: list[str], revision: str | None) -> list[RemoteFile]:
    """Return the files of model `name` that match `patterns`. Each pattern must have a match."""
    revision, sizes = _fetch_listing(name, revision)
    files = []
    for pattern in patterns:
        # The leading slash anchors the pattern at the root of the repository.
        paths = [path for path in sizes if PurePosixPath(f"/{path}").match(f"/{pattern}")]
        if not paths:
            raise CodedError("base_lacks_file", file=pattern)
        for path in paths:
            url = hf_hub_url(name, path, revision=revision)
            request = partial(get_hf_file_metadata, url, timeout=READ_TIMEOUT_SECONDS)
            with _translate_errors():
                metadata = _call_with_retries(request, _is_transient)
            sha256 = metadata.etag if len(metadata.etag or "") == SHA256_HEX_LENGTH else None
            files.append(RemoteFile(path, url, metadata.size or sizes[path], sha256))
    return files


def download_file(file: RemoteFile, target: Path, on_progress: Callable[[int], None]) -> None:
    """Append the missing bytes of `file` to `target`, passing its new size to `on_progress`."""
    target.touch()
    max_size = target.stat().st_size

    def download_until_interrupted() -> bool:
        """Return whether the transfer ended. Only a failure without progress uses up a retry."""
        nonlocal max_size
        try:
            _append_remaining_bytes(file, target, on_progress)
        except httpx.TransportError:
            if target.stat().st_size <= max_size:
                raise
            max_size = target.stat().st_size
            return False
        return True

    with _translate_errors(OSError):  # httpx wraps socket errors, so these are from the disk
        while not _call_with_retries(download_until_interrupted, _is_transient):
            pass


def _append_remaining_bytes(
    file: RemoteFile, target: Path, on_progress: Callable[[int], None]
) -> None:
    offset = target.stat().st_size
    if offset >= file.size:
        return
    headers = build_hf_headers() | {"Accept-Encoding": "identity"}
    if offset:
        headers["Range"] = f"bytes={offset}-"
    request = get_session().stream("GET", file.url, headers=headers, timeout=READ_TIMEOUT_SECONDS)
    with request as response:
        hf_raise_for_status(response)
        is_resumed = response.status_code == HTTPStatus.PARTIAL_CONTENT
        with target.open("ab" if is_resumed else "wb") as stream:
            for chunk in response.iter_bytes():
                stream.write(chunk)
                on_progress(stream.tell())


def _fetch_listing(name: str, revision: str | None) -> tuple[str, dict[str, int]]:
    """Return the commit of `revision` (default: the latest), and the file sizes by path."""
    request = partial(
        model_info, name, revision=revision, files_metadata=True, timeout=METADATA_TIMEOUT_SECONDS
    )
    with _translate_errors():
        # This is the first request, so a machine with no network must fail at once.
        info = _call_with_retries(
            request, lambda error: _is_transient(error) and not _is_connect_error(error)
        )
        return str(info.sha), {file.rfilename: file.size or 0 for file in info.siblings or []}


def _call_with_retries[Result](
    request: Callable[[], Result], should_retry: Callable[[Exception], bool]
) -> Result:
    for delay_seconds in RETRY_DELAYS_SECONDS:
        try:
            return request()
        except Exception as error:
            if not should_retry(error):
                raise
        time.sleep(delay_seconds)
    return request()


def _is_transient(error: Exception) -> bool:
    if isinstance(error, errors.HfHubHTTPError):
        status = error.response.status_code
        return status == HTTPStatus.TOO_MANY_REQUESTS or status >= HTTPStatus.INTERNAL_SERVER_ERROR
    return isinstance(error, httpx.TransportError)


def _is_connect_error(error: Exception) -> bool:
    return isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError)


@contextmanager
def _translate_errors(*reraised_types: type[Exception]) -> Iterator[None]:
    """Convert exceptions to `CodedError`, except unrecognized ones of `reraised_types`."""
    try:
        yield
    except errors.HFValidationError:
        raise CodedError("base_misnamed") from None
    except errors.GatedRepoError:
        raise DownloadError("base_gated") from None
    except errors.RepositoryNotFoundError:
        raise DownloadError("base_unknown") from None
    except errors.HfHubHTTPError as error:
        raise DownloadError("base_refused", status=error.response.status_code) from None
    except errors.OfflineModeIsEnabled:
        raise DownloadError("hub_offline_mode") from None
    except reraised_types:
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".removesuffix(": ")
        code = "hub_unreachable" if _is_connect_error(error) else "download_failed"
        raise DownloadError(code, cause=cause) from None
