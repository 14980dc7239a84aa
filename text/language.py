"""Chooses a tokenizer by the script of some texts."""

import re
from collections.abc import Sequence

from latentzoo._base.errors import DataError

HAN = "㐀-䶿一-鿿"
_HAN_RUN = re.compile(f"[{HAN}]+")
_SPACE_BETWEEN_HAN = re.compile(rf"[{HAN}]\s+[{HAN}]")
_KANA = re.compile("[ぁ-ゖァ-ヺｦ-ﾝ]")  # without the middle dot and the long vowel, which Chinese borrows
SAMPLE_TEXTS = 200  # evenly spaced; enough to show the script, at a cost independent of the corpus
_SAMPLE_CHARACTERS = 200  # of each text
_MIN_CJK_SHARE = 0.2  # of all characters; below it, the rest is the text and these are names
_MIN_KANA_SHARE = 0.1  # of kana and Han; Japanese prose has about half, and Chinese only quotations
_MAX_NON_JAPANESE_SHARE = 0.01  # of Han characters; Japanese has a few in names
_MAX_MEAN_WORD_LENGTH = 4  # Han characters; Chinese words average under 2, and clauses about 10


def detect_language(texts: Sequence[str]) -> str:
    """Detect which tokenizer suits some texts.

    Returns:
        "ja" for Japanese, "zh" for Chinese that is cut into words by spaces, and otherwise "en".

    Raises:
        DataError: The texts are in Han characters without spaces, and are not evidently Japanese.
    """
    sample = "\0".join(text[:_SAMPLE_CHARACTERS] for text in texts[:: len(texts) // SAMPLE_TEXTS + 1])
    if sample.isascii():
        return "en"
    runs = _HAN_RUN.findall(sample)
    han = "".join(runs)
    kana_count = len(_KANA.findall(sample))
    if len(han) + kana_count <= _MIN_CJK_SHARE * (len(sample) - sample.count("\0")):
        return "en"
    if _is_japanese(han, kana_count):
        return "ja"
    max_length = _MAX_MEAN_WORD_LENGTH if _SPACE_BETWEEN_HAN.search(sample) else _MAX_MEAN_WORD_LENGTH // 2
    if len(han) <= max_length * len(runs):
        return "zh"
    raise DataError(
        f"text such as {max(runs, key=len)[:20]!r} has no kana and no spaces between words. "
        "If it is Chinese, segment it: give lists of tokens, or words between spaces with language='zh'; "
        "if it is Japanese, give language='ja'"
    )


def has_japanese_words(words: Sequence[object]) -> bool:
    """Tell whether a vocabulary was made from Japanese text."""
    try:
        return detect_language(list(map(str, words[:: len(words) // SAMPLE_TEXTS + 1]))) == "ja"
    except DataError:
        return False


def _is_japanese(han: str, kana_count: int) -> bool:
    if kana_count >= _MIN_KANA_SHARE * (len(han) + kana_count):
        return True
    if sum(not _is_encodable(character, "cp932") for character in han) > _MAX_NON_JAPANESE_SHARE * len(han):
        return False
    # Forms such as 気 and 悪 are in neither the simplified nor the traditional Chinese character set.
    return kana_count > 0 or any(
        not (_is_encodable(character, "gb2312") or _is_encodable(character, "big5")) for character in set(han)
    )


def _is_encodable(character: str, encoding: str) -> bool:
    return bool(character.encode(encoding, "ignore"))
