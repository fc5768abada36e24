"""The jobs of `gpu.py` in PyTorch and JAX, on a card if they find one.

Each starts from rows in the host's memory, as layerwise does. Compiled programs and captured graphs are
kept between rounds. `f32` is true `f32`, not TF32, and `mixed` is `bf16` products.
"""

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from rivals import Array, Job, initial_layers

# The units, patch, pool and pool's stride of each local layer, on images of 28 × 28.
LOCAL = [(32, 5, 2, 2), (192, 3, 4, 3)]
CLASSES = 10


class Network(NamedTuple):
    """A d-h-d autoencoder, or without those sizes the local classifier."""

    d: int = 0
    h: int = 0

    def initial(self) -> list[Array]:
        """Each layer's weights and bias. Filters are units × channels × height × width."""
        if self.d:
            return [array for layer in initial_layers([self.d, self.h, self.d]) for array in layer]
        arrays, channels, side = [], 1, 28
        for units, patch, pool, stride in LOCAL:
            weights, bias = initial_layers([channels * patch * patch, units])[0]
            arrays += [weights.T.reshape(units, channels, patch, patch).copy(), bias]
            channels, side = units, (side - patch + 1 - pool) // stride + 1
        return [*arrays, np.zeros((channels * side * side, CLASSES), "f4"), np.zeros(CLASSES, "f4")]


class Torch:
    """Fused Adam, with every step either run eagerly or replayed from a CUDA graph."""

    def __init__(self, precision: str, graphs: bool) -> None:
        import torch

        torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
        self.device = "cuda" if torch.cuda.is_available() else "cpu"
        self.precision, self.graphs = precision, graphs
        self.fits: dict[tuple[Network, int, int], Any] = {}

    def put(self, x: Array) -> Any:
        import torch

        return torch.from_numpy(x).to(self.device)

    def autocast(self) -> Any:
        import torch

        return torch.autocast(self.device, torch.bfloat16, self.precision == "mixed", cache_enabled=False)

    def encode(self, network: Network, weights: list[Any], x: Any) -> Any:
        import torch
        from torch.nn.functional import conv2d, max_pool2d

        with self.autocast():
            if network.d:
                return torch.addmm(weights[1], x, weights[0]).tanh()
            x = x.view(-1, 1, 28, 28)
            for (*_, pool, stride), w, b in zip(LOCAL, weights[::2], weights[1::2]):
                x = max_pool2d(conv2d(x, w, b), pool, stride).relu()
            return x.flatten(1)

    def codes(self, network: Network, weights: list[Any], x: Any) -> Any:
        import torch

        with torch.no_grad():
            return torch.cat([self.encode(network, weights, rows).float() for rows in x.split(2_048)])

    def get(self, x: Any) -> Array:
        return x.cpu().numpy()

    def train(self, network: Network, x: Any, job: Job) -> tuple[list[Any], float]:
        """Returns the weights and the last epoch's error."""
        import torch

        key, steps = (network, len(x), job.batch), len(x) // job.batch
        if key not in self.fits:
            self.fits[key] = self.prepare(network, x, job.batch)
        weights, adam, (rows, order, place, total), step = self.fits[key]
        with torch.no_grad():
            for own, initial in zip(weights, network.initial()):
                own.copy_(torch.from_numpy(initial))
                for state in adam.state[own].values():
                    state.zero_()
        rows.copy_(x)
        for _ in range(job.epochs):
            order.copy_(torch.randperm(len(x), device=self.device)[: order.numel()].view_as(order))
            place.zero_()
            total.zero_()
            for number in range(steps):
                step(number)
        return weights, float(total) / steps

    def prepare(self, network: Network, x: Any, batch: int) -> Any:
        """The tensors of a fit, and its step, which a graph needs to find in the same places each time."""
        import torch

        weights = [self.put(array).requires_grad_() for array in network.initial()]
        adam = torch.optim.Adam(weights, 1e-3, fused=True, capturable=self.graphs)
        rows, total = x.clone(), torch.zeros((), device=self.device)
        order = torch.zeros(len(x) // batch, batch, dtype=torch.long, device=self.device)
        place = order.new_zeros(1)

        def descend(picked: Any) -> None:
            inputs = rows[picked]
            with self.autocast():
                y = torch.addmm(weights[-1], self.encode(network, weights, inputs), weights[-2]).float()
            if network.d:
                error = torch.nn.functional.mse_loss(y, inputs, reduction="sum") / batch
            else:
                error = torch.nn.functional.cross_entropy(y, inputs[:, :CLASSES].argmax(1))
            adam.zero_grad()
            error.backward()
            adam.step()
            total.add_(error.detach())

        if not self.graphs:
            return weights, adam, (rows, order, place, total), lambda number: descend(order[number])
        # Capture needs a few steps on a side stream first.
        side, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(3):
                descend(order[0])
        torch.cuda.current_stream().wait_stream(side)
        adam.zero_grad()
        with torch.cuda.graph(graph):
            descend(order.index_select(0, place)[0])
            place.add_(1)
        return weights, adam, (rows, order, place, total), lambda _: graph.replay()


@cache
def jax_programs(network: Network, precision: str) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """The encoder, and a whole epoch as one scanned and partly unrolled program."""
    import jax
    import jax.numpy as jnp
    import optax

    dtype, exactness = ("bfloat16", None) if precision == "mixed" else ("float32", "highest")

    def dense(x: Any, w: Any, b: Any) -> Any:
        return jnp.dot(x.astype(dtype), w.astype(dtype), precision=exactness, preferred_element_type="float32") + b

    def encode(weights: Any, x: Any) -> Any:
        if network.d:
            return jnp.tanh(dense(x, *weights[:2]))
        x, layouts = x.reshape(-1, 28, 28, 1), ("NHWC", "OIHW", "NHWC")
        for (*_, pool, stride), w, b in zip(LOCAL, weights[::2], weights[1::2]):
            x, w = x.astype(dtype), w.astype(dtype)
            x = jax.lax.conv_general_dilated(x, w, (1, 1), "VALID", dimension_numbers=layouts, precision=exactness) + b
            x = jax.nn.relu(
                jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, pool, pool, 1), (1, stride, stride, 1), "VALID")
            )
        return x.reshape(len(x), -1)

    def loss(weights: Any, x: Any) -> Any:
        y = dense(encode(weights, x), *weights[-2:])
        if network.d:
            return jnp.sum((y - x) ** 2) / len(x)
        return optax.softmax_cross_entropy_with_integer_labels(y, x[:, :CLASSES].argmax(1)).mean()

    def epoch(weights: Any, state: Any, x: Any, batches: Any) -> Any:
        def step(carry: Any, rows: Any) -> Any:
            error, gradient = jax.value_and_grad(loss)(carry[0], x[rows])
            update, state = optax.adam(1e-3).update(gradient, carry[1])
            return (optax.apply_updates(carry[0], update), state), error

        (weights, state), errors = jax.lax.scan(step, (weights, state), batches, unroll=8)
        return weights, state, errors.mean()

    return jax.jit(encode), jax.jit(epoch)


