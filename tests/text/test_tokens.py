"""Words in many scripts."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

import latentzoo as lz
from latentzoo.text import bag_of_words, tokenize


@pytest.mark.parametrize(
    "text",
    [
        "ब्याज दरें स्थिर रहीं",
        "வட்டி விகிதம் உயர்ந்தது",
        "اِرْتَفَعَ التَّضَخُّمُ",
        "רִבִּית גְּבוֹהָה",
        "ดอกเบี้ย ต่ำ ทองคำ",
        "قیمت\u200cها می\u200cرود",
        "lãi suất giảm",
        "금리 인상",
        "股市 涨 通货膨胀 预期",
        "銀行 調降 準備率 市場",
    ],
)
def test_tokenize_with_spaced_words_keeps_them_whole(text):
    expected = unicodedata.normalize("NFC", text).split()
    assert tokenize(text) == expected
    assert tokenize(f"({unicodedata.normalize('NFD', text)}).") == expected
    assert bag_of_words([text]).words.tolist() == sorted(expected)


def test_tokenize_with_dotted_capital_i_gives_the_lower_case_word():
    assert tokenize("İhracat İHRACAT ihracat I\u0307hracat") == ["ihracat"] * 4


def test_tokenize_with_marks_outside_words_drops_them():
    assert tokenize("\u0301rates ❤\ufe0fgold won´t 1\ufe0f\u20e3") == ["rates", "gold", "won"]


@given(st.text(st.characters(codec="ascii")))
def test_tokenize_with_a_non_ascii_quote_gives_the_words_of_plain_ascii(text):
    assert tokenize("".join(f" “{fragment}”" for fragment in text.split())) == tokenize(text)


@pytest.mark.parametrize(
    "text", ["中国人民银行宣布降低存款准备金率。", "聯準會宣布維持利率不變，市場反應平淡", "金融政策"]
)
def test_tokenize_with_unsegmented_han_text_raises(text):
    with pytest.raises(lz.DataError, match=r"language='zh'.*language='ja'"):
        tokenize(text)


def test_tokenize_with_japanese_forms_of_kanji_segments_them():
    assert tokenize("景気悪化懸念") == ["景気", "悪化", "懸念"]


def test_bag_of_words_with_kanji_only_texts_in_japanese_corpus_segments_them():
    bag = bag_of_words(["金融市場動向"] * 30 + ["市場が動いた"])
    assert bag.counts[:, bag.words.get_loc("動向")].sum() == 30


def test_bag_of_words_with_stop_words_in_another_form_leaves_them_out():
    bag = bag_of_words(["İzmir café rates"], stop_words=["İZMİR", "cafe\u0301"])
    assert bag.words.tolist() == ["rates"]


def test_tokenize_with_english_or_japanese_returns_content_words():
    assert lz.text.tokenize("The BANK's 2nd fiscal-year ｄｅｂｔ, naïve.") == [
        "bank",
        "nd",
        "fiscal",
        "year",
        "debt",
        "naïve",
    ]
    assert lz.text.tokenize("財政の悪化を外国の投資家が懸念している。")[:3] == ["財政", "悪化", "外国"]
    assert lz.text.tokenize("財政が" * 9000).count("財政") > 8990  # longer than Sudachi takes at once


def test_tokenize_with_japanese_keeps_adjectives_and_negating_prefixes():
    assert lz.text.tokenize("お盆は不透明感が強い。") == ["盆", "不透明感", "強い"]
    assert lz.text.tokenize("景気は良くない。天気も悪い。") == ["景気", "良い", "天気", "悪い"]
