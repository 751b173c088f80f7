"""`restore` and `doctor` fetch the encoder, which a backup omits."""

import shutil
import sqlite3
from contextlib import aclosing, closing

from aiohttp.test_utils import TestServer as Server
from typer.testing import CliRunner

from bot.cli.doctor import CheckStatus, check_encoder
from bot.cli.main import app
from lm.worker.client import WorkerClient
from lm.worker.server import WorkerServer
from tests.integration.test_released import RELEASE_DIRECTORY


def unpack_encoder(directory):
    shutil.unpack_archive(RELEASE_DIRECTORY / "0.3.0.zip", directory)
    return next(directory.glob("models/.encoders/*"))


def test_restore_fetches_encoder_and_survives_its_absence(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    encoder = unpack_encoder(tmp_path / "old").rename(tmp_path / "encoder")
    with closing(sqlite3.connect(tmp_path / "old" / "soundalike.db")) as db, db:
        db.execute("UPDATE memory_indexes SET encoder = ?", [str(encoder)])
    archive = shutil.make_archive(tmp_path / "backup", "zip", tmp_path / "old")

    def restore_into(name):
        arguments = ["--data-dir", name, "restore", archive]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0 and "Restored 1 cast" in result.output
        return result.output

    restore_into("first")
    (weights,) = tmp_path.glob("first/models/.encoders/*/model.safetensors")
    assert weights.read_bytes() == (encoder / "model.safetensors").read_bytes()
    (encoder / "tokenizer.json").unlink()
    assert "it has no tokenizer.json. Without it" in restore_into("second")


async def test_doctor_fetches_missing_encoder_or_reports_cause(tmp_path):
    source = unpack_encoder(tmp_path / "old")
    async with (
        Server(WorkerServer(tmp_path / "models", "x").create_app()) as server,
        aclosing(WorkerClient(str(server.make_url("")), "x")) as worker,
    ):
        result = await check_encoder(worker, "default", str(source))
        assert result.status == CheckStatus.OK
        result = await check_encoder(worker, "default", str(tmp_path))
        assert result.status == CheckStatus.FAIL and "has no config.json" in result.message
