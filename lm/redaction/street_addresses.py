"""Detection of street addresses: a house number and street, with any apartment and postcode.

A street name without a number is not redacted, because streets are mentioned for many other
reasons.
"""

import re
from collections.abc import Iterator

from lm.redaction.passwords import keywords
from lm.redaction.spans import Span
from lm.redaction.unicode import fold_case, parse_word_list


def _build_alternation(word_list: str) -> str:
    """Return a case-insensitive regex that matches any entry of `word_list`, longest first."""
    entries = sorted(parse_word_list(word_list), key=lambda word: (-len(word), word))
    return f"(?i:{'|'.join(entries)})"


# Words that never occur in a street name: "5 minutes down the road", "a 2 hour drive".
_NON_NAME_WORDS = (
    keywords.COMMON_WORDS - parse_word_list("new old long short broken hidden fine great а")
) | parse_word_list(
    """sec secs second seconds min mins minute minutes hour hours hr hrs day days night nights week
    weeks month months year years am pm o'clock oclock ish time times km k m mile miles mph feet ft
    meters metres block blocks doors stops lane lanes way people kids cars bucks dollars euros
    pounds gb tb mb usb ssd disk flash external down up off out over across along near about around
    into after before until till every each either other another usual next last per than have has
    had do does did will would can could should go get got take let's lets i'll we'll im my to today
    tomorrow tonight percent wheel tennis basketball food supreme uhr минут минуты часа часов лет
    года уже около примерно градусов было будет horas minutos años ans heures personnes hace hasta
    desde con por para sobre en y hay tiene está queda pour avec et минус плюс жара холодина весна
    зима температура почти всего снова этаже"""
)
# Exceptions that can start a street name: "9 The Crescent", "US Hwy 1".
_PARTICLES = parse_word_list("the la las los el us")

_UPPER = "[A-ZÀ-ÞА-ЯЁ]"
_WORD = r"[^\W\d_]{1,30}+(?:['-][^\W\d_]{1,30}+){0,3}+"
_CAPITALISED = rf"(?={_UPPER}){_WORD}"
_NUMBER = r"[1-9]\d{0,4}+[^\W\d_]?(?:[-/]\d{1,4}+[^\W\d_]?)?\b"
_LEADING_NUMBER = rf"(?=[1-9])(?<![\w$€£.:/+-])(?<!\d,){_NUMBER}"
_MEASUREMENT_UNIT = _build_alternation(
    """uhr min minuten km euro mal минут минуты час часа часов лет года раз раза руб рублей градусов
    утра вечера км метров человек horas minutos veces años euros personas am pm"""
)
_TRAILING_NUMBER = rf"(?!20[0-3]\d\b){_NUMBER}(?![.,:]\d|%| ?{_MEASUREMENT_UNIT}\b)"

_APARTMENT = _build_alternation(
    """apt apartment flat unit suite ste floor studio appt piso puerta кв квартира корп корпус к стр
    под"""
)
_UK_POSTCODE = r"[A-PR-UWYZ][A-HK-Y]?\d[A-Z\d]? \d[ABD-HJLNP-UW-Z]{2}\b"
_ZIP_CODE = r"(?:[A-Z]{2,3},? \d{4,5}|\d{5})(?:-\d{4})?\b"
_TOWN = rf"{_CAPITALISED}(?: {_CAPITALISED}){{0,2}}"
_ADDRESS_SUFFIX = re.compile(
    rf"(?: (?:[NS][EW]|[NSEW]|North|South|East|West)\b(?!'))?"
    rf"(?:\.?,? (?:(?:{_APARTMENT}\.? ?#?|#)(?:{_NUMBER}|0\d++|[A-Z]\b)"
    rf"|\d\d?[º°ª](?: ?[A-Z]\b)?))*+"
    rf"(?:\.?,?\s(?:\d{{4,5}} {_TOWN}|(?:{_TOWN},?\s){{0,2}}"
    rf"(?:(?i:{_UK_POSTCODE})|{_ZIP_CODE}|[A-Z]\d[A-Z] ?\d[A-Z]\d\b)"
    rf"|{_TOWN}, [A-Z]{{2}}\b))?"
)
_APARTMENT_PREFIX = re.compile(rf"\b{_APARTMENT}\.? ?\d{{1,4}}[A-Za-z]?,? $")

