"""How a key is declared: once, with its kind, its default and its help."""

from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar, overload

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator
from pydantic_core import PydanticUseDefault

from gpu_validate.matrix.keys.kinds import PATH, Kind
from gpu_validate.matrix.place import Place
from gpu_validate.matrix.syntax.tree import Unresolved

T = TypeVar("T")


class Key(NamedTuple):
    """A key's declaration. `default` is as it would be written, and `...` if the key is required."""

    kind: "Kind[object] | type[Section]"
    default: Any
    help: str
    place: Place | None = None  # where a target that has this key runs


@overload
def key(kind: Kind[T] | type[T], default: None, help: str, place: Place | None = None) -> T | None: ...
@overload
def key(kind: Kind[T] | type[T], default: object, help: str, place: Place | None = None) -> T: ...
def key(kind: Any, default: object, help: str, place: Place | None = None) -> object:
    """Declare a field. mypy holds its annotation to the type that its kind reads."""
    value: Any = default
    # A path is read when the file's folder is known.
    if default is not ... and default is not None and kind is not PATH:
        value = kind.read(default, Path()) if isinstance(kind, Kind) else kind.model_construct()
    field = Field(value, validate_default=kind is PATH and default is not None)
    field.metadata.append(Key(kind, default, help, place))
    return field


def _dashed(name: str) -> str:
    return name.replace("_", "-")


class Section(BaseModel):
    """A mapping of matrix.yaml. Its keys' kinds do the reading, and the annotations say what comes of it."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        alias_generator=_dashed,
        populate_by_name=True,
        arbitrary_types_allowed=True,
        hide_input_in_errors=True,
        defer_build=True,
    )

    # The key that a plain value stands for, as in `build: .`.
    shorthand: ClassVar[str | None] = None
    declared: ClassVar[dict[str, Key]]

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        cls.declared = {
            _dashed(name): field.metadata[-1] for name, field in cls.model_fields.items() if field.metadata
        }

    @field_validator("*", mode="plain")
    @classmethod
    def _read(cls, value: Any, info: ValidationInfo) -> Any:
        declared = cls.declared.get(_dashed(info.field_name or ""))
        if declared is None:
            return str(value)
        kind = declared.kind
        if value is None and declared.default is not ...:
            raise PydanticUseDefault
        if not isinstance(kind, Kind):
            if isinstance(value, Unresolved):
                raise PydanticUseDefault
            if kind.shorthand and not isinstance(value, dict | kind):
                value = {kind.shorthand: value}
            return kind.model_validate(value, context=info.context)
        try:
            return kind.read(value, info.context or Path())
        except ValueError:
            if not isinstance(value, Unresolved):
                raise
        if declared.default is ...:
            return str(value)
        raise PydanticUseDefault
