import pytest
from typer.testing import CliRunner

from bot.cli.main import app
from lm.errors import UserError
from tests.bot.importer.readers.samples import get_export_path


@pytest.fixture
def run_cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_cli(*arguments):
        result = CliRunner().invoke(app, ["--data-dir", "data", *arguments], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return [line.strip() for line in result.stdout.splitlines()]

    run_cli("import", str(get_export_path("whatsapp-ios-group-notices")))
    return run_cli


def test_people_list_reflects_updates(run_cli):
    run_cli("people", "rename", "+44 7700 900456", "Ada")
    run_cli("people", "merge", "pim", "Tobin")
    run_cli("people", "link", "Odile", "77")
    run_cli("people", "exclude", "Wren")

    assert run_cli("people") == [
        "2  Tobin; also Pim",
        "1  Quill",
        "1  Odile; Telegram id 77",
        "1  Ada; also +44 7700 900456",
        "1  Wren; excluded",
    ]


def test_unlink_and_include_revert_link_and_exclude(run_cli):
    before = run_cli("people", "list")
    for change in ("link Odile 77", "exclude Wren", "unlink Odile", "include Wren"):
        run_cli("people", *change.split())
    assert run_cli("people", "list") == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["exclude", "Tobn"], "did you mean Tobin"),
        (["merge", "Pim", "pim"], "Both names mean Pim"),
        (["rename", "Pim", " "], "A name needs"),
        (["link", "Pim", str(2**70)], "no Telegram user id"),
    ],
)
def test_invalid_arguments_raise_user_error(run_cli, arguments, cause):
    with pytest.raises(UserError, match=cause):
        run_cli("people", *arguments)
