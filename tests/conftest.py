import json
import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock

from bot.strings import error_catalog
from lm.processes import OPENMP_SPIN_ENV
from tests.support.cli_runner import ProgramRunner
from tests.support.factories import make_history, to_whatsapp_export

# Must precede the torch import. Tiny models need one thread, and xdist already uses every core.
os.environ.update(OPENMP_SPIN_ENV, OMP_NUM_THREADS="1")
error_catalog.register_templates()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Run the Telegram tests in one xdist worker, because they share one bot process."""
    for item in items:
        if item.path.parent.name == "telegram":
            item.add_marker(pytest.mark.xdist_group("telegram"))


@pytest.fixture(scope="session")
def trained_version_directory(tmp_path_factory):
    """Directory of a version trained once per session on `make_history`. Treat as read-only."""
    temp_root = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        temp_root = temp_root.parent
    directory = temp_root / "trained"
    directory.mkdir(exist_ok=True)
    with FileLock(directory / "lock"):  # The directory is shared by all xdist workers.
        result_file = directory / "result.json"
        if not result_file.exists():
            (directory / "chat.txt").write_bytes(to_whatsapp_export(make_history()))
            output = ProgramRunner(directory).run(
                "train", "chat.txt", "--from", "scratch", "--json"
            )
            result_file.write_text(output.stdout, encoding="utf-8")
    return Path(json.loads(result_file.read_bytes())["path"])


@pytest.fixture(scope="session")
def copy_trained_data(trained_version_directory):
    return lambda program: shutil.copytree(trained_version_directory.parents[2], program.data_dir)


@pytest.fixture
def program(tmp_path):
    program = ProgramRunner(tmp_path)
    yield program
    program.stop()


@pytest.fixture
def trained_program(program, copy_trained_data):
    copy_trained_data(program)
    return program
