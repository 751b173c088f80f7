"""Detect which personas a message addresses, by name or as a follow-up to the bot's reply.

"morning Sam" and "Sam what now" address Sam; "I saw Sam" and "Sam is late" do not. A name that
opens a clause is a vocative unless it is the subject. Elsewhere it is one when the adjacent words
give it no grammatical role. The word lists are most complete for English.
"""

import re
from collections.abc import Mapping, Sequence
from datetime import timedelta
from functools import lru_cache

from bot.conversation.third_person import is_predicate
from bot.conversation.word_patterns import AUXILIARY, SECOND_PERSON, build_alternation
from bot.names import fold_text
from bot.store.recent_messages import RecentMessage

MAX_ADDRESSEES = 3
MAX_CLAUSE_LENGTH = 150  # characters before a name that are examined
FOLLOW_UP_WINDOW = timedelta(minutes=3)
FOLLOW_UP_CONTEXT_SIZE = 12  # replies from three personas, plus the message that they answer

NamesByPerson = Mapping[int, Sequence[str]]  # person id -> [name, *nicknames]


GREETING = build_alternation("""
    hey+ hi+ hiya hello+ yo oi morning evening afternoon night goodnight bye goodbye thanks thx ty
    thank_you cheers sorry congrats congratulations birthday welcome welcome_back well_done
    nice_one good_one good_luck come_on shut_up no_way love_you miss_you dear
    привет здравствуи эи спасибо пока утро вечер ночи прости hola gracias buenas buenos_dias
    hallo danke moin salut bonjour merci coucou ciao grazie ola obrigad[oa] bom_dia boa_noite
""")
FILLER = build_alternation("""
    ok okay so well and but oh ah omg lol lmao (?:ha)+h? wow wait btw also anyway right yes yeah
    yep no nope please pls now um hmm ugh look listen seriously honestly good happy а ну да нет
""")
# Phrases that show the preceding word to be a name, even if it is ambiguous or coordinated.
ADDRESS_START = build_alternation(f"""
    (?:what|where|when|why|who|how)(?:'?s)? {AUXILIARY}_(?:{SECOND_PERSON}|i|we) {GREETING}
    (?:good|happy|merry)_\\w+ please pls you're i'm i_(?:need|think|have|love|miss|was|am|just)
    (?!(?:cost|take|do|suit)\\b)\\w+_(?:me|us) recommend suggest describe guess_what
""")
# Words that make a following clause-final name the object or subject of the sentence.
GOVERNING_WORD = build_alternation(f"""
    {AUXILIARY} (?:where|who|how|that|it|here|there|what)'?s be been not to with at for of from
    about by like than as without near and or if when the a my our his her their your so such
    poor classic typical just only old little see saw seen ask tell told call text meet met know
    love hate miss blame invite get got bring owe pay find found thank help remember mean said
    want need trust believe heard hear \\w{{2,}}ed \\w{{2,}}ing
    где это с у и про для от con avec bei mit
""")
# Clauses that are complete even if they end in a GOVERNING_WORD or contain no "you".
COMPLETE_CLAUSE = build_alternation(f"""
    .*\\b{GREETING} .*\\b{SECOND_PERSON}_(?:\\w+_)?(?:mean|want|know|remember|believe_it|\\w+ing)
    .*\\b(?:where|who|how)\\b.*\\b{SECOND_PERSON}\\b.*\\b(?:at|from|with|about|to|been|like)
    what's_(?:up|new|happening)
""")
# Names that are also common words.
AMBIGUOUS_NAME = build_alternation("""
    will may june april august mark bill pat sue rob art hope joy grace faith rose dawn summer
    chase max ray guy don drew frank jack nick penny amber sunny honey mum mom dad me you so an
""")
# The subset that often starts a sentence as a common word: "will do", "max 20", "hope so".
AMBIGUOUS_OPENING = build_alternation(
    "will may june april august mark bill art hope summer chase max guy drew sunny me you so an"
)
# Scripts that do not separate words with spaces: kana, Han and Thai.
UNSEGMENTED_CHARACTERS = r"\u3040-\u30ff\u3400-\u9fff\u0e00-\u0e7f"
UNSEGMENTED_PREFIX = build_alternation(
    "谢谢 你好 早上好 晚上好 晚安 早 嗨 喂 [呢吗啊吧] ありか?とう おはよう ねえ"
)
UNSEGMENTED_SUFFIX = build_alternation(
    "你 您 在吗 在不在 早 快 帮 请 おはよう ありか?とう こんにちは とう 元気"
)
HONORIFIC = build_alternation("ちゃん さん くん 君")
CLAUSE_BOUNDARY = r"[,.!?:;()\n。、]| [-–—] "
URL_OR_EMAIL = re.compile(r"(?<!\S)[^\s:@]++(?:://|@[\w-]+\.)\S+")
# One or more coordinated names, after each name has been replaced with the placeholder §.
NAME_GROUP = re.compile(r"§(?:(?: ?, ?| and | or | ?& ?| и | y | und | et | |和|と)§)*")

