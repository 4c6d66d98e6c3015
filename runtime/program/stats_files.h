/* The stats file and the trace file, as proteus_py/api/stats_files.py writes them. The caller of
   these holds the lock. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* The members from "runtime" to "record_dir". */
void pj_print_process(FILE *file);

void pj_write_files(void (*print_stats)(FILE *), bool has_counts);
