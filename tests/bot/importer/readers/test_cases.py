import shutil

import pytest

from tests.bot.importer.readers.samples import (
    ALL_CASES,
    get_export_path,
    load_expected_rows,
    read_case,
    to_rows,
)


@pytest.mark.parametrize("case", ALL_CASES)
def test_case_yields_expected_messages(case):
    assert to_rows(*read_case(case)) == load_expected_rows(case)


@pytest.mark.parametrize("case", ALL_CASES)
def test_directory_and_zip_yield_the_same_messages_under_any_name(case, tmp_path):
    export, directory = get_export_path(case), tmp_path / "outer" / "inner"
    if export.suffix == ".zip":
        shutil.unpack_archive(export, directory)
    elif export.is_dir():
        shutil.copytree(export, directory)
    else:
        directory.mkdir(parents=True)
        shutil.copy(export, directory / "renamed.bin")
    shutil.move(
        shutil.make_archive(tmp_path / "packed", "zip", directory.parent), tmp_path / "a.txt"
    )

    assert to_rows(*read_case(case, directory.parent)) == load_expected_rows(case)
    assert to_rows(*read_case(case, tmp_path / "a.txt")) == load_expected_rows(case)