# _STREET matches in any letter case. _LIKELY_STREET requires capitals or a preceding word such as
# "at". _UNLIKELY_STREET requires capitals.
_STREET = _build_alternation(
    "street st road rd avenue ave lane ln boulevard blvd terrace crescent parkway pkwy mews hwy ct"
)
_LIKELY_STREET = _build_alternation(
    "drive dr court close grove gardens circle square sq wharf highway quay cres"
)
_UNLIKELY_STREET = _build_alternation(
    """place pl way trail row hill walk park green rise view parade plaza loop alley heights ridge
    cove crossing esplanade turnpike pike ter cir trl glen meadow meadows field fields village
    estate estates manor landing springs creek run path point bend hollow knoll vista valley
    junction expressway freeway gate chase croft mount bank end approach broadway"""
)
_NAME_WORD = rf"(?:\d{{1,3}}(?i:st|nd|rd|th)|(?i:[nsew]|st|mt|dr|jr)\.|{_WORD})"
_NAME_WORDS = rf"(?P<name>(?:{_NAME_WORD} ){{1,4}}?)"
_CAPITALISED_NAME_WORDS = rf"(?P<name>(?:(?={_UPPER}|\d){_NAME_WORD} ){{1,4}})"
_STREET_END = (
    r"\b(?!['-]\w|\.\w| (?i:trip|trips|food|fighter|map|maps|rage|lights?|lamps?|signs?)\b)"
)
_ROUTE = r"(?: (?<=oad |[Hh]wy )\d{1,3}\b(?![:.]\d| [a-z]))?"

_FRENCH = _build_alternation(
    "rue avenue av boulevard bd impasse allée allee chemin quai faubourg ruelle route place cours"
)
_SPANISH = _build_alternation("calle avenida avda av c/")
_LIKELY_SPANISH = _build_alternation(
    """paseo plaza carrera cra camino carretera ronda pasaje rambla alameda callejón glorieta
    travesía urbanización"""
)
_GENITIVE = r"(?i:(?:de|du|des|del) (?:l[ae]s? |los |l')?|d')"
_GERMAN = _build_alternation(r"straße strasse str\. allee gasse weg platz damm ufer chaussee steig")
_GERMAN_EXCLUSIONS = _build_alternation(
    "parkplatz sitzplatz stellplatz arbeitsplatz umweg rückweg hinweg heimweg wieder immer aber"
)
_LANDMARK = _build_alternation(
    "bach berg feld markt hang park wald see graben garten hof grund anger kirche"
)
_RUSSIAN = (
    r"(?i:ул|улиц[аеуы]|проспект[аеу]?|просп|пр-к?т|переул(?:ок|к[аеу])|шоссе|алле[еия]"
    r"|бульвар[аеу]?|б-р|набережн(?:ая|ой|ую)|проезд[аеу]?|мкр|микрорайон[аеу]?"
    r"|(?:пр|пер|наб|бул|алл|пл|ш)(?=\.))\b"
)
_RUSSIAN_NAME = r"[а-яё]++(?<=.[аы]|ой|ей|ов|ая|ую|ий|ом|го|ии)(?<!л[аы])"  # by suffix
_HOUSE = rf"\.?,? (?:(?i:д|дом|nr|no|n[º°]|núm|número|number)\.? ?|# ?)?{_TRAILING_NUMBER}"
_NAME = rf"(?P<name>(?:\d\d?(?:-\w\w?)? )?{_WORD}(?:\.? {_WORD}){{0,2}}?)"
_ADDRESS_INTRO = (
    r"\b(?i:(?<!ip )(?<!mail )(?<!mac )(?:address|addy|adresse|direcci[oó]n|адресу?)"
    r"(?::| is| ist| es| -)?|liv(?:es?|ing) at|wohn(?:e|t|en) (?:in der|am|im)|viv[oe] en"
    r"|жив(?:у|[её][тм]) на)\s"
)

