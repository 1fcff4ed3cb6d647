"""What every protocol provides: data in, a split out."""

from abc import abstractmethod
from typing import Generic, Protocol, Self, TypeVar

from recbench.options import Component
from recbench.store.files import digest
from recbench.store.records import DataInfo


class Described(Protocol):
    info: DataInfo


D = TypeVar("D", bound=Described)
S = TypeVar("S")


class Splitter(Component, Generic[D, S]):
    """Its fields are its options. No seed of a run changes a split."""

    def resolved(self, data: D) -> Self:
        """A copy in which the options that were left to the data are decided."""
        return self

    @abstractmethod
    def split(self, data: D) -> S: ...

    def key(self, data: D) -> str:
        """Equal for equal splits, whether an option was typed or left to its default."""
        options = self.resolved(data).model_dump(mode="json")
        return digest(data.info.fingerprint, type(self).__name__, options)
