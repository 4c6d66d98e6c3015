#include "settings.h"

#include <unistd.h>

#include <proteus/runtime.h>

#include "../../engine/variables.h"
#include "messages.h"
#include "process.h"

static void publish(void) {
    pj_this->specializing = pj_this->settings.mode != PJ_OFF && !pj_this->disabled;
    pj_this->settings_epoch = pj_this->settings_epoch + 1 ?: 1;
    pthread_cond_broadcast(&pj_this->changed); /* there may be room for another worker */
}

static void ignore(const char *problem) { pj_warn("%s; it is ignored", problem); }

static void warn_of_unknown(const char *name, const char *nearest, void *unused) {
    (void)unused;
    pj_warn(PJ_UNKNOWN_VARIABLE, name, nearest);
}

const pj_settings *pj_settings_in_force(void) {
    if (!pj_this->settings.scope) {
        pj_this->settings = pj_settings_read(PJ_FOR_PROGRAMS, ignore);
        pj_unknown_variables(warn_of_unknown, NULL);
        publish();
    }
    return &pj_this->settings;
}

const char *pj_python_in_force(const char *recorded) {
    const char *chosen = pj_settings_in_force()->python;
    return chosen ?: recorded && access(recorded, X_OK) == 0 ? recorded : "python3";
}

static pj_caller begin(void) {
    pj_caller caller = pj_enter();
    pj_lock();
    pj_settings_in_force();
    return caller;
}

static void end(pj_caller caller) {
    publish();
    pj_unlock();
    pj_leave(caller);
}

const char *proteus_configure(const char *name, const char *value) {
    static _Thread_local pj_error error;
    const pj_setting *which = pj_setting_named(PJ_FOR_PROGRAMS, name ?: "", &error);
    if (!which) return error.text;
    pj_caller caller = begin();
    bool fine = pj_setting_set(&pj_this->settings, which, value, &error);
    end(caller);
    return fine ? NULL : error.text;
}

int proteus_setting(const char *name, char *buffer, size_t size) {
    pj_error ignored;
    const pj_setting *which = pj_setting_named(PJ_FOR_PROGRAMS, name ?: "", &ignored);
    if (!which) return -1;
    pj_caller caller = begin();
    int length = pj_setting_print(&pj_this->settings, which, buffer, buffer ? size : 0);
    end(caller);
    return length;
}

static void set_disabled(bool disabled) {
    pj_caller caller = begin();
    pj_this->disabled = disabled;
    end(caller);
}

/* A shared library exports these, for a program that has no runtime of its own. */
__attribute__((visibility("default"))) void proteus_enable(void) { set_disabled(false); }
__attribute__((visibility("default"))) void proteus_disable(void) { set_disabled(true); }
