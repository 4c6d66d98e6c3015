"""A whole program, which `program_time` starts: it launches a rival many times and reads back.

What all rivals do alike, starting CUDA and placing the inputs, comes before the clock starts.
Importing proteus_py comes after, when the rival is unpickled.
"""

import pickle
import sys

import cupy


def main(inputs: str, rival: str, results: str) -> None:
    with open(inputs, "rb") as file:
        on_host, outputs, sample = pickle.load(file)
    arrays = {name: cupy.asarray(array) for name, array in on_host.items()}
    for name in outputs:
        arrays[name][sample].get()  # CuPy compiles its own kernels for this
    print("ready", flush=True)
    passes = int(input())
    with open(rival, "rb") as file:
        run = pickle.load(file).bind(arrays)
    for _ in range(passes):
        run()
    with open(results, "wb") as file:
        pickle.dump({name: arrays[name][sample].get() for name in outputs}, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
