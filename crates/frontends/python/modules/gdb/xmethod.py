"""Base classes for methods that are written in Python, and their registration."""

from __future__ import annotations

import re

import gdb

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable


class XMethod:
    """One of a matcher's methods, which can be disabled by itself."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.enabled = True


class XMethodMatcher:
    """A subclass's `match` gives the workers for a class's method of some name."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.enabled = True
        self.methods: Any = None

    def match(self, class_type: gdb.Type, method_name: str) -> Any:
        raise NotImplementedError("XMethodMatcher match")


class XMethodWorker:
    """One overload. It is called with `this` and the arguments."""

    def get_arg_types(self) -> Any:
        raise NotImplementedError("XMethodWorker get_arg_types")

    def get_result_type(self, *args: gdb.Value) -> gdb.Type:
        raise NotImplementedError("XMethodWorker get_result_type")

    def __call__(self, *args: gdb.Value) -> Any:
        raise NotImplementedError("XMethodWorker __call__")


class _FunctionWorker(XMethodWorker):
    def __init__(self, function: Callable[..., Any], parameters: tuple[gdb.Type, ...]) -> None:
        self._function = function
        self._parameters = parameters

    def get_arg_types(self) -> Any:
        return self._parameters

    def __call__(self, *args: gdb.Value) -> Any:
        return self._function(*args)


class SimpleXMethodMatcher(XMethodMatcher):
    """Gives one function to the classes and method names that two patterns match."""

    def __init__(
        self,
        name: str,
        class_name_regexp: str,
        method_name_regexp: str,
        method_function: Callable[..., Any],
        *arg_types: gdb.Type,
    ) -> None:
        super().__init__(name)
        self._classes = re.compile(class_name_regexp)
        self._names = re.compile(method_name_regexp)
        self._worker = _FunctionWorker(method_function, arg_types)

    def match(self, class_type: gdb.Type, method_name: str) -> Any:
        matches = self._classes.match(str(class_type.unqualified().tag)) and self._names.match(method_name)
        return self._worker if matches else None


def register_xmethod_matcher(locus: Any, matcher: Any, replace: bool = False) -> None:
    """With a file, a program space, or for None globally. The last one is tried first."""
    for attribute in ("name", "enabled", "match"):
        if not hasattr(matcher, attribute):
            raise TypeError(f"Xmethod matcher is missing attribute: {attribute}")
    matchers = (gdb if locus is None else locus).xmethods
    others = [it for it in matchers if it.name != matcher.name]
    if len(others) < len(matchers) and not replace:
        raise RuntimeError(f"Xmethod matcher already registered with this locus: {matcher.name}")
    matchers[:] = [matcher, *others]
