"""Storage for files uploaded by users, and their download paths."""

import mimetypes
from pathlib import Path, PurePosixPath

from tests.support.fake_telegram.errors import ApiError, Json, make_bad_request_error

MAX_DOWNLOAD_BYTES = 20_971_520


class FileStore:
    def __init__(self) -> None:
        self._files: dict[str, tuple[Json, str, bytes]] = {}
        self._downloads: dict[str, bytes] = {}
        self.local_directory: Path | None = None  # set on a self-hosted server run with --local

    def add_document(self, name: str, data: bytes) -> Json:
        """Store `data` and return its Document object."""
        index = len(self._files)
        file = {
            "file_id": f"BQACAgIAAxkB-{index}",
            "file_unique_id": f"AgAD-{index}",
            "file_size": len(data),
        }
        # The download path does not contain the original file name.
        path = f"documents/file_{index}{PurePosixPath(name).suffix}"
        self._files[file["file_id"]] = file, path, data
        mime_type = mimetypes.guess_type(name)[0] or "application/octet-stream"
        return file | {"file_name": name, "mime_type": mime_type}

    def get_file(self, file_id: str) -> Json:
        if file_id not in self._files:
            raise make_bad_request_error("invalid file_id")
        file, path, data = self._files[file_id]
        if self.local_directory:
            local_path = self.local_directory / PurePosixPath(path).name
            local_path.write_bytes(data)
            return file | {"file_path": str(local_path)}
        if len(data) > MAX_DOWNLOAD_BYTES:
            raise make_bad_request_error("file is too big")
        self._downloads[path] = data
        return file | {"file_path": path}

    def read_download(self, path: str) -> bytes:
        if path not in self._downloads:
            raise ApiError(404, "Not Found")
        return self._downloads[path]
