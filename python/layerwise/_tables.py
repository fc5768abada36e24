"""pandas, Polars and Arrow tables, to and from the record batches that the crate reads and writes.

The libraries are imported only when one of their tables arrives.
"""

from importlib import import_module
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Library = Literal["pandas", "polars", "pyarrow"]


def library_of(X: Any) -> Library | None:
    """Whose table `X` is, if it is one. Any other with Arrow's stream interface counts as pyarrow's."""
    if not hasattr(X, "__arrow_c_stream__") or len(getattr(X, "shape", (0, 0))) != 2:
        return None
    packages = {base.__module__.partition(".")[0] for base in type(X).__mro__}
    return "pandas" if "pandas" in packages else "polars" if "polars" in packages else "pyarrow"


def labels_of(table: Any) -> list[Any]:
    return list(table.column_names if library_of(table) == "pyarrow" else table.columns)


def has_nulls(y: Any) -> bool:
    """Whether `y` is a column of one of the libraries, and has gaps."""
    if library_of(y) or not (
        hasattr(y, "__arrow_c_stream__") or hasattr(y, "__arrow_c_array__") or hasattr(y, "hasnans")
    ):
        return False
    count = y.hasnans if hasattr(y, "hasnans") else getattr(y, "null_count", 0)
    return bool(count() if callable(count) else count)


def is_plain(table: Any, kinds: str) -> bool:
    """Whether it is a pandas table of only NumPy's types of these `kinds`, which need not go through Arrow."""
    return library_of(table) == "pandas" and all(
        isinstance(dtype, np.dtype) and dtype.kind in kinds for dtype in set(table.dtypes)
    )


def to_arrow(X: Any) -> Any:
    """A table, or the columns of an array, as a `pyarrow.Table`. An index is left out."""
    import pyarrow as pa

    match library_of(X):
        case "polars":
            return X.to_arrow()
        case "pyarrow":
            return pa.table(X)
        case library:
            columns = list(X.items() if library else enumerate(X.T))
            return pa.table([_to_array(*column) for column in columns], [str(name) for name, _ in columns])


def _to_array(name: Any, column: Any) -> Any:
    import pyarrow as pa

    if column.dtype.name == "category" and column.dtype.categories.dtype.kind == "O":
        # Such levels may be anything, such as the intervals of `pandas.cut`.
        column = column.cat.rename_categories(str)
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError) as error:
        raise ValueError(f'column "{name}" must hold values of one type: {error}') from None


def to_batch(X: Any, names: list[str] | None = None) -> Any:
    """`X` as one `pyarrow.RecordBatch`, with other `names` if they are given."""
    import pyarrow as pa

    table = to_arrow(X)
    arrays = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
    return pa.record_batch(arrays, names=names or table.column_names)


def convert(table: Any, library: Library, like: Any = None) -> Any:
    """A table as one of a `library`. For pandas it has the index of the table that it is `like`."""
    if library_of(table) == library != "pyarrow":
        return table
    table = to_arrow(table)
    if library == "pandas":
        return table.to_pandas().set_axis(like.index) if library_of(like) == "pandas" else table.to_pandas()
    return import_module("polars").from_arrow(table) if library == "polars" else table


def fill(table: Any, gaps: NDArray[np.bool_], fills: Any) -> Any:
    """A copy of a `table` with the cells of the batch `fills` in its `gaps`. All else stays, and so do its types."""
    library, arrow = library_of(table), to_arrow(table)
    changed = {int(j): _fill_column(arrow[int(j)], gaps[:, j], fills[int(j)]) for j in np.flatnonzero(gaps.any(axis=0))}
    if library == "pandas":
        table = table.copy()
        for j, column in changed.items():
            table.isetitem(j, _like(table.iloc[:, j], column.to_pandas().set_axis(table.index)))
        return table
    for j, column in changed.items():
        arrow = arrow.set_column(j, arrow.field(j).with_type(column.type), column)
    return convert(arrow, library or "pyarrow")


def _fill_column(column: Any, gaps: NDArray[np.bool_], fills: Any) -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    if column.null_count == len(column):
        return pa.chunked_array([fills])  # A reader can only have guessed its type.
    if pa.types.is_dictionary(column.type):
        kind, filled = column.type, _fill_column(column.cast(column.type.value_type), gaps, fills).combine_chunks()
        levels = pa.concat_arrays([column.combine_chunks().dictionary.cast(filled.type), filled]).unique()
        indices = pc.index_in(filled, levels).cast(kind.index_type)
        return pa.chunked_array([pa.DictionaryArray.from_arrays(indices, levels, ordered=kind.ordered)])
    if pa.types.is_string_view(column.type):
        column = column.cast(pa.large_string())
    if pa.types.is_dictionary(fills.type):
        fills = fills.dictionary_decode()
    elif pa.types.is_temporal(column.type):
        # The crate counts seconds.
        unit = pa.duration("us") if pa.types.is_duration(column.type) else pa.timestamp("us")
        fills = pc.multiply(fills, 1e6).cast(pa.int64(), safe=False).cast(unit)
    return pc.if_else(gaps, fills.cast(column.type, safe=False), column)


def _like(old: Any, new: Any) -> Any:
    """A `new` pandas column in the type of the `old` one, with any further levels that it needs."""
    if old.isna().all():
        return new
    if old.dtype.name != "category":
        return new.astype(old.dtype)
    # Levels that went to Arrow as text come back as themselves.
    levels = {str(level): level for level in old.cat.categories}
    cells = [levels.setdefault(str(level), level) for level in new]
    further = list(levels.values())[len(old.cat.categories) :]
    return type(old)(cells, old.index, dtype=old.cat.add_categories(further).dtype if further else old.dtype)
