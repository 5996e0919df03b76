"""A model's inputs and outputs as ONNX has them, where its graph has only tensors."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from troupe.records import ModelInfo, Port

Dim = int | str | None


class NodeArg:
    """An input or output of a session."""

    def __init__(self, name: str, type: str, shape: Sequence[Dim] = ()) -> None:
        self.name = name
        self.type = type
        """As ONNX spells it, such as "tensor(float)"."""
        self._shape = shape

    @property
    def shape(self) -> list[Dim]:
        """A new list each time, since programs write their own sizes into it."""
        return list(self._shape)

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


class Boundary:
    def __init__(self, inputs: list[Port], outputs: list[Port], info: ModelInfo) -> None:
        self._maps = info.map_inputs
        self._sequences = info.sequence_outputs
        self._labels = info.labelled_outputs
        self.has_only_tensors = not (self._maps or self._sequences or self._labels)
        self._names_in_file = dict(_renamed_dims(inputs))
        self.inputs = list(self._describe_inputs(inputs))
        self.outputs = list(self._describe_outputs(outputs))

    def split_inputs(self, feed: Mapping[str, Any]) -> dict[str, Any]:
        inputs = dict(feed)
        for name in self._maps & inputs.keys():
            given = inputs.pop(name)
            mapping = given[0] if isinstance(given, list) and len(given) == 1 else given
            if not isinstance(mapping, Mapping):
                raise TypeError(f"input '{name}': expected a dict, or a list of one dict")
            inputs[f"{name}.keys"], inputs[f"{name}.values"] = list(mapping), [*mapping.values()]
        return inputs

    def split_outputs(self, names: Sequence[str] | None) -> list[str]:
        return [part for name in names or () for part in self._parts(name)]

    def join(self, names: Sequence[str] | None, values: list[Any]) -> list[Any]:
        """Takes the values of `split_outputs(names)`."""
        left = iter(values)
        joined: list[Any] = []
        for name in names or [output.name for output in self.outputs]:
            parts = [next(left) for _ in self._parts(name)]
            if labels := self._labels.get(name):
                rows = parts[0].reshape(-1, len(labels)).tolist()
                joined.append([dict(zip(labels, row, strict=True)) for row in rows])
            else:
                joined.append(parts if name in self._sequences else parts[0])
        return joined

    def _parts(self, name: str) -> list[str]:
        length = self._sequences.get(name)
        return [name] if length is None else [f"{name}.{i}" for i in range(length)]

    def _describe_inputs(self, ports: list[Port]) -> Iterator[NodeArg]:
        left = iter(ports)
        for port in left:
            name = port.name.removesuffix(".keys")
            if name in self._maps:
                yield NodeArg(name, f"map({_element(port)},tensor({_element(next(left))}))")
            else:
                yield self._describe_tensor(port)

    def _describe_outputs(self, ports: list[Port]) -> Iterator[NodeArg]:
        sequence_of = {part: name for name in self._sequences for part in self._parts(name)}
        for port in ports:
            if labels := self._labels.get(port.name):
                key = "string" if isinstance(labels[0], str) else "int64"
                yield NodeArg(port.name, f"seq(map({key},tensor({_element(port)})))")
            elif port.name not in sequence_of:
                yield self._describe_tensor(port)
            elif port.name.endswith(".0"):
                yield NodeArg(sequence_of[port.name], f"seq(tensor({_element(port)}))")

    def _describe_tensor(self, port: Port) -> NodeArg:
        shape = [self._names_in_file.get(dim, dim) for dim in _shape(port)]
        return NodeArg(port.name, f"tensor({_element(port)})", shape)


def _element(port: Port) -> str:
    name = str(port.type and port.type.dtype)
    return {"float32": "float", "float64": "double"}.get(name, name)


def _shape(port: Port) -> Sequence[Dim]:
    return (port.type and port.type.shape) or ()


def _renamed_dims(inputs: list[Port]) -> Iterator[tuple[Dim, str]]:
    """Where inputs need not agree on a dimension, the importer calls the later one INPUT.NAME."""
    dims = {dim for port in inputs for dim in _shape(port)}
    for port in inputs:
        for name in dims:
            if isinstance(name, str) and (renamed := f"{port.name}.{name}") in _shape(port):
                yield renamed, name
