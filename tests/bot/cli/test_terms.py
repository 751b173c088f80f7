"""Private terms are stored with the data, whatever the config file."""

import pytest

from lm.errors import UserError
from tests.bot.cli.test_backups import run_cli
from tests.support.factories import make_history, to_whatsapp_export
from tests.support.scripted_worker import ScriptedWorker


def test_terms_outlast_config_and_backup_until_removed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config, data_dir, restored_dir = tmp_path / "config.yaml", tmp_path / "a", tmp_path / "b"
    (tmp_path / "chat.txt").write_bytes(to_whatsapp_export(make_history()))
    config.write_bytes(b"privacy: {terms: [Elm Street]}")
    run_cli(data_dir, "import", "chat.txt")
    with pytest.raises(UserError, match="delete it there first"):
        run_cli(data_dir, "terms", "remove", "elm street")
    config.write_bytes(b"privacy: {terms: [Waffle]}")
    run_cli(data_dir, "backup", "all.zip")
    config.unlink()
    run_cli(restored_dir, "restore", "all.zip")
    assert run_cli(restored_dir, "terms") == "Elm Street\nWaffle\n"

    with ScriptedWorker() as worker:
        config.write_text(f"worker: {worker.settings}", encoding="utf-8")
        run_cli(restored_dir, "train")
        assert worker.trainings[-1]["private_terms"] == ["Elm Street", "Waffle"]
    config.unlink()
    run_cli(restored_dir, "terms", "remove", "elm street")
    assert run_cli(restored_dir, "terms", "list") == "Waffle\n"
    with pytest.raises(UserError, match="not a private term"):
        run_cli(restored_dir, "terms", "remove", "Elm Street")

    config.write_bytes(b"privacy: {terms: [Added later]}")
    run_cli(data_dir, "terms")
    config.unlink()
    run_cli(data_dir, "restore", "all.zip", "--yes")
    assert run_cli(data_dir, "terms") == "Added later\nElm Street\nWaffle\n"
