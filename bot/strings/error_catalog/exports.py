"""Templates for the errors and notes of the export readers."""

EXPORT_INSTRUCTIONS = (
    "to export a chat, use Export chat in WhatsApp or Export chat history in Telegram Desktop, "
    "and for other apps see docs/exports.md."
)
CSV_HINT = "a CSV file with columns headed sender, text and time"
CHAT_NUMBER_HINT = "give --chat one of the numbers that `soundalike inspect` lists ({chats})."
UNKNOWN_FORMAT = "{file} is in no known chat format (line {line} reads {text})"

CONTENT_SUMMARIES = {
    "chat_of_one": "{title} ({app}): 1 text message, {period}",
    "chat_of_many": "{title} ({app}): {count:,} text messages, {period}",
    "chat_period": "{first} to {last}",
    "chat_undated": "no dates",
    "skipped_notice": "notices {count:,}",
    "skipped_media": "media and stickers {count:,}",
    "skipped_deleted": "deleted messages {count:,}",
    "skipped_poll": "polls {count:,}",
    "skipped_call": "calls {count:,}",
    "skipped_location": "locations {count:,}",
    "skipped_forward": "forwards {count:,}",
    "skipped_bot": "lines of bots {count:,}",
    "skipped_empty": "empty messages {count:,}",
    "skipped_unreadable": "unreadable lines {count:,}",
    "date_order_dmy": "day/month/year",
    "date_order_mdy": "month/day/year",
    "date_order_ymd": "year/month/day",
}

IMPORT_NOTES = {
    "dates_guessed": (
        "The dates can be read in two ways, and {assumed} was assumed; "
        "for {other}, use --date-order {flag}."
    ),
    "times_unknown_words": "Times may be 12 hours off: these words are unknown: {words}.",
    "export_ends_early": "The file is cut short; export it again to get the rest.",
    "export_owner_unnamed": (
        'This export calls whoever made it "{label}". Give their name with --me NAME, or later '
        "with `soundalike people rename`."
    ),
    "table_rows_without_sender": (
        "Rows with text but no sender were left out as notices: {count:,}, the first at line "
        "{line}. If somebody wrote them, fill in the name."
    ),
    "dialogues_without_names": (
        "The file names nobody, so its lines were given to A and B in turn."
    ),
    "whatsapp_other_dates": (
        "{count:,} lines start with another style of date and were read as part of the message "
        "above; if two exports were joined, import them one by one."
    ),
    "whatsapp_pasted": (
        "Lines that look pasted from a chat were kept in the message above them: {count:,}, the "
        "first as {name} at {time}."
    ),
    "whatsapp_perhaps_pasted": (
        "Messages dated before the one above them were read as messages: {count:,}, the first "
        "from {name} at {time}. They came late or were pasted, and the file cannot tell which; "
        "if pasted, put a space before each such line."
    ),
    "whatsapp_long_name": (
        '"{name}: {rest}" was read as one name, since {name} never writes anything else first.'
    ),
    "whatsapp_perhaps_long_name": (
        '"{name}: {rest}" may be one name, but the file cannot tell, so it was read as {name} '
        'writing "{rest}: …". If it is a name, take its colon out of the file.'
    ),
}

UNRECOGNIZED_FILE_ERRORS = {
    "export_missing": "There is no file or folder named {file}; check the path.",
    "export_empty": f"The export is empty; {EXPORT_INSTRUCTIONS}",
    "export_without_text": "None of the {count:,} files is UTF-8 text; " + EXPORT_INSTRUCTIONS,
    "export_not_text": "{file} is not UTF-8 text: save it as UTF-8 if it is a chat; "
    + EXPORT_INSTRUCTIONS,
    "export_no_messages": "This {app} export has no text messages{skipped}{unreadable}; "
    + EXPORT_INSTRUCTIONS,
    "export_skipped": " (skipped: {kinds})",
    "export_first_unreadable": ", and its first unreadable line is {text}",
    "export_unknown_table": f"{UNKNOWN_FORMAT}; a table needs columns headed sender and text.",
    "export_unknown": UNKNOWN_FORMAT + ". It looks like {kind}; " + EXPORT_INSTRUCTIONS,
    "looks_like_log": "a program's log",
    "looks_like_page": "a web page or XML",
    "looks_like_data": "JSON of another kind",
    "looks_like_timed_lines": f"a log, or another app's chat, which can be given as {CSV_HINT}",
    "looks_like_text": (
        "prose or notes (if it is dialogue, a message a line, import it with --format dialogues)"
    ),
    "format_unknown": "There is no format called {name}; give --format one of: {formats}.",
    "format_mismatch": "This export is not {name} but {actual}; leave --format out.",
    "export_half_of_cornell": (
        "{file} is half of the Cornell corpus; give the folder or zip that has both "
        "movie_lines.txt and movie_conversations.txt."
    ),
}

