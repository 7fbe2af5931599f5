"""Turns values into the short text that the page shows."""

from collections.abc import Mapping, Sequence
from itertools import islice
from numbers import Integral, Real

MAX_ENTRIES = 24  # of a list or mapping shown in one cell
MAX_CHARACTERS = 200
NAMES = {
    "nmi": "NMI",
    "ndcg": "NDCG@10",
    "precision": "precision@10",
    "recall": "recall@10",
    "rmse": "RMSE",
    "mae": "MAE",
    "auc": "AUC",
    "macro_f1": "macro F1",
}


def name(key: str) -> str:
    return NAMES.get(key, key.replace("_", " "))


def text(value: object, length: int = MAX_CHARACTERS) -> str:
    """Return any value as bounded text. Integers may be ids, so their digits are left alone."""
    if value is None:
        shown = "\N{EN DASH}"
    elif isinstance(value, bool):
        shown = "yes" if value else "no"
    elif isinstance(value, Real) and not isinstance(value, Integral):
        number = float(value)
        shown = f"{number:,.0f}" if 1e3 <= abs(number) < 1e15 else f"{number:.4g}"
    elif isinstance(value, Mapping):
        shown = text([f"{key}: {text(entry)}" for key, entry in islice(value.items(), MAX_ENTRIES)])
    elif is_list(value):
        shown = ", ".join(entries(value))  # type: ignore[arg-type]
    else:
        shown = str(value)
    return shown if len(shown) <= length else shown[: length - 1] + "\N{HORIZONTAL ELLIPSIS}"


def amount(value: object) -> str:
    """Like `text`, for a value known to be a quantity: integers get thousands separators."""
    return f"{value:,}" if is_number(value) and isinstance(value, Integral) else text(value)


def compact(value: float) -> str:
    """Return an axis label, such as 0.25, 40k or 1.5M."""
    for size, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return f"{value / size:.6g}{suffix}"
    return f"{value:.6g}"


def entries(values: Sequence[object]) -> list[str]:
    rest = [f"and {len(values) - MAX_ENTRIES:,} more"] if len(values) > MAX_ENTRIES else []
    return [text(value) for value in values[:MAX_ENTRIES]] + rest


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def is_list(value: object) -> bool:
    return isinstance(value, list | tuple)