GROUP_ADDRESS = build_alternation(
    "guys everyone everybody anyone anybody someone lads folks y'all you_(?:all|lot)"
)
TOPIC_CHANGE = re.compile(
    rf"@\w|\b(?:{GROUP_ADDRESS}|anyway|btw|by the way|the bot|this bot|"
    r"ребят\w*|кто-нибудь|кстати)\b"
)
# A capitalized word delimited by a comma is treated as a name, even if it is not in the cast.
UNKNOWN_VOCATIVE = re.compile(rf"^(?!(?i:{FILLER}|sure|really|true|why)\b)[A-Z]\w+,|, [A-Z]\w+\W*$")
CONTINUATION = build_alternation(f"""
    {SECOND_PERSON}
    ^(?:why|how|what|when|where|who|which|really|but|no_way|since_when|go_on|tell_me|prove)
    ^(?:that'?s_not|not_true|i_don'?t_(?:believe|get|think)) ты тебя тебе почему
    ^(?:s?he|they|because|cos)(?:'?(?:s|re))?
""")
CLOSING_PHRASE = re.compile(
    rf"(?:(?:{FILLER}|{GREETING}|cool|fine|fair|enough|see you|then)\b\W*)*"
)


def find_addressees(
    names: NamesByPerson, text: str, is_addressed_to_bot: bool = False
) -> list[int]:
    """Return the ids of up to MAX_ADDRESSEES people whom `text` addresses, in text order.

    If `is_addressed_to_bot` is true, a leading name counts whatever follows it, unless it is
    possessive or also a common word.
    """
    people = tuple((person_id, *person_names) for person_id, person_names in names.items())
    spellings, pattern = _build_name_index(people)
    text = URL_OR_EMAIL.sub(" ", fold_text(text[:1000])).replace("§", " ")
    matched_names = [_collapse_repeated_vowels(name) for name in pattern.findall(text)]
    text = pattern.sub("§", text)
    text = re.sub(rf"[^\w§'&,.!?:;()\n。、–—{UNSEGMENTED_CHARACTERS}-]+", " ", text)
    addressee_ids: list[int | None] = []
    for group in NAME_GROUP.finditer(text):
        before, after = text[: group.start()], text[group.end() :]
        first_index = before.count("§")
        group_names = matched_names[first_index : first_index + group[0].count("§")]
        _, last_spelling = spellings[group_names[-1]]
        # In "Sam will bring it", "will" matches a name but is not coordinated with "Sam".
        is_uncoordinated = len(group_names) == 1 or group[0].endswith("§ §")
        is_ambiguous = is_uncoordinated and bool(re.fullmatch(AMBIGUOUS_NAME, last_spelling))
        is_leading = not before.strip() and not after.startswith("'")
        is_implied_vocative = is_addressed_to_bot and is_leading and not is_ambiguous
        if group[0] == "§ §" and re.match(rf" {SECOND_PERSON}\b", after):  # "Sam will you come"
            group_names, after = group_names[:1], f" {last_spelling}{after}"
            last_spelling, is_ambiguous = spellings[group_names[0]][1], False
        requires_cue = len(group_names) > 1 or bool(re.fullmatch(AMBIGUOUS_OPENING, last_spelling))
        if is_implied_vocative or _is_vocative(before, after, is_ambiguous, requires_cue):
            addressee_ids += [spellings[name][0] for name in group_names]
    unique_ids = [person_id for person_id in dict.fromkeys(addressee_ids) if person_id is not None]
    return unique_ids[:MAX_ADDRESSEES]


def find_follow_up_persona(
    recent_messages: Sequence[RecentMessage], new_message: RecentMessage
) -> int | None:
    """Return the id of the persona to whom `new_message` is a follow-up, or None.

    A follow-up has no name or reply reference. It requires that the last of `recent_messages`
    is the persona's reply to the same sender, at most FOLLOW_UP_WINDOW earlier.
    """
    if not recent_messages:
        return None
    last_message = recent_messages[-1]
    if not last_message.answers or new_message.time - last_message.time > FOLLOW_UP_WINDOW:
        return None
    is_same_sender = any(
        message.message_id == last_message.answers and message.sender_id == new_message.sender_id
        for message in recent_messages
    )
    if not is_same_sender:
        return None
    text = fold_text(new_message.text)
    if TOPIC_CHANGE.search(text) or UNKNOWN_VOCATIVE.search(new_message.text):
        return None
    has_question = "?" in text or "?" in fold_text(last_message.text)
    is_continuation = re.search(rf"\b{CONTINUATION}\b", text) and not CLOSING_PHRASE.fullmatch(text)
    return last_message.persona_id if has_question or is_continuation else None


