"""Wraps methods of someone else's class for a while."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def wrapped(owner: type | None, names: Iterable[str], wrap: Callable[[str, Any], object]) -> Iterator[None]:
    """Within this block, each of these methods that the class defines is `wrap(name, method)`."""
    methods = {name: vars(owner)[name] for name in names if owner and name in vars(owner)}
    wrappers = {name: wrap(name, method) for name, method in methods.items()}
    for name, wrapper in wrappers.items():
        setattr(owner, name, wrapper)
    try:
        yield
    finally:
        for name, wrapper in wrappers.items():
            if vars(owner)[name] is wrapper:  # Others may patch it too.
                setattr(owner, name, methods[name])
