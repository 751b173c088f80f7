"""Loads the YAML config into frozen settings. `config.example.yaml` is the reference."""

import difflib
import os
import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import platformdirs
from pydantic import BaseModel, ConfigDict, Field, HttpUrl, PositiveInt, SecretStr, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import YAMLError, YAMLWarning

from lm.errors import UserError
from lm.schema import (
    AUTO,
    DEFAULT_BASE_MODELS,
    REPLY_SECONDS,
    SCRATCH,
    SECRET_VARIABLE,
    SamplingParams,
)

DEFAULT_CONFIG_FILE = Path("config.yaml")
TOKEN_PATTERN = re.compile(r"[0-9]+:[A-Za-z0-9_-]+")
TOKEN_VARIABLE = "SOUNDALIKE_TOKEN"


class SettingsSection(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class TelegramSettings(SettingsSection):
    token: SecretStr | None = None
    api_url: HttpUrl = HttpUrl("https://api.telegram.org")
    rate_limits: bool = True

    def require_token(self) -> str:
        token = self.token.get_secret_value().strip() if self.token else ""
        if not TOKEN_PATTERN.fullmatch(token):
            problem = "That is not a bot token" if token else "There is no bot token"
            raise UserError(
                f"{problem}; get one like 123456:ABC-xyz from @BotFather in Telegram, and give it "
                "to `soundalike init`."
            )
        return token


class ReplySettings(SettingsSection):
    seconds: Annotated[float, Field(gt=0, le=3600)] = REPLY_SECONDS
    # If `temperature` or `min_p` is None, the worker uses its default for the version.
    temperature: Annotated[float, Field(ge=0, le=5)] | None = None
    min_p: Annotated[float, Field(ge=0, le=1)] | None = None
    max_tokens: Annotated[int, Field(ge=1)] = SamplingParams.max_tokens
    candidates: Annotated[int, Field(ge=1, le=SamplingParams.candidates)] = (
        SamplingParams.candidates
    )
    most_messages: Annotated[int, Field(ge=1, le=10)] = 4
    wait_seconds: Annotated[float, Field(ge=0, le=600)] = 2
    typing_pauses: bool = True
    chime_rest_minutes: Annotated[float, Field(ge=0, le=100_000)] = 5
    time_zone: ZoneInfo | None = None  # None is the system's time zone.

    @property
    def sampling_params(self) -> SamplingParams:
        """The sampling parameters that these settings specify."""
        unset_fields = []
        if self.min_p is None:
            unset_fields.append("min_p")
        if self.temperature is None:
            unset_fields.append("temperature")
        return SamplingParams(
            temperature=SamplingParams.temperature
            if self.temperature is None
            else self.temperature,
            min_p=SamplingParams.min_p if self.min_p is None else self.min_p,
            max_tokens=self.max_tokens,
            candidates=self.candidates,
            seconds=self.seconds,
            auto_fields=unset_fields,
        )


class RecentSettings(SettingsSection):
    messages: Annotated[int, Field(ge=1)] = 200
    days: Annotated[float, Field(gt=0, le=36500)] = 30


class TrainingSettings(SettingsSection):
    minutes: Annotated[float, Field(gt=0)] = 10
    bases: tuple[str, ...] = DEFAULT_BASE_MODELS
    new_messages: Annotated[int, Field(ge=1, le=10**9)] = 200


class MemorySettings(SettingsSection):
    enabled: bool = True
    encoder: str = AUTO  # Or "none" (keyword search only), a Hub model id, or a directory.


class PrivacySettings(SettingsSection):
    terms: tuple[str, ...] = ()


class WorkerSettings(SettingsSection):
    url: HttpUrl | None = None
    secret: SecretStr | None = None

    def require_secret(self) -> str:
        if not self.secret:
            raise UserError(
                f"Set worker.secret or {SECRET_VARIABLE} to a long random text, the same for the "
                "bot and the worker."
            )
        return self.secret.get_secret_value()


class Settings(SettingsSection):
    telegram: TelegramSettings = TelegramSettings()
    admins: tuple[PositiveInt, ...] = ()
    data_dir: Path = platformdirs.user_data_path("soundalike", appauthor=False)
    replies: ReplySettings = ReplySettings()
    recent: RecentSettings = RecentSettings()
    training: TrainingSettings = TrainingSettings()
    memory: MemorySettings = MemorySettings()
    privacy: PrivacySettings = PrivacySettings()
    worker: WorkerSettings = WorkerSettings()

    @property
    def models_dir(self) -> Path:
        return self.data_dir / "models"


def load_settings(file: Path | None, data_dir: Path | None) -> Settings:
    """Load settings from `file`. `data_dir` and secrets in the environment take precedence."""
    has_config = file is not None or DEFAULT_CONFIG_FILE.exists()
    file = file or DEFAULT_CONFIG_FILE
    raw_config = _read_config(file) if has_config else {}
    try:
        settings = Settings.model_validate(raw_config)
    except ValidationError as error:
        raise UserError(f"{file}: {_format_validation_error(error)}") from None
    if settings.telegram.token or settings.worker.secret:
        with suppress(OSError):  # The file may have another owner, or be on a read-only mount.
            file.chmod(file.stat().st_mode & 0o700)
    directory = data_dir or file.parent / settings.data_dir.expanduser()
    bases = tuple(resolve_base_path(file.parent, base) for base in settings.training.bases)
    overrides: dict[str, Any] = {
        "data_dir": directory.expanduser().resolve(),
        "training": settings.training.model_copy(update={"bases": bases}),
    }
    token = os.environ.get(TOKEN_VARIABLE)
    if token:
        overrides["telegram"] = settings.telegram.model_copy(update={"token": SecretStr(token)})
    secret = os.environ.get(SECRET_VARIABLE)
    if secret:
        overrides["worker"] = settings.worker.model_copy(update={"secret": SecretStr(secret)})
    return settings.model_copy(update=overrides)


def resolve_base_path(directory: Path, base: str) -> str:
    """Return `base` as an absolute path if it names a directory relative to `directory`.

    The worker has a different working directory. Any other `base` is returned unchanged.
    """
    path = directory / Path(base).expanduser()
    return str(path.resolve()) if base not in (AUTO, SCRATCH) and path.is_dir() else base


class _LastKeyWinsConstructor(SafeConstructor):
    """Keeps the last value of a duplicate key, where ruamel.yaml keeps the first or raises."""

    def check_mapping_key(
        self, node: Any, key_node: Any, mapping: Any, key: Any, value: Any
    ) -> bool:
        return True


def _parse_yaml(content: bytes) -> Any:
    yaml = YAML(typ="safe", pure=True)
    yaml.version = (1, 1)  # YAML 1.2 would parse a private term such as 07700900456 as an integer.
    yaml.Constructor = _LastKeyWinsConstructor
    # Warnings quote the source text, which may contain a secret.
    with warnings.catch_warnings(action="ignore", category=YAMLWarning):
        return yaml.load(content)


def _read_config(file: Path) -> dict[str, Any]:
    try:
        raw_config = _parse_yaml(file.read_bytes()) or {}
    except OSError as error:
        raise UserError(f"Cannot read the config {file}: {error.strerror}.") from None
    except YAMLError as error:
        # Omit str(error): it quotes the source line, which may contain the token.
        mark = getattr(error, "problem_mark", None)
        problem = f"line {mark.line + 1} is not valid YAML" if mark else "it is not UTF-8 text"
        raise UserError(f"{file}: {problem}; compare it with config.example.yaml.") from None
    if not isinstance(raw_config, dict):
        raise UserError(f"{file}: expected `key: value` lines, as in config.example.yaml.")
    # A section in which every line is commented out parses as null.
    return {key: value for key, value in raw_config.items() if value is not None}


def _list_config_keys(section: type[SettingsSection] = Settings, prefix: str = "") -> list[str]:
    keys = []
    for name, field in section.model_fields.items():
        keys.append(prefix + name)
        if isinstance(field.default, SettingsSection):
            keys += _list_config_keys(type(field.default), f"{name}.")
    return keys


def _format_validation_error(error: ValidationError) -> str:
    problem = error.errors()[0]
    key = ".".join(part for part in problem["loc"] if isinstance(part, str))
    if key == "admins":
        return "admins must be a list of numeric Telegram user ids, such as [123456789]."
    if problem["type"] != "extra_forbidden":
        return f"{key}: {problem['msg']}."
    valid_keys = _list_config_keys()
    misplaced = [
        valid_key for valid_key in valid_keys if valid_key.split(".")[-1] == key.split(".")[-1]
    ]
    suggestions = misplaced or difflib.get_close_matches(key, valid_keys, n=1)
    hint = (
        f"did you mean {suggestions[0]}?" if suggestions else "config.example.yaml lists the keys."
    )
    return f"unknown key {key}; {hint}"