UNSUPPORTED_EXPORT_ERRORS = {
    "unusable_qq": (
        "{file} looks like a QQ backup or export, which cannot be read; turn the chat into "
        f"{CSV_HINT}, with a tool such as QQ Chat Exporter."
    ),
    "unusable_discord_package": (
        "{file} is from Discord's data package, which holds only your own side of each chat; "
        "export the channel with DiscordChatExporter, as JSON."
    ),
    "unusable_discord_html": (
        "{file} is DiscordChatExporter's HTML; export the channel again with JSON as the format."
    ),
    "unusable_imessage_html": (
        "{file} is imessage-exporter's HTML; run `imessage-exporter -f txt` and use that."
    ),
    "unusable_imessage_database": (
        "{file} is iMessage's database; run `imessage-exporter -f txt` and use the chat's file."
    ),
    "unusable_telegram_index": (
        "{file} is only the front page of a Telegram export; give the whole folder, or a zip of it."
    ),
    "unusable_line_desktop": (
        "{file} is from LINE on a computer, which does not mark where a name ends; on a phone, use "
        "Export chat history in the chat's settings."
    ),
    "unusable_whatsapp_backup": (
        "{file} is WhatsApp's own database or backup, which cannot be read; use Export chat in "
        "the chat's menu."
    ),
    "unusable_signal_backup": (
        "{file} is Signal's encrypted backup; export the chat history from Signal Desktop."
    ),
    "unusable_archive": "{file} is an archive that cannot be opened here; unpack it first.",
    "unusable_document": "{file} is a PDF or Word document; " + EXPORT_INSTRUCTIONS,
    "unusable_workbook": "{file} is an Excel workbook; save it as CSV UTF-8.",
    **{
        f"unusable_{app.split()[0].lower()}": (
            f"{{file}} is from {app}, whose exports are not read; turn the chat into {CSV_HINT}."
        )
        for app in ("Skype", "Snapchat", "Hangouts", "SMS Backup & Restore")
    },
}

CORRUPT_FILE_ERRORS = {
    "zip_damaged": "The zip is damaged or incomplete; download or export it again.",
    "zip_has_password": "The zip has a password; unpack it and use the files inside.",
    "zip_unusual": "The zip is packed in an unusual way; unpack it and use the files inside.",
    "export_cut_short": "{file} is cut short; export or copy it again.",
    "export_not_utf8": "{file} is not UTF-8 text; export it again, or save it as UTF-8.",
    "page_cut_short": (
        "{file} is cut short; export it again and wait until the export has finished."
    ),
    "page_damaged": "{file} is damaged or nested too deeply to be a chat; export it again.",
    "json_damaged": (
        "{file} is cut short or damaged at line {line}; "
        "export it again and wait until the export has finished."
    ),
    "csv_damaged": (
        "{file} cannot be read at line {line} ({cause}); check that it is complete, and that text "
        "with separators or quotes is in quotes."
    ),
    "csv_extra_cells": "more cells than headings",
    "export_line": "{file}, line {line}: {error}",
    "row_incomplete": (
        'A message needs a sender and a text, like {{"sender": "Mira", "text": "hi"}}.'
    ),
    "table_senders_missing": (
        "{file} has rows with text but no sender ({count:,}, the first at line {line}), which may "
        "be one side of the chat; fill in the name, or delete the rows if they are notices."
    ),
    "row_not_strings": 'The sender and the text of a message must be strings, like "Mira".',
    "row_time_unreadable": 'The time "{time}" cannot be read; write it like 2024-03-13T21:05:00.',
    "export_date_unreadable": (
        '{file} has a date that cannot be read, "{date}"; set the app\'s language to English and '
        "export again."
    ),
    "date_not_in_order": (
        "The date {date} is not {order}; give another --date-order, or leave it out."
    ),
}

LIMIT_ERRORS = {
    "export_too_many_messages": "The export has over {limit:,} messages; export fewer chats.",
    "export_too_many_files": "The export has over {limit:,} files; export it without media.",
    "export_file_too_large": "{file} is over {gigabytes} GB; export a shorter period.",
    "export_line_too_long": (
        "{file} has a line of over {limit:,} characters; export the chat again."
    ),
    "export_message_too_long": (
        "{file} has a message of over {limit:,} characters; export the chat again."
    ),
    "chat_too_long": (
        "The chat has over {messages:,} messages, or one of over {chars:,} characters; "
        "export a shorter part of it."
    ),
    "chat_too_many_senders": "The chat has over {limit:,} senders; export a smaller one.",
    "table_too_many_chats": "The table has over {limit:,} chats; leave some out.",
    "page_too_large": "{file} is over {megabytes} MB; export the chat again as JSON.",
    "json_too_deep": (
        "{file} is nested too deeply, or has too long a number, to be a chat; export it again."
    ),
    "json_value_too_long": (
        "{file} is damaged after line {line}, or has a value there of over {limit:,} characters; "
        "export it again."
    ),
    "zip_bomb": (
        "The zip would unpack to over {ratio} times its size, which no chat does; "
        "export the chat again."
    ),
}

CHAT_SELECTION_ERRORS = {
    "export_has_many_chats": (
        "This export holds {count} chats ({chats}), and what was said in one should not reach "
        "another; export just one, or pick with --chat NAME or --chat NUMBER."
    ),
    "exports_have_many_chats": (
        "--chat picks from one export, but several hold many; give one at a time."
    ),
    "chat_name_shared": "Several chats are called {name}; " + CHAT_NUMBER_HINT,
    "chat_name_unknown": "No chat is called {name}; " + CHAT_NUMBER_HINT,
}

TEMPLATES = (
    CONTENT_SUMMARIES
    | IMPORT_NOTES
    | UNRECOGNIZED_FILE_ERRORS
    | UNSUPPORTED_EXPORT_ERRORS
    | CORRUPT_FILE_ERRORS
    | LIMIT_ERRORS
    | CHAT_SELECTION_ERRORS
)
