import sys
from pathlib import Path

import pytest

from bot.config import Settings, load_settings
from lm.errors import UserError

EXAMPLE_CONFIG = Path(__file__).parents[2] / "config.example.yaml"


@pytest.fixture
def load_config(tmp_path, monkeypatch):
    monkeypatch.delenv("SOUNDALIKE_TOKEN", raising=False)

    def load_config(text, data_dir=None):
        (tmp_path / "config.yaml").write_text(text, encoding="utf-8")
        return load_settings(tmp_path / "config.yaml", data_dir)

    return load_config


def test_example_config_matches_defaults(load_config):
    settings = load_config(EXAMPLE_CONFIG.read_text(encoding="utf-8"))
    assert settings.model_copy(update={"data_dir": Settings().data_dir}) == Settings()


def test_argument_and_environment_override_config_file(load_config, tmp_path, monkeypatch):
    text = "\ufeffdata_dir: here\r\ntelegram:\r\n  token: 1:a\r\nworker:\r\n"
    assert load_config(text).data_dir == tmp_path.resolve() / "here"
    assert load_config(text, tmp_path / "there").data_dir == tmp_path.resolve() / "there"
    monkeypatch.setenv("SOUNDALIKE_TOKEN", "2:b")
    assert load_config(text).telegram.token.get_secret_value() == "2:b"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("admin: [1]", "unknown key admin; did you mean admins?"),
        ("telegram: {tokn: hush}", "did you mean telegram.token?"),
        ("token: hush", "did you mean telegram.token?"),
        ("admins: ['@ann']", "numeric Telegram user ids"),
        ("admins: [-100]", "numeric Telegram user ids"),
        ("replies: {min_p: 2}", "replies.min_p"),
        ("telegram:\n  token: 'hush\nadmins: [1]", "not valid YAML"),
        ("hush", "key: value"),
    ],
)
def test_validation_error_names_key_without_quoting_value(load_config, text, cause):
    with pytest.raises(UserError) as raised:
        load_config(text)
    assert cause in str(raised.value) and "hush" not in str(raised.value)


def test_last_duplicate_key_wins_and_phone_number_stays_string(load_config):
    settings = load_config("admins: [1]\nadmins: [2]\nprivacy: {terms: [07700900456]}")
    assert settings.admins == (2,)
    assert settings.privacy.terms == ("07700900456",)


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX permissions")
def test_config_with_secret_gets_owner_only_permissions(tmp_path):
    for text, mode in ("admins: [1]", 0o644), ("telegram: {token: '1:a'}", 0o600):
        file = tmp_path / "config.yaml"
        file.write_text(text, encoding="utf-8")
        file.chmod(0o644)
        load_settings(file, None)
        assert file.stat().st_mode & 0o777 == mode
