"""The array type, and the one way in which hot loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
"""Shapes and element types are given where an array is declared."""

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile with Numba: cached on disk, free of the interpreter's lock, with fast arithmetic that honours NaN."""
    import numba

    fast = {"nsz", "arcp", "contract", "afn", "reassoc"}
    return cast(Function, numba.njit(cache=True, nogil=True, fastmath=fast, error_model="numpy")(function))
