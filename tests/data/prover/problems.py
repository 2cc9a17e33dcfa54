import numpy as np


def matrices(n=16):
    a, b = np.random.default_rng(0).integers(-3, 4, (2, n, n)).astype(np.float32)
    arguments = np.zeros((n, n), np.float32), a, b, n
    return {"arguments": arguments, "grid": (n // 16, n // 16), "block": (16, 16)}


def vector():
    return {"arguments": (np.zeros(64, "f4"), np.zeros(64, "f4")), "grid": 1, "block": 64}


def halves():
    arguments = np.zeros(256, "f4"), np.ones(256, "f2"), np.ones(256, "f2")
    return {"arguments": arguments, "grid": 1, "block": 32}


def integers():
    return {"arguments": (np.zeros(32, "i4"), np.arange(32, dtype="i4")), "grid": 1, "block": 32}
