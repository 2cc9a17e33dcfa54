import triton
import triton.language as tl


@triton.jit
def softmax(x, y, width, TILE: tl.constexpr):
    columns = tl.arange(0, TILE)
    places = tl.program_id(0) * width + columns
    row = tl.load(x + places, columns < width, float("-inf"))
    weights = tl.exp(row - tl.max(row))
    tl.store(y + places, weights / tl.sum(weights), columns < width)


@triton.jit
def layer_norm(x, gain, y, width, TILE: tl.constexpr):
    columns = tl.arange(0, TILE)
    places, inside = tl.program_id(0) * width + columns, columns < width
    row = tl.load(x + places, inside, 0.0).to(tl.float32)
    centred = tl.where(inside, row - tl.sum(row) / width, 0.0)
    scale = 1 / tl.sqrt(tl.sum(centred * centred) / width + 1e-5)
    tl.store(y + places, centred * scale * tl.load(gain + columns, inside), inside)


@triton.jit
def fp8_matmul(a, b, c, n, k, TILE: tl.constexpr):
    """c = a @ b.T, with tensor maps that the kernel makes for itself."""
    row, column = tl.program_id(0) * TILE, tl.program_id(1) * TILE
    left = tl.make_tensor_descriptor(a, [tl.num_programs(0) * TILE, k], [k, 1], [TILE, TILE])
    right = tl.make_tensor_descriptor(b, [n, k], [k, 1], [TILE, TILE])
    total = tl.zeros((TILE, TILE), tl.float32)
    for first in range(0, k, TILE):
        total = tl.dot(left.load([row, first]), right.load([column, first]).T, total)
    steps = tl.arange(0, TILE)
    tl.store(c + (row + steps[:, None]) * n + column + steps[None, :], total)
