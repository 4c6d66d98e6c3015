"""The back end for AMD's GPUs: an object, which lld makes a code object of."""
