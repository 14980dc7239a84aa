"""Formats the library's messages for the command line."""

import re
import shlex
from collections.abc import Collection

_KEYWORD_IN_MESSAGE = re.compile(r"(?<= )(\w+)=(?:'([\w :/-]+)')?(?=[ ,;]|$)")  # as in zone= or kind='par'


def format_keywords_as_flags(message: str, option_names: Collection[str]) -> str:
    """Show each Python keyword argument that `message` recommends as the command's flag."""

    def format_flag(match: re.Match[str]) -> str:
        name, value = match.groups()
        if name not in option_names:
            return match[0]
        flag = "--dayfirst or --monthfirst" if name == "dayfirst" else f"--{name.replace('_', '-')}"
        return f"{flag} {shlex.quote(value)}" if value else flag

    return _KEYWORD_IN_MESSAGE.sub(format_flag, message)
