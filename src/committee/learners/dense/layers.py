"""A fitted network, and its predictions."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from committee.engine.network.state import Layout
from committee.engine.runtime.arrays import Floats32
from committee.learners.dense.embeddings import Embeddings, starts_of

_VALUES_AT_ONCE = 2**16  # So many activations stay in the processor's cache.


def activate(values: Floats32) -> Floats32:
    """A smooth rectifier, much like GELU, that needs no exponential."""
    # This is values * (0.5 + 0.5 * values / sqrt(1 + values ** 2)), with one temporary array.
    result = np.square(values)
    result += 1
    np.sqrt(result, out=result)
    np.divide(values, result, out=result)
    result += 1
    result *= 0.5
    result *= values
    return result


@dataclass(frozen=True, eq=False)
class Layers:
    """A multilayer perceptron, or an ensemble of them that share their weights."""

    widths: tuple[int, ...]  # The units in the input, in each hidden layer and in the output.
    parameters: Floats32  # Each layer's weights, as inputs by outputs, and then its biases.
    n_cycles: int
    # In an ensemble, for each layer: the factor by which each member multiplies each input.
    scales: tuple[Floats32, ...] = ()
    embeddings: Embeddings | None = None

    @property
    def ensemble_size(self) -> int:
        """The number of members that have scales. A plain network has none."""
        return len(self.scales[0]) if self.scales else 0

    def matrices(self) -> list[tuple[Floats32, Floats32]]:
        """The weights and the biases of each layer."""
        bounds = pairwise(self.layout().layer_starts)
        matrices = [
            self.parameters[start:stop].reshape(-1, n_outputs)
            for (start, stop), n_outputs in zip(bounds, self.widths[1:], strict=True)
        ]
        return [(matrix[:-1], matrix[-1]) for matrix in matrices]

    def scores(self, inputs: Floats32) -> Floats32:
        """The mean of the members' outputs."""
        if self.embeddings is not None:
            inputs = self.embeddings.embed(inputs)
        matrices = self.matrices()
        if not self.scales:
            return _outputs(matrices, inputs)
        total = np.zeros((len(inputs), self.widths[-1]), inputs.dtype)
        step = max(1, _VALUES_AT_ONCE // max(self.widths[1:]))
        for member in range(self.ensemble_size):
            scaled = [
                (scales[member, :, None] * weights, biases)
                for scales, (weights, biases) in zip(self.scales, matrices, strict=True)
            ]
            for start in range(0, len(inputs), step):
                total[start : start + step] += _outputs(scaled, inputs[start : start + step])
        total /= self.ensemble_size
        return total

    def layout(self) -> Layout:
        """Where the training kernel finds the parts of `flattened`."""
        widths = np.array(self.widths, np.intp)
        layer_starts = starts_of((widths[:-1] + 1) * widths[1:])
        embeddings = self.embeddings
        return Layout(
            widths=widths,
            layer_starts=layer_starts,
            ensemble_size=self.ensemble_size,
            scale_starts=layer_starts[-1] + starts_of(self.ensemble_size * widths[:-1]),
            embedding_size=embeddings.size if embeddings else 0,
            vector_starts=embeddings.starts if embeddings else starts_of([]),
            n_embedded_numbers=embeddings.n_numeric if embeddings else 0,
        )

    def arrays(self) -> list[Floats32]:
        """All that is learned, in the kernel's order."""
        embedded = [self.embeddings.parameters] if self.embeddings else []
        return [self.parameters, *self.scales, *embedded]

    def flattened(self) -> Floats32:
        """A copy of all that is learned, as one array."""
        return np.concatenate([array.ravel() for array in self.arrays()], dtype=np.float32)

    def with_flattened(self, flat: Floats32, n_cycles: int) -> Self:
        """A network of the same shape, with other values for all that is learned."""
        arrays = self.arrays()
        bounds = pairwise(starts_of([array.size for array in arrays]))
        parameters, *others = (
            flat[start:stop].reshape(array.shape)
            for (start, stop), array in zip(bounds, arrays, strict=True)
        )
        embeddings = replace(self.embeddings, parameters=others.pop()) if self.embeddings else None
        return replace(
            self,
            parameters=parameters,
            n_cycles=n_cycles,
            scales=tuple(others),
            embeddings=embeddings,
        )


def _outputs(layers: list[tuple[Floats32, Floats32]], values: Floats32) -> Floats32:
    for layer, (weights, biases) in enumerate(layers):
        if layer > 0:
            values = activate(values)
        values = values @ weights
        values += biases
    return values
