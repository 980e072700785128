"""Frames that are stored as plain arrays."""

import pandas as pd


def as_input(X):
    """Turn a dict into a frame. A column's name may give it a time zone, or the dtype category."""
    if not isinstance(X, dict):
        return X
    frame = pd.DataFrame(X)
    for name in (name for name in X if "/" in name):
        frame[name] = frame[name].dt.tz_localize("UTC").dt.tz_convert(name)
    return frame.astype({name: "category" for name in X if name.endswith("category")})
