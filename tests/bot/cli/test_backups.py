import shutil
import sqlite3
import stat
import sys
from contextlib import closing
from zipfile import ZipFile, ZipInfo

import pytest
from filelock import FileLock
from typer.testing import CliRunner

from bot.cli.main import app
from lm.errors import UserError
from tests.bot.importer.readers.samples import get_export_path
from tests.integration.test_released import (
    RELEASE_ARCHIVES,
    RELEASE_DIRECTORY,
    get_expected_cast_listing,
)

SMALL_ARCHIVE = RELEASE_DIRECTORY / "0.2.0.zip"


@pytest.fixture(autouse=True)
def temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_cli(data_dir, *arguments):
    arguments = ["--data-dir", *map(str, (data_dir, *arguments))]
    return CliRunner().invoke(app, arguments, catch_exceptions=False).output


def execute_sql(file, statement):
    with closing(sqlite3.connect(file)) as db, db:
        return db.execute(statement).fetchall()


def read_files(directory):
    files = (file for file in directory.rglob("*") if file.is_file() and "lock" not in file.name)
    return {file.relative_to(directory).as_posix(): file.read_bytes() for file in files}


def test_backup_round_trip_excludes_downloadable_files(tmp_path):
    source_dir = tmp_path / "old"
    shutil.unpack_archive(SMALL_ARCHIVE, source_dir)
    excluded_files = (
        ".bases/hub/model.safetensors",
        ".bases/local-1/m.int8.safetensors",
        ".encoders/e/m",
    )
    for name in (*excluded_files, ".bases/local-1/model.safetensors"):
        (source_dir / "models" / name).parent.mkdir(parents=True, exist_ok=True)
        (source_dir / "models" / name).write_bytes(b"weights")
    (tmp_path / "config.yaml").write_bytes(b"worker: {url: 'http://127.0.0.1:9', secret: hush}")
    with closing(sqlite3.connect(source_dir / "soundalike.db")) as open_connection:
        with open_connection:  # These writes stay in the WAL while the connection is open.
            open_connection.execute("UPDATE recent_messages SET text = 'soup?'")
            open_connection.execute(
                "INSERT INTO inbox (update_id, chat_id, payload) VALUES (1, 1, '{}')"
            )
        output = run_cli(source_dir, "backup", "all.zip")
    assert "1 cast and 1 version" in output and "on the worker at 127.0.0.1:9" in output
    assert sys.platform == "win32" or (tmp_path / "all.zip").stat().st_mode & 0o077 == 0
    with pytest.raises(UserError, match="--yes"):
        run_cli(source_dir, "backup", "all.zip")

    restored_dir = tmp_path / "new"
    assert "Restored 1 cast and 1 version" in run_cli(restored_dir, "restore", "all.zip")
    expected_files = {
        name: data
        for name, data in read_files(source_dir / "models").items()
        if name not in excluded_files
    }
    assert read_files(restored_dir / "models") == expected_files
    assert run_cli(restored_dir, "casts") == get_expected_cast_listing(SMALL_ARCHIVE)
    assert execute_sql(restored_dir / "soundalike.db", "SELECT text FROM recent_messages") == [
        ("soup?",)
    ]
    assert execute_sql(restored_dir / "soundalike.db", "SELECT * FROM inbox") == []


@pytest.mark.parametrize("release", RELEASE_ARCHIVES, ids=lambda path: path.stem)
def test_restore_requires_confirmation_and_unlocked_data_directory(tmp_path, release):
    data = tmp_path / "data"
    run_cli(data, "--cast", "mine", "import", get_export_path("slack-zip"))
    with pytest.raises(UserError, match="--yes"):
        run_cli(data, "restore", release)
    with FileLock(data / "run.lock"), pytest.raises(UserError, match="stop it"):
        run_cli(data, "restore", release, "--yes")
    assert run_cli(data, "casts").startswith("mine")
    (data / "soundalike.db").write_bytes(b"damaged" * 1000)
    run_cli(data, "restore", release, "--yes")
    assert run_cli(data, "casts") == get_expected_cast_listing(release)
    assert list(data.glob("models/*/0*/manifest.json"))


def make_entry_appender(name, mode=0):
    def corrupt_backup(directory, file):
        entry = ZipInfo(name)
        entry.external_attr = mode << 16
        with ZipFile(file, "a") as archive:
            archive.writestr(entry, "x")

    return corrupt_backup


def make_content_modifier(change):
    def corrupt_backup(directory, file):
        shutil.unpack_archive(file, directory)
        if callable(change):
            change(directory)
        else:
            execute_sql(directory / "soundalike.db", change)
        shutil.make_archive(file.with_suffix(""), "zip", directory)

    return corrupt_backup


def flip_middle_bit(_, file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


@pytest.mark.parametrize(
    ("corrupt_backup", "cause"),
    [
        (lambda _, file: file.write_bytes(file.read_bytes()[:-300]), "cut short"),
        (flip_middle_bit, "damaged"),
        (lambda _, file: shutil.copy(get_export_path("slack-zip"), file), "use `import`"),
        (make_entry_appender("models/a/0001/../../../../escaped"), "leads outside"),
        (make_entry_appender("models/a/0001/link", stat.S_IFLNK), "a link"),
        (make_content_modifier("UPDATE casts SET key = '../..'"), "leads outside"),
        (make_content_modifier("UPDATE alembic_version SET version_num = '9999'"), "newer"),
        (
            make_content_modifier("CREATE TRIGGER t AFTER UPDATE ON people BEGIN SELECT 1; END"),
            "damaged",
        ),
        (make_content_modifier("DELETE FROM senders"), "damaged"),
        (
            make_content_modifier(
                lambda directory: next(directory.rglob("manifest.json")).write_bytes(b"{")
            ),
            "damaged",
        ),
    ],
)
def test_invalid_backup_is_rejected_without_modifying_data(tmp_path, corrupt_backup, cause):
    data = tmp_path / "data"
    shutil.unpack_archive(RELEASE_ARCHIVES[0], data)
    before = read_files(data)
    corrupt_backup(tmp_path / "unpacked", shutil.copy(SMALL_ARCHIVE, tmp_path / "bad.zip"))
    with pytest.raises(UserError, match=f"nothing has changed.*{cause}"):
        run_cli(data, "restore", "bad.zip", "--yes")
    assert read_files(data) == before and not list(tmp_path.rglob("escaped"))
