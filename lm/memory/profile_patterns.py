"""Regular expressions for first-person statements of lasting facts, by profile topic.

Each pattern matches from the start of a clause, and ignores case except inside `(?-i:...)`.
"""

import re
from typing import NamedTuple


def _build_alternation(words: str) -> str:
    """Return a regex group for the whitespace-separated `words`, in which `_` is a space."""
    return f"(?:{'|'.join(words.split()).replace('_', ' ')})"


_OCCUPATION = _build_alternation(r"""
    accountant actor actress actuary administrator advis[eo]r agent aide analyst animator
    apprentice architect archivist artist assistant associate attendant attorney auditor author
    babysitter baker banker barber barista barrister bartender bookkeeper broker builder butcher
    caregiver carer carpenter cashier chef chemist chiropractor cleaner clerk coach consultant
    contractor coordinator copywriter counsell?or courier curator dentist designer dev developer
    dietitian director dispatcher doctor economist editor educator electrician emt engineer
    entrepreneur farmer filmmaker firefighter florist freelancer gardener guard hairdresser
    hygienist illustrator inspector instructor intern interpreter investigator janitor
    journalist landscaper lawyer lecturer librarian lifeguard machinist manager marketer
    mechanic midwife musician nanny nurse nutritionist officer operator optician owner painter
    paralegal paramedic pastor pharmacist photographer physician physicist physio pilot planner
    plumber postdoc postman practitioner priest producer professor programmer psychiatrist
    realtor receptionist recruiter rep reporter representative researcher roofer salesman
    scientist secretary server servant soldier solicitor specialist strategist stylist
    supervisor surgeon surveyor sysadmin teacher tech technician teller \w*therapist trainer
    translator trucker tutor vet veterinarian waiter waitress welder worker writer \w+ologist
    (?:bus|cab|delivery|lorry|taxi|train|truck|uber)_driver (?:line|prep)_cook
    stay.at.home_(?:mom|mum|dad|parent)
""")
_SUBJECT = _build_alternation(r"""
    accounting architecture art biology business chemistry computer_science cs design economics
    education engineering finance history journalism law linguistics literature marketing
    mathematics medicine music nursing pharmacy philosophy physics politics \w+ology
""")
_RELATIVE = _build_alternation(r"""
    wife husband partner boyfriend girlfriend bf gf fianc[eé]e? sons? daughters? kids? child
    children baby twins (?:step|half.)?(?:brother|sister)s? siblings? mom mum mother dad father
    parents nieces? nephews? grand(?:son|daughter|kid|ma|pa|mother|father)s? grandchildren
""")
_PET = _build_alternation(r"""
    dogs? pupp(?:y|ies) pups? cats? kittens? kitt(?:y|ies) rabbits? bunn(?:y|ies) hamsters?
    guinea_pigs? parrots? budgies? turtles? tortoises? snakes? lizards? geckos? ferrets? horses?
    goldfish chickens hens retrievers? labradors? poodles? terriers? beagles? husk(?:y|ies)
    chihuahuas? pugs? corgis? bulldogs? pit.?bulls? shepherds? dachshunds? greyhounds? spaniels?
""")
_PASTIME = _build_alternation("""
    guitar piano bass drums violin cello flute saxophone trumpet ukulele football soccer tennis
    basketball volleyball baseball hockey rugby cricket golf badminton chess
""")
# Words that cannot start the object of a self-contained statement.
_PRONOUN = _build_alternation("""
    he she it its it's that this these those them they him her his their me myself us we i
    one ones both
    all some any each such so too how what when where which who why there here everything
    anything something everyone
""")
_ADVERBS = r"(?: (?:also|actually|currently|still|now|originally|mostly|really|absolutely|do))*"
_I = rf"i{_ADVERBS}"
_I_AM = rf"i(?:'?m| am){_ADVERBS}"
_I_HAVE = rf"(?:i|we)(?:{_ADVERBS} (?:have|own)(?: got)?|'?ve got)"
_COUNT = r"(?:an?|one|two|three|four|five|six|\d)"
# Up to three modifiers, such as "high school" in "a high school teacher".
_MODIFIERS = (
    r"(?:(?!(?:of|for|to|with|at|in|on|and|not|like|my|the|an?|bit|bad|terrible|horrible|awful"
    r"|good|great|better|hard|fast|slow|big|huge|real|free|secret|hot|wannabe)\b)[\w-]+ ){0,3}"
)
# The end of a noun phrase, so that "a dog" does not match "a dog allergy".
_PHRASE_END = (
    r"(?=\s*(?:$|[^\w\s'-])| (?:-|at|in|for|with|and|but|so|by|from|now|who|that|named|called"
    r"|too|as|i|he|she|they|his|her|their|lol|haha|btw|attending|studying|working)\b)"
)
_OBJECT = rf"(?!{_PRONOUN}\b)[\"']?\w+"
_NOT_TIME = (
    r"(?!(?:like |about |around )?(?:\d|noon|night|times|least|most|the (?:moment|morning"
    r"|afternoon|evening)|(?:\w+ ){0,3}(?:bit|while|(?:minute|min|hour|day|week|month|year)s?)\b))"
)
_PLACE = (
    rf"{_NOT_TIME}(?!(?:the |an? |my |constant )?(?:fear|hope|denial|moment|past|future|edge|world"
    r"|hell|bed|head|shame|dream|silence|chaos|same|other|next|couch|sofa|pajamas|pyjamas|free"
    rf"|money|fun|mysterious)\b){_OBJECT}"
)
_NAME = r"(?-i:[A-Z][a-z]+)"
_IS_NAMED = (
    r"(?:(?:'?s)? names? (?:is|are)|,? (?:is |are )?(?:called|named)|,? (?:his|her) name is)"
)
_FAVORITE = (
    r"fav(?:ou?rite|e)?(?! (?:parts?|ones?|things?|moments?|bit|way|pieces?|characters?|scenes?"
    r"|episodes?|is|are)\b)"
)


