import sys
import time
from email.utils import formatdate

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Server
from ruamel.yaml import YAML

from bot.cli.doctor import CheckStatus, check_clock, check_disk_space, diagnose_unused_gpu
from bot.cli.setup import save_token
from tests.bot.test_config import EXAMPLE_CONFIG
from tests.support.fake_telegram import FakeBotApi


@pytest.fixture(scope="module")
def api():
    with FakeBotApi() as api:
        yield api


def test_init_does_not_save_invalid_token(api, program):
    program.write_config(telegram={"api_url": api.url})
    for token, cause in ("hello", "not a bot token"), ("1:hush", "refused the token"):
        stderr = program.run("init", input=token, check=False).stderr
        assert cause in stderr and "hush" not in stderr
    assert "token" not in (program.working_directory / "config.yaml").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "original_text",
    [
        None,
        EXAMPLE_CONFIG.read_text(encoding="utf-8"),
        "admins: [1]  # me",
        "telegram:\n    # mine\n    api_url: http://127.0.0.1:1\n",
        "telegram:\nadmins: [1]\n",
        "telegram:\r\n  token: 1:old\r\n",
        "# only a remark",
    ],
    ids=range(7),
)
def test_save_token_preserves_existing_config(tmp_path, original_text):
    file = tmp_path / "config.yaml"
    if original_text:
        file.write_bytes(original_text.encode())
    save_token(file, "12:new")
    updated_text = file.read_text(encoding="utf-8")
    assert YAML(typ="safe").load(updated_text)["telegram"]["token"] == "12:new"
    lines = [line.strip() for line in (original_text or "").splitlines() if "token:" not in line]
    assert all(line in updated_text for line in lines)
    assert sys.platform == "win32" or file.stat().st_mode & 0o077 == 0


def test_save_token_supports_flow_style_yaml(tmp_path):
    file = tmp_path / "config.yaml"
    file.write_bytes(b"{admins: [1]}")
    save_token(file, "12:34")
    assert YAML(typ="safe").load(file.read_bytes()) == {
        "admins": [1],
        "telegram": {"token": "12:34"},
    }


@pytest.mark.parametrize(
    ("skew_seconds", "expected_text"),
    [(0, "no difference"), (7200, "120 min ahead"), (-600, "10 min behind")],
)
async def test_doctor_reports_clock_skew(skew_seconds, expected_text):
    async def handle_request(_):
        return web.Response(
            status=404, headers={"Date": formatdate(time.time() - skew_seconds, usegmt=True)}
        )

    app = web.Application()
    app.router.add_get("/", handle_request)
    async with Server(app) as server:
        result = await check_clock(str(server.make_url("/")))
    assert expected_text in result.message and (result.status == CheckStatus.NOTE) == bool(
        skew_seconds
    )


@pytest.mark.skipif(sys.platform == "win32", reason="nvidia-smi is stubbed with a shell script")
def test_doctor_diagnoses_unused_gpu(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("SOUNDALIKE_DEVICE", raising=False)
    assert diagnose_unused_gpu("2.16.0+cpu") is None
    nvidia_smi = tmp_path / "nvidia-smi"
    script = "#!/bin/sh\ncase $1 in *name) echo NVIDIA GeForce {};; *) {};; esac\n"
    nvidia_smi.write_text(script.format("RTX 4060", "echo 8.9"), encoding="utf-8")
    nvidia_smi.chmod(0o700)
    diagnosis = diagnose_unused_gpu("2.16.0+cpu")
    assert "an NVIDIA GeForce RTX 4060" in diagnosis and "CPU-only" in diagnosis
    assert "driver" in diagnose_unused_gpu("2.16.0+cu130")
    monkeypatch.setattr(sys, "platform", "win32")
    assert "pip install torch==2.16.0 " in diagnose_unused_gpu("2.16.0")
    nvidia_smi.write_text(script.format("GTX 1060", "echo 6.1"), encoding="utf-8")
    for torch_version in "2.16.0+cpu", "2.16.0+cu132":
        assert "no build for cards older" in diagnose_unused_gpu(torch_version)
    nvidia_smi.write_text(script.format("RTX 2060", "exit 2"), encoding="utf-8")
    assert "Update its driver" in diagnose_unused_gpu("2.16.0+cu132")


def test_doctor_passes_valid_setup_and_reports_privacy_mode(api, trained_program):
    trained_program.write_config(api)
    report = trained_program.run("doctor").stdout
    assert f"ok    Token: it belongs to @{api.username}" in report
    assert "note  Privacy mode: on" in report and "/setprivacy" in report
    assert all(
        expected_text in report
        for expected_text in ("Device: ", "GB free", "version 0001 answers as")
    )


def test_doctor_reports_fix_for_each_failure(api, program):
    telegram = {"api_url": api.url, "token": "1:hush"}
    program.write_config(telegram=telegram, admins=[], worker={"url": api.url, "secret": "none"})
    report = program.run("doctor", check=False).stdout
    assert "FAIL  Token: Telegram refused" in report and "hush" not in report
    assert "open the link" in report and "FAIL  Device" in report
    assert "FAIL  Model: Nothing is trained yet" in report
    assert (
        check_disk_space(10**6, "here").status == CheckStatus.FAIL
        and "data_dir" in check_disk_space(10**9, "here").message
    )
