"""Tables, arrays and plain values as named arrays, of which one is a JSON header. None holds code."""

import datetime
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, get_args, get_origin, get_type_hints

import jax
import numpy as np
import pandas as pd

from .time_serialization import decode_frequency, decode_time_zone, encode_frequency, encode_time_zone


def encode_arrays(content: Any) -> dict[str, np.ndarray]:
    """Encode nested dicts, sequences, tables, indexes, arrays and scalars as numeric arrays by name."""
    arrays: dict[str, np.ndarray] = {}
    return {"header": np.frombuffer(json.dumps(_encode_value(content, arrays)).encode(), np.uint8), **arrays}


def decode_arrays(arrays: Mapping[str, np.ndarray]) -> Any:
    """Rebuild the content that `encode_arrays` turned into `arrays`."""
    return _decode_value(json.loads(arrays["header"].tobytes()), arrays)


def restore_types(value: Any, value_type: Any) -> Any:
    """Convert a decoded value back to the named tuple that was encoded, by its type annotations.

    Args:
        value: What `decode_arrays` returned, in which a named tuple is a plain tuple.
        value_type: A named tuple, which may be generic, whose fields are named tuples, dicts or lists
            of arrays, arrays or scalars.

    Returns:
        An instance of `value_type`.
    """
    value_class = get_origin(value_type) or value_type
    if hasattr(value_class, "_fields"):
        type_arguments = dict(zip(value_class.__type_params__, get_args(value_type), strict=True))
        field_types = [type_arguments.get(hint, hint) for hint in get_type_hints(value_class).values()]
        return value_class(*map(restore_types, value, field_types, strict=True))
    if value_class is dict:
        return {key: np.asarray(item) for key, item in value.items()}
    if value_class is list:
        return [np.asarray(item) for item in value]
    return np.asarray(value).item() if value_class in (int, float, bool) else np.asarray(value)


def _encode_value(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """Convert to JSON, in which every object is one tagged value."""

    def encode_items(items: Any) -> list[Any]:
        return [_encode_value(item, arrays) for item in items]

    if isinstance(value, jax.Array):
        value = np.asarray(value)
    if isinstance(value, pd.DataFrame):
        columns = [_get_column_values(value.iloc[:, position]) for position in range(value.shape[1])]
        if columns and all(column.dtype == float for column in columns):
            columns = np.array(columns)  # type: ignore[assignment]
        return {"frame": encode_items([value.index, value.columns, columns, dict(value.attrs)])}
    if isinstance(value, pd.DatetimeIndex):
        fields = [value.asi8, value.unit, encode_time_zone(value), value.name, encode_frequency(value.freq)]
        return {"dates": encode_items(fields)}
    if isinstance(value, pd.PeriodIndex):
        return {"periods": encode_items([value.asi8, value.freqstr, value.name])}
    if isinstance(value, pd.TimedeltaIndex):
        return {"durations": encode_items([value.asi8, value.unit, value.name])}
    if isinstance(value, pd.Index):
        labels = value.to_numpy() if value.dtype.kind in "if" else value.tolist()
        return {"index": encode_items([labels, list(value.names)])}
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        arrays[name := f"a{len(arrays)}"] = value
        return {"array": name}
    if isinstance(value, dict):
        return {"dict": encode_items(map(list, value.items()))}
    if isinstance(value, tuple):
        return {"tuple": encode_items(value)}
    if isinstance(value, list | np.ndarray | set | frozenset):
        return encode_items(value)
    if value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, datetime.datetime | pd.Period | datetime.timedelta):
        return {"label": _encode_value(pd.Index([value]), arrays)}
    value = value.item() if isinstance(value, np.generic) else value
    return value if value is None or isinstance(value, str | int | float) else str(value)


def _get_column_values(column: pd.Series) -> np.ndarray | pd.Index:
    is_temporal = column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype)
    return pd.Index(column, name=None) if is_temporal else column.to_numpy()


def _decode_value(value: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    if isinstance(value, list):
        return [_decode_value(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    return arrays[content] if tag == "array" else _BUILDERS[tag](_decode_value(content, arrays))


def _build_table(fields: list[Any]) -> pd.DataFrame:
    index, names, columns, attrs = fields
    table = (
        pd.DataFrame(dict(enumerate(columns)), pd.RangeIndex(len(index)))
        .set_axis(index)
        .set_axis(names, axis=1)
    )
    table.attrs = attrs
    return table


def _build_format_1_table(fields: list[Any]) -> pd.DataFrame:
    """Mark a table so that it is read as it was fitted.

    Format 1 knew dates only in a DatetimeIndex, and measured gaps across a clock change by the local clock.
    """
    table = _build_table(fields)
    if not isinstance(table.index, pd.DatetimeIndex):
        table.attrs["infer_dates"] = False
    elif table.index.tz is not None and not table.index.is_normalized:
        table.attrs["use_local_time"] = True
    return table


def _build_dates(fields: list[Any]) -> pd.DatetimeIndex:
    ticks, unit, zone, name, *rest = fields  # format 1 has no frequency
    dates = pd.DatetimeIndex(ticks.astype(f"datetime64[{unit}]"), name=name)
    if zone is not None:
        dates = dates.tz_localize("UTC").tz_convert(decode_time_zone(zone))
    if rest and rest[0]:
        # pandas cannot check a frequency across every clock change; the dates then speak for themselves.
        with suppress(ValueError):
            dates.freq = decode_frequency(rest[0])
    return dates


def _build_periods(fields: list[Any]) -> pd.PeriodIndex:
    ordinals, frequency, name = fields
    return pd.PeriodIndex.from_ordinals(ordinals, freq=frequency, name=name)


def _build_durations(fields: list[Any]) -> pd.TimedeltaIndex:
    ticks, unit, name = fields
    return pd.TimedeltaIndex(ticks.astype(f"timedelta64[{unit}]"), name=name)


def _build_index(fields: list[Any]) -> pd.Index:
    labels, names = fields
    if len(names) > 1:
        return pd.MultiIndex.from_tuples(labels, names=names)
    return pd.Index(labels, name=names[0], tupleize_cols=False)


_BUILDERS: dict[str, Callable[[Any], Any]] = {
    "dict": dict,
    "tuple": tuple,
    "frame": _build_table,
    "table": _build_format_1_table,
    "dates": _build_dates,
    "periods": _build_periods,
    "durations": _build_durations,
    "index": _build_index,
    "label": lambda index: index[0],
}
