"""Progress of long operations: a bar on stderr, shown only on a terminal, and callbacks."""

import sys
from collections.abc import Callable, Iterable, Iterator

# Each receives the unit of the current operation, and the fraction of it that is complete.
observers: list[Callable[[str, float], None]] = []


def notify_observers(unit: str, fraction: float) -> None:
    for observer in observers:
        observer(unit, fraction)


def track_progress[Item](
    items: Iterable[Item], unit: str, total: int | None = None
) -> Iterator[Item]:
    if total != 1 and sys.stderr and sys.stderr.isatty():
        from tqdm import tqdm  # Slow to import, so deferred until a bar is displayed.

        items = tqdm(items, unit=unit, total=total, leave=False, delay=0.5, dynamic_ncols=True)
    for count, item in enumerate(items, 1):
        if total:
            notify_observers(unit, count / total)
        yield item
