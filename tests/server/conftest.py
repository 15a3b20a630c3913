import io

import numpy as np
import pytest
from PIL import Image
from synthetic import people

import samewise as sw

WIDTH = 40


@pytest.fixture(scope="session")
def model():
    return sw.fit(*people(300, 6, WIDTH, dtype=np.float32), method="plda")


@pytest.fixture(scope="session")
def samples():
    """Eight samples of each of twelve new identities."""
    X, identities = people(12, 8, WIDTH, seed=1, dtype=np.float32)
    return X[np.argsort(identities)].reshape(12, 8, WIDTH)


@pytest.fixture(scope="session")
def stock(model, samples):
    """A function that makes a gallery of two names, with unnamed samples of one of them and of two strangers."""

    def make(path):
        gallery = sw.Gallery(path, model)
        gallery.enrol("annabel", samples[0, :4])
        gallery.enrol("bob", samples[1, :4])
        gallery.add(np.concatenate([samples[0, 4:6], samples[7, :5], samples[3, :3]]))
        return path

    return make


@pytest.fixture(scope="session")
def texture():
    """A function that gives a PNG of noise, by its seed."""

    def make(seed):
        file = io.BytesIO()
        Image.fromarray(np.random.default_rng(seed).integers(256, size=(48, 48), dtype=np.uint8)).save(file, "PNG")
        return file.getvalue()

    return make
