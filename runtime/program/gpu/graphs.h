/* Specializes the kernel nodes of an executable graph.

   A graph that the program can see holds only generic kernels, so it may be read, edited and cloned
   by any API. Specializations go into the executable graph, whose nodes cannot be read. Every edit
   of one names its function anew, and so takes the specialization out. */
#pragma once

/* `runnable` has just been made from `graph`. */
void pj_graph_instantiated(void *runnable, void *graph);

/* `runnable` has just been updated to match `graph`. */
void pj_graph_updated(void *runnable, void *graph);
