"""Standard streams that print control characters as text, so that messages cannot drive a terminal.

Interactive libraries bypass them: prompt_toolkit writes to the binary buffer, and rich is given
`sys.__stderr__`. Pass their text through `escape_control_characters`.
"""

import io
import re
import sys
from typing import override

_CONTROL_PATTERN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]|\r(?!\n)")


def escape_control_characters(text: str) -> str:
    """Replace control characters, except tabs and line breaks, with their JSON escapes.

    JSON output therefore still decodes to the original text.
    """
    return _CONTROL_PATTERN.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


class _EscapingStream(io.TextIOWrapper):
    @override
    def write(self, text: str, /) -> int:
        super().write(escape_control_characters(text))
        return len(text)


def install_escaping_streams() -> None:
    """Replace standard output and standard error with escaping UTF-8 streams."""
    for name in "stdout", "stderr":
        stream = getattr(sys, name)
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
            escaping_stream = _EscapingStream(
                stream.buffer,
                encoding="utf-8",
                errors="replace",
                line_buffering=stream.line_buffering,
                write_through=stream.write_through,
            )
            setattr(sys, name, escaping_stream)
