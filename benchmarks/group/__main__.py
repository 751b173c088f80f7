"""The group test: whether personas follow names, speakers, quotes, overlaps and the date.

    python -m benchmarks.group DATA_DIR [--scenarios FILE] [--filler FILE] [--config FILE]

One bot process runs on a temporary copy of DATA_DIR, against the tests' Bot API server. Each
scenario is sent at once, in a new group. The default scenarios and filler are model-written.
"""

import argparse
import re
import shutil
import tempfile
from collections import Counter
from itertools import cycle
from pathlib import Path

from ruamel.yaml import YAML

from benchmarks.group.scenarios import FILLER_MARKER, extract_answer, load_scenarios
from bot.clock import to_local_time, utc_now
from bot.config import ReplySettings
from tests.support.cli_runner import ADMIN_ID, ProgramRunner
from tests.support.fake_telegram import FakeBotApi

REPLY_TIMEOUT_SECONDS = 900
SHARED_MODEL_DIRECTORIES = ".bases", ".encoders"  # large, so they are linked instead of copied
COPIED_CONFIG_SECTIONS = "replies", "recent", "memory", "privacy"
GRANT_ALL_IMPORTS = """
    UPDATE circles SET imported_chats =
        (SELECT json_group_array(DISTINCT chat) FROM imports WHERE cast_id = circles.cast_id)
    WHERE chat_id = ?
"""


class GroupTest:
    def __init__(self, api, program, filler_lines):
        self._api = api
        self._program = program
        self._filler_lines = filler_lines
        self._admin = api.create_telegram_user("Admin", id=ADMIN_ID)

    def read_persona_names(self):
        """Return the first names of the personas, by descending message count."""
        group = self._create_group([])
        group.send_user_text(self._admin, "/personas")
        text = group.wait_for_bot_message(REPLY_TIMEOUT_SECONDS)["text"]
        names = re.findall(r"^• (\S+)", text, re.MULTILINE)
        if len(names) < 2:
            raise SystemExit(f"The test needs two personas, but /personas answered: {text}")
        return names

    def play_scenario(self, scenario):
        """Send the lines of `scenario` to a new group, and return the answer to be scored."""
        names = dict.fromkeys(line["sender"] for line in scenario.lines if line != FILLER_MARKER)
        members = {name: self._api.create_telegram_user(name) for name in names}
        group = self._create_group(members.values())
        sent_messages = []  # parallel to `scenario.lines`
        for index, line in enumerate(scenario.lines):
            if line == FILLER_MARKER:
                for text, member in zip(self._filler_lines, cycle(members.values())):
                    group.send_user_text(member, text)
                sent_messages.append(None)
                continue
            has_quote = scenario.quotes is not None and index == len(scenario.lines) - 1
            quoted = sent_messages[scenario.quotes] if has_quote else None
            sent_messages.append(
                group.send_user_text(members[line["sender"]], line["text"], reply_to=quoted)
            )
        self._program.wait_until_idle(self._api, REPLY_TIMEOUT_SECONDS)
        return extract_answer(group.mark_read(), sent_messages[scenario.answers]["message_id"])

    def _create_group(self, members):
        """Return a new allowed group that is granted all of the cast's imported chats."""
        group = self._api.create_group_chat("Friends", [self._admin, *members], bot_is_admin=True)
        group.send_user_text(self._admin, "/allow")
        self._program.wait_until_idle(self._api, REPLY_TIMEOUT_SECONDS)
        self._program.execute_sql(GRANT_ALL_IMPORTS, group.id)
        group.mark_read()
        return group


def copy_data_directory(source, destination):
    shutil.copytree(source, destination, ignore=shutil.ignore_patterns(*SHARED_MODEL_DIRECTORIES))
    for name in SHARED_MODEL_DIRECTORIES:
        directory = source.resolve() / "models" / name
        if directory.exists():
            (destination / "models" / name).symlink_to(directory, target_is_directory=True)


def read_settings(config_file):
    """Return the sections of `config_file` that affect replies, with the default debounce."""
    config = (YAML(typ="safe").load(config_file) if config_file else None) or {}
    settings = {name: config.get(name) or {} for name in COPIED_CONFIG_SECTIONS}
    settings["replies"].setdefault("wait_seconds", ReplySettings().wait_seconds)
    return settings


def run_scenarios(test, scenario_file, today):
    persona, other, *_ = test.read_persona_names()
    placeholders = {
        "persona": persona,
        "other": other,
        "weekday": f"{today:%A}",
        "month": f"{today:%B}",
        "year": f"{today:%Y}",
    }
    totals, correct_counts = Counter(), Counter()
    for scenario in load_scenarios(scenario_file, placeholders):
        answer = test.play_scenario(scenario)
        is_correct = scenario.is_correct(answer)
        totals[scenario.kind] += 1
        correct_counts[scenario.kind] += is_correct
        question = scenario.lines[scenario.answers]
        verdict = "PASS" if is_correct else "FAIL"
        print(f"{verdict} {scenario.kind}: {question['sender']}: {question['text']}")
        print(f"     {answer or '(no answer)'}", flush=True)
    print(", ".join(f"{kind} {correct_counts[kind]}/{total}" for kind, total in totals.items()))
    print(f"{correct_counts.total()} of {totals.total()} correct")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data_dir", type=Path, help="a data directory with a trained version")
    directory = Path(__file__).parent
    parser.add_argument("--scenarios", type=Path, default=directory / "scenarios.jsonl")
    parser.add_argument("--filler", type=Path, default=directory / "filler.txt")
    parser.add_argument("--config", type=Path, help="a config.yaml with reply settings")
    parser.add_argument("--cast", help="the cast to test, if there are several")
    options = parser.parse_args()
    if not (options.data_dir / "soundalike.db").exists():
        parser.error(f"{options.data_dir} contains no soundalike.db")
    settings = read_settings(options.config)
    today = to_local_time(utc_now(), ReplySettings(**settings["replies"]).time_zone)
    filler_lines = list(filter(None, options.filler.read_text(encoding="utf-8").splitlines()))
    with tempfile.TemporaryDirectory() as temp_directory, FakeBotApi(rate_limits=False) as api:
        program = ProgramRunner(Path(temp_directory), offline=False)
        copy_data_directory(options.data_dir, program.data_dir)
        program.write_config(api, **settings)
        test = GroupTest(api, program, filler_lines)
        program.start(*(["--cast", options.cast] if options.cast else []), "run")
        try:
            run_scenarios(test, options.scenarios, today)
        except AssertionError as error:  # a timeout
            raise SystemExit(f"{error}\nThe bot's log:\n{program.log}") from None
        finally:
            program.stop()


if __name__ == "__main__":
    main()
