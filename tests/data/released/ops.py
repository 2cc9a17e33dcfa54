import numpy as np


def twice(x):
    return x + x


def total(kernel):
    result = np.zeros(1, np.float32)
    kernel.launch(np.ones(32, np.float16), result, grid=1, block=32)
    assert abs(result[0] - 3.2) < 1e-5
