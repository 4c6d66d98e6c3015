import proteus_py as pj

OFFSET = 0.5


@pj.function
def clamp(v, lo, hi):
    return min(max(v, lo), hi)


@pj.kernel(specialize=["radius", "weights"])
def smooth(
    radius: int,
    weights: pj.Array[pj.f32, 1],
    x: pj.Array[pj.f32, 1],
    out: pj.Array[pj.f32, 1],
    gain: pj.f32 = 1,
):
    i = pj.grid(1)
    if i < x.shape[0]:
        total = pj.f32(OFFSET)
        for k in range(-radius, radius + 1):
            total += weights[k + radius] * x[clamp(i + k, 0, x.shape[0] - 1)]
        out[i] = gain * total


@pj.kernel
def transpose(x: pj.Array[pj.i32, 2]):
    tile = pj.shared_array((8, 8), pj.i32)
    tile[pj.thread_idx.y, pj.thread_idx.x] = x[pj.thread_idx.y, pj.thread_idx.x]
    pj.sync_threads()
    x[pj.thread_idx.y, pj.thread_idx.x] = tile[pj.thread_idx.x, pj.thread_idx.y]


@pj.function
def divide(a: pj.i64, b: float):
    assert b != 0, f"cannot divide {a} by zero"
    print(f"{{{a} / {b:.2f}}}", (a, 1))
    return a / b, a % 2 == 1, 7
