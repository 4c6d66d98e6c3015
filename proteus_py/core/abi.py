"""What a front end's IR and the specializer agree on.

A kernel's IR defines BODY, which runs one thread. Its first argument points to the thread's
slots, of 8 bytes each, which the specializer fills in the way of the target. The body may call
functions named `proteus.*`, which compiler/backends/operations.py defines for each target.
"""

BODY = "proteus.body"

WARP = 32  # threads, on the CPU too
MOST_BLOCK_THREADS = 1024

AXES = "xyz"
VECTORS = ("thread_idx", "block_idx", "block_dim", "grid_dim", "index", "extent")
SLOTS = (
    *(f"{vector}.{axis}" for vector in VECTORS for axis in AXES),
    "lane",
    "context",  # the runtime's on a CPU; the log on a GPU
    "result",  # where a function puts what it returns
    "dynamic_shared",
    "dynamic_shared_bytes",
)

# The parameters end with the three extents and a pointer: the log, or a function's result.
TRAILER_BYTES = 32

# A GPU's log, in words: how many words were printed, whether a thread failed, the record of that
# failure, and the printed records. A record is a word of site and length, then that many words.
LOG_FAILED = 1
LOG_FAILURE = 2
MAX_RECORD_WORDS = 253
LOG_PRINTED = LOG_FAILURE + 1 + MAX_RECORD_WORDS
FAULT_SITE = 0xFFFFFFFF  # on a CPU, that of a failure in loaded code. Its words are a C string
LOG_CAPACITY = 1 << 20

# Sizes below this are passed to a GPU in 32 bits, where sums of two cannot overflow.
NARROW_LIMIT = 1 << 30
# So are Python ints below this, which leaves room for an index to add a few multiples of them.
NARROW_NUMBER_LIMIT = 1 << 27


def identifier(name: str) -> str:
    """PTX takes only ASCII letters and digits."""
    return "".join(c if c.isascii() and c.isalnum() else "_" for c in name)


def slot_offset(name: str) -> int:
    return 8 * SLOTS.index(name)


def shared_offset(number: int) -> int:
    """The slots are followed by a pointer to each static shared array."""
    return 8 * (len(SLOTS) + number)
