"""Links a kernel with code compiled elsewhere. Only a compile that has such code imports it."""
