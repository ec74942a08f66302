"""Checks values against their types, and words the failures for the command line."""

from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from dgbench.common.errors import UserError, suggest

Model = TypeVar("Model", bound=BaseModel)


def validated(model: type[Model], values: Any, key: str = "") -> Model:
    """`values` as a `model`. `key` is where they stand in the config."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise UserError(_explain(error.errors()[0], key, model)) from None


def validated_value(kind: Any, value: Any, key: str) -> Any:
    adapter = kind if isinstance(kind, TypeAdapter) else TypeAdapter(kind)
    try:
        return adapter.dump_python(adapter.validate_python(value), mode="json")
    except ValidationError as error:
        raise UserError(_refusal(key, value, error.errors()[0])) from None


def _explain(error: ErrorDetails, prefix: str, model: type[BaseModel]) -> str:
    path = [prefix] if prefix else []
    for part in error["loc"]:
        path.append(str(part))
        if part not in model.model_fields:
            break
        inner = model.model_fields[str(part)].annotation
        if not (isinstance(inner, type) and issubclass(inner, BaseModel)):
            break  # what follows is an index or a union's branch, not a key
        model = inner
    key = ".".join(path)
    if error["type"] == "extra_forbidden":
        return f"Unknown key {key}. {suggest(path[-1], model.model_fields)}"
    if error["type"] == "missing":
        return f"{key} has no value. Give one as {key}=VALUE."
    return _refusal(key, error["input"], error)


def _refusal(key: str, value: Any, error: ErrorDetails) -> str:
    message = f"{key}={value} is not allowed: {_reason(error)}."
    wants_one_value = error["type"] in ("int_type", "float_type", "bool_type", "literal_error")
    has_several = isinstance(error["input"], list) and len(error["input"]) > 1
    if key.startswith(("train.", "method.")) and wants_one_value and has_several:
        return f"{message} To sweep, write {key}={','.join(map(str, error['input']))}."
    return message


def _reason(error: ErrorDetails) -> str:
    message = error["msg"].removeprefix("Value error, ")
    for subject in ("Input", "String", "Value", "Tuple", "List"):
        if message.startswith(f"{subject} "):
            return "it" + message.removeprefix(subject)
    return message
