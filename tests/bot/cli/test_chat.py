import json
import re
from itertools import groupby

from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document

from bot.cli.terminal_chat import NameCompleter
from bot.conversation.roster import CastRoster
from bot.store.people import Person
from tests.support.cli_runner import wait_until
from tests.support.factories import make_history, to_whatsapp_export
from tests.support.scripted_worker import ScriptedWorker


def make_request_line(text, persona, sender="Stranger"):
    return json.dumps({"context": [{"sender": sender, "text": text, "time": None}], "as": persona})


def parse_replies(output):
    return [json.loads(line)["messages"] for line in output.splitlines()]


def test_reply_preserves_order_and_requested_persona(trained_program):
    names = ["Ada Loud", "bo", "bo"] * 15
    edge_cases = [
        make_request_line("", "bo"),
        make_request_line("я" * 99_999, "bo"),
        '{"context": []}',
        make_request_line("hi", None, "bo"),
    ]
    lines = [make_request_line("tea? 🍵" * n, name) for n, name in enumerate(names)] + edge_cases
    replies = parse_replies(
        trained_program.run("reply", input="\ufeff" + "\r\n\r\n".join(lines)).stdout
    )
    assert len(replies) == len(lines) and all(messages[0]["text"] for messages in replies)
    senders = [{message["sender"] for message in messages} for messages in replies]
    assert senders[: len(names)] == [{name} for name in names] and senders[-1] == {"Ada Loud"}


def test_reply_reports_invalid_line_after_earlier_replies(trained_program):
    for invalid_line, cause in (
        (make_request_line("hi", "Zed"), "Line 2: Nobody is called Zed"),
        ("{", "not JSON"),
    ):
        result = trained_program.run(
            "reply", input=f"{make_request_line('hi', 'bo')}\n{invalid_line}\n", check=False
        )
        assert len(parse_replies(result.stdout)) == 1 and cause in result.stderr


def test_chat_reads_piped_stdin(trained_program):
    user_input = "hello\n/as nobody\n/as bo\n/reset\nhello\n/quit\nunread\n"
    result = trained_program.run("chat", "--as", "ada", "--me", "Cy", input=user_input)
    speakers = re.findall("^(Ada Loud|bo): ", result.stdout, re.MULTILINE)
    assert [name for name, _ in groupby(speakers)] == ["Ada Loud", "bo"]
    assert "Nobody is called nobody" in result.stderr


def test_chat_sends_guest_name_quote_and_addressee(program, tmp_path):
    (tmp_path / "chat.txt").write_bytes(to_whatsapp_export(make_history()))
    user_input = "/guest Ivy\nferry at six\n/guest Hal\n/quote bus\n/quote FERRY\nwhen?\nbo, ok?\n"
    with ScriptedWorker() as worker:
        program.write_config(worker=worker.settings)
        program.run("train", "chat.txt")
        worker.reply_texts = []
        assert "no such message" in program.run("chat", input=user_input).stderr
        worker.reply_enabled.clear()  # the warm-up's prefill never returns, and is cancelled
        assert "You are Ivy" in program.run("chat", input="/guest Ivy\n").stderr
    assert [(message.name, message.quote) for message in worker.requests[-1].context] == [
        ("Ivy", None),
        ("Hal", (None, "ferry at six", "Ivy")),
        ("Hal", None),
    ]
    assert [len(request.speakers) for request in worker.requests[-2:]] == [2, 1]


def test_chat_completes_names_and_commands():
    names = ["Ada Loud", "bo", "Lou"]
    people = [Person(id_, name, None, (), False) for id_, name in enumerate(names)]
    completer = NameCompleter(CastRoster(people, people[:2]))

    def get_completed_lines(line):
        completions = completer.get_completions(Document(line), CompleteEvent())
        return [
            line[: len(line) + completion.start_position] + completion.text
            for completion in completions
        ]

    assert get_completed_lines("/as lo") == ["/as Ada Loud"]
    assert get_completed_lines("/me lo") == ["/me Ada Loud", "/me Lou"]
    assert get_completed_lines("ask B") == ["ask bo"]
    assert get_completed_lines("/re") == ["/reset", "/remember"]


def test_commands_connect_to_standalone_worker(trained_program):
    trained_program.write_config(worker={"secret": "shared"})
    trained_program.start("worker", "--port", "0")
    url = wait_until(lambda: trained_program.log.partition("listening on ")[2].strip())
    trained_program.write_config(worker={"secret": "shared", "url": url})
    assert (
        parse_replies(trained_program.run("reply", input=make_request_line("hi", "bo")).stdout)[0][
            0
        ]["sender"]
        == "bo"
    )
    trained_program.write_config(worker={"secret": "guessed", "url": url})
    assert "refused the secret" in trained_program.run("eval", check=False).stderr
