"""The functions through which a CPU kernel's launcher and the passes over it work together."""

# It runs a range of threads or blocks, and its parameters say what is known of the arguments.
# APART is the attribute of one that is so by its Fact.
RUN, APART = "proteus.run", "cpu.apart"

# The launcher defines THREAD, and declares the others that it needs.
THREAD = "cpu.thread"

# Where threads never meet, THREAD takes x, y, z and other parameters, and ROW takes the first x,
# the end, y, z and the same others. ORDERED picks, from the three extents, that of the given loop.
ROW, ORDERED = "cpu.row", "cpu.ordered"

# Where they do, THREAD takes its place in the block, its lane and other parameters. BLOCK takes
# BLOCK_BYTES() of memory, and the same others.
BLOCK, BLOCK_BYTES = "cpu.block", "cpu.block.bytes"

# An attribute of the code that a thread runs in one round of a grid-stride loop.
ROUND = "cpu.round"

# pj_block_memory of runtime/devices/block.h
MEMORY = "declare noalias align 64 ptr @proteus_memory(ptr, i32, i64) nounwind"
