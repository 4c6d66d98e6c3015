/* Learns what small parts of a GPU's memory hold, without waiting for a launch's stream.

   What the host knows is only a prediction. The code that folds it compares it on the GPU, and sets
   a flag in the mailbox if it was wrong. HIP's code does not, so there each launch waits. */
#pragma once

#include "footprints.h"

/* An array that the program has asked to fold. With `may_wait`, a first read waits within a limit.
 */
pj_fetched pj_predict_array(pj_placement *placement, void *to, pj_piece array, void *stream,
                            bool may_wait);

/* The arrays are read again at their next use. */
void pj_forget_arrays(pj_placement *placement);

/* Takes a step towards the contents of the tables that `behaviour` finds worth folding. */
pj_step pj_read_tables(pj_placement *placement, pj_table_reading *reading,
                       const pj_behaviour *behaviour, void *const *arguments, void *stream,
                       pj_table_trust trust);
