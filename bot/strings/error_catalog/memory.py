"""Templates for the memory index, the encoder, circles and facts."""

TEMPLATES = {
    "indexing": "Indexing the memories",
    "encoder_unavailable": "The encoder {encoder} (memory.encoder) cannot be fetched: {cause}.",
    "encoder_missing": (
        "The worker does not have the encoder {encoder}; run `soundalike doctor` to fetch it."
    ),
    "encoder_unreadable": (
        "The encoder {encoder} cannot be loaded; train again, or change memory.encoder."
    ),
    "imported_chat_gone": "There is no imported chat {number}; look at the list again.",
    "fact_length": "A fact needs 1 to {most} characters.",
    "profile_line_length": (
        "A profile line needs 1 to {most} characters; /remember takes a longer fact."
    ),
    "too_many_facts": "{name} has been told {most} facts, which is the limit; delete one first.",
    "no_such_fact": "There is no fact {number} here; /facts lists them.",
    "persona_gone": "{name} has been hidden, forgotten or removed; choose someone else.",
}
