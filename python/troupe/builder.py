"""Graphs of operators, models and Python's functions. docs/graphs.md has the rules."""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, Unpack

from troupe import _native
from troupe.graph import Graph
from troupe.options import Batching, Limits
from troupe.records import TensorType

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

    Kind: TypeAlias = TensorType | DTypeLike | type
    """What a value is. A TensorType, a dtype such as "float32", or numpy.ndarray is a tensor.
    `Prompt` feeds a generator. Any other class, such as `object`, is a Python object."""
    Operand: TypeAlias = "Value | ArrayLike | None"
    """Arrays and numbers become constants, and None leaves an operand out."""


def _operator(op: str, is_reflected: bool = False) -> Callable[[Value, Operand], Value]:
    def apply(value: Value, other: Operand) -> Value:
        builder = value._builder
        operands = [value, builder._value_of(other, value.type.dtype)]
        result: Value = builder.op(op, *(reversed(operands) if is_reflected else operands))
        return result

    return apply


class Value:
    """Names a tensor or an object within the builder that made it."""

    __array_ufunc__ = None  # So that an array's operators leave the work to these.

    def __init__(self, builder: Builder, native: _native.Value) -> None:
        self._builder = builder
        self._native = native

    @property
    def type(self) -> TensorType:
        """What is known of it so far."""
        return self._builder._native.type_of(self._native)

    __add__, __radd__ = _operator("Add"), _operator("Add", is_reflected=True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", is_reflected=True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", is_reflected=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", is_reflected=True)
    __matmul__, __rmatmul__ = _operator("MatMul"), _operator("MatMul", is_reflected=True)
    __lt__, __gt__ = _operator("Less"), _operator("Greater")
    __le__, __ge__ = _operator("LessEqual"), _operator("GreaterEqual")
    # Python's own would give a bool, which an operator would take for a constant.
    __eq__, __ne__ = _operator("Equal"), _operator("NotEqual")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        raise TypeError("a Value has no truth until its graph runs; use Builder.if_")


class Builder:
    """Makes a `Graph`. A mistake raises at once, and the builder is then of no further use.

    A method that adds a node returns its one `Value`, or a tuple if it has several.
    """

    def __init__(self, **limits: Unpack[Limits]) -> None:
        self._native = _native.Builder(limits)
        self._limits = limits
        self._needs: list[object] = []
        self._error_in_subgraph: BaseException | None = None

    def input(
        self,
        name: str,
        kind: Kind = object,
        shape: Sequence[int | str | None] | None = None,
        *,
        optional: bool = False,
        default: ArrayLike | None = None,
    ) -> Value:
        """Inputs take their positions in the order of these calls. Only a stage or an optional
        operand may read one that is `optional` and has no `default`; a stage then gets None.
        Only a tensor can have a `shape` or a `default`."""
        described = _kind_of(kind)
        if shape is not None or default is not None:
            described = _tensor_type_of(described, shape)
        value = self._native.input(name, described)
        if optional or default is not None:
            self._native.make_optional(value, default)
        return self._one(value)

    def output(self, name: str, value: Value) -> None:
        self._native.output(name, value._native)
        self._check()

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> Value:
        """A copy of `value`. An array keeps its dtype. Python's numbers take `dtype` if it can hold
        them, and by default floats become float32 and ints int64."""
        return self._one(self._native.constant(value, TensorType(dtype or _usual_dtype(value))))

    def op(self, name: str, /, *operands: Operand, **attributes: Any) -> Any:
        """Any operator of docs/operators.md. Give a dtype as `numpy.float32`, or a `TensorType`."""
        plain = {key: _attribute_of(value) for key, value in attributes.items()}
        return self._results(self._native.op(name, self._natives(operands), plain))

    def call(
        self, graph: Graph, /, *inputs: Operand, name: str = "", batching: Batching | None = None
    ) -> Any:
        """Copies `graph` in. With `batching`, even `{}`, concurrent requests share its runs."""
        self._needs += graph._needs
        options = {"name": name, "batching": batching}
        return self._results(self._native.call(graph._native, self._natives(inputs), options))

    def stage(
        self,
        function: Callable[..., Any],
        /,
        *inputs: Operand,
        returns: Kind | list[Kind] = object,
        name: str | None = None,
        max_concurrency: int = 0,
        after: Iterable[Value] = (),
    ) -> Any:
        """Calls `function` once in each run, on any thread, with the values of `inputs`.

        Tensors arrive as read-only arrays. An operator or a model can read the result only if
        `returns` makes it a tensor. With a list there, the function returns as many values.
        """
        if inspect.iscoroutinefunction(function):
            raise TypeError("a stage cannot be a coroutine function, since no event loop runs it")
        options = {
            "name": getattr(function, "__name__", "") if name is None else name,
            "max_concurrency": max_concurrency,
            "after": self._natives(after),
        }
        weak, natives = self._weakly(function), self._natives(inputs)
        return self._results(self._native.stage(weak, natives, _kinds_of(returns), options))

    def emit(self, name: str, value: Value, *, after: Iterable[Value] = ()) -> Value:
        """Sends `value` to the caller as a partial result. What it returns is only for `after`."""
        return self._one(self._native.emit(name, value._native, self._natives(after)))

    def state(
        self, name: str, initial: ArrayLike | Callable[[], Any], type: TensorType | None = None
    ) -> Value:
        """What a stream carries from each request to the next: a tensor, or the object that a
        function makes. `type` may free the tensor's sizes. Each state needs one `update`."""
        if callable(initial):
            return self._one(self._native.object_state(name, self._weakly(initial)))
        import numpy as np

        array = np.asarray(initial, _usual_dtype(initial)) if type is None else initial
        return self._one(self._native.tensor_state(name, array, type or TensorType()))

    def update(self, state: Value, next: Value) -> None:
        self._native.update(state._native, next._native)
        self._check()

    # Each function that these four take is called at once, to add the nodes of a subgraph. It
    # returns a Value, several, or None.

    def if_(
        self, condition: Value, then: Callable[[], Any], otherwise: Callable[[], Any] = lambda: None
    ) -> Any:
        """Runs one of two branches. `condition` is a tensor of one bool."""
        branches = self._subgraph(then), self._subgraph(otherwise)
        return self._results(self._native.if_(condition._native, *branches))

    def while_(
        self, condition: Callable[..., Value], body: Callable[..., Any], *initial: Operand
    ) -> Any:
        """Applies `body` to a state while `condition` holds. Both take the state's values."""
        subgraphs = self._subgraph(condition), self._subgraph(body)
        return self._results(self._native.while_(self._natives(initial), *subgraphs))

    def try_(
        self,
        body: Callable[[], Any],
        fallback: Callable[[Value], Any] | None = None,
        *,
        name: str = "",
        timeout: float | None = None,
        attempts: int = 1,
        backoff: float = 0,
    ) -> Any:
        """Gives the results of the first attempt that succeeds, or else those of `fallback`. That
        takes the last error, which a stage reads as an exception."""
        bodies = [self._subgraph(each) for each in (body, fallback) if each is not None]
        options = {"name": name, "timeout": timeout, "attempts": attempts, "backoff": backoff}
        return self._results(self._native.try_(bodies, options))

    def map(
        self,
        body: Callable[[Value], Any],
        items: Value,
        *,
        returns: Kind | list[Kind] = TensorType(),  # noqa: B008
        name: str = "",
        max_concurrency: int | None = None,
    ) -> Any:
        """Runs `body` in parallel for each row of a tensor, or each item of an iterable. Tensors
        that it gives are stacked. Objects come as a list, and `returns` must announce them."""
        options = {"name": name, "max_concurrency": max_concurrency}
        subgraph, kinds = self._subgraph(body), _kinds_of(returns)
        return self._results(self._native.map(items._native, subgraph, kinds, options))

    def finish(self) -> Graph:
        return Graph(self._native.finish(), limits=self._limits, needs=self._needs)

    def _weakly(self, function: Callable[..., Any]) -> weakref.ref[Callable[..., Any]]:
        kept: Callable[..., Any] = functools.partial(function)  # Not all have weak references.
        self._needs.append(kept)
        return weakref.ref(kept)

    def _subgraph(self, body: Callable[..., Any]) -> _native._Subgraph:
        def add_nodes(parameters: list[_native.Value]) -> list[_native.Value]:
            try:
                results = body(*(Value(self, parameter) for parameter in parameters))
                if results is None:
                    return []
                return self._natives(results if isinstance(results, tuple | list) else [results])
            except BaseException as error:  # It must not pass through the native builder.
                self._error_in_subgraph = self._error_in_subgraph or error
                return []

        return add_nodes

    def _value_of(self, operand: Operand, dtype: DTypeLike | None = None) -> Value:
        if operand is None:
            return Value(self, _native.Value())
        return operand if isinstance(operand, Value) else self.constant(operand, dtype)

    def _natives(self, operands: Iterable[Operand]) -> list[_native.Value]:
        return [self._value_of(operand)._native for operand in operands]

    def _check(self) -> None:
        if self._error_in_subgraph is not None:
            raise self._error_in_subgraph
        self._native.check()

    def _one(self, native: _native.Value) -> Value:
        self._check()
        return Value(self, native)

    def _results(self, natives: list[_native.Value]) -> Value | tuple[Value, ...]:
        self._check()
        values = tuple(Value(self, native) for native in natives)
        return values[0] if len(values) == 1 else values


def _is_dtype(value: object) -> bool:
    import numpy as np

    return isinstance(value, np.dtype) or isinstance(value, type) and issubclass(value, np.generic)


def _kind_of(kind: Any) -> TensorType | type:
    import numpy as np

    if kind is np.ndarray:
        return TensorType()
    if isinstance(kind, str) or _is_dtype(kind):
        return TensorType(kind)
    if not isinstance(kind, TensorType | type):
        raise TypeError(f"expected a TensorType, a dtype or a class but got {kind!r}")
    return kind


def _tensor_type_of(
    kind: TensorType | type, shape: Sequence[int | str | None] | None
) -> TensorType:
    if not isinstance(kind, TensorType):
        raise TypeError(f"an input with a shape or a default needs a dtype, not {kind.__name__}")
    return kind if shape is None else kind._replace(shape=shape)


def _kinds_of(kinds: Any) -> list[TensorType | type]:
    return [_kind_of(kind) for kind in (kinds if type(kinds) in (list, tuple) else [kinds])]


def _usual_dtype(value: Any) -> str | None:
    import numpy as np

    return "float32" if not hasattr(value, "dtype") and np.asarray(value).dtype == float else None


def _attribute_of(value: Any) -> Any:
    import numpy as np

    if _is_dtype(value):
        return TensorType(value)
    if isinstance(value, np.generic):
        return value.item()
    return list(value) if type(value) in (tuple, range) else value
