"""Markdown tables of benchmark results."""

from typing import NamedTuple

PEER_HEADER = """\
| Job | Peer | Ours, ms | Peer, ms | Ratio | Target | Accuracy and notes |
|---|---|--:|--:|--:|--:|---|"""


def format_number(value):
    """Format a measurement with at least two significant digits."""
    if value >= 10:
        return f"{value:,.0f}"
    return f"{value:.1f}" if value >= 1 else f"{value:.2g}"


def format_row(cells):
    return f"| {' | '.join(map(str, cells))} |"


def format_table(header, rows):
    """Format a table with the first column left-aligned and the others right-aligned."""
    alignment = "|---|" + "--:|" * (len(header) - 1)
    return "\n".join([format_row(header), alignment, *map(format_row, rows)])


def flag_miss(text, is_missed):
    return f"{text} (missed)" if is_missed else text


class PeerComparison(NamedTuple):
    """One job's time in latentzoo and in a peer library."""

    job: str
    peer: str
    ms: float
    peer_ms: float
    target_ratio: float
    note: str

    def __str__(self):
        ratio = self.peer_ms / self.ms
        ratio_text = f"{ratio:.1f}×" if ratio < 30 else f"{ratio:,.0f}×"
        target_text = flag_miss(f"{self.target_ratio}×", ratio < self.target_ratio)
        times = map(format_number, (self.ms, self.peer_ms))
        return format_row([self.job, self.peer, *times, ratio_text, target_text, self.note])
