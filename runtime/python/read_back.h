#pragma once

#include "binding.h"

/* read_back(device, address, host, stream) fills the array `host`, after the work on the stream. */
PyObject *pj_read_back(PyObject *module, PyObject *args);
