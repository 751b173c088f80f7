"""Unicode character classes and normalization. All transformations preserve string length."""

# Scripts without spaces between words: Thai, Lao, Burmese, Khmer, kana and Han. Also Hangul, whose
# particles are attached to the word.
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7a3"
WIDE_PUNCTUATION = "，。！？；、「」『』【】《》"
LETTER = rf"[^\W\d_{UNSPACED}]"
LETTER_OR_DIGIT = rf"[^\W_{UNSPACED}]"

_SPACES = "\xa0\u2002\u2003\u2007\u2009\u200a\u202f\u3000"
# Zero-width and bidirectional control characters, which phones insert around numbers to keep them
# left-to-right.
_INVISIBLE = "\u200b\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2060\u2066\u2067\u2068\u2069\ufeff"
_NORMALIZATION_TABLE = str.maketrans(
    {
        chr(code_point): chr(code_point - 0xFEE0)
        for code_point in range(0xFF01, 0xFF5F)
        if chr(code_point) not in WIDE_PUNCTUATION
    }
    | dict.fromkeys(_SPACES + _INVISIBLE, " ")
    | dict.fromkeys("‐‑‒–—−", "-")
    | {"’": "'", "İ": "I"}  # İ is the only letter whose lowercase form is longer
)


def parse_word_list(word_list: str) -> frozenset[str]:
    """Split `word_list` on whitespace. "~" encodes a space inside an entry."""
    return frozenset(word.replace("~", " ") for word in word_list.split())


def normalize_text(text: str) -> str:
    """Replace full-width forms and non-ASCII spaces and dashes with their ASCII equivalents."""
    return text if text.isascii() else text.translate(_NORMALIZATION_TABLE)


def fold_case(normalized_text: str) -> str:
    """Lowercase the output of `normalize_text`, and unify the variants ς/σ, ё/е and ı/i."""
    return normalized_text.lower().replace("ς", "σ").replace("ё", "е").replace("ı", "i")
