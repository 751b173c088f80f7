"""`python -m lm.training CHAT.jsonl --out DIR`: trains a version, printing JSON lines as it goes.

Each line is `{"progress": ...}`; the last is `{"version": ...}` or `{"error": ...}`.
"""

import argparse
import json
import os
import sys
import time
from dataclasses import asdict
from pathlib import Path

from lm.errors import MessageKey, UserError, error_to_json, is_out_of_memory
from lm.logs import configure_logging
from lm.model.versions import VersionStore
from lm.processes import attach_to_parent
from lm.schema import AUTO, GPT_RECIPE, History, TrainRequest


def emit_event(**event: object) -> None:
    # One write: if stdout is unbuffered, `print` writes the newline separately, and threads race.
    sys.stdout.write(json.dumps(event) + "\n")
    sys.stdout.flush()


def main() -> None:
    start_time = time.time()
    parser = argparse.ArgumentParser(prog="python -m lm.training", description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("chat", nargs="?", type=Path, help='lines of {"sender", "text", "time"}')
    source.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--out", type=Path, required=True, help="the cast's folder of versions")
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--from", dest="start", default=AUTO, metavar="auto|scratch|HUB_ID|DIR")
    parser.add_argument("--update", action="store_true", help="go on from the active version")
    parser.add_argument("--recipe", default=GPT_RECIPE, metavar="NAME")
    options = parser.parse_args()
    configure_logging()
    if options.child and sys.platform != "win32":
        os.nice(10)  # reply generation has priority

    try:
        lines = attach_to_parent() if options.child else options.chat.read_bytes().splitlines()
        request = TrainRequest(options.start, update=options.update, recipe=options.recipe)
        if options.child:
            request = TrainRequest(**json.loads(lines.pop(0)))
        history = History.from_snapshot(lines)
        del lines
        # Imported late: importing torch is slow, and must count toward the deadline.
        from lm.classic import job as classic_job
        from lm.training import job
        from lm.training.budget import TrainingBudget

        versions = VersionStore(options.out.resolve())
        deadline = start_time + 60 * options.minutes
        budget = TrainingBudget(deadline, lambda progress: emit_event(progress=progress.to_json()))
        train = job.train if request.recipe == GPT_RECIPE else classic_job.train
        name = train(history, request, versions, budget)
        if not options.child:
            versions.activate(name)
        emit_event(version=asdict(versions.describe(name)))
        return
    except UserError as error:
        emit_event(error=error_to_json(error))
    except OSError as error:
        emit_event(error=MessageKey("training_failed", cause=str(error)).to_json())
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        emit_event(error=MessageKey("training_out_of_memory").to_json())
    sys.exit(1)


if __name__ == "__main__":
    main()
