import sys
from types import SimpleNamespace

from lm.training.__main__ import emit_event


def test_event_is_one_write_so_that_threads_cannot_interleave_lines(monkeypatch):
    writes = []
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", SimpleNamespace(write=writes.append, flush=lambda: None))
        emit_event(progress=1)
    assert writes == ['{"progress": 1}\n']
