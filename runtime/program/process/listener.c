#include "listener.h"

#include <stdlib.h>

#include "process.h"

static _Atomic bool is_silent;

void pj_timeline_announce(void) {
    while (!is_silent) {
        pj_lock();
        proteus_listener listener = pj_this->listener;
        void *data = pj_this->listener_data;
        pj_timeline_event *next = listener ? pj_timeline_take(&pj_this->stats) : NULL;
        /* A listener may keep the kind and the name, so it gets those that are never freed. */
        const char *kernel = next ? pj_counters_find(&pj_this->stats, next->kernel)->name : NULL;
        pj_unlock();
        if (!next) return;
        listener(&(proteus_event){pj_event_names[pj_event_named(next->kind)], kernel, next->key,
                                  next->start, next->seconds, next->thread, next->text},
                 data);
        free(next);
    }
}

void pj_timeline_fall_silent(void) { is_silent = true; }

void proteus_listen(proteus_listener listener, void *data) {
    pj_caller caller = pj_enter();
    pj_lock();
    pj_this->listener = listener;
    pj_this->listener_data = data;
    pj_this->stats.events_taken = pj_this->stats.event_count;
    pj_unlock();
    pj_leave(caller);
}
