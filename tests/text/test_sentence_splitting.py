from hypothesis import given
from hypothesis import strategies as st

from latentzoo.text import Sentences, split_sentences, tokenize

WORDS = [
    "output",
    "prices",
    "rose",
    "fell",
    "by",
    "2.5%",
    "in",
    "May",
    "17",
    "long",
    "as Mr. King said",
    "U.S.",
]
COVER = "Publication date: 19 November 2008\nThese are the minutes of the meeting on 6 November 2008."


@given(
    st.lists(st.lists(st.sampled_from(WORDS), min_size=3, max_size=9), min_size=1, max_size=12),
    st.integers(3, 9),
    st.sampled_from(["\n", "\n\n", " \r\n"]),
    st.sampled_from(["\f", "\n\n-----\n\n", "\r-----\r"]),
)
def test_split_sentences_line_and_page_breaks_do_not_change_result(phrases, width, newline, page_break):
    sentences = [f"The {' '.join(words).replace('17', '17 June')} again." for words in phrases]
    lines = []
    for number, sentence in enumerate(sentences, 1):
        words = f"{number} {sentence}".split()
        lines += [" ".join(words[start : start + width]) for start in range(0, len(words), width)]
    pages = [
        newline.join([str(start // 4 + 1), *lines[start : start + 4], "Bank minutes"])
        for start in range(0, len(lines), 4)
    ]
    if len(pages) < 3:  # too few to show a running head
        pages = [page.removesuffix("Bank minutes") for page in pages]
    assert split_sentences(page_break.join([COVER, *pages])) == sentences


def test_split_sentences_removes_headings_names_and_markup():
    names = ", ".join(["Jane Doe", "John Q. Public", "Deputy Governor"] * 3)
    text = (
        f"## Prices\n\n1 Inflation **rose**.[12] Core infla-\ntion and long-\nterm inflation fell.3 It was\n"
        f"12 per cent. Present: {names}.\nDemand and output\n2 Costs were $5."
    )
    assert split_sentences(text) == [
        "Inflation rose.",
        "Core inflation and long-term inflation fell.",
        "It was 12 per cent.",
        "Costs were $5.",
    ]


def test_split_sentences_short_first_page_or_headline_is_retained():
    assert split_sentences("Rates were raised.\fPrices fell.") == ["Rates were raised.", "Prices fell."]
    assert "Rates were raised." in split_sentences(
        "Release date: 3 May 2001.\nRates were raised.\fNotes follow."
    )
    assert split_sentences("Bank raises rates") == ["Bank raises rates"]
    assert split_sentences(" \n 12 ") == []


@given(st.lists(st.text("abc É.1\n", max_size=30) | st.none(), max_size=6))
def test_sentences_word_counts_match_tokenize(texts):
    sentences = Sentences.from_sentences(texts)
    vocabulary = ["unseen", *reversed(sentences.words)]
    expected = [[tokenize(text or "", "en").count(word) for word in vocabulary] for text in texts]
    assert sentences.counts_of(vocabulary).toarray().tolist() == expected
