import json
import os
import shutil
from pathlib import Path

import pytest

from lm.errors import UserError
from lm.model.versions import FORMAT_VERSION, VersionStore


def test_version_is_created_atomically(tmp_path):
    versions = VersionStore(tmp_path)
    with pytest.raises(OSError), versions.create_version() as (_, directory):
        (directory / "partial").touch()
        raise OSError
    assert not list(tmp_path.iterdir())

    with versions.create_version() as (name, directory):
        (directory / "manifest.json").write_text(
            json.dumps({"format": FORMAT_VERSION + 1}), encoding="utf-8"
        )
    assert name == "0001"
    with pytest.raises(UserError, match="newer soundalike"):
        versions.activate(name)
    assert versions.get_active_name() is None


def test_erasure_keeps_only_versions_known_to_exclude_the_person(
    trained_version_directory, tmp_path
):
    versions = VersionStore(tmp_path)
    for name in "0001", "0002", "0003", ".draft-99":
        shutil.copytree(trained_version_directory, tmp_path / name)
    (tmp_path / "0002" / "manifest.json").write_text("truncated", encoding="utf-8")
    manifest = json.loads((trained_version_directory / "manifest.json").read_bytes())
    manifest["report"]["start"] = str(tmp_path / "0002")
    (tmp_path / "0003" / "manifest.json").write_text(json.dumps(manifest), encoding="utf-8")
    versions.activate("0001")

    versions.delete_versions_with_other_people({1, 2, 3, 4})
    assert [path.name for path in tmp_path.iterdir() if path.is_dir()] == ["0001"]
    versions.delete_versions_with_other_people(
        {1, 2}
    )  # person 3 is in the data, but is not a persona
    assert versions.list_names() == [] and versions.get_active_name() is None


def test_concurrent_trainings_get_distinct_versions(tmp_path):
    with (
        VersionStore(tmp_path).create_version() as (first_name, first_directory),
        VersionStore(tmp_path).create_version() as (second_name, second_directory),
    ):
        (first_directory / "first").touch()
        (second_directory / "second").touch()
    assert (first_name, second_name) == ("0001", "0002")
    assert sorted(tmp_path.glob("*/*")) == [tmp_path / "0001/first", tmp_path / "0002/second"]


def test_erasure_reports_mapped_file_and_completes_after_release(tmp_path, monkeypatch):
    """Emulates Windows, where a mapped file cannot be deleted, nor its directory renamed."""
    versions = VersionStore(tmp_path)
    for file_name in "mapped", "unmapped":
        with versions.create_version() as (_, directory):
            (directory / file_name).touch()
            (directory / "manifest.json").touch()

    def deny_if_mapped(function):
        def call(path, *arguments, **options):
            if Path(path).name in ("0001", "mapped"):
                raise PermissionError
            return function(path, *arguments, **options)

        return call

    with monkeypatch.context() as patch:
        patch.setattr(os, "unlink", deny_if_mapped(os.unlink))
        patch.setattr(os, "rename", deny_if_mapped(os.rename))
        with pytest.raises(UserError, match="0001 cannot be deleted"):
            versions.delete_versions_with_other_people(set())
    assert list(tmp_path.glob("*/*")) == [tmp_path / "0001" / "mapped"]
    versions.delete_versions_with_other_people(set())
    assert not any(path.is_dir() for path in tmp_path.iterdir())
