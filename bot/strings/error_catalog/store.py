"""Templates for the database, casts, people and backups."""

TEMPLATES = {
    "database_too_new": "{file} was written by a newer soundalike; upgrade to open it.",
    "database_unusable": "Cannot open the database {file}: {cause}.",
    "disk_full": "The disk that holds {folder} is full; free some space, and try again.",
    "database_failed": "The database in {folder} failed ({cause}); put that right and try again.",
    "no_such_cast": "There is no cast named {name}; choose from {known}.",
    "several_casts": (
        "There are several casts ({known}); name one with `--cast NAME` before the command, or "
        "with /allow NAME in Telegram."
    ),
    "no_such_import": "There is no import {number}; `soundalike imports` lists them.",
    "import_failed": "Nothing was imported ({cause}); put that right and try again.",
    "erasing_unfinished": (
        "Erasing is not finished ({cause}). If the disk is full, free twice as much space as "
        "soundalike.db takes. Then ask again."
    ),
    "name_ambiguous": "{name} can be any of {known}; use one of these.",
    "name_misspelt": "Nobody is called {name}; did you mean {near}?",
    "name_unknown": "Nobody is called {name}; choose from {known}.",
    "name_length": "A name needs 1 to {longest} characters; choose another.",
    "name_taken": (
        "There is already someone called {name}; choose another name, or merge the two if they "
        "are one person."
    ),
    "merge_same": "Both names mean {name}; give two different people.",
    "merge_gone": "One of the two has just been merged or removed; look at the list again.",
    "merge_forgotten": "One of the two is forgotten; if they are one person, forget both.",
    "telegram_id_bad": "{number} is no Telegram user id; give a number like 123456789.",
    "telegram_id_taken": (
        "That Telegram id belongs to {name}; unlink them first, or merge the two if they are one "
        "person."
    ),
    "person_forgotten": "{name} is forgotten, and that cannot be undone.",
    "agreeing_while_hidden": "You are hidden or forgotten, so I keep nothing that you write.",
    "consent_withdrawn": "You have taken that back since, so I keep nothing that you write.",
    "erasure_log_damaged": (
        "{file}, the list of erasures that a restore repeats, is damaged; repair or delete it."
    ),
    "backup_of_nothing": "There is nothing to back up in {folder}; check --data-dir.",
    "backup_misplaced": "Cannot write {file}; name a file in an existing folder outside {folder}.",
    "backup_overtaken": "A version was deleted meanwhile, so no backup was written; try again.",
    "backup_failed": "No backup was written ({cause}); put that right and try again.",
    "restore_in_use": "The bot or another command is using {folder}; stop it, and try again.",
    "restore_refused": "Cannot restore {file}, and nothing has changed. {cause}",
    "backup_damaged": "It is damaged, cut short, or no backup of soundalike's.",
    "backup_unreadable": "{cause}.",
    "backup_without_database": "It has no soundalike.db. If it is an exported chat, use `import`.",
    "backup_unsafe": "It has a link, a password, an unusual packing, or a path that leads outside.",
    "backup_too_new": "It is from a newer soundalike; upgrade first.",
    "backup_too_big": "It needs {needed:,.2f} GB, and {free:,.2f} GB are free.",
}
