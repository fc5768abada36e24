#!/usr/bin/env python3
"""Times the layers of `Pretrainer::images` beside PyTorch, JAX and ONNX Runtime, on random images.

    python benches/local.py [HEIGHTxWIDTHxCHANNELS ...] [--rounds N]

The contestants take turns, after a warm-up. In pre-training the peers are timed only for 450 steps a layer on
patches that are ready; layerwise takes at least as many, and also scales the images, samples and encodes them.
"""

import argparse
import json
import subprocess
import time
from collections.abc import Callable
from functools import partial
from math import prod
from pathlib import Path
from statistics import median
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import optax
import torch
from onnx import TensorProto, helper, numpy_helper
from peers import heading, ms, ratio, show
from torch.nn import functional

ROWS, EPOCHS, BATCH, DENSE, CLASSES = 4096, 2, 64, 256, 10
STEPS, PATCH_BATCH = 450, 256

Work = Callable[[], object]


class Network:
    """Random weights in PyTorch's layout, for layers that are each units, patch, padding, pool and its stride."""

    def __init__(self, shape: list[int], layers: list[list[list[int]]]) -> None:
        rng, (*sides, channels) = np.random.default_rng(0), shape
        self.x = rng.standard_normal((ROWS, *shape), "f4")
        self.windows, shapes = [layer[2:] for layer in layers], []
        for (units, _), patch, padding, pool, stride in layers:
            shapes.append((units, channels, *patch))
            sides = [(n + 2 * p - k + 1 - q) // s + 1 for n, k, p, q, s in zip(sides, patch, padding, pool, stride)]
            channels = units
        shapes += [(DENSE, channels * prod(sides)), (CLASSES, DENSE)]
        self.weights = [(rng.standard_normal(own) / prod(own[1:]) ** 0.5).astype("f4") for own in shapes]

    def autoencoders(self) -> list[tuple[np.ndarray, np.ndarray, int]]:
        """Each layer's patches, its weights, and the rows that compete for a unit."""
        rng, flat = np.random.default_rng(1), [w.reshape(len(w), -1).T.copy() for w in self.weights[:-1]]
        return [(rng.standard_normal((ROWS, len(w)), "f4"), w, 4 if w is flat[-1] else 16) for w in flat]


def torch_pretrain(network: Network) -> Work:
    def train(patches: np.ndarray, weights: np.ndarray, rivals: int) -> None:
        x, (cells, units) = torch.from_numpy(patches), weights.shape
        encoder, decoder = torch.nn.Linear(cells, units), torch.nn.Linear(units, cells)
        optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], fused=True)
        for rows in torch.randint(ROWS, (STEPS, PATCH_BATCH)):
            clean = x[rows]
            code = encoder(clean + torch.randn_like(clean)).relu_().view(-1, rivals, units)
            code = code * (code == code.detach().amax(1, keepdim=True))
            optimizer.zero_grad()
            functional.mse_loss(decoder(code.view(-1, units)), clean).backward()
            optimizer.step()

    layers = network.autoencoders()
    return lambda: [train(*layer) for layer in layers]  # type: ignore[func-returns-value]


