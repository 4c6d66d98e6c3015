#include "worker.h"

#include <stdlib.h>
#include <sys/auxv.h>

#include "cache.h"
#include "../process/process.h"
#include "../process/settings.h"

enum { PROTOCOL_VERSION = 3 };

static const char START[] =
    "import gc, sys\n"
    "gc.disable()\n"
    "try: from proteus_py.worker.server import main\n"
    "except ModuleNotFoundError:\n"
    "    sys.exit('this release of proteus-py is not installed for ' + sys.executable)\n"
    "main(sys.argv[1])";

static void put_request(pj_writer *writer, const pj_job *job, const pj_job_digest *digest,
                        const pj_settings *settings) {
    pj_put_class(writer, "Request", 5);
    pj_put_text(writer, "version");
    pj_put_number(writer, PROTOCOL_VERSION);
    pj_put_text(writer, "job");
    if (job->packed.data) pj_put_raw(writer, job->packed.data, job->packed.size);
    else pj_job_put(writer, job);
    pj_put_text(writer, "compile_timeout");
    pj_put_real(writer, job->most_seconds ?: settings->compile_milliseconds / 1e3);
    pj_put_text(writer, "compile_memory_bytes");
    pj_put_number(writer, settings->compile_memory_bytes);
    pj_put_text(writer, "storage");
    if (!digest) return pj_put_nil(writer);
    pj_put_class(writer, "Storage", 2 + PJ_CACHE_FIELDS);
    pj_put_text(writer, "key");
    pj_put_text(writer, digest->hex);
    pj_put_text(writer, "ticket");
    pj_lock();
    pj_put_text(writer, pj_this->ticket);
    pj_unlock();
    pj_cache_put_fields(writer, job);
}

bool pj_worker_ask(const pj_job *job, const pj_job_digest *digest, pj_bytes *reply,
                   pj_error *error) {
    if (getauxval(AT_SECURE)) /* Python would obey the environment of the program's caller */
        return pj_fail(error, "a program with raised privileges starts no compile worker");
    pj_lock();
    pj_settings settings = *pj_settings_in_force();
    const char *command[] = {pj_python_in_force(job->python), "-P", "-c", START, job->target, NULL};
    pj_unlock();
    pj_writer message = {0};
    put_request(&message, job, digest, &settings);
    pj_request request = {
        .command = (char *const *)command,
        .message = {message.data, message.size},
        .subject = "", /* so that one warning serves for all functions */
        .advice = "; if it cannot start, set PROTEUS_PYTHON to a Python that has proteus-py",
        .most_workers = settings.compile_threads,
        .timeout_milliseconds = settings.compile_milliseconds,
        .is_cancelled = job->is_cancelled,
    };
    bool answered = message.failed ? pj_fail(error, "out of memory")
                                   : pj_workers_ask(&pj_this->workers, &request, reply, error);
    free(message.data);
    return answered;
}
