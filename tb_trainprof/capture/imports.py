"""Acting on a part of torch once it is imported, without being the one to import it."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec
from types import ModuleType


def when_imported(name: str, act: Callable[[ModuleType], None]) -> Callable[[], None]:
    """Calls `act` with the module, now or once it is imported. Returns a function that calls that off."""
    finder = _Finder(name, act)
    if name in sys.modules:
        act(sys.modules[name])
    else:
        sys.meta_path.insert(0, finder)

    def cancel() -> None:
        with suppress(ValueError, AttributeError):  # At the interpreter's exit the list is None.
            sys.meta_path.remove(finder)

    return cancel


class _Finder:
    def __init__(self, name: str, act: Callable[[ModuleType], None]) -> None:
        self._name, self._act = name, act

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name != self._name:
            return None
        others = (one for one in sys.meta_path if not isinstance(one, _Finder))
        spec = next(filter(None, (one.find_spec(name, path) for one in others)), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_act(module: ModuleType) -> None:
                execute(module)
                self._act(module)

            spec.loader.exec_module = execute_and_act  # type: ignore[method-assign]
        return spec
