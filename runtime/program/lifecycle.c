/* What each part of the library does at a fork and at the end. process.c says when. */
#include "sites/background.h"
#include "builds/binaries.h"
#include "builds/tracing.h"
#include "gpu/kernels.h"
#include "process/process.h"
#include "sites/tuned_key.h"

void pj_on_fork_in_child(void) {
    pj_workers_leave_to_parent(&pj_this->workers);
    pj_binaries_abandon_pending();
    pj_background_abandon();
}

void pj_on_unload(void) {
    pj_caller caller = pj_enter();
    pj_tuned_keys_conclude();
    if (pj_sum_up) pj_sum_up();
    pj_lock();
    pj_kernels_withdraw();
    if (--pj_this->copies == 0) {
        pj_stats_write_file();
        pj_trace_totals();
        pj_workers_dismiss_idle(&pj_this->workers);
    }
    pj_unlock();
    pj_leave(caller);
}
