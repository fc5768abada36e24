"""Checks exported models against ONNX Runtime, tract and Python's safetensors.

Usage: check_exports.py FOLDER, where the test `exports::every_model_is_exported` wrote them.
"""

import json
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import tract
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from safetensors import safe_open

TOLERANCE = 1e-4
MODELS = {
    "AutoencoderModel",
    "Classifier",
    "ImputerModel",
    "OutlierModel",
    "PcaModel",
    "Regressor",
    "Stack",
}
EXACT_OUTPUTS = {"labels": "int64", "flags": "bool"}
ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "tanh": np.tanh,
    "linear": lambda sums: sums,
    "logistic": lambda sums: 1 / (1 + np.exp(-sums)),
    "relu": lambda sums: np.maximum(sums, 0),
}

Array = NDArray[np.float64]


def difference(found: Array, expected: Array, rows: slice = slice(None)) -> float:
    """The largest difference, relative to the value or, near 0, to its column's median size."""
    assert found.shape == expected[rows].shape, f"the shape is {found.shape}"
    # The zeros of a ReLU say nothing about its size.
    median = np.ma.filled(np.ma.median(np.ma.masked_equal(np.abs(expected), 0), axis=0), 1.0)
    size = np.maximum(np.abs(expected[rows]), median)
    worst = float(np.max(np.abs(found - expected[rows]) / size, initial=0.0))
    assert worst <= TOLERANCE, f"the results differ by {worst:.1e}"
    return worst


def check_types(path: Path, cells: str) -> None:
    """Checks that a graph has float64 only if it must, and nothing that some runtimes lack."""
    graph = onnx.shape_inference.infer_shapes(onnx.load(path), strict_mode=True).graph
    values = [*graph.input, *graph.value_info, *graph.output]
    types = {value.name: value.type.tensor_type.elem_type for value in values}
    types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    needs_double = cells == "float64" or "-double." in path.name
    assert (onnx.TensorProto.DOUBLE in types.values()) == needs_double, "float64 is misplaced"
    for node in graph.node:
        assert node.op_type != "IsNaN", "tract has no IsNaN for float64"
        if node.op_type == "Cast":
            assert types[node.input[0]] != types[node.output[0]], "a Cast changes nothing"


def check_onnx(path: Path, cells: str) -> float:
    """Runs a graph in both runtimes, and returns the largest difference."""
    onnx.checker.check_model(path, full_check=True)
    check_types(path, cells)
    runtime = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    expected = dict(np.load(path.with_suffix(".npz")))
    x = expected.pop("x").astype(cells)
    assert [output.name for output in runtime.get_outputs()] == list(expected)

    worst = 0.0
    for rows in (slice(None), slice(1, 2), slice(0)):
        for name, found in zip(expected, runtime.run(None, {"x": x[rows]}), strict=True):
            assert found.dtype == EXACT_OUTPUTS.get(name, cells), f"{name} is {found.dtype}"
            worst = max(worst, difference(found.astype(np.float64), expected[name], rows))

    if path.name.startswith("outlier-ties"):
        x_with_nan = np.array([[0, np.nan], [0, 1]], cells)
        assert runtime.run(["flags"], {"x": x_with_nan})[0].tolist() == [True, False], "NaN passes"

    results = tract.onnx().load(path).into_model().into_runnable().run([x])
    for name, found in zip(expected, results, strict=True):
        worst = max(worst, difference(found.to_numpy().astype(np.float64), expected[name]))
    return worst