class Jax:
    def __init__(self, precision: str) -> None:
        import jax

        self.precision, self.device = precision, jax.default_backend()

    def put(self, x: Array) -> Any:
        import jax

        return jax.device_put(x)

    def codes(self, network: Network, weights: list[Any], x: Any) -> Any:
        import jax.numpy as jnp

        encode = jax_programs(network, self.precision)[0]
        return jnp.concatenate([encode(weights, x[first : first + 2_048]) for first in range(0, len(x), 2_048)])

    def get(self, x: Any) -> Array:
        return np.asarray(x)

    def train(self, network: Network, x: Any, job: Job) -> tuple[list[Any], float]:
        """Returns the weights and the last epoch's error."""
        import optax

        rng, weights = np.random.default_rng(0), [self.put(array) for array in network.initial()]
        state = optax.adam(1e-3).init(weights)
        for _ in range(job.epochs):
            batches = rng.permutation(len(x))[: len(x) // job.batch * job.batch].reshape(-1, job.batch)
            weights, state, error = jax_programs(network, self.precision)[1](weights, state, x, batches)
        return weights, float(error)


def perform(peer: Torch | Jax, verb: str, x: Array, job: Job) -> float:
    """Does what `gpu.rs` does for this `verb`, and returns the same error."""
    rows = peer.put(x)
    if verb == "local":
        return peer.train(Network(), rows, job)[1]
    if verb == "encode":
        peer.get(peer.codes(Network(), [peer.put(array) for array in Network().initial()], rows))
        return float("nan")
    networks, errors = [Network(d, h) for d, h in pairwise(job.widths)], []
    for network in networks:
        weights, error = peer.train(network, rows, job)
        errors.append(error)
        rows = peer.codes(network, weights, rows) if network is not networks[-1] else rows
    return errors[0]
