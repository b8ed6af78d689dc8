"""Mends what pandas and polars would lose or spoil on the way to Arrow. Neither is imported unless the caller has."""

import sys
from typing import Any

from ._errors import InterfaceError


def _is_frame(data: object, library: str) -> bool:
    return library in sys.modules and isinstance(data, sys.modules[library].DataFrame)


def _without_null(column: str, of: Any) -> Any:
    """Polars gives the type Null a buffer, which Arrow's format does not allow."""
    polars = sys.modules["polars"]
    if of == polars.Object:
        raise InterfaceError(f"The column {column} holds Python objects. Cast it to a plain type first.")
    if isinstance(of, polars.List):
        return polars.List(_without_null(column, of.inner))
    if isinstance(of, polars.Array):
        return polars.Array(_without_null(column, of.inner), of.size)
    if isinstance(of, polars.Struct):
        return polars.Struct({field.name: _without_null(column, field.dtype) for field in of.fields})
    return polars.String if of == polars.Null else of


def exportable(data: Any) -> Any:
    if _is_frame(data, "pandas"):
        # An index would come last, or not at all if it is evenly spaced. One with a name is data.
        named = [name for name in data.index.names if name is not None and name not in data.columns]
        return (data.reset_index(named) if named else data).reset_index(drop=True)
    if _is_frame(data, "polars"):
        mended = {name: new for name, of in data.schema.items() if (new := _without_null(name, of)) != of}
        return data.cast(mended) if mended else data
    return data
