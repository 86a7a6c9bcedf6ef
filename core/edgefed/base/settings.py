"""Reading users' TOML into validated models, with messages that name the key and the fix."""

import difflib
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from edgefed.base.errors import InputError

MAX_FILE_BYTES = 1 << 20

# In place of pydantic's messages that speak of Python's types.
_REASONS = {
    "int_parsing": "it should be a whole number, as in 1000",
    "int_from_float": "it should be a whole number",
    "float_parsing": "it should be a number, as in 0.5 or 2e6",
    "list_type": "it should be a list in brackets, as in [1, 2]",
    "tuple_type": "it should be a list in brackets, as in [1, 2]",
    "model_type": "it should be a section with keys of its own",
    "dict_type": "it should be a section with keys of its own",
}


class Settings(BaseModel):
    """A frozen group of settings that refuses keys it does not know."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _true_is_not_one(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, bool):
            wanted = cls.model_fields[str(info.field_name)].annotation
            if bool not in (wanted, *get_args(wanted)):
                raise ValueError("true and false mean nothing here. Give a number or a name.")
        return value


Model = TypeVar("Model", bound=BaseModel)


def read_text(path: Path, max_bytes: int = MAX_FILE_BYTES) -> str:
    """The text of a file that a user wrote."""
    try:
        if path.stat().st_size > max_bytes:
            raise InputError(f"{path} is over the limit of {max_bytes:,} bytes for such a file.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from error


def parse_assignment(assignment: str) -> tuple[str, Any]:
    """Split ``KEY=VALUE``. The value is read as TOML, or else taken as bare text."""
    key, equals, text = (part.strip() for part in assignment.partition("="))
    if not (key and equals):
        raise InputError(f"'{assignment}' is not KEY=VALUE. Write, say, training.rounds=10.")
    try:
        return key, tomllib.loads(f"value = {text}")["value"]
    except (tomllib.TOMLDecodeError, RecursionError):
        return key, text


def assign(document: dict[str, Any], dotted_key: str, value: Any) -> None:
    *sections, key = dotted_key.split(".")
    for section in sections:
        if document.get(_canonical(section)) is None:
            document[_canonical(section)] = {}
        document = document[_canonical(section)]
        if not isinstance(document, dict):
            raise InputError(f"'{section}' is a value, so there is no key '{dotted_key}'.")
    document[_canonical(key)] = value


def look_up(document: Any, dotted_key: str) -> Any:
    """The value of a key, or None if it or its section is absent."""
    for key in dotted_key.split("."):
        document = document.get(key) if isinstance(document, dict) else None
    return document


def canonical_keys(document: Any, source: str) -> Any:
    """The document with keys in lower case and underscores, however they were typed."""
    if isinstance(document, list):
        return [canonical_keys(item, source) for item in document]
    if not isinstance(document, dict):
        return document
    result = {}
    for key, value in document.items():
        if _canonical(key) in result:
            raise InputError(f"{source}: '{key}' is given twice in different spellings. Keep one.")
        result[_canonical(key)] = canonical_keys(value, source)
    return result


def validate(model: type[Model], document: Any, source: str) -> Model:
    """Build `model`, or raise an InputError about the first thing wrong in `source`."""
    try:
        return model.model_validate(canonical_keys(document, source))
    except ValidationError as error:
        raise InputError(f"{source}: {_describe(model, error)}") from None


def suggest(word: str, choices: Iterable[str]) -> str:
    nearest = difflib.get_close_matches(word, list(choices), n=1, cutoff=0.5)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""


def _canonical(key: str) -> str:
    return re.sub(r"[-\s]+", "_", key.strip().lower())


def _describe(model: type[BaseModel], error: ValidationError) -> str:
    errors, keys = error.errors(), list(_dotted_keys(model))
    first, path = errors[0], _path(errors[0])
    if first["type"] == "extra_forbidden":
        # A right name in the wrong section is likelier than a misspelling.
        misplaced = [key for key in keys if key.split(".")[-1] == first["loc"][-1]]
        hint = f" Did you mean '{misplaced[0]}'?" if misplaced else suggest(path, keys)
        return f"there is no key '{path}'.{hint}"
    if first["type"] == "dict_type" and (inner := [k for k in keys if k.endswith(f".{path}")]):
        return f"'{path}' is a section with keys of its own. Did you mean '{inner[0]}'?"
    # Pydantic appends the names of union members to the path, with an error for each member.
    key = max((key for key in keys if f"{path}.".startswith(f"{key}.")), key=len, default=path)
    if key != path:
        members = [each for each in errors if _path(each).startswith(f"{key}.")]
        first = next((each for each in members if not each["type"].endswith("_type")), first)
    entry = "".join(f" (entry {part + 1})" for part in first["loc"] if isinstance(part, int))
    if first["type"] == "missing":
        return f"'{key}'{entry} is missing. Add it."
    if first["type"] == "value_error":
        return f"{key}{entry}: " * bool(key) + str(first["ctx"]["error"])
    reason = _REASONS.get(first["type"], first["msg"]).replace("Input should", "it should", 1)
    return f"{key or 'the file'}{entry} is {first['input']!r:.80}, but {reason}."


def _path(error: Mapping[str, Any]) -> str:
    return ".".join(part for part in error["loc"] if isinstance(part, str))


def _dotted_keys(model: type[BaseModel]) -> Iterator[str]:
    for name, field in model.model_fields.items():
        yield name
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                yield from (f"{name}.{key}" for key in _dotted_keys(kind))
