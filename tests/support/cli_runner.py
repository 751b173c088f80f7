"""Runs the `soundalike` command as a subprocess, with its state in a temporary directory."""

import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress

import psutil
from ruamel.yaml import YAML

ADMIN_ID = 4242


def wait_until(condition, timeout=60):
    """Poll `condition` until it returns a truthy value, and return that value."""
    deadline = time.monotonic() + timeout
    while True:
        result = condition()
        if result:
            return result
        assert time.monotonic() < deadline, f"condition not met within {timeout} seconds"
        time.sleep(0.02)


def has_exited(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


class ProgramRunner:
    def __init__(self, working_directory, timeout=200, offline=True):
        self._timeout = timeout
        self.working_directory = working_directory
        self.data_dir = working_directory / "data"
        self.process = None
        self._env = {
            name: value for name, value in os.environ.items() if not name.startswith("SOUNDALIKE_")
        }
        if offline:
            self._env |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(working_directory / "hub")}
        self._command = [sys.executable, "-m", "bot", "--data-dir", str(self.data_dir)]

    def write_config(self, api=None, **settings):
        """Write `settings` to config.yaml. With `api`, reply delays are disabled by default."""
        if api:
            telegram = {"token": api.token, "api_url": api.url, "rate_limits": api.rate_limits}
            replies = {"wait_seconds": 0, "typing_pauses": False} | settings.get("replies", {})
            settings = {"telegram": telegram} | settings | {"replies": replies}
        yaml = YAML(typ="safe", pure=True)
        yaml.version = (1, 1)  # The version that bot.config parses.
        yaml.default_flow_style = False
        yaml.dump({"admins": [ADMIN_ID]} | settings, self.working_directory / "config.yaml")

    def block_import(self, module):
        """Make `import module` fail in later invocations and their child processes."""
        stub_directory = self.working_directory / "hidden"
        stub_directory.mkdir(exist_ok=True)
        (stub_directory / f"{module}.py").write_text(
            "raise ImportError('hidden')", encoding="utf-8"
        )
        self._env["PYTHONPATH"] = str(stub_directory)

    def run(self, *arguments, input="", check=True):
        result = subprocess.run(
            [*self._command, *map(str, arguments)],
            input=input,
            capture_output=True,
            encoding="utf-8",
            cwd=self.working_directory,
            env=self._env,
            timeout=self._timeout,
        )
        assert "Traceback" not in result.stderr, result.stderr
        assert (result.returncode == 0) == check, result.stderr
        return result

    def start_piped(self, *arguments):
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
        return subprocess.Popen(
            [*self._command, *arguments], cwd=self.working_directory, env=self._env, **options
        )

    def start(self, *arguments):
        with (self.working_directory / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [*self._command, *(arguments or ["run"])],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.working_directory,
                env=self._env,
            )

    def stop(self, kill=False):
        """Terminate or kill the process, and wait for it and its child processes to exit."""
        if self.process and self.process.poll() is None:
            children = psutil.Process(self.process.pid).children(recursive=True)
            if kill:
                self.process.kill()
            else:
                self.process.terminate()
            self.process.wait(30)
            wait_until(lambda: all(map(has_exited, children)))

    def find_child_process(self, module):
        for child in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.Error):
                if module in child.cmdline():
                    return child
        return None

    @property
    def log(self):
        return (self.working_directory / "log").read_text(encoding="utf-8")

    def execute_sql(self, query, *parameters):
        with closing(sqlite3.connect(self.data_dir / "soundalike.db", timeout=30)) as db, db:
            return db.execute(query, parameters).fetchall()

    def get_recent_texts(self, chat):
        query = "SELECT text FROM recent_messages WHERE chat_id = ? ORDER BY id"
        return [text for (text,) in self.execute_sql(query, chat.id)]

    def wait_until_idle(self, api, timeout=60):
        """Wait until every update sent to `api` is handled and the outbox is empty."""
        api.wait_for_update_confirmation(60)
        pending_sources = "inbox WHERE payload IS NOT NULL", "turns", "outbox"
        pending_query = " UNION ".join(f"SELECT 1 FROM {source}" for source in pending_sources)
        wait_until(lambda: not self.execute_sql(pending_query), timeout)
