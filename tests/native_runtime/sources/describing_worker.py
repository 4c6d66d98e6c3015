"""A worker whose binary is a line of text that describes the job."""

import sys

import msgpack


def listed(values):
    return "None" if values is None else ",".join(map(str, values))


while size := sys.stdin.buffer.read(8):
    job = msgpack.unpackb(sys.stdin.buffer.read(int.from_bytes(size, "little")))["job"]
    code = msgpack.unpackb(job["code"])
    words = [
        f"{fold['name']}={listed(value and memoryview(value).cast('i'))}"
        for fold, value in zip(code["folds"], job["values"], strict=True)
    ]
    words += [f"block={listed(job['block'])}", f"grid={listed(job['grid'])}", job["target"]]
    text = f"{' '.join(words)} from {code['architecture']}\0"
    reply = msgpack.packb({"compiled": {"seconds": 0.5, "binary": text.encode()}, "error": None})
    sys.stdout.buffer.write(len(reply).to_bytes(8, "little") + reply)
    sys.stdout.buffer.flush()
