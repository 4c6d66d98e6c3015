"""GPUs, and the arrays that live on them. Only this layer calls a driver."""
