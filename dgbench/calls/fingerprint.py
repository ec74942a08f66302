"""The hash of a class or function as this process holds it, with all the code and constants that it reaches.

It knows few kinds of value. Whatever else the code can reach might change unseen, and then there is no fingerprint.
"""

import dis
import os
import re
from functools import partial
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

from dgbench.hashing import hash_value
from dgbench.runs.own_code import source_hash

#: What comes from these is known by its name, as it is where a method's file imports it.
_LIBRARIES = "abc builtins collections copy dgbench functools itertools math numpy timm torch torchvision typing"
_REACH_ANYTHING = ("eval", "exec", "globals", "vars", "input", "__import__")
_READS_A_FILE = re.compile(r"(^|_)(load|read|open)|file|from_pretrained")
_CLASS_BOOKKEEPING = (
    *("__module__", "__qualname__", "__doc__", "__dict__", "__weakref__"),
    *("__annotations__", "__firstlineno__", "__static_attributes__", "__slotnames__"),
)


class _Doubt(Exception):
    pass


def fingerprint(value: object) -> str | None:
    try:
        return hash_value(_describe(value, seen=[]))[:16]
    except _Doubt:
        return None


def _describe(value: Any, seen: list[int]) -> Any:
    kind = type(value)
    if kind is str and os.path.isfile(value):  # noqa: PTH113 (Path's raises on overlong names)
        raise _Doubt
    if value is None or value is ... or kind in (bool, int, float, complex, str, bytes):
        return repr(value)
    if kind is tuple:
        return [_describe(each, seen) for each in value]
    if kind is frozenset:
        return {"set": sorted(str(_describe(each, seen)) for each in value)}
    if kind is partial:
        return {"partial": _describe((value.func, value.args, tuple(value.keywords.items())), seen)}
    if kind in (staticmethod, classmethod):
        return {kind.__name__: _describe(value.__func__, seen)}
    if kind is property:
        return {"property": _describe((value.fget, value.fset), seen)}
    if kind is CodeType:
        return _code(value, seen)
    if isinstance(value, ModuleType) and _is_library(value.__name__):
        return {"module": value.__name__}
    if isinstance(value, type | FunctionType | BuiltinFunctionType):
        return _definition(value, seen)
    raise _Doubt


def _definition(value: Any, seen: list[int]) -> Any:
    if _is_library(value.__module__) and "<" not in value.__qualname__:
        _require_harmless(value.__name__)
        path = f"{value.__module__}.{value.__name__}"
        return {"library": path, "source": source_hash(path) if path.startswith("dgbench.") else None}
    if id(value) in seen:
        return {"again": seen.index(id(value))}
    seen.append(id(value))
    if isinstance(value, type):
        members = tuple(pair for pair in vars(value).items() if pair[0] not in _CLASS_BOOKKEEPING)
        return {"class": _describe((value.__name__, type(value), value.__bases__, members), seen)}
    if not isinstance(value, FunctionType):
        raise _Doubt
    try:
        enclosed = tuple(cell.cell_contents for cell in value.__closure__ or ())
    except ValueError:  # a variable that has no value yet
        raise _Doubt from None
    used = tuple(_global(value, name) for name in _global_names(value.__code__))
    defaults = value.__defaults__, tuple((value.__kwdefaults__ or {}).items())
    return {"function": _describe((value.__code__, defaults, enclosed, used, tuple(vars(value).items())), seen)}


def _code(code: CodeType, seen: list[int]) -> Any:
    """Without its file and line numbers, which differ each time a notebook's cell is run."""
    for name in code.co_names:
        _require_harmless(name)
    if any(each.opname in ("IMPORT_NAME", "STORE_GLOBAL") for each in dis.get_instructions(code)):
        raise _Doubt
    signature = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_varnames
    body = code.co_code, code.co_exceptiontable, code.co_consts, code.co_names
    return {"code": _describe((signature, body), seen)}


def _global_names(code: CodeType) -> list[str]:
    names = [each.argval for each in dis.get_instructions(code) if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    return names + [name for inner in code.co_consts if isinstance(inner, CodeType) for name in _global_names(inner)]


def _global(function: FunctionType, name: str) -> object:
    if name in function.__globals__:
        return function.__globals__[name]
    if name in _REACH_ANYTHING or name not in function.__builtins__:
        raise _Doubt
    return function.__builtins__[name]


def _is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES.split()


def _require_harmless(name: str) -> None:
    if _READS_A_FILE.search(name):
        raise _Doubt
