"""What can be told of a C, C++ or CUDA source before it is compiled."""