def first_inputs(x: Array, scaler: dict[str, Any], tensors: dict[str, Array]) -> Array:
    """Scales and encodes rows as docs/files.md describes it."""
    x = x.copy()
    for j in range(x.shape[1]):
        x[np.isin(x[:, j], tensors.get(f"input.columns.{j}.missing_codes", [])), j] = np.nan
    centred = x.clip(tensors["input.low"], tensors["input.high"]) - tensors["input.centre"]
    z = centred / np.where(tensors["input.spread"] > 0, tensors["input.spread"], np.inf)
    if scaler["has_knees"]:
        within = z.clip(-tensors["input.knees"], tensors["input.knees"])
        z = within + np.sign(z) * np.log1p(np.abs(z - within))
    encoding = scaler["encoding"]
    if encoding is None:
        return np.nan_to_num(z)

    own = [z[:, [j]] for j in range(x.shape[1])]
    places = [j for j, column in enumerate(scaler["columns"]) if column["kind"] == "category"]
    for j, levels in zip(places, encoding["categories"], strict=True):
        shares = tensors[f"input.columns.{j}.shares"]
        table = np.full((len(levels["slots"]) + 1, len(shares)), np.nan)
        for level in np.flatnonzero(levels["counts"]):
            table[level] = (np.arange(len(shares)) == levels["slots"][level]) - shares
        own[j] = table[np.nan_to_num(x[:, j], nan=-1).astype(int)]
    ramps = [
        ((z[:, [j]] - starts) * slopes).clip(0, 1) - means
        for j, (starts, slopes, means) in zip(encoding["ramps"], tensors.get("input.ramps", []))
    ]
    flags = [np.isnan(own[j][:, :1]) for j in encoding["gap_flags"]]
    return np.nan_to_num(np.hstack([*own, *ramps, *flags]))


def check_names(path: Path, settings: dict[str, Any], tensors: dict[str, Array]) -> None:
    """Checks that a graph's metadata names all that the model's own file does."""
    columns = settings["network"]["input"]["columns"] if "network" in settings else []
    is_regressor = "output" in settings and "code_depth" not in settings
    targets = settings["output"]["columns"] if is_regressor else []
    expected = {
        "columns": [
            column | {"missing_codes": list(tensors.get(f"input.columns.{j}.missing_codes", []))}
            for j, column in enumerate(columns)
        ],
        "classes": settings.get("classes"),
        "class_names": settings.get("class_names"),
        "target_names": [target["name"] for target in targets],
    }
    found = {entry.key: json.loads(entry.value) for entry in onnx.load(path).metadata_props}
    assert found == {key: value for key, value in expected.items() if value}, "the names differ"


def local_outputs(rows: NDArray[Any], weight: NDArray[Any], bias: NDArray[Any], activation: str, local: Any) -> NDArray[Any]:
    def windows(images: NDArray[Any], size: list[int], stride: list[int]) -> NDArray[Any]:
        return sliding_window_view(images, (size[0], size[1]), (1, 2))[:, :: stride[0], :: stride[1]]  # type: ignore[call-overload]

    images = np.pad(rows.reshape(-1, *local["image"]), [(0, 0), *((side, side) for side in local["padding"]), (0, 0)])
    sums = np.einsum("nyxchw,uchw->nyxu", windows(images, local["patch"], local["stride"]), weight) + bias
    pools = windows(ACTIVATIONS[activation](sums), local["pool"], local["pool_stride"])
    return getattr(pools, local["pooling"])((4, 5)).reshape(len(rows), -1)


def check_safetensors(path: Path) -> str:
    """Reads a file as docs/files.md describes it, and returns its type of model."""
    with safe_open(path, framework="numpy") as file:
        description = json.loads(file.metadata()["layerwise"])
        tensors = {name: file.get_tensor(name) for name in file.keys()}
    assert description["format"] == 2
    assert tensors["checksum"].view("<u4")[0] == zlib.crc32(path.read_bytes()[:-4])

    if description["model"] == "Stack":
        expected = np.load(path.with_suffix(".float64.npz"))
        network = description["settings"]["network"]
        codes = first_inputs(expected["x"], network["input"], tensors)
        structures = network.get("structures", ["dense"] * len(network["activations"]))
        for i, (activation, structure) in enumerate(zip(network["activations"], structures)):
            weight, bias = tensors[f"layers.{i}.weight"], tensors[f"layers.{i}.bias"]
            if structure == "dense":
                codes = ACTIVATIONS[activation](codes @ weight.T + bias)
            else:
                codes = local_outputs(codes, weight, bias, activation, structure["local"])
        difference(codes, expected["codes"])
    check_names(path.with_suffix(".float32.onnx"), description["settings"], tensors)
    return str(description["model"])


def main(folder: Path) -> None:
    models = set()
    for path in sorted(folder.glob("*.safetensors")):
        print(f"{path.stem:24}", end="", flush=True)
        models.add(check_safetensors(path))
        for cells in ("float32", "float64"):
            print(f"  {cells} {check_onnx(path.with_suffix(f'.{cells}.onnx'), cells):.1e}", end="")
        print()
    assert models == MODELS, f"no file of {MODELS - models}"


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