class Topic(NamedTuple):
    pattern: re.Pattern[str]
    max_lines: int
    is_superseded: bool  # a later statement replaces an earlier one, as with a change of job
    min_mention_count: int  # of the person's messages with the statement's rarest word


def _create_topic(
    *patterns: str, max_lines: int = 1, is_superseded: bool = False, min_mention_count: int = 0
) -> Topic:
    pattern = re.compile("|".join(patterns), re.IGNORECASE)
    return Topic(pattern, max_lines, is_superseded, min_mention_count)


WORK = _create_topic(
    rf"{_I_AM} (?:an?|the) {_MODIFIERS}{_OCCUPATION}{_PHRASE_END}",
    rf"{_I} work (?:(?:full|part).?time |remotely )?(?:as (?:an?|the)|at|for|in) {_PLACE}",
    rf"{_I} work (?:(?:full|part).?time|remotely|from home|nights|night shifts|on campus|retail)\b",
    rf"(?:{_I_AM}|i(?:'?ve| have) been|i (?:just )?started) working (?:as an?|for) {_PLACE}",
    rf"(?:i(?:'?ve| have) (?:been working|worked)|i (?:just )?started working) at {_PLACE}",
    rf"i (?:just )?(?:have|got|started) (?:an?|my) (?:[\w-]+ ){{0,3}}job (?:as|at|in) {_PLACE}",
    rf"my (?:\w+ )?job is (?:as |being )?an? {_MODIFIERS}{_OCCUPATION}{_PHRASE_END}",
    rf"my (?:\w+ )?job (?:is (?:in|at)|involves) {_PLACE}",
    rf"{_I} do {_OBJECT}(?: \w+){{0,3}} for (?:a living|work)\b",
    rf"{_I} (?:own|run|manage) (?:an?|my own) {_MODIFIERS}"
    rf"(?:business|company|shop|store|restaurant|caf[eé]|bakery|bar|farm|salon|studio|agency)\b",
    rf"{_I} teach (?:at {_PLACE}|{_MODIFIERS}(?:{_SUBJECT}|{_PASTIME}|maths?|english|science|yoga"
    r"|school|grade|kindergarten)\b)",
    rf"{_I} work (?:in (?-i:IT)|for myself|with (?:kids|children|animals|patients|students))\b",
    rf"(?:{_I_AM} in|{_I} do) (?:sales|marketing|accounting|construction|real estate|tech support"
    rf"|customer service|(?:graphic|web|interior) design|the (?:army|navy|military)){_PHRASE_END}",
    rf"{_I_AM} (?:retired|unemployed|self.employed|between jobs)\b",
    r"(?:я работаю|ich arbeite|je travaille|(?:yo )?trabajo|(?:eu )?trabalho|(?:io )?lavoro)"
    r" (?:в|als|bei|comme|chez|como|come) [^\W\d]+",
    max_lines=2,
    is_superseded=True,
)
EDUCATION = _create_topic(
    rf"(?:{_I} study|{_I_AM} studying) (?:at {_NAME}|at (?-i:[A-Z]{{2}})|to (?:be|become) an? \w+"
    rf"|{_MODIFIERS}{_SUBJECT}\b)",
    rf"(?:{_I_AM} majoring in|my major is(?: in)?|{_I_HAVE} an? (?:degree|master'?s|phd) in)"
    rf" {_MODIFIERS}{_SUBJECT}\b",
    rf"{_I_AM} an? {_MODIFIERS}(?:student|freshm[ae]n|sophomore|undergrad|major){_PHRASE_END}",
    rf"{_I_AM} in (?:college|university|(?:high|law|med|medical|nursing|grad) school)\b",
    is_superseded=True,
)
HOME = _create_topic(
    rf"(?:(?:i|we){_ADVERBS} live|{_I_AM} (?:living|based)) (?:over |out |up |down )?"
    rf"(?:in|near|outside) {_PLACE}",
    rf"{_I} live (?:alone|by myself|on my own|with my \w+)",
    rf"i(?: just| recently|'?ve| have)? moved (?:back )?to {_NAME}\b",
    r"(?:я живу в|ich (?:wohne|lebe) in|j'habite (?:à|en)|(?:yo )?vivo (?:en|a)|(?:eu )?moro em"
    r"|(?:io )?abito a) (?-i:[A-ZА-ЯÀ-Ý])\w+",
    is_superseded=True,
)
ORIGIN = _create_topic(
    rf"(?:{_I_AM} from|i (?:grew up|was (?:born|raised|born and raised)) in) {_PLACE}"
)
FAMILY = _create_topic(
    rf"{_I_HAVE} {_COUNT} {_MODIFIERS}{_RELATIVE}{_PHRASE_END}",
    rf"my {_MODIFIERS}{_RELATIVE}{_IS_NAMED} \w+",
    rf"my {_MODIFIERS}{_RELATIVE} (?:(?:lives? in|works? (?:as|at|in|for)) {_PLACE}"
    rf"|is an? {_MODIFIERS}{_OCCUPATION}{_PHRASE_END}|is \d\d?(?: years old)?{_PHRASE_END})",
    rf"{_I_AM} (?:married|engaged|divorced|single|an only child|\d\d years old){_PHRASE_END}",
    max_lines=2,
)
PETS = _create_topic(
    rf"(?:{_I_HAVE}|(?:i|we) (?:just )?adopted) {_COUNT} {_MODIFIERS}{_PET}{_PHRASE_END}",
    rf"my {_MODIFIERS}{_PET}(?:{_IS_NAMED} \w+|,? {_NAME}\b(?!')| is an? {_MODIFIERS}{_PET}\b)",
    max_lines=2,
)
DIET = _create_topic(
    rf"{_I_AM} (?:(?:an? )?(?:vegan|vegetarian|pescatarian){_PHRASE_END}|allergic to {_OBJECT}"
    r"|lactose intolerant)",
    rf"i (?:don'?t|do not) (?:eat (?:meat|pork|beef|fish|seafood)|drink(?: alcohol)?){_PHRASE_END}",
)
FAVORITES = _create_topic(
    rf"my (?:all.time )?{_FAVORITE}(?: \w+){{1,3}} (?:is|are|has to be) {_OBJECT}",
    rf"{_OBJECT}(?: \w+){{0,2}} (?:is|are) my {_FAVORITE} \w+",
    rf"{_I_AM} an? (?:big |huge |massive )(?:fan of {_OBJECT}|(?:\w+ ){{1,2}}fan\b)",
    rf"{_I} play (?:the )?{_PASTIME}\b",
    max_lines=3,
)
# "I love X" is often a passing reaction, so the person must mention X in other messages too.
LIKES = _create_topic(
    rf"{_I} (?:love|hate|adore|can'?t stand) (?!(?:the|an?|my|to|being|having|seeing|hearing"
    rf"|getting|finding|doing|going)\b){_OBJECT}(?: \w+){{0,2}}?(?<! that){_PHRASE_END}(?! that)",
    max_lines=2,
    min_mention_count=3,
)
# The most important first.
TOPICS = (WORK, HOME, EDUCATION, FAMILY, PETS, ORIGIN, DIET, FAVORITES, LIKES)

# The answer to a question about work needs no known occupation.
WORK_QUESTION = re.compile(
    r"\b(?:what (?:do|d') ?(?:you|u) do(?: for (?:a living|work)|\W*$)|where do (?:you|u) work"
    r"|what(?:'?s| is) (?:your|ur) (?:job|profession|occupation)"
    r"|what (?:kind|type|line) of (?:work|job))",
    re.IGNORECASE,
)
WORK_ANSWER = re.compile(
    rf"{_I_AM} (?:an? {_MODIFIERS}(?!bit|little|lot)\w+{_PHRASE_END}|in {_PLACE})"
    rf"|{_I} (?:work (?:with|on)|do|manage|run|sell|make|build|design|drive|teach|write) {_PLACE}",
    re.IGNORECASE,
)
