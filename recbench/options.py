"""Typed options, and the components that are made of them."""

from typing import Any, ClassVar, NamedTuple, Self, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError

from recbench.errors import RecbenchError, unknown


class Options(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    @classmethod
    def checked(cls, owner: str, values: dict[str, Any]) -> Self:
        """Build from what a user wrote. `owner` names it in the error message."""
        for name in values:
            if name not in cls.model_fields:
                raise unknown(f"{owner} option", name, cls.model_fields)
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            option = f"{problem['loc'][0]}={problem['input']}: " if problem["loc"] else ""
            reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
            raise RecbenchError(f"{owner}: {option}{reason}.") from None

    @classmethod
    def list_fields(cls) -> set[str]:
        """The options that take several values."""
        return {
            name
            for name, field in cls.model_fields.items()
            if tuple in map(get_origin, (field.annotation, *get_args(field.annotation)))
        }

    def with_defaults(self, **defaults: Any) -> Self:
        """A copy in which the options that are None take these values."""
        unset = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        return self.model_copy(update=unset)


class Span(NamedTuple):
    """A range for `recbench tune` to search; whole numbers if both ends are ints."""

    low: float
    high: float
    log: bool = True


class Component(Options):
    """A backbone, method or recommender. Its fields are its options; it holds no fitted state."""

    search_space: ClassVar[dict[str, Span | list[Any]]] = {}
    before_options: ClassVar[dict[str, Any]] = {}
    """What a model that was saved before one of its options existed means by leaving it out."""
