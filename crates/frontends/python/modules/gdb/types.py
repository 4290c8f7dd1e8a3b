"""Helpers for types, and the registration of type printers."""

from __future__ import annotations

import gdb

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator


def get_basic_type(type_: gdb.Type) -> gdb.Type:
    """Without references, typedefs and qualifiers."""
    bare = type_.strip_typedefs()
    return get_basic_type(bare.target()) if bare._code() in ("REF", "RVALUE_REF") else bare.unqualified()


def has_field(type_: gdb.Type, field: str) -> bool:
    """Its bases' fields count too."""
    basic = get_basic_type(type_)
    if basic._code() not in ("STRUCT", "UNION"):
        raise TypeError("not a struct or union")
    return any(has_field(it.type, field) if it.is_base_class and it.type else it.name == field for it in basic.fields())


def make_enum_dict(enum_type: gdb.Type) -> dict[Any, int]:
    if enum_type._code() != "ENUM":
        raise TypeError("not an enum type")
    return {it.name: it.enumval for it in enum_type.fields()}


def deep_items(type_: gdb.Type) -> Iterator[tuple[str, gdb.Field]]:
    """Its fields by name, with those of its anonymous members."""
    for field in type_.values():
        if field.name:
            yield field.name, field
        elif field.type:
            yield from deep_items(field.type)


class TypePrinter:
    """A subclass's `instantiate` gives an object whose `recognize` names types."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.enabled = True

    def instantiate(self) -> Any:
        return None


def register_type_printer(locus: Any, printer: Any) -> None:
    """With a file, a program space, or for None globally. The last one is tried first."""
    (gdb if locus is None else locus).type_printers.insert(0, printer)


def get_type_recognizers() -> list[Any]:
    made = (printer.instantiate() for printer in gdb._visualise._enabled("type_printers"))
    return [recognizer for recognizer in made if recognizer is not None]


def apply_type_recognizers(recognizers: list[Any], type_obj: gdb.Type) -> str | None:
    names = (recognizer.recognize(type_obj) for recognizer in recognizers)
    return next((name for name in names if name is not None), None)