def _is_vocative(text_before: str, text_after: str, is_ambiguous: bool, requires_cue: bool) -> bool:
    """Return whether the name between `text_before` and `text_after` is a form of address.

    `is_ambiguous` means that the name is also a common word, which requires stronger evidence.
    With `requires_cue`, a name that opens a clause must be followed by an ADDRESS_START.
    """
    before = re.split(CLAUSE_BOUNDARY, text_before[-MAX_CLAUSE_LENGTH:])[-1].strip()
    after = re.split(CLAUSE_BOUNDARY, text_after)[0].strip()
    after = re.sub(rf"^{HONORIFIC}|(?:^| )(?:x+|lol|mate|(?:ha)+)$", "", after)
    sentence_rest = re.split(r"(?<=[.!?])", text_after)[0].strip()
    is_clause_initial = re.fullmatch(rf"(?:{FILLER}\b ?)*", before)
    follows_greeting = re.search(rf"\b{GREETING}$", before)
    if re.search(rf"[{UNSEGMENTED_CHARACTERS}]", before[-1:] + after[:1]):
        return bool(
            (not before or re.search(rf"{UNSEGMENTED_PREFIX}$", before))
            and (not after or re.match(UNSEGMENTED_SUFFIX, after))
        )
    if not after:
        if not before:
            # A delimited name is a vocative unless it is an appositive: "my brother, Sam, is here".
            return not (
                text_before.strip() and re.match(r", (?:is|was|has|will|and)\b", text_after)
            )
        if is_ambiguous:  # "you may", "in May"
            question_pattern = (
                rf"\b(?:are {SECOND_PERSON}|{SECOND_PERSON} (?:think|reckon|ok|there|\w+ing))$"
            )
            return bool(follows_greeting or re.search(question_pattern, before))
        if is_clause_initial or re.fullmatch(COMPLETE_CLAUSE, before):
            return True
        return before.isascii() and not re.search(rf"\b{GOVERNING_WORD}$", before)
    if follows_greeting and not is_ambiguous:
        return not after.startswith("'")
    if not (is_clause_initial or follows_greeting):
        # "go home Sam you're drunk", but not "I told Sam you were late"
        is_governed = re.search(rf"\b{GOVERNING_WORD}$", before)
        return bool(re.match(rf"{SECOND_PERSON}\b", after)) and not (is_ambiguous or is_governed)
    if requires_cue:  # "will you come", "Sam and Tom are engaged"
        cue = ADDRESS_START if is_ambiguous else f"(?:{ADDRESS_START}|{SECOND_PERSON})"
        return bool(re.match(rf"{cue}\b", after)) and not is_predicate(sentence_rest)
    return not is_predicate(sentence_rest)


@lru_cache(64)
def _build_name_index(
    people: tuple[tuple[int | str, ...], ...],
) -> tuple[dict[str, tuple[int | None, str]], re.Pattern[str]]:
    """Return (spellings, pattern) for `people`, each of which is (id, name, *nicknames).

    `spellings` maps a spelling with collapsed vowels to (person id, spelling); the id is None if
    several people share the spelling. `pattern` matches any spelling.
    """
    ids_by_spelling: dict[str, dict[int, set[int]]] = {}
    for person_id, *names in people:
        for index, name in enumerate(names):
            words = re.findall(rf"[\w{UNSEGMENTED_CHARACTERS}]+(?:['-]\w+)*", fold_text(str(name)))
            is_nickname = index > 0
            # Lowest rank wins: full name, full nickname, first word of a name, then of a nickname.
            for form_rank, spelling in enumerate([" ".join(words), *words[:1]]):
                ids_by_rank = ids_by_spelling.setdefault(spelling, {})
                ids_by_rank.setdefault(2 * form_rank + is_nickname, set()).add(int(person_id))
    ids_by_spelling.pop("", None)
    spellings = {}
    patterns = ["(?!)"]
    for spelling in sorted(ids_by_spelling, key=len, reverse=True):
        ids_by_rank = ids_by_spelling[spelling]
        person_ids = ids_by_rank[min(ids_by_rank)]
        unique_id = person_ids.pop() if len(person_ids) == 1 else None
        spellings[_collapse_repeated_vowels(spelling)] = unique_id, spelling
        patterns.append(re.sub(r"([aeiouy])(?!\1)", r"\1(?:\1{2,}+)?+", re.escape(spelling)))
    word_character = rf"[^\W{UNSEGMENTED_CHARACTERS}]"
    pattern = re.compile(rf"(?<!{word_character})@?({'|'.join(patterns)})(?!{word_character})")
    return spellings, pattern


def _collapse_repeated_vowels(name: str) -> str:
    """Collapse each run of one vowel in `name`, so that "saaaam" matches "sam"."""
    return re.sub(r"([aeiouy])\1+", r"\1", name)
