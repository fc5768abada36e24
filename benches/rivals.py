"""The same jobs in JAX, PyTorch, scikit-learn and ONNX Runtime. `peers.py` times them."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Job(NamedTuple):
    """Adam at a constant 1e-3, with the rows reshuffled each epoch; no noise, tying or scaling."""

    widths: list[int]
    rows: int
    batch: int = 1
    epochs: int = 1


def initial_layers(widths: list[int]) -> list[tuple[Array, Array]]:
    rng = np.random.default_rng(0)
    shapes = [(d, h, (6 / (d + h)) ** 0.5) for d, h in pairwise(widths)]
    return [(rng.uniform(-bound, bound, (d, h)).astype("f4"), np.zeros(h, "f4")) for d, h, bound in shapes]


def unrolled(widths: list[int]) -> tuple[list[int], tuple[str, ...]]:
    """The widths and activations of a deep autoencoder with a linear code."""
    return widths + widths[-2::-1], (("Tanh",) * (len(widths) - 2) + ("",)) * 2


@cache
def jax_epoch(activations: tuple[str, ...], dtype: str) -> Callable[..., Any]:
    """A whole epoch compiled as one program, which is the fastest way found in Python."""
    import jax
    import jax.numpy as jnp
    import optax

    def loss(layers: Any, x: Any, labels: Any) -> Any:
        y = x
        for (w, b), activation in zip(layers, activations):
            y = jnp.dot(y.astype(dtype), w.astype(dtype), preferred_element_type="float32") + b
            y = jnp.tanh(y) if activation else y
        if labels is None:
            return jnp.sum((y - x) ** 2) / len(x)
        return optax.softmax_cross_entropy_with_integer_labels(y, labels).mean()

    def epoch(layers: Any, state: Any, x: Any, labels: Any, batches: Any) -> Any:
        def step(carry: Any, rows: Any) -> Any:
            error, gradient = jax.value_and_grad(loss)(carry[0], x[rows], None if labels is None else labels[rows])
            update, state = optax.adam(1e-3).update(gradient, carry[1])
            return (optax.apply_updates(carry[0], update), state), error

        (layers, state), errors = jax.lax.scan(step, (layers, state), batches)
        return layers, state, errors.mean()

    return jax.jit(epoch)


def jax_train(
    x: Any, job: Job, widths: list[int], activations: tuple[str, ...], labels: Any = None, dtype: str = "float32"
) -> tuple[Any, float]:
    """Returns the layers and the last epoch's error."""
    import jax
    import optax

    rng, (x, labels, layers) = np.random.default_rng(0), jax.device_put((x, labels, initial_layers(widths)))
    state = optax.adam(1e-3).init(layers)
    for _ in range(job.epochs):
        batches = rng.permutation(len(x))[: len(x) // job.batch * job.batch].reshape(-1, job.batch)
        layers, state, error = jax_epoch(activations, dtype)(layers, state, x, labels, batches)
    return layers, float(error)


def jax_pretrain(x: Array, job: Job, dtype: str = "float32") -> float:
    """Returns the first layer's error."""
    import jax.numpy as jnp

    rows, errors, layers = jnp.asarray(x), [], None
    for d, h in pairwise(job.widths):
        rows = jnp.tanh(rows @ layers[0][0] + layers[0][1]) if layers else rows
        layers, error = jax_train(rows, job, [d, h, d], ("Tanh", ""), dtype=dtype)
        errors.append(error)
    return errors[0]


def jax_finetune(x: Array, job: Job) -> None:
    activations = ("Tanh",) * (len(job.widths) - 2) + ("",)
    jax_train(x, job, job.widths, activations, np.arange(len(x)) % job.widths[-1])


def jax_deep(x: Array, job: Job) -> None:
    jax_train(x, job, *unrolled(job.widths))


def torch_pretrain(x: Array, job: Job) -> None:
    import torch

    rows = torch.from_numpy(x)
    for d, h in pairwise(job.widths):
        w, b, v, c = weights = [torch.tensor(a, requires_grad=True) for pair in initial_layers([d, h, d]) for a in pair]
        adam = torch.optim.Adam(weights, 1e-3, fused=True)
        for _ in range(job.epochs):
            for batch in rows[torch.randperm(len(rows))].split(job.batch):
                adam.zero_grad()
                ((torch.addmm(c, torch.addmm(b, batch, w).tanh(), v) - batch).square().sum() / len(batch)).backward()
                adam.step()
        rows = torch.addmm(b, rows, w).tanh().detach()


def sklearn_pretrain(x: Array, job: Job) -> None:
    from sklearn.neural_network import MLPRegressor

    for h in job.widths[1:]:
        net = MLPRegressor(hidden_layer_sizes=(h,), activation="tanh", batch_size=job.batch, alpha=0)
        net.set_params(max_iter=job.epochs, n_iter_no_change=job.epochs).fit(x, x)
        x = np.tanh(x @ net.coefs_[0] + net.intercepts_[0])


def onnx_model(verb: str, widths: list[int]) -> Callable[[Array], object]:
    """An ONNX Runtime session for the bare network behind a verb, without scaling or checks."""
    import onnxruntime
    from onnx import TensorProto, helper, numpy_helper

    hidden = ("Tanh",) * (len(widths) - 2)
    widths, activations = {
        "reconstruct": unrolled(widths),
        "predict": (widths, (*hidden, "")),
    }.get(verb, (widths, (*hidden, "Tanh")))
    nodes: list[Any] = []
    weights = []

    def add(operator: str, *others: str, **attributes: Any) -> None:
        nodes.append(helper.make_node(operator, [f"x{len(nodes)}", *others], [f"x{len(nodes) + 1}"], **attributes))

    for i, (layer, activation) in enumerate(zip(initial_layers(widths), activations)):
        weights += [numpy_helper.from_array(values, f"{name}{i}") for values, name in zip(layer, "wb")]
        add("Gemm", f"w{i}", f"b{i}")
        if activation:
            add(activation)
    if verb == "predict":
        add("ArgMax", axis=1)
    source = helper.make_tensor_value_info("x0", TensorProto.FLOAT, [None, widths[0]])
    graph = helper.make_graph(nodes, verb, [source], [helper.make_empty_tensor_value_info(f"x{len(nodes)}")], weights)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return lambda x: session.run(None, {"x0": x})
