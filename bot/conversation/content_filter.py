"""Content filter patterns: laughter after grief or a conflict, and comments on unseen media.

The word lists are most complete for English. They prefer false positives, which suppress a reply.
"""

import re
from collections.abc import Sequence
from datetime import timedelta

from bot.conversation.word_patterns import build_alternation
from bot.names import fold_text
from bot.store.recent_messages import RecentMessage

# A sensitive message affects the chat until either limit is exceeded.
SENSITIVE_WINDOW_MESSAGES = 20
SENSITIVE_WINDOW_DURATION = timedelta(hours=2)

GRIEF_OR_ILLNESS = build_alternation(r"""
    (?<!phone\s)(?<!battery\s)(?<!laptop\s)(?:died|dying|dead) death passed_(?:away|on) funeral\w*
    rip rest_in_peace condolence\w* sorry_(?:for_your_loss|to_hear) so_sorry griev\w* grief
    (?:lost|losing)_(?:my|his|her|our|their)_(?:\w+_)?(?:mum|mom|mother|dad|father|gran\w*|nan\w*)
    (?:lost|losing)_(?:my|his|her|our|the)_(?:baby|brother|sister|friend|wife|husband|job|dog|cat)
    put_(?:\w+_){0,2}(?:down|to_sleep) didn'?t_make_it bad_news
    hospital\w* hospice icu a&e intensive_care emergency ambulance surgery operation cancer
    chemo\w* tumou?r biopsy stroke heart_attack seizure coma diagnos\w* dementia alzheimer\w*
    terminal_ill\w* ill illness sick unwell poorly accident car_crash miscarr\w* overdos\w*
    suicid\w* (?:kill|hurt)_myself self.harm depress\w* panic_attack\w* can'?t_(?:cope|stop_crying)
    divorc\w* broke_up breaking_up dumped cheated_on (?:got|been|was)_(?:fired|sacked) laid_off
    redundant thinking_of_you
    умер\w* сконча\w* похорон\w* соболезн\w* больниц\w* реанимаци\w* рак инсульт\w* инфаркт\w*
    заболе\w* операци\w* авари\w* murio muerte falleci\w* pesame enferm[oa] faleceu morreu doente
    gestorben verstorben beerdigung beileid krank\w* krebs unfall decede\w* deces morte?
    enterrement hopital malade morto funerale ospedale malat[oa]
""")
CONFLICT = build_alternation(r"""
    fuck_(?:you|off|u) screw_you piss_off stfu shut_(?:the_\w+_)?up i_hate_you how_dare_you
    leave_me_alone grow_up get_lost go_to_hell you_(?:always|never|lied) liar selfish pathetic
    (?:sick|tired)_of_(?:you|your|this) fed_up had_enough i'?m_done (?:your|ur)_(?:fault|problem)
    wrong_with_you don'?t_(?:ever_)?(?:talk|speak)_to_me not_funny calm_down out_of_(?:line|order)
    stop_(?:fighting|arguing|it) apologi[sz]e apology furious angry upset asshole arsehole bitch
    none_of_your_business (?:you'?re|you_are)_(?:such|so|being)_(?:an?_)?(?:rude|idiot|mean|child)
    заткнись ненавижу отвали пошел_ты пошла_ты достал\w* callate te_odio dejame_en_paz
    halt_die_klappe hasse_dich lass_mich_in_ruhe ta_gueule te_deteste vaffanculo cala_a_boca
""")
CJK_SENSITIVE_TERMS = (
    "去世|过世|葬礼|节哀|住院|医院|癌|手术|生病|车祸|闭嘴|吵架|亡くな|葬式|入院|病院|手術|事故"
)
SENSITIVE_PATTERN = re.compile(
    rf"\b(?:{GRIEF_OR_ILLNESS}|{CONFLICT})\b|{CJK_SENSITIVE_TERMS}|[💔🕊🪦⚰🤬🖕]"
)
LAUGHTER_PATTERN = re.compile(
    r"\b(?:[ab]?(?:h[ae]){2,}h?|l+o+l+|lmf?ao+|rofl|xd+|(?:ja){2,}|k{3,}|mdr|[аб]?(?:ха){2,}х?)\b"
    r"|哈{2,}|ㅋ{2,}|[😂🤣😆]"
)

# The model reads only text. A photo appears in the context as "[photo] its caption".
MEDIA_PLACEHOLDER = re.compile(r"\[(photo|video|voice note|GIF|sticker|file)\]")
# After an uncaptioned "[photo]" a model hallucinates the content, so its reply gets a forced
# prefix. The model selects the spelling and language that suit the persona.
UNREADABLE_MEDIA_PREFIXES = [
    spelling
    for words in ("I can't open it", "I can't open that", "It won't load")
    for spelling in (words, words.replace("'", ""), words.lower().replace("'", ""), words.upper())
] + [
    "Не открывается",
    "не открывается",
    "no se me abre",
    "Geht nicht auf",
    "ça s'ouvre pas",
    "打不开",
]
# Phrases that imply that the speaker saw or heard the media.
PERCEPTION_CLAIM = (
    r"\b(?:look(?:s|ing)|you look|sounds?|(?:i|can) (?:see|saw|hear|heard|watched|listened)|"
    r"(?:i|can) (?:open|got it)|(?:opens|works|worked|loads|loaded)|"
    r"(?:love|like) (?:it|that|this|the|your)|(?<!what )is (?:that|this) |"
    r"(?:nice|great|good|cool|lovely) (?:pic\w*|photo|shot|view|video|one|voice|song|\w+(?=\W*$))|"
    r"wow|aw+|cute|adorable|beautiful|gorgeous|pretty|stunning|handsome|amazing|hilarious|"
    r"красив\w*|класс\w*|bonit\w*|guap\w*|sch[oö]n|belle?|beau)\b|好看|漂亮|可爱|[😍🥰🔥]"
)


def is_sensitive(recent_messages: Sequence[RecentMessage]) -> bool:
    """Return whether a member mentions grief, illness or a conflict within the sensitive window."""
    return any(
        SENSITIVE_PATTERN.search(fold_text(message.text))
        for message in recent_messages[-SENSITIVE_WINDOW_MESSAGES:]
        if not message.persona_id
        and recent_messages[-1].time - message.time < SENSITIVE_WINDOW_DURATION
    )


def contains_laughter(text: str) -> bool:
    return bool(LAUGHTER_PATTERN.search(text.casefold()))
