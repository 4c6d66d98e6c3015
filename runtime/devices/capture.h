/* Puts a launch from Python into the graph that its stream is capturing.

   Such a launch's code is right only for its own arguments and shape, and Python has no way to hear
   of an edit of its node. So the node is a child graph: CUDA refuses to read or set it as a kernel
   node, and it runs as fast. */
#pragma once

#include "driver.h"
#include "shape.h"

/* Called once, when the driver is opened. */
void pj_capture_start(pj_driver_lookup *lookup);

/* Returns CUDA's result, or -1 if the driver cannot do this and the launch is still to be made. */
int pj_capture_as_child(void *function, const pj_shape *shape, bool is_cooperative, void **extra,
                        void *stream);
