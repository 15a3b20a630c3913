"""The width, the HNSW recall and the cost of a model's index vectors: OMP_NUM_THREADS=1 python benchmarks/index.py

SAMEWISE_DATA names the folder of data sets. It prints the table of docs/background/index-vectors.md.
It exits with 1 on a missed target.
"""

import sys
import timeit
import warnings

import faiss
import numpy as np
from accuracy import heading, row
from fields import load
from rates import rows_of

import samewise as sw

# Each job is a data set, a method and the most that scoring may cost.
JOBS = [
    ("lfw/mobilefacenet", "auto", 3),
    ("lfw/mobilefacenet", "euclidean", 3),
    ("cfp/mobilefacenet", "auto", 3),
    ("cfp/mobilefacenet", "kissme", 3),
    ("omniglot/cnn", "auto", 3),
    ("fields/handwriting", "auto", 9),
]
SEED, N_QUERIES, N_STORED, N_TIMED = 100, 500, 4_000, 12_000
MIN_RECALL = 0.95


def recall(model, queries, gallery):
    stored = model.gallery_vectors(gallery)
    index = faiss.IndexHNSWFlat(stored.shape[1], 16, faiss.METRIC_INNER_PRODUCT)
    index.hnsw.efConstruction, index.hnsw.efSearch = 64, 40
    index.add(stored)
    _, found = index.search(model.query_vectors(queries), 1)
    return np.mean(found[:, 0] == model.compare_all(queries, gallery).argmax(axis=1))


def cost(model, left, right):
    ours = min(timeit.repeat(lambda: model.compare_all(left, right), number=1, repeat=3))
    return ours / min(timeit.repeat(lambda: left @ right.T, number=1, repeat=3))


def main():
    heading("data", "method", "input width", "stored width", "recall", "cost")
    are_targets_met = True
    for name, method, max_cost in JOBS:
        X, identities = load(name)
        rng = np.random.default_rng(SEED)
        known = rng.permutation(np.flatnonzero(np.bincount(identities) >= 3))[: min(200, identities.max() // 3)]
        train = rows_of(known, identities, 8, rng)
        model = sw.fit(X[train], identities[train], method=method, fmr=0.01)

        others = rng.permutation(np.flatnonzero(~np.isin(identities, known)))
        queries, stored = others[:N_QUERIES], others[N_QUERIES:][:N_STORED]
        found = recall(model, X[queries[np.isin(identities[queries], identities[stored])]], X[stored])
        ratio = cost(model, X[rng.choice(others, N_TIMED)], X[rng.choice(others, N_TIMED)])
        width = model.gallery_vectors(X[stored[:1]]).shape[1]
        row(name.removeprefix("fields/"), f"`{method}`", X.shape[1], width, f"{found:.1%}", f"{ratio:.1f}")
        are_targets_met &= found >= MIN_RECALL and ratio <= max_cost
    return 0 if are_targets_met else 1


if __name__ == "__main__":
    warnings.simplefilter("ignore", sw.SamewiseWarning)
    sys.exit(main())
