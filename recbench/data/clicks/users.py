"""Which column identifies the user. Intervals resample users, since one user's rows are alike."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recbench.data.clicks.build import kept_texts, labelled_rows
from recbench.data.clicks.table import NO_USER, ClickTable, Field
from recbench.data.formats.text_table import require_columns
from recbench.data.sources import ClickSource

USER_NAME = re.compile(r"(user|visitor)[ _-]?(id)?|(u|customer|member)[ _-]?id", re.I)
# With fewer values, a column that is only named like a user is a kind of user: new or returning.
FEWEST_GUESSED_USERS = 5


def user_field(fields: list[Field], given: str | None) -> Field | None:
    """The category that --user names, or else the one whose name suggests it."""
    categories = {field.name: field for field in fields if field.kind == "category"}
    if given is not None:
        require_columns([given], list(categories), "Among its categories, the data")
        return categories[given]
    likely = [field for name, field in categories.items() if USER_NAME.fullmatch(name)]
    return min(likely, key=lambda field: not field.name.lower().startswith("u"), default=None)


def user_codes(user: Field, table: ClickTable, source: ClickSource) -> np.ndarray:
    """A code for each row. A column that was left out of the table is read from the source."""
    if user in source.fields:
        field = table.field(user.name)
        codes, ids = table.column(field)[:, 0], table.values(field)
    else:
        batches = (kept_texts(user, piece, labelled_rows(piece)) for piece in source.pieces())
        joined = pa.chunked_array(list(map(pc.dictionary_encode, batches))).combine_chunks()
        codes, ids = joined.indices.to_numpy(), joined.dictionary
    is_empty = np.asarray(pc.equal(pc.utf8_trim_whitespace(ids), ""))
    return np.where(is_empty[codes], NO_USER, codes).astype(np.int32)
