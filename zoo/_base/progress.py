"""Progress bars on standard error, shown only inside `show_progress()`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_displays: list[Progress] = []


@contextmanager
def show_progress(enabled: bool = True) -> Iterator[None]:
    """Show the tasks that run inside this block."""
    if _displays or not enabled:
        yield
        return
    from rich import console, progress

    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
        redirect_stdout=False,
    )
    _displays.append(display)
    try:
        with display:
            yield
    finally:
        _displays.pop()


@contextmanager
def track_progress(description: str | None, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Show one bar. Call the yielded function after each of `total` units, or with a number of units."""
    if not _displays or description is None:
        yield lambda units=1: None
        return
    display = _displays[-1]
    bar = display.add_task(description, total=total)
    try:
        yield lambda units=1: display.advance(bar, units)
    finally:
        display.remove_task(bar)
