/* What the stats say of the autotuners. */
#pragma once

#include "profiles.h"
