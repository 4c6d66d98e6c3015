"""What AMD's GPUs need in place of PTX, libdevice and nvJitLink."""
