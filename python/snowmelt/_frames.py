"""Mends what pandas and polars would lose or spoil on the way to Arrow. Neither is imported unless the caller has."""

import sys
from typing import Any


def _is_frame(data: object, library: str) -> bool:
    return library in sys.modules and isinstance(data, sys.modules[library].DataFrame)


def exportable(data: Any) -> Any:
    if _is_frame(data, "pandas"):
        # An index would come last, or not at all if it is evenly spaced. One with a name is data.
        named = [name for name in data.index.names if name is not None and name not in data.columns]
        return (data.reset_index(named) if named else data).reset_index(drop=True)
    if _is_frame(data, "polars"):
        # It gives the type Null a buffer, which Arrow's format does not allow.
        polars = sys.modules["polars"]
        return data.cast({polars.Null: polars.String})
    return data
