"""The routing table: each command and button with its handler, permission, urgency and help."""

from collections.abc import Awaitable, Callable
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto
from typing import Any

from bot.strings import callbacks
from bot.strings.callbacks import CallbackData
from bot.telegram.context import HelpAudience, MessageHandler, UpdateContext
from bot.telegram.handlers import (
    access,
    access_requests,
    chat_settings,
    circles,
    consent,
    facts,
    games,
    help,
    learning,
    messages,
    people,
    profiles,
    reply_commands,
    versions,
)
from bot.telegram.handlers.retrain import choices, jobs, preview, training


class Permission(Enum):
    """The role that a route requires."""

    ANYONE = auto()  # any member of an allowed chat
    GROUP_ADMIN = auto()  # includes the bot's admins, and any user in their own private chat
    ADMIN = auto()
    ADMIN_IN_PRIVATE = auto()


ANYONE, GROUP_ADMIN, ADMIN, ADMIN_IN_PRIVATE = Permission


@dataclass(frozen=True)
class CommandRoute:
    """A slash command.

    Attributes:
        help_line: Its description in /help and in the command menus. None omits it from both.
        chat_admin_help_line: Replaces `help_line` for a chat's administrators.
        is_urgent: Whether it runs ahead of the chat's other updates. True if it erases or mutes.
        is_listed_in_private: Whether /help and the menus list it in private chats.
        is_listed_for_members: If false, it is listed only for admins and linked personas.
    """

    name: str
    handler: MessageHandler
    permission: Permission
    _: KW_ONLY
    help_line: str | None
    chat_admin_help_line: str | None = None
    is_urgent: bool = False
    is_listed_in_private: bool = True
    is_listed_for_members: bool = True

    def is_listed_for(self, audience: HelpAudience) -> bool:
        """Return whether /help and the command menu of `audience` include this command."""
        if audience.is_private and not self.is_listed_in_private:
            return False
        if self.permission is ADMIN_IN_PRIVATE:
            return audience.is_admin and audience.is_private
        if self.permission is ADMIN:
            return audience.is_admin
        if self.permission is GROUP_ADMIN:
            return audience.is_chat_admin
        return self.is_listed_for_members or audience.is_admin or audience.is_persona


@dataclass(frozen=True)
class ButtonRoute[Data: CallbackData]:
    """An inline button. `handler` may return an alert, which only the user who clicked sees."""

    data_type: type[Data]
    handler: Callable[[UpdateContext, Data], Awaitable[str | None]]
    permission: Permission
    _: KW_ONLY
    is_urgent: bool = False


