/* The stats file and the trace file. */
#pragma once

#include "stats.h"

/* Writes those that the settings name, unless this is a fork's child. */
void pj_stats_write_files(const pj_stats_source *source, void (*warn)(const char *problem));
