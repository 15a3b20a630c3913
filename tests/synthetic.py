"""Made-up data for tests."""

import io
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from PIL import Image, ImageOps

from samewise.core.sampling import identities_from_pairs, sample_pairs

FORMS = {
    "text": str,
    "path": Path,
    "bytes": Path.read_bytes,
    "open file": lambda path: io.BytesIO(path.read_bytes()),
    "PIL image": lambda path: Image.open(io.BytesIO(path.read_bytes())),
    "array": lambda path: np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("RGB")),
}
"""From a photo's path to each form in which a caller may hold it."""


def people(n_identities=40, each=6, width=12, seed=0, dtype=np.float64):
    """Vectors whose noise is much larger in some directions than others, so that learning helps."""
    rng = np.random.default_rng(seed)
    identities = rng.permutation(np.repeat(np.arange(n_identities), each))
    noise = rng.normal(size=(len(identities), width)) * np.geomspace(0.2, 2.5, width)
    rotation = np.linalg.qr(np.random.default_rng(width).normal(size=(width, width)))[0]
    vectors = (rng.normal(size=(n_identities, width))[identities] + noise) @ rotation
    return vectors.astype(dtype), identities


def pairs_of(identities, count=600, seed=0):
    return sample_pairs(np.asarray(identities), count, seed)


def rescaled(X, y=None, pairs=None, same=None):
    """The columns as the unit-free learners rescale them. Doing so again changes nothing."""
    if y is None:
        S, D = (np.mean((X[chosen[:, 0]] - X[chosen[:, 1]]) ** 2, axis=0) for chosen in (pairs[same], pairs[~same]))
        y = identities_from_pairs(len(X), pairs, same)[np.unique(pairs)]
    else:
        within = X - [X[y == identity].mean(axis=0) for identity in y]
        S, D = 2 * np.sum(within**2, axis=0) / (len(X) - len(set(y))), 2 * X.var(axis=0, ddof=1)
    margin = max(2 / np.sqrt(len(set(y)) - 1), 0.05)
    return X * (np.maximum(1 - S / D, 0) ** 2 + margin) / np.sqrt(S + 0.1 * D)


def assert_close(actual, expected, tolerance):
    """Equal to within a share of the largest expected value."""
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def flat_onnx(path, shape, factor=1.0, **saving):
    """Write an ONNX network whose vector is its input times a factor, to show what a network is fed."""
    helper = onnx.helper
    graph = helper.make_graph(
        [helper.make_node("Mul", ["in", "factor"], ["scaled"]), helper.make_node("Flatten", ["scaled"], ["out"])],
        "flat",
        [helper.make_tensor_value_info("in", onnx.TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("out", onnx.TensorProto.FLOAT, [1, "width"])],
        [onnx.numpy_helper.from_array(np.array([factor], np.float32), "factor")],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, path, **saving)
    return path


def with_rule(model, **changes):
    """Return the model with some fields of its decision rule replaced."""
    return replace(model, decision_rule=replace(model.decision_rule, **changes))