# In the order of /help.
COMMANDS = (
    CommandRoute("start", help.handle_start, ANYONE, help_line=None),
    CommandRoute("as", chat_settings.handle_as, ANYONE, help_line="choose who answers"),
    CommandRoute("personas", chat_settings.handle_personas, ANYONE, help_line="who I can imitate"),
    CommandRoute(
        "scene",
        reply_commands.handle_scene,
        ANYONE,
        help_line="let them talk among themselves: /scene, or /scene TOPIC",
    ),
    CommandRoute(
        "again",
        reply_commands.handle_again,
        ANYONE,
        help_line="replace my last answer with another",
    ),
    CommandRoute("game", games.handle_game, ANYONE, help_line="play Real or bot? and Who said it?"),
    CommandRoute(
        "mute",
        chat_settings.handle_mute,
        ANYONE,
        help_line="keep me quiet for an hour",
        chat_admin_help_line="keep me quiet: /mute, /mute 30m, /mute off",
        is_urgent=True,
    ),
    # Urgent so that it stays in order with /mute.
    CommandRoute(
        "unmute", chat_settings.handle_unmute, GROUP_ADMIN, help_line=None, is_urgent=True
    ),
    CommandRoute(
        "status", help.handle_status, ANYONE, help_line="who can be called, and how I behave here"
    ),
    CommandRoute(
        "privacy", consent.handle_privacy, ANYONE, help_line="what I keep, and for how long"
    ),
    CommandRoute(
        "iam",
        consent.handle_iam,
        ANYONE,
        help_line="say who you are in the exported chat: /iam NAME",
    ),
    CommandRoute(
        "learn",
        learning.handle_learn,
        ANYONE,
        help_line="whether I learn from what you write here",
        chat_admin_help_line="whether I learn from this group: /learn, /learn on, /learn off",
        is_listed_in_private=False,
    ),
    CommandRoute(
        "forgetme",
        consent.handle_forgetme,
        ANYONE,
        help_line="erase your messages, and stop imitating you",
        is_urgent=True,
    ),
    CommandRoute("help", help.handle_help, ANYONE, help_line="what I can do"),
    CommandRoute(
        "chime",
        chat_settings.handle_chime,
        GROUP_ADMIN,
        help_line="how often I join in unasked",
        is_listed_in_private=False,
    ),
    CommandRoute(
        "reset",
        messages.handle_reset,
        GROUP_ADMIN,
        help_line="forget this chat's recent messages",
        is_urgent=True,
    ),
    CommandRoute(
        "remember",
        facts.handle_remember,
        ANYONE,
        help_line="tell a persona a fact: /remember NAME: FACT",
        is_listed_for_members=False,
    ),
    CommandRoute(
        "facts",
        facts.handle_facts,
        ANYONE,
        help_line="list, share or delete those facts",
        is_listed_for_members=False,
    ),
    CommandRoute(
        "profile",
        profiles.handle_profile,
        ANYONE,
        help_line="see and edit a persona's main facts, in private: /profile NAME",
        is_listed_for_members=False,
    ),
    CommandRoute(
        "retrain",
        preview.handle_retrain,
        ADMIN_IN_PRIVATE,
        help_line="learn from an exported chat: send the file with this caption",
    ),
    CommandRoute("cancel", jobs.handle_cancel, ADMIN_IN_PRIVATE, help_line="stop a training"),
    CommandRoute(
        "people",
        people.handle_people,
        ADMIN_IN_PRIVATE,
        help_line="rename, nickname, merge or hide people",
    ),
    CommandRoute(
        "forget",
        consent.handle_forget,
        ADMIN_IN_PRIVATE,
        help_line="erase a person for good: /forget NAME",
        is_urgent=True,
    ),
    CommandRoute(
        "rollback",
        versions.handle_rollback,
        ADMIN_IN_PRIVATE,
        help_line="go back to the version before",
    ),
    CommandRoute(
        "recall",
        circles.handle_recall,
        ADMIN,
        help_line="pick which imported chats and personas a chat may use",
    ),
    CommandRoute(
        "allow",
        access.handle_allow,
        ADMIN,
        help_line="let a chat use me: send it there, or /allow CHAT_ID here",
    ),
    CommandRoute(
        "deny",
        access.handle_deny,
        ADMIN,
        help_line="shut a chat out and erase its recent messages",
        is_urgent=True,
    ),
)

