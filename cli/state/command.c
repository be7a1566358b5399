/* `millrace state DIR list|dump|rewind`. */

#include "base/log.h"
#include "base/path.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/state/dump.h"
#include "cluster/cluster.h"
#include "rt/checkpoint/bucket/checkpoint.h"
#include "rt/checkpoint/metadata.h"

typedef struct {
    const char *directory;
    mr_bucket_checkpoint *bucket; /* Or NULL. */
} checkpoint;

static bool list(const checkpoint *at, const mr_arguments *arguments, const mr_manifest *manifest, mr_error *err)
{
    mr_buf text = { 0 };
    mr_metadata_list(&text, manifest, at->directory);
    bool printed = mr_cli_write(mr_buf_bytes(&text), err);
    mr_buf_free(&text);
    return printed;
}

static mr_store *lock(const checkpoint *at, bool commits, mr_error *err)
{
    if (at->bucket && !(commits ? mr_bucket_checkpoint_take_over : mr_bucket_checkpoint_download)(at->bucket, err))
        return NULL;
    mr_remote_copy *remote = at->bucket && commits ? mr_bucket_checkpoint_remote(at->bucket) : NULL;
    return mr_store_open(&(mr_store_config){ at->directory, .worker_count = 1, .remote = remote }, err);
}

static bool dump(const checkpoint *at, const mr_arguments *arguments, const mr_manifest *manifest, mr_error *err)
{
    int64_t number = 0;
    const char *wanted = arguments->state.operator_number;
    if (wanted && (!mr_parse_int(wanted, &number) || number < 1 || number > manifest->operator_id_count))
        return MR_CLI_REFUSE(err, "--operator takes one of the numbers that `list` shows, not \"%s\"", wanted);
    mr_store *store = lock(at, false, err);
    manifest = store ? mr_store_manifest(store) : NULL;
    bool ok = store && mr_store_start(store, manifest->operator_ids, manifest->operator_id_count, err) &&
              mr_state_dump(store, (uint32_t)number, arguments->key, err);
    mr_store_close(store);
    return ok;
}

static bool rewind_to(const checkpoint *at, const mr_arguments *arguments, const mr_manifest *manifest, mr_error *err)
{
    const char *directory = at->directory, *time = arguments->state.timestamp;
    bool keeps_state = arguments->state.keep_state;
    int64_t time_us = 0;
    if (time ? !mr_cli_read_past_time(time, &time_us) : !keeps_state) {
        MR_CLI_REFUSE(err, "`rewind` needs --to-timestamp, with a time after 1970 that has passed");
        return mr_error_hint(err, "Write it like 2026-01-31T08:00:00Z, or in milliseconds since 1970.");
    }
    mr_store *store = mr_cluster_check_no_cache(directory, err) ? lock(at, true, err) : NULL;
    bool ok = store && (keeps_state ? mr_metadata_move(store, time_us, err)
                                    : mr_metadata_rewind(store, directory, time_us,
                                                         arguments->pipeline.allow_state_change, err));
    mr_store_close(store);
    if (ok && keeps_state)
        mr_log(MR_LOG_NOTE, "the next run keeps its state, and reads whichever Kafka it is given from %s",
               time ? time : "the same offsets");
    else if (ok)
        mr_log(MR_LOG_NOTE, "the next run starts with no state: Kafka and Kinesis from %s, and files from their start",
               time);
    return ok;
}

static bool find(checkpoint *at, const char *given, mr_error *err)
{
    at->directory = given;
    if (!mr_is_bucket_url(given))
        return true;
    if (!(at->bucket = mr_bucket_checkpoint_open(&(mr_bucket_config){ given }, err)))
        return false;
    at->directory = mr_bucket_checkpoint_directory(at->bucket);
    return mr_bucket_checkpoint_peek(at->bucket, err);
}

static bool act(checkpoint *at, const mr_arguments *arguments, mr_arena *arena, mr_error *err)
{
    static const struct {
        const char *name;
        bool (*run)(const checkpoint *at, const mr_arguments *arguments, const mr_manifest *manifest, mr_error *err);
    } actions[] = { { "list", list }, { "dump", dump }, { "rewind", rewind_to } };
    for (size_t i = 0; arguments->paths.count == 2 && i < MR_COUNT(actions); i++) {
        if (strcmp(arguments->paths.items[1], actions[i].name) != 0)
            continue;
        mr_manifest manifest;
        return find(at, arguments->paths.items[0], err) && mr_manifest_read(at->directory, arena, &manifest, err) &&
               (manifest.epoch || MR_CLI_REFUSE(err, "there is no checkpoint in \"%s\"", arguments->paths.items[0])) &&
               actions[i].run(at, arguments, &manifest, err);
    }
    return MR_CLI_REFUSE(err, "give a checkpoint directory, and then list, dump or rewind");
}

int mr_command_state(const mr_arguments *arguments)
{
    mr_arena arena = { 0 };
    mr_error err;
    checkpoint at = { 0 };
    bool ok = act(&at, arguments, &arena, &err) || mr_bucket_checkpoint_explain(at.bucket, &err);
    mr_bucket_checkpoint_close(at.bucket);
    mr_arena_free(&arena);
    return ok ? MR_EXIT_DONE : mr_cli_fail(&err);
}
