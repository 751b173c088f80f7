"""A blind test of the sense, substance and style of replies. docs/benchmarks.md has the method.

python -m benchmarks.blind answer CHAT DIR [--premises FILE] [TRAIN OPTIONS]
    Trains, generates replies, and writes DIR/sheet-N.md.
python -m benchmarks.blind compare DIR RUN_DIR...
    Writes sheets with the replies of several `answer` runs, each named after its directory.
python -m benchmarks.blind score DIR
    Prints the metrics, given a DIR/marks-N.jsonl for each sheet.

The prompts in this package's .txt and .jsonl files are model-written.
"""

import argparse
from pathlib import Path

from benchmarks.blind.generation import generate_answers
from benchmarks.blind.records import ANSWERS_FILE, read_answers, write_answers
from benchmarks.blind.scoring import format_report
from benchmarks.blind.sheets import STYLE_GAPS_FILE, write_sheets


def build_parser():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.blind",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = parser.add_subparsers(dest="command", required=True)
    answer_parser = commands.add_parser(
        "answer", allow_abbrev=False, epilog="Other options are passed to `soundalike train`."
    )
    answer_parser.add_argument("chat", type=Path, help="any export of one chat")
    answer_parser.add_argument(
        "--premises", type=Path, metavar="FILE", help='lines of {"as", "question", "fact"}'
    )
    compare_parser = commands.add_parser("compare")
    for command_parser in answer_parser, compare_parser, commands.add_parser("score"):
        command_parser.add_argument("directory", type=Path, metavar="DIR")
    compare_parser.add_argument("run_directories", type=Path, nargs="+", metavar="RUN_DIR")
    return parser


def main(arguments=None):
    parser = build_parser()
    options, train_options = parser.parse_known_args(arguments)
    if train_options and options.command != "answer":
        parser.error(f"unrecognized arguments: {' '.join(train_options)}")
    directory = options.directory.resolve()
    if options.command == "score":
        if not (directory / STYLE_GAPS_FILE).exists():
            parser.error(f"{directory} has no sheets from `answer` or `compare`")
    elif directory.exists():  # new sheets would invalidate the marks in it
        parser.error(f"{directory} already exists")
    elif options.command == "answer":
        answers = generate_answers(options.chat, directory, options.premises, train_options)
        write_answers(directory, answers)
        write_sheets(directory, {directory.name: answers})
    else:
        answers_by_system = {}
        for run_directory in map(Path.resolve, options.run_directories):
            if run_directory.name in answers_by_system:
                parser.error(f"two run directories are named {run_directory.name}")
            if not (run_directory / ANSWERS_FILE).exists():
                parser.error(f"{run_directory} has no {ANSWERS_FILE}")
            answers_by_system[run_directory.name] = read_answers(run_directory)
        write_sheets(directory, answers_by_system)
    print(format_report(directory))


if __name__ == "__main__":
    main()
