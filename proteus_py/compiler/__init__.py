"""From a job to machine code. Only a worker process imports `pipeline`, which loads LLVM."""
