"""Examples and term definitions for `--help`."""

# Appended to the help of each command that uses the term.
TERM_DEFINITIONS = {
    "cast": "One set of imported chats, with its own people and versions. Most users have one.",
    "base": (
        "A pretrained language model, downloaded once, that supplies the sense. Training adds the "
        "chat's voices to it."
    ),
    "version": "The model that one training made. The active version is the one that answers.",
    "persona": "A person with enough messages to be imitated.",
}

# The arguments after `soundalike`, by command path.
EXAMPLES = {
    "": ["demo", "train chat.zip", "chat", "--cast work train work.zip"],
    "demo": ["demo", "demo --minutes 10"],
    "train": [
        "train chat.zip",
        "train chat.zip --minutes 30",
        "train newer.zip --update",
        "train --from HuggingFaceTB/SmolLM2-360M",
    ],
    "eval": ["eval", "eval newer.txt --json"],
    "chat": ["chat", "chat --as Ada --me Sam"],
    "game": ["game", "game --who"],
    "reply": ["reply --recall all < requests.jsonl"],
    "init": ["init", "--config other.yaml init"],
    "doctor": ["doctor"],
    "run": ["run", "--config other.yaml run"],
    "worker": ["worker --port 9000"],
    "inspect": ["inspect chat.zip", "inspect result.json --chat 2 --jsonl"],
    "import": ["import chat.zip", "import chat.txt --date-order dmy --me Sam"],
    "imports": ["imports", "imports remove 2"],
    "people": ["people", 'people rename "Ada L" Ada', "people exclude Sam"],
    "people rename": ['people rename "Ada L" Ada'],
    "people merge": ['people merge "Ada work" Ada'],
    "people link": ["people link Ada 123456789"],
    "versions": ["versions", "versions rollback", "versions use 3"],
    "versions export": ["versions export my-model"],
    "casts": ["casts", "casts erase work"],
    "terms": ["terms", 'terms remove "Elm Street"'],
    "backup": ["backup friends.zip"],
    "restore": ["restore friends.zip"],
}
