import proteus_py as pj


@pj.kernel(specialize="n")
def keep(n: pj.i16, a: float, b: pj.f16, c: pj.c64, d: bool, out: pj.Array[pj.c128, 1]):
    out[0], out[1], out[2], out[3], out[4], out[5] = n, a, b, c, d, a * pj.f32(1)


@pj.kernel
def greet(n: int, x: pj.Array[pj.i32, 1]):
    print("hello", n, x[0])
