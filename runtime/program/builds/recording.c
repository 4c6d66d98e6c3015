#include "recording.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../../support/files.h"
#include "../process/messages.h"
#include "../process/process.h"
#include "../process/settings.h"

static const char HEADER[] = "proteus-py recording 1\n";

/* A kernel has one for each architecture that the program was built for. */
static void put_builds(pj_writer *writer, const pj_code *code) {
    const proteus_unit_v1 *unit = code->unit;
    size_t count = 0;
    for (size_t i = 0; i < unit->function_count; i++)
        count += unit->functions[i].generic == code->generic;
    pj_put_array(writer, count);
    for (size_t i = 0; i < unit->function_count; i++)
        if (unit->functions[i].generic == code->generic) pj_put_binary(writer, pj_item_of(unit, i));
}

static void put_payload(pj_writer *writer, const pj_job *job) {
    pj_put_class(writer, "RecordedJob", 4);
    pj_put_text(writer, "release");
    pj_put_text(writer, PJ_VERSION);
    pj_put_text(writer, "processor");
    pj_put_binary(writer, pj_job_processor(job));
    pj_put_text(writer, "job");
    pj_job_put(writer, job);
    pj_put_text(writer, "builds");
    put_builds(writer, job->code);
}

/* Ranks that record the same job write the same bytes to the same name. */
static bool publish(char *path, pj_bytes contents) {
    struct stat status;
    if (stat(path, &status) == 0 && (size_t)status.st_size == contents.size) return true;
    unsigned long long unique = getpid();
    char *temporary;
    if (getrandom(&unique, sizeof unique, 0) < 0 ||
        asprintf(&temporary, "%s.%016llx.tmp", path, unique) < 0)
        return false;
    int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, file = open(temporary, flags, 0666);
    if (file < 0 && errno == ENOENT) {
        pj_make_parent_folders(path, 0777);
        file = open(temporary, flags, 0666);
    }
    bool done = file >= 0 && pj_write_all(file, contents);
    done = file >= 0 && close(file) == 0 && done && rename(temporary, path) == 0;
    int reason = errno;
    if (!done && file >= 0) unlink(temporary);
    free(temporary);
    errno = reason;
    return done;
}

static bool record_in(const char *folder, const pj_job *job) {
    pj_writer payload = {0}, contents = {0};
    put_payload(&payload, job);
    uint8_t checksum[PJ_DIGEST_BYTES];
    char name[2 * PJ_DIGEST_BYTES + 1], *path = NULL;
    pj_sha256(payload.data, payload.size, checksum);
    for (int i = 0; i < PJ_DIGEST_BYTES; i++) sprintf(name + 2 * i, "%02x", checksum[i]);
    pj_put_raw(&contents, HEADER, sizeof HEADER - 1);
    pj_put_raw(&contents, checksum, sizeof checksum);
    pj_put_raw(&contents, payload.data, payload.size);
    if (payload.failed || contents.failed || asprintf(&path, "%s/%s.pjr", folder, name) < 0)
        path = NULL, errno = ENOMEM;
    bool done = path && publish(path, (pj_bytes){contents.data, contents.size});
    int reason = errno;
    free(path);
    free(contents.data);
    free(payload.data);
    errno = reason;
    return done;
}

void pj_record(const pj_job *job) {
    pj_lock();
    const char *chosen = pj_settings_in_force()->record_dir;
    char *folder = chosen ? strdup(chosen) : NULL;
    pj_unlock();
    if (folder && !record_in(folder, job))
        pj_warn("cannot record in %s (%m), so the recording is incomplete", folder);
    free(folder);
}
