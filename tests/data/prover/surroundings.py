import numpy as np


def plain():
    return {"arguments": (np.zeros(32, "f4"), np.ones(36, "f4")), "grid": 1, "block": 32}


def symmetric(kernel):
    kernel.set_variable("weights", np.array([1, 2, 2, 1], "f4"))
    return plain()


def four(kernel):
    kernel.set_variable("count", np.int32(4))
    return plain()


def two_blocks():
    return {"arguments": (np.zeros(32, "i4"), np.ones(32, "f4")), "grid": 2, "block": 32}
