/* The C API of the proteus-py runtime, which proteus-cc links. Every function acts on the whole
   process, and may be called from any thread, also before and after main. */
#ifndef PROTEUS_RUNTIME_H
#define PROTEUS_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Changes a setting, such as "jit" or "cache_dir". The value is spelled as in the environment, and
   NULL means the default. Returns NULL, or a message that is valid until this thread's next call.
 */
const char *proteus_configure(const char *name, const char *value);

/* Writes a setting's value as snprintf does, and returns its length; -1 for an unknown name. */
int proteus_setting(const char *name, char *buffer, size_t size);

/* Between proteus_disable and proteus_enable, generic code runs. */
void proteus_enable(void);
void proteus_disable(void);

/* Waits for the compiles that are under way, for ever if `seconds` is negative. Returns 0 if the
   time ran out, and otherwise 1. */
int proteus_wait(double seconds);

/* For the processes of one job, so that each specialization is compiled by only one of them.
   <proteus/mpi.h> does all of this in one call. The ticket holds a secret: whoever has it can make
   the job run code. */
typedef struct proteus_ticket {
    char text[512];
} proteus_ticket;

/* One process starts the hub, which ends with it, and sends the ticket to the others. `address` is
   the name or address to listen on. NULL means all of this host's, and that the others find it by
   its name. After a failure the ticket says why. */
void proteus_start_hub(const char *address, proteus_ticket *ticket);

/* Every process joins, that one too. Returns NULL, or a message that is valid until this thread's
   next call. */
const char *proteus_join_hub(const proteus_ticket *ticket);

typedef struct proteus_counts {
    uint64_t launches; /* of kernels, and calls of host functions */
    uint64_t compiles;
    uint64_t memory_hits;
    uint64_t disk_hits;
    uint64_t fallbacks; /* launches of generic code in place of a specialization */
    double compile_seconds;
    uint64_t reserved[10];
} proteus_counts;

/* The counts of the kernel or function with this name, or the totals for NULL. */
proteus_counts proteus_stats(const char *name);

/* Writes the JSON that PROTEUS_STATS gets as snprintf does, and returns its length. */
size_t proteus_stats_json(char *buffer, size_t size);

void proteus_reset_stats(void);

/* As the stats file has it. The texts are valid during the call of the listener. */
typedef struct proteus_event {
    const char *kind; /* "compile", "disk", "failure", "unfolded" or "settled" */
    const char *kernel;
    const char *key; /* or NULL */
    double start, seconds;
    uint64_t thread;
    const char *text;
} proteus_event;

typedef void (*proteus_listener)(const proteus_event *event, void *data);

/* Replaces the process's listener; NULL removes it. It may be called on any thread, also on several
   at once, and must neither call annotated code nor wait for compiles. */
void proteus_listen(proteus_listener listener, void *data);

#ifdef __cplusplus
}
#endif

#endif
