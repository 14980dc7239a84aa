"""Size limits, set above real use, so that a job that cannot fit is refused before it starts."""

from .errors import DataError

MAX_FILE_BYTES = 1_000_000_000  # after decompression
EXPANSION_CHECK_BYTES = 50_000_000  # beyond these, a compressed file may grow only by the ratio below
MAX_EXPANSION_RATIO = 200
MAX_WORKBOOK_BYTES = 200_000_000  # after decompression
MAX_TABLE_LINES = 5_000_000
MAX_TABLE_CELLS = 30_000_000
MAX_TOML_BYTES = 1_000_000
MAX_VARIANTS = 1_000  # fits that one TOML file may ask for
MAX_ROWS = 2_000_000
MAX_STATE_DIMENSION = 100
MAX_PARTICLES = 10_000_000
MAX_DRAWS = 2_000_000  # of the parameters, over all chains
MAX_STORED_VALUES = 250_000_000  # particle histories and simulations: 2 GB
MAX_TOKENS = 200_000_000  # occurrences of words in a corpus
MAX_TOPIC_WORDS = 50_000_000  # topics times distinct words
MAX_SCREEN_WORDS = 5_000  # words in a screen of all pairs

CORES: int  # available to this process, within a container's CPU quota; set at the first access


def __getattr__(name: str) -> int:
    """Count the cores on demand, because importing loky would slow down `latentzoo --help`."""
    if name != "CORES":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import loky

    return globals().setdefault(name, loky.cpu_count())


def require_within(size: int, limit: int, description: str) -> None:
    """Raise a DataError, which begins with `description`, if `size` is above `limit`."""
    if size > limit:
        raise DataError(f"{description}: {size:,} is above the limit of {limit:,}")
