"""The bot's user-facing strings: general ones here, and one module for each feature."""

ADMINS_ONLY = "Only this bot's admins can do that."
GROUP_ADMINS_ONLY = "Only this group's administrators and the bot's admins can do that."
IN_PRIVATE_ONLY = "That is not for a group; send it in your private chat with me."
FAILED = "Something went wrong on my side; my log has the details."
UNKNOWN_COMMAND = "I don't know that command; /help lists mine."
STALE_BUTTON = "That button is out of date."
RESET = "I have forgotten this chat's recent messages."


def format_help(is_private: bool, help_lines: dict[str, str]) -> str:
    """Return the /help text. `help_lines` maps each command name to its description."""
    command_list = "\n".join(f"/{name} – {line}" for name, line in help_lines.items())
    return (
        "I am a bot that imitates the people in an exported chat. A model makes up my lines; "
        f"they never said them. {format_usage_hint(is_private)}\n\n{command_list}"
    )


def format_usage_hint(is_private: bool) -> str:
    """Return the sentence that explains how to trigger a reply in a private chat or a group."""
    if is_private:
        return "Write to me and I answer."
    return "Mention me, reply to me or call one of them by name, and I answer."
