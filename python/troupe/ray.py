"""Runs a graph over a Ray Dataset: see docs/ray.md. This module does not import Ray."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from troupe.errors import InvalidArgumentError
from troupe.executor import Executor

if TYPE_CHECKING:
    from ray.data import Dataset

Model = Executor | Callable[[], Executor]
"""An executor, which is pickled with its weights; or a function that each worker calls once."""


class Mapper:
    """A callable class for `Dataset.map_batches`. Each of the model's inputs is the column of its
    name, and each output becomes a column beside those that the batch has."""

    def __init__(self, model: Model) -> None:
        self._model = model if isinstance(model, Executor) else model()
        self._inputs = self._model.inputs

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        for port in self._inputs:
            if port.name not in batch and not port.optional:
                raise InvalidArgumentError(f"there is no column '{port.name}' among {list(batch)}")
        inputs = {port.name: batch[port.name] for port in self._inputs if port.name in batch}
        return {**batch, **self._model.run(inputs)}


def map_batches(
    dataset: Dataset, model: Model, *, batch_size: int = 32, num_cpus: float = 1, **options: Any
) -> Dataset:
    """Applies a `Mapper` in a pool of actors. Ray sets OMP_NUM_THREADS to `num_cpus`, so each
    actor's default engine has that many threads. `options` go to Ray."""
    return dataset.map_batches(
        Mapper,
        fn_constructor_args=[model],
        batch_size=batch_size,
        batch_format="numpy",
        num_cpus=num_cpus,
        **options,
    )