# Not annotated: with an expected type of `ButtonRoute[Any]`, mypy would not check that each
# handler accepts its route's `data_type`.
BUTTONS = (
    ButtonRoute(callbacks.SelectPersonaCallback, chat_settings.select_persona, ANYONE),
    ButtonRoute(callbacks.PlaySceneCallback, reply_commands.continue_scene, ANYONE),
    ButtonRoute(callbacks.EraseSelfCallback, consent.confirm_self_erasure, ANYONE, is_urgent=True),
    ButtonRoute(callbacks.ListFactsCallback, facts.show_facts_page, ANYONE),
    ButtonRoute(callbacks.ShareFactCallback, facts.handle_share_fact, ANYONE),
    ButtonRoute(callbacks.DeleteFactCallback, facts.handle_delete_fact, ANYONE),
    ButtonRoute(callbacks.DeleteProfileLineCallback, profiles.handle_delete_line, ANYONE),
    ButtonRoute(callbacks.StartRoundCallback, games.handle_start_round, ANYONE),
    ButtonRoute(callbacks.GuessCallback, games.handle_guess, ANYONE),
    ButtonRoute(callbacks.RevealAnswerCallback, games.handle_reveal, ANYONE),
    ButtonRoute(callbacks.LearningOptInCallback, learning.handle_opt_in, ANYONE),
    ButtonRoute(callbacks.LearningOptOutCallback, learning.handle_opt_out, ANYONE, is_urgent=True),
    ButtonRoute(callbacks.ChimeMenuCallback, chat_settings.show_chime_menu, GROUP_ADMIN),
    ButtonRoute(callbacks.SetChimeCallback, chat_settings.select_chime_level, GROUP_ADMIN),
    ButtonRoute(
        callbacks.UnmuteCallback, chat_settings.handle_unmute_button, GROUP_ADMIN, is_urgent=True
    ),
    ButtonRoute(callbacks.EnableGamesCallback, games.enable_games, ADMIN),
    ButtonRoute(callbacks.ApproveAccessCallback, access_requests.approve_access, ADMIN_IN_PRIVATE),
    ButtonRoute(
        callbacks.DenyAccessCallback, access_requests.deny_access, ADMIN_IN_PRIVATE, is_urgent=True
    ),
    ButtonRoute(callbacks.CircleMenuCallback, circles.show_circle_menu, ADMIN_IN_PRIVATE),
    ButtonRoute(callbacks.CirclePageCallback, circles.show_circle_page, ADMIN_IN_PRIVATE),
    ButtonRoute(callbacks.CircleToggleCallback, circles.toggle_grant, ADMIN_IN_PRIVATE),
    ButtonRoute(callbacks.PersonaGrantsCallback, circles.show_persona_page, ADMIN_IN_PRIVATE),
    ButtonRoute(
        callbacks.PersonaGrantToggleCallback, circles.toggle_persona_grant, ADMIN_IN_PRIVATE
    ),
    ButtonRoute(callbacks.ShowPreviewCallback, choices.show_preview, ADMIN_IN_PRIVATE),
    ButtonRoute(callbacks.PreviewCastCallback, choices.select_cast, ADMIN_IN_PRIVATE),
    ButtonRoute(callbacks.PreviewNewCastCallback, choices.prompt_for_cast_name, ADMIN_IN_PRIVATE),
    ButtonRoute(callbacks.PreviewMinutesCallback, choices.select_minutes, ADMIN_IN_PRIVATE),
    ButtonRoute(callbacks.PreviewPersonaCallback, choices.select_personas, ADMIN_IN_PRIVATE),
    ButtonRoute(callbacks.PreviewDatesCallback, choices.show_date_options, ADMIN_IN_PRIVATE),
    ButtonRoute(callbacks.PreviewDateOrderCallback, choices.select_date_order, ADMIN_IN_PRIVATE),
    ButtonRoute(callbacks.PreviewYearsCallback, choices.select_years, ADMIN_IN_PRIVATE),
    ButtonRoute(callbacks.PreviewIncrementalCallback, choices.set_incremental, ADMIN_IN_PRIVATE),
    ButtonRoute(callbacks.PreviewRemoveFileCallback, choices.remove_file, ADMIN_IN_PRIVATE),
    ButtonRoute(callbacks.DiscardPreviewCallback, choices.handle_discard, ADMIN_IN_PRIVATE),
    ButtonRoute(callbacks.StartTrainingCallback, training.start_training, ADMIN_IN_PRIVATE),
    ButtonRoute(callbacks.CancelJobCallback, jobs.handle_cancel_button, ADMIN_IN_PRIVATE),
    ButtonRoute(callbacks.ActivateVersionCallback, versions.handle_activate, ADMIN_IN_PRIVATE),
    ButtonRoute(callbacks.ListPeopleCallback, people.show_people_page, ADMIN_IN_PRIVATE),
    ButtonRoute(callbacks.ShowPersonCallback, people.show_person, ADMIN_IN_PRIVATE),
    ButtonRoute(callbacks.RenamePersonCallback, people.prompt_for_name, ADMIN_IN_PRIVATE),
    ButtonRoute(callbacks.EditNicknamesCallback, people.prompt_for_nicknames, ADMIN_IN_PRIVATE),
    ButtonRoute(callbacks.HidePersonCallback, people.set_hidden, ADMIN_IN_PRIVATE),
    ButtonRoute(callbacks.MergeTargetsCallback, people.show_merge_targets, ADMIN_IN_PRIVATE),
    ButtonRoute(callbacks.MergePromptCallback, people.prompt_for_merge, ADMIN_IN_PRIVATE),
    ButtonRoute(callbacks.MergePeopleCallback, people.confirm_merge, ADMIN_IN_PRIVATE),
    ButtonRoute(callbacks.ApproveLinkCallback, consent.approve_link, ADMIN_IN_PRIVATE),
    ButtonRoute(callbacks.RejectLinkCallback, consent.reject_link, ADMIN_IN_PRIVATE),
    ButtonRoute(callbacks.ErasurePromptCallback, consent.prompt_for_erasure, ADMIN_IN_PRIVATE),
    ButtonRoute(
        callbacks.ErasePersonCallback, consent.confirm_erasure, ADMIN_IN_PRIVATE, is_urgent=True
    ),
)


def find_command(name: str) -> CommandRoute | None:
    """Return the route of the command `name`, or None if there is no such command."""
    return next((route for route in COMMANDS if route.name == name), None)


def find_button(callback_data: str) -> tuple[ButtonRoute[Any], CallbackData] | None:
    """Return the route that accepts `callback_data` and the decoded data, or None."""
    routes: tuple[ButtonRoute[Any], ...] = BUTTONS
    for route in routes:
        data = route.data_type.decode(callback_data)
        if data is not None:
            return route, data
    return None


def get_help_lines(audience: HelpAudience) -> dict[str, str]:
    """Return the description of each command that is listed for `audience`, by command name."""
    help_lines = {}
    for route in COMMANDS:
        help_line = route.help_line
        if audience.is_chat_admin and route.chat_admin_help_line:
            help_line = route.chat_admin_help_line
        if help_line and route.is_listed_for(audience):
            help_lines[route.name] = help_line
    return help_lines
