"""Extracts a document's prose by removing what its page layout added."""

import re
from collections import Counter

from .inputs import require_text

_MAX_TITLE_WORDS = 40  # exclusive; a full page has 300 to 600 words
_MAX_COVER_WORDS = 200  # exclusive; a cover also has a paragraph of notices
_MAX_COVER_PAGES = 2  # a title page and the cover
_MIN_HEADER_PAGES = 3  # two pages can start with the same line by coincidence
_HEADER_PAGE_INTERVAL = 3  # pages per occurrence at most; headers may alternate and skip some pages
_MAX_WORD_LENGTH = 30  # characters searched before a hyphen; longer than any English word in use
_PAGE_BREAK = re.compile(r"\f|\n-{5,}[ \t]*(?=\n|$)")
_RELEASE_LABEL = re.compile(r"publication date|release date|for (immediate )?release|embargo", re.IGNORECASE)
_FULL_STOP = re.compile(r"[.!?][\"'’”)\]]*$")
_PAGE_NUMBER = re.compile(r"(page )?[-– ]*(\d{1,3}|[ivx]{1,4})[-– ]*( of \d+)?", re.IGNORECASE)
_HEADING = re.compile(r"#{1,6} .*|\*\*[^*]+\*\*")
_MARKUP = re.compile(r"\]\(http[^)\s]*\)|https?://\S*[^\s.,)]|\[\d+\]|\*\*|\b_|_\b|\xad")
_MONTHS = "January|February|March|April|May|June|July|August|September|October|November|December"
# "12 The" and "A3. The" open a paragraph; "12 May" and "12 per cent" carry a broken line on.
_PARAGRAPH_NUMBER = re.compile(rf"[A-Z]?(\d{{1,3}})[.)]? (?!(?:{_MONTHS})\b)(?=[\"'‘“(]?[A-Z])")
_BROKEN_WORD = re.compile(r"-\n([^\W\d_]+)")


def clean(document: str) -> str:
    """Remove a document's cover, running headers, page and paragraph numbers, and markup.

    Args:
        document: The text, with form feeds or lines of hyphens between its pages.

    Returns:
        One paragraph on each line.

    Raises:
        DataError: `document` is not a string.
    """
    require_text(document, "document")
    pages = [_split_lines(page) for page in _PAGE_BREAK.split(re.sub(r"\r\n?", "\n", document))]
    pages = [page for page in pages if page]
    pages = pages[_count_cover_pages(pages) :]
    headers = _find_running_headers(pages)
    lines = [
        line
        for page in pages
        for index, line in enumerate(page)
        if index not in (0, len(page) - 1)
        or not (_PAGE_NUMBER.fullmatch(line) or _remove_digits(line) in headers)
    ]
    return "\n".join(_join_lines(paragraph, document) for paragraph in _split_paragraphs(lines))


def _split_lines(page: str) -> list[str]:
    return [line for raw in page.splitlines() if (line := " ".join(raw.split()))]


def _count_cover_pages(pages: list[list[str]]) -> int:
    """A cover announces minutes, or is a title with a date of release. A title page may precede it."""
    for page_number, page in enumerate(pages[: min(_MAX_COVER_PAGES, len(pages) - 1)], 1):
        text = " ".join(page)
        is_title = len(text.split()) < _MAX_TITLE_WORDS and not re.search(r"[a-z%]{2}[.!?]( |$)", text)
        announces_minutes = len(text.split()) < _MAX_COVER_WORDS and "These are the minutes" in text
        if announces_minutes or (is_title and _RELEASE_LABEL.search(text)):
            return page_number
        if not is_title:
            break
    return 0


def _remove_digits(line: str) -> str:
    return re.sub(r"\d+", "", line)


def _find_running_headers(pages: list[list[str]]) -> set[str]:
    """Return the first and last lines of pages that recur when their digits are removed."""
    page_counts: Counter[str] = Counter()
    for page in pages:
        page_counts.update({_remove_digits(page[0]), _remove_digits(page[-1])})
    min_page_count = max(_MIN_HEADER_PAGES, len(pages) / _HEADER_PAGE_INTERVAL)
    return {pattern for pattern, page_count in page_counts.items() if page_count >= min_page_count}


def _split_paragraphs(lines: list[str]) -> list[list[str]]:
    paragraphs: list[list[str]] = [[]]
    expected_number = 1
    for line in lines:
        current = paragraphs[-1]
        is_sentence_boundary = not current or _FULL_STOP.search(current[-1][-4:])
        number = _PARAGRAPH_NUMBER.match(line)
        if number and (is_sentence_boundary or int(number[1]) == expected_number):
            paragraphs.append([line[number.end() :]])
            expected_number = int(number[1]) + 1
        elif is_sentence_boundary and _HEADING.fullmatch(line):
            paragraphs += [[line.lstrip("# ")], []]
        else:
            current.append(line)
    return [paragraph for paragraph in paragraphs if paragraph]


def _join_lines(paragraph: list[str], document: str) -> str:
    def join_hyphenated_word(match: re.Match[str]) -> str:
        # A hyphen is the typesetter's if the document spells the word without one elsewhere.
        start = re.split(r"\W", match.string[max(match.start() - _MAX_WORD_LENGTH, 0) : match.start()])[-1]
        return match[1] if start and start + match[1] in document else f"-{match[1]}"

    text = _BROKEN_WORD.sub(join_hyphenated_word, "\n".join(paragraph).replace("\xad\n", ""))
    return _MARKUP.sub("", text.replace("\n", " "))
