"""Text into words, for Japanese and for languages that are written with spaces."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from latentzoo._base.errors import DataError, format_choices, get_choice

from .inputs import require_text
from .language import HAN, detect_language

STOP_WORDS = frozenset(
    """
    about above after again against all also am among an and any are as at be because been before being
    below between both but by can could did do does doing down during each either few for from had has
    have having he her here hers him his how however if in into is it its itself just ll may me might more
    most much must my neither no nor not now of off on once one only or other our out over own per re said
    same say says shall she should since so some such than that the their them then there these they this
    those though through to too under until up upon ve very was we were what when where whether which
    while who whom whose why will with within without would yet you your
    """.split()  # noqa: SIM905
)
_JAPANESE_STOP_WORDS = frozenset(("こと", "事", "物", "為", "所", "時", "方", "様", "訳", "筈", "無い"))
_NEGATIONS = frozenset("不非無未")  # without its prefix, 不透明感 (uncertainty) would read as clarity
_ASCII_WORD = re.compile(r"[a-z]{2,}")
# A letter, then letters, combining marks or joiners, where `_get_character_class` writes them as a, m and j.
_WORD_CLASSES = re.compile(r"a(?:j*[am])*")
_JOINERS = "\u200c\u200d"  # zero-width, within Persian and Indic words
_HAN_CHARACTER = re.compile(f"[{HAN}]")
_VARIATION_SELECTORS = re.compile("[\ufe00-\ufe0f\U000e0100-\U000e01ef]")
# Case folding gives Turkish İ a second dot, and NFKC splits the Thai and Lao vowel AM in two.
_RECOMPOSED = {"i\u0307": "i", "\u0e4d\u0e32": "\u0e33", "\u0ecd\u0eb2": "\u0eb3"}
_SENTENCES = re.compile(r"[^。\n]{1,4000}")  # Sudachi takes at most 49,149 bytes at a time


class Tokenizer(NamedTuple):
    """Text is split at spaces into fragments, and each distinct fragment is converted to words once."""

    segment_text: Callable[[str], str] | None  # for a language that is written without spaces
    extract_words: Callable[[str], list[str]]


def normalize_word(word: str) -> str:
    """Convert a word to the form that tokens have: case-folded, with compatibility characters replaced."""
    if word.isascii():
        return word.lower()
    word = unicodedata.normalize("NFKC", _VARIATION_SELECTORS.sub("", word)).casefold()
    for sequence, replacement in _RECOMPOSED.items():
        word = word.replace(sequence, replacement)
    return unicodedata.normalize("NFC", word)


def match_words(vocabulary: pd.Index, words: Iterable[str]) -> np.ndarray:
    """Mark the entries of `vocabulary` that are among `words`, as they are given or normalized."""
    return vocabulary.isin([form for word in words for form in (word, normalize_word(word))])


def get_word_indices(vocabulary: pd.Index, words: Sequence[str]) -> np.ndarray:
    """Return the index of each word in `vocabulary`, or raise DataError if one is not in it."""
    indices = vocabulary.get_indexer(words)
    if (indices < 0).any():
        word = words[indices.argmin()]
        raise DataError(f"{word!r} is not in the vocabulary; {format_choices(word, vocabulary)}")
    return indices


@cache
def _get_character_class(character: str) -> str:
    if character in _JOINERS:
        return "j"
    if unicodedata.category(character).startswith("M"):
        return "m"
    return "a" if character.isalnum() and not character.isdecimal() else " "


def _find_letter_runs(fragment: str) -> list[str]:
    # `re` has no class for combining marks, and `\w` excludes them.
    fragment = normalize_word(fragment)
    classes = "".join(map(_get_character_class, fragment))
    return [fragment[match.start() : match.end()] for match in _WORD_CLASSES.finditer(classes)]


def _find_words(fragment: str) -> list[str]:
    if fragment.isascii():
        return [word for word in _ASCII_WORD.findall(fragment.lower()) if word not in STOP_WORDS]
    return [word for word in _find_letter_runs(fragment) if len(word) > 1 and word not in STOP_WORDS]


def _find_chinese_words(fragment: str) -> list[str]:
    """One Han character can be a whole word."""
    words = _find_letter_runs(fragment)
    return [
        word for word in words if (len(word) > 1 or _HAN_CHARACTER.match(word)) and word not in STOP_WORDS
    ]


@cache
def _load_sudachi() -> tuple[Any, Any, Any]:
    try:
        from sudachipy import Dictionary

        dictionary = Dictionary()
    except ImportError:
        raise DataError(
            'Japanese text needs SudachiPy: install the extra, as in pip install ".[japanese]"'
        ) from None
    content = dictionary.pos_matcher(
        lambda tags: (
            tags[0] == "形容詞"  # all of them, since 良い (good) is tagged as a possible auxiliary
            or (tags[0] in ("名詞", "動詞", "形状詞") and tags[1] not in ("数詞", "非自立可能", "助動詞語幹"))
        )
    )
    return (
        dictionary.tokenizer(fields={"pos", "normalized_form"}),
        content,
        dictionary.pos_matcher([("接頭辞",)]),
    )


@lru_cache(maxsize=1 << 18)  # a study counts the same documents several times
def _segment_sentence(sentence: str) -> str:
    """Return the normalized forms of the nouns, verbs and adjectives, separated by spaces."""
    tokenizer, is_content, is_prefix = _load_sudachi()
    words = []
    negation = ""
    for morpheme in tokenizer.tokenize(sentence):
        if is_content(morpheme):
            words.append(negation + morpheme.normalized_form())
        negation = morpheme.surface() if is_prefix(morpheme) and morpheme.surface() in _NEGATIONS else ""
    return " ".join(words)


def _segment_japanese(text: str) -> str:
    return " ".join(map(_segment_sentence, _SENTENCES.findall(text)))


def _find_japanese_words(fragment: str) -> list[str]:
    is_word = fragment.isalnum() or _find_letter_runs(fragment) == [normalize_word(fragment)]
    return [normalize_word(fragment)] if is_word and fragment not in _JAPANESE_STOP_WORDS else []


_TOKENIZERS = {
    "en": Tokenizer(None, _find_words),
    "ja": Tokenizer(_segment_japanese, _find_japanese_words),
    "zh": Tokenizer(None, _find_chinese_words),
}


def select_tokenizer(texts: Sequence[str], language: str | None) -> Tokenizer:
    """Return the tokenizer of `language`, or if that is None, of the language detected in `texts`."""
    return get_choice("language", detect_language(texts) if language is None else language, _TOKENIZERS)


def tokenize(text: str, language: str | None = None) -> list[str]:
    """Split a text into words, without stop words.

    Args:
        text: One string.
        language: `"en"` for any language written with spaces, `"ja"`, or `"zh"` for Chinese with spaces
            between its words. By default it is detected from the script.

    Returns:
        The normalized words, in order.

    Raises:
        DataError: `text` is not a string, or is Chinese without spaces between its words.
    """
    require_text(text, "text")
    tokenizer = select_tokenizer([text], language)
    if tokenizer.segment_text:
        text = tokenizer.segment_text(text)
    return [word for fragment in text.split() for word in tokenizer.extract_words(fragment)]