def torch_finetune(network: Network) -> Work:
    x, labels = torch.from_numpy(network.x), torch.arange(ROWS) % CLASSES
    weights = [torch.from_numpy(w) for w in network.weights]
    weights = [(w.to(memory_format=torch.channels_last) if w.dim() == 4 else w).requires_grad_() for w in weights]
    biases = [torch.zeros(len(w), requires_grad=True) for w in weights]
    optimizer = torch.optim.Adam(weights + biases, 1e-4, fused=True)

    def train() -> None:
        for rows in torch.randint(ROWS, (EPOCHS * ROWS // BATCH, BATCH)):
            y = x[rows].permute(0, 3, 1, 2)
            for w, b, (padding, pool, stride) in zip(weights, biases, network.windows):
                y = functional.max_pool2d(functional.conv2d(y, w, b, padding=padding), pool, stride).relu()
            y = functional.linear(y.permute(0, 2, 3, 1).flatten(1), weights[-2], biases[-2]).relu()
            optimizer.zero_grad()
            functional.cross_entropy(functional.linear(y, weights[-1], biases[-1]), labels[rows]).backward()
            optimizer.step()

    return train


def jax_descent(loss: Callable[..., Any], weights: Any, x: np.ndarray, steps: int, batch: int, scans: bool) -> Work:
    """Adam on `loss(weights, rows of x, key)`. XLA's convolutions are far slower inside a scan."""
    optimizer, table = optax.adam(1e-4), jnp.asarray(x)

    @jax.jit
    def step(table: Any, state: Any, key: Any) -> tuple[Any, None]:
        gradient = jax.grad(loss)(state[0], table[jax.random.randint(key, (batch,), 0, ROWS)], key)
        updates, moments = optimizer.update(gradient, state[1])
        return (optax.apply_updates(state[0], updates), moments), None

    keys, first = jax.random.split(jax.random.key(0), steps), (weights, optimizer.init(weights))
    scan, each = jax.jit(lambda table: jax.lax.scan(partial(step, table), first, keys)), list(keys)

    def loop() -> object:
        state = first
        for key in each:
            state, _ = step(table, state, key)
        return state

    return lambda: jax.block_until_ready(scan(table) if scans else loop())


def jax_pretrain(network: Network) -> Work:
    def loss(rivals: int, weights: Any, clean: Any, key: Any) -> Any:
        w, b, v, c = weights
        code = jax.nn.relu((clean + jax.random.normal(key, clean.shape)) @ w + b).reshape(-1, rivals, len(b))
        code = jnp.where(code == jax.lax.stop_gradient(code).max(1, keepdims=True), code, 0)
        return jnp.square(code.reshape(-1, len(b)) @ v + c - clean).sum(1).mean()

    layers = [
        jax_descent(partial(loss, rivals), (w, 0 * w[0], w.T, 0 * x[0]), x, STEPS, PATCH_BATCH, True)
        for x, w, rivals in network.autoencoders()
    ]
    return lambda: [layer() for layer in layers]


def jax_finetune(network: Network) -> Work:
    def loss(layers: Any, y: Any, _: Any) -> Any:
        for (w, b), (padding, pool, stride) in zip(layers, network.windows):
            y = jax.lax.conv_general_dilated(y, w, (1, 1), [(p, p) for p in padding], None, None, ("NHWC", "HWIO", "NHWC"))
            y = jax.nn.relu(jax.lax.reduce_window(y, -jnp.inf, jax.lax.max, (1, *pool, 1), (1, *stride, 1), "VALID") + b)
        scores = jax.nn.relu(y.reshape(BATCH, -1) @ layers[-2][0] + layers[-2][1]) @ layers[-1][0] + layers[-1][1]
        return optax.softmax_cross_entropy_with_integer_labels(scores, jnp.arange(BATCH) % CLASSES).mean()

    layers = [(w.transpose(2, 3, 1, 0) if w.ndim == 4 else w.T, np.zeros(len(w), "f4")) for w in network.weights]
    return jax_descent(loss, layers, network.x, EPOCHS * ROWS // BATCH, BATCH, False)


def onnx_encode(network: Network) -> Work:
    """Its images have their channels first already, and go in batches of 64, which keeps its maps in the cache."""
    nodes: list[Any] = []

    def add(operator: str, *constants: str, **attributes: Any) -> None:
        nodes.append(helper.make_node(operator, [f"y{len(nodes)}", *constants], [f"y{len(nodes) + 1}"], **attributes))

    for number, (padding, pool, stride) in enumerate(network.windows):
        add("Conv", f"w{number}", f"b{number}", pads=2 * padding)
        add("Relu")
        add("MaxPool", kernel_shape=pool, strides=stride)
    add("Flatten")
    add("Gemm", f"w{len(network.windows)}", f"b{len(network.windows)}", transB=1)
    add("Relu")
    x = network.x.transpose(0, 3, 1, 2).copy()
    constants = [numpy_helper.from_array(w, f"w{n}") for n, w in enumerate(network.weights[:-1])]
    constants += [numpy_helper.from_array(np.ones(len(w), "f4"), f"b{n}") for n, w in enumerate(network.weights[:-1])]
    ends = [("y0", [BATCH, *x.shape[1:]]), (f"y{len(nodes)}", [BATCH, DENSE])]
    first, last = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)] for name, shape in ends)
    graph = helper.make_graph(nodes, "encoder", first, last, constants)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return lambda: [session.run(None, {"y0": part}) for part in np.split(x, ROWS // BATCH)]


def seconds(work: Work) -> float:
    time.sleep(0.1)
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shapes", nargs="*", default=["28x28x1", "32x32x3", "1x500x3"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--verbs", nargs="+", default=["pretrain", "finetune", "encode"])
    arguments, pipe = parser.parse_args(), subprocess.PIPE
    command = ["cargo", "bench", "--quiet", "--bench", "local", "--", "--serve"]
    worker = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=Path(__file__).parent)

    def ask(verb: str, shape: list[int]) -> Any:
        assert worker.stdin and worker.stdout
        print(verb, *shape, ROWS, file=worker.stdin, flush=True)
        return json.loads(worker.stdout.readline())

    rivals = {
        "pretrain": {"PyTorch": torch_pretrain, "JAX": jax_pretrain},
        "finetune": {"PyTorch": torch_finetune, "JAX": jax_finetune},
        "encode": {"ONNX Runtime": onnx_encode},
    }
    heading("images", "job", "layerwise, ms", "the peers' time over ours")
    for name in arguments.shapes:
        shape = [int(side) for side in name.split("x")]
        network = Network(shape, ask("layers", shape))
        for verb in arguments.verbs:
            peers = [make(network) for make in rivals[verb].values()]
            rounds = [[ask(verb, shape), *map(seconds, peers)] for _ in range(arguments.rounds + 1)]
            ours, *theirs = map(list, zip(*rounds[1:]))
            ratios = sorted(zip(rivals[verb], theirs), key=lambda peer: median(peer[1]))
            show(name, verb, ms(ours), ", ".join(f"{peer} {ratio(times, ours)}" for peer, times in ratios))


if __name__ == "__main__":
    main()
