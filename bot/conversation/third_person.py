"""Detect whether a name at the start of a sentence is its grammatical subject."""

import re

from bot.conversation.word_patterns import AUXILIARY, SECOND_PERSON, build_alternation

ADVERB = build_alternation("""
    just already always never still also even only once then now almost kinda sometimes often too
    maybe perhaps lowkey legit def (?!reply|apply|supply)\\w{3,}ly
""")
IRREGULAR_PAST = build_alternation("""
    ate beat became began bit blew bought broke brought built came caught chose drank drew drove
    fed fell felt flew forgot fought found gave got grew heard held hid hung kept knew led left
    lent lost made meant met paid quit ran rang rode said sang sat saw sent shot slept sold spent
    spilt spoke stole stood swam swore taught thought threw told took understood went woke won wore
    wrote gonna (?:put|set|cut|let|hit|hurt|read)_(?:it|his|her|their)
""")
PAST_VERB = rf"(?:{IRREGULAR_PAST}|\w+[^\We]ed|(?:dis)?agreed)"
# Words that end in "s" or "ed" and are not verbs in the third person.
NON_VERB = build_alternation("""
    \\w*(?:ss|us) this yes his lets whats hows wheres whens whos thats theres its news loads lots
    thanks cheers congrats congratulations thoughts apologies oops pls christmas anyways
    (?:sounds|looks|seems)_(?:good|great|fine|like) \\w+'s bed red
""")
REPORTING_VERB = build_alternation("""
    said says told tells asked asks thinks thought reckons wants wanted knows knew likes loves hates
    needs lives works misses
""")
# Phrases that extend the name to a longer noun phrase.
NOUN_PHRASE_CONTINUATION = build_alternation("""
    (?:and|n|&)(?!_(?:what|how|why|you)) or_(?:me|i) from as being himself herself vs
""")
# Frequent third-person verbs of German, French and Spanish, and Russian verb endings.
FOREIGN_VERB = build_alternation("""
    ist hat war kommt sagt kann wird muss und est etait va vient dit veut peut et a_\\w+e es esta
    tiene dice dijo viene fue quiere ha se y no_(?:es|esta|tiene|viene|puede)
    (?!привет|как_|где_|что_|ты_|почему_|когда_)(?:[а-я]+_)?[а-я]+(?:л|ла|лся|лась|ет|ит|тся)
    и уже тоже опять
""")


def is_predicate(text: str) -> bool:
    """Return whether `text`, the folded rest of a sentence after a name, is about that person."""
    if re.match(rf"(?:'|{NOUN_PHRASE_CONTINUATION}\b|{FOREIGN_VERB}(?![\w']))", text):
        return True
    text = re.sub(rf"^(?:{ADVERB} )+", "", text)
    is_question = text.endswith("?")
    if re.match(rf"(?:{AUXILIARY}|might|must|cannot)(?![\w'])", text):
        return not _is_inverted_or_imperative(text, is_question)
    if re.match(rf"{REPORTING_VERB}\b", text):
        return True
    if is_question or re.match(rf"{NON_VERB}\b", text):  # "got a minute?", "drinks later?"
        return False
    # The omitted subject is the writer: "just saw your message", "missed you".
    if re.match(rf"(?:saw|got|heard|loved|liked|enjoyed|missed) {SECOND_PERSON}\b", text):
        return False
    return bool(re.match(rf"(?:{PAST_VERB}|\w+s)\b", text))


def _is_inverted_or_imperative(text: str, is_question: bool) -> bool:
    """Return whether the auxiliary that starts `text` has a subject other than the name."""
    auxiliary, _, rest = text.partition(" ")
    if re.match(r"(?:are|were|am|do|have)(?:n'?t)?\b", auxiliary):  # not third person singular
        return True
    if re.match(rf"(?:{SECOND_PERSON}|i|we|he|she|they|\w+st du|anyone|anybody|someone)\b", rest):
        return True
    if re.match(r"(?:it|there|this|that)\b", rest):
        return is_question or auxiliary not in ("did", "does", "has", "had")
    return is_question and bool(re.match(r"(?:the|my|our|everyone|everything|§)(?!\w)", rest))