# (prefilter, patterns) pairs. The patterns run only if the prefilter matches the case-folded text.
# The group `name` is checked against `_NON_NAME_WORDS`. The group `address`, if present, is the
# span to redact, and excludes the introductory phrase.
_PATTERN_GROUPS = [
    (re.compile(prefilter), [re.compile(pattern) for pattern in patterns])
    for prefilter, *patterns in [
        (
            r"\d(?<![a-z#].)(?<![a-z]-.)(?<![\d.:].)[\d/-]*+[a-z]?,? [^\W_]",
            rf"{_LEADING_NUMBER},? {_NAME_WORDS}{_STREET}{_STREET_END}{_ROUTE}",
            rf"{_LEADING_NUMBER} {_CAPITALISED_NAME_WORDS}(?={_UPPER})"
            rf"(?:{_LIKELY_STREET}|{_UNLIKELY_STREET}){_STREET_END}",
            rf"(?=[1-9])(?:^|(?<=[,:] )|(?<=\b(?i:at|to|is|on) )){_NUMBER} {_NAME_WORDS}"
            rf"{_LIKELY_STREET}{_STREET_END}(?! (?!{_APARTMENT})[a-z]++ \w)",
            rf"{_LEADING_NUMBER} {_TOWN}(?=,? (?:Apt|Apartment|Suite|Unit)\.? #?\d"
            rf"|, {_TOWN},? (?:[A-Z]{{2}} \d{{5}}\b|{_UK_POSTCODE}))",
            rf"\b(?i:flat|apt|apartment)\.? {_NUMBER},? (?P<name>{_CAPITALISED} {_TOWN})",
            rf"{_LEADING_NUMBER} (?:Broadway\b|(?:Camino|Calle|Via|Avenida|Avenue) {_TOWN})",
            rf"{_LEADING_NUMBER}(?: bis| ter)?,? "
            rf"(?:{_FRENCH}\.? (?:{_GENITIVE}|(?={_UPPER}))|(?i:rue|bd) )"
            rf"(?<![Pp]lace de )(?<!cours de )"
            rf"(?P<name>{_WORD})(?: {_GENITIVE}?{_CAPITALISED}){{0,2}}",
        ),
        (r" \d[a-z]{2}\b", rf"\b{_UK_POSTCODE}"),
        (r"box \d", r"\b(?i:p\.? ?o\.? box) \d{1,6}\b"),
        (
            r", n(?:o|umber)\b",
            rf"\b(?P<name>{_WORD} ){_STREET}, (?i:no|number)\.? {_TRAILING_NUMBER}",
        ),
        (
            r"(?:stra(?:ß|ss)e|str\.|allee|gasse|weg|platz|damm|ufer|ring|chaussee|steig) ?[\dn]",
            rf"(?<![\w-])(?:(?:Alte|Neue|Große|Kleine)[nr]? )?(?!{_GERMAN_EXCLUSIONS})"
            rf"(?:[^\W\d_][\w-]{{2,30}}?(?:{_GERMAN}|(?<=-)Ring|(?<=er)ring)"
            rf"|{_CAPITALISED}(?<=er) (?={_UPPER})(?:{_GERMAN}|Ring))"
            rf" ?(?:Nr\.? ?)?{_TRAILING_NUMBER}",
        ),
        (
            r"^[ai][mn] | (?:am|an der|im) ",
            rf"\b(?:Am|An der|Im) (?={_UPPER})\w{{0,20}}?{_LANDMARK} {_TRAILING_NUMBER}",
        ),
        (
            r"c(?:alle|arre|ra[ .]|amino |/)|av(?:enida|da|\.)|pas(?:eo|aje)|plaza|ronda|rambla"
            r"|alameda|glorieta|travesía|urbanizaci|gran v",
            rf"\b{_SPANISH}\.? ?(?<=[ ./]){_GENITIVE}?{_NAME}{_HOUSE}",
            rf"\b{_LIKELY_SPANISH}\.? {_GENITIVE}?(?={_UPPER}){_NAME}{_HOUSE}",
            rf"\b(?i:gran v[ií]a){_HOUSE}",
            rf"\b(?:{_SPANISH}|{_LIKELY_SPANISH})\.? {_NUMBER} ?(?:#|No\.?) ?{_NUMBER}",
        ),
        (
            r"ул|пр[о.-]|пер[е.]|шоссе|алл|пл\.|ш\.|б-р|наб|мкр|микрор",
            rf"\b{_RUSSIAN}(?:\. ?| (?={_UPPER}|\d|{_RUSSIAN_NAME})){_NAME}{_HOUSE}",
            rf"\b(?P<name>{_WORD}(?<=[аяоиыу][яйюе]|ом)) {_RUSSIAN}{_HOUSE}",
        ),
        (r"кв", rf"\b(?P<name>{_WORD}){_HOUSE}(?=,? (?i:кв|квартира)\.? ?\d)"),
        (
            r"add[ry]|adresse|direcci|адрес|liv\w+ at|wohn|viv[oe] en|жив",
            rf"{_ADDRESS_INTRO}(?P<address>{_NUMBER},? (?P<name>{_WORD})"
            rf"(?: (?:{_LIKELY_STREET}|{_UNLIKELY_STREET})\b)?"
            rf"(?:,? {_CAPITALISED}(?<!\bI)){{0,3}})",
            rf"{_ADDRESS_INTRO}(?={_UPPER}|{_RUSSIAN_NAME})(?P<address>{_NAME}{_HOUSE})",
        ),
    ]
]
_NUMBER_PREFILTER = re.compile(r"\d(?<![\d-].)(?<!\d[.:].)\d{0,4}+(?![.:]?\d|%)")
_LOOKBEHIND_LENGTH = 20


def find_street_addresses(text: str) -> Iterator[Span]:
    if not _NUMBER_PREFILTER.search(text):
        return
    folded_text = fold_case(text)
    for prefilter, patterns in _PATTERN_GROUPS:
        if prefilter.search(folded_text):
            for pattern in patterns:
                yield from _find_pattern_spans(pattern, text)


def _find_pattern_spans(pattern: re.Pattern[str], text: str) -> Iterator[Span]:
    """Yield each match of `pattern`, extended over an adjacent apartment, town and postcode."""
    position = 0
    while match := pattern.search(text, position):
        start, end = match.span("address" if "address" in pattern.groupindex else 0)
        if "name" in pattern.groupindex and not _is_street_name(match["name"]):
            position = start + 1
            continue
        prefix = _APARTMENT_PREFIX.search(text, max(start - _LOOKBEHIND_LENGTH, 0), start)
        if prefix:
            start = prefix.start()
        suffix = _ADDRESS_SUFFIX.match(text, end)
        if suffix:
            end = suffix.end()
        position = end
        yield start, end


def _is_street_name(name: str) -> bool:
    name_words = fold_case(name).split()
    if name[0].isupper() and name_words[0] in _PARTICLES:
        del name_words[0]
    return _NON_NAME_WORDS.isdisjoint(name_words)
