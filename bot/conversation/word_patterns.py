"""Regular expressions for word classes, shared by the rules that parse messages."""


def build_alternation(words: str) -> str:
    """Return a regex that matches any of the whitespace-separated `words`; `_` matches a space."""
    return f"(?:{'|'.join(words.split()).replace('_', r'\s')})"


SECOND_PERSON = build_alternation(
    "you u ya your ur yours youre you're you've you'll you'd yourself"
)
AUXILIARY = build_alternation("""
    (?:is|was|are|were|do|does|did|has|have|had|could|would|should)(?:n'?t)? can can'?t will won'?t
    shall am may
""")
