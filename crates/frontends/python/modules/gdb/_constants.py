"""The numbered constants, which scripts only compare and pass back."""

from __future__ import annotations


def _numbered(prefix: str, first: int, names: str) -> dict[str, int]:
    return {prefix + name: number for number, name in enumerate(names.split(), first)}


TYPE_CODES = {
    "BITSTRING": -1,
    **_numbered(
        "",
        1,
        "PTR ARRAY STRUCT UNION ENUM FLAGS FUNC INT FLT VOID SET RANGE STRING ERROR METHOD "
        "METHODPTR MEMBERPTR REF RVALUE_REF CHAR BOOL COMPLEX TYPEDEF NAMESPACE DECFLOAT MODULE "
        "INTERNAL_FUNCTION XMETHOD FIXED_POINT NAMELIST",
    ),
}
COMMAND_CLASSES = _numbered(
    "", -1, "NONE RUNNING DATA STACK FILES SUPPORT STATUS BREAKPOINTS TRACEPOINTS OBSCURE MAINTENANCE TUI USER"
)
COMPLETERS = _numbered("", 0, "NONE FILENAME LOCATION COMMAND SYMBOL EXPRESSION")
PARAMETERS = _numbered(
    "",
    0,
    "BOOLEAN AUTO_BOOLEAN UINTEGER INTEGER STRING STRING_NOESCAPE OPTIONAL_FILENAME FILENAME "
    "ZINTEGER ZUINTEGER ZUINTEGER_UNLIMITED ENUM COLOR",
)
BREAKPOINTS = _numbered(
    "",
    0,
    "NONE BREAKPOINT HARDWARE_BREAKPOINT WATCHPOINT HARDWARE_WATCHPOINT READ_WATCHPOINT "
    "ACCESS_WATCHPOINT CATCHPOINT",
)
WATCHES = _numbered("", 0, "WRITE READ ACCESS")
FRAMES = _numbered("", 0, "NORMAL DUMMY INLINE TAILCALL SIGTRAMP ARCH SENTINEL")
UNWIND_REASONS = _numbered("", 0, "NO_REASON NULL_ID OUTERMOST UNAVAILABLE INNER_ID SAME_ID NO_SAVED_PC MEMORY_ERROR")
DOMAINS = _numbered("", 0, "UNDEF VAR STRUCT MODULE LABEL COMMON_BLOCK TYPE FUNCTION")
LOCATIONS = _numbered(
    "",
    0,
    "UNDEF CONST STATIC REGISTER ARG REF_ARG REGPARM_ADDR LOCAL TYPEDEF LABEL BLOCK CONST_BYTES "
    "UNRESOLVED OPTIMIZED_OUT COMPUTED COMMON_BLOCK",
)
INTENSITIES = _numbered("", 0, "NORMAL BOLD DIM")
COLOR_SPACES = _numbered("", 0, "MONOCHROME ANSI_8COLOR AIXTERM_16COLOR XTERM_256COLOR RGB_24BIT")

# Search flags can be combined, and this bit tells them from domains.
SEARCH = 0x8000


def name_of(group: dict[str, int], number: object) -> str | None:
    return next((name for name, own in group.items() if own == number), None)


def public() -> dict[str, int]:
    """By the names that they have in the gdb module."""
    groups = {
        "TYPE_CODE_{}": TYPE_CODES,
        "COMMAND_{}": COMMAND_CLASSES,
        "COMPLETE_{}": COMPLETERS,
        "PARAM_{}": PARAMETERS,
        "BP_{}": BREAKPOINTS,
        "WP_{}": WATCHES,
        "{}_FRAME": FRAMES,
        "FRAME_UNWIND_{}": UNWIND_REASONS,
        "SYMBOL_{}_DOMAIN": DOMAINS,
        "SEARCH_{}_DOMAIN": {name: SEARCH | 1 << number for name, number in DOMAINS.items()},
        "SYMBOL_LOC_{}": LOCATIONS,
        "COLORSPACE_{}": COLOR_SPACES,
        "INTENSITY_{}": INTENSITIES,
    }
    return {form.format(name): number for form, group in groups.items() for name, number in group.items()}
