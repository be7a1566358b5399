/* A task that the group has moved runs on until its standby has restored nearly all of its state, so that the pause
 * does not grow with the state. The standby says so with a record among the task's manifests. If that is lost, the
 * standby takes the task all the same, as it would from an owner that had died. An owner whose last commit is slow says
 * so with another record, and the standby waits for as long as those keep coming. */
#include "base/thread.h"
#include "cluster/member.h"

enum { REPEAT_MS = 100 }; /* A record is repeated, since the other process may not be reading yet. */

void mr_standby_open(mr_standby *standby, const mr_cluster_task *task)
{
    static const mr_kafka_default defaults[] = { { "linger.ms", "0" }, { "acks", "1" }, { 0 } };
    const mr_cluster *cluster = task->cluster;
    *standby = (mr_standby){ .partition = (int32_t)task->hooks.index };
    standby->producer =
        mr_kafka_client_open(&cluster->table, MR_KAFKA_PRODUCER, defaults, MR_KAFKA_ANY_CPU, &(mr_error){ 0 });
    if (standby->producer)
        standby->topic = mr_kafka_open_topic(standby->producer, cluster->routes->tasks_topic);
}

void mr_standby_send(mr_standby *standby, mr_bytes key)
{
    if (!standby->topic || mr_monotonic_ns() < standby->due_ns)
        return;
    standby->due_ns = mr_monotonic_ns() + REPEAT_MS * MR_NS_PER_MS;
    mr_kafka_produce(standby->topic, &(mr_producer_record){ key, MR_BYTES(""), standby->partition }, NULL);
}

void mr_standby_close(mr_standby *standby)
{
    mr_kafka_client_close(standby->producer);
}

void mr_task_await_standby(mr_cluster_task *task)
{
    const mr_cluster *cluster = task->cluster;
    mr_error err;
    mr_kafka_tail tail = { mr_kafka_tail_connect(&cluster->table, &err), cluster->routes->tasks_topic,
                           (int32_t)task->hooks.index };
    int64_t end;
    bool is_due = !tail.client || !mr_kafka_tail_find(&tail, MR_KAFKA_LATEST, &task->control.stopping, &end, &err) ||
                  !mr_kafka_tail_start(&tail, end, NULL, &err);
    while (!is_due && task->control.request == MR_REQUEST_REVOKE && !task->control.job_ended) {
        mr_read result = mr_kafka_tail_next(&tail, &err);
        is_due = result == MR_READ_FAILED || (result == MR_READ_ROW && mr_bytes_equal(tail.record.key, MR_READY_KEY));
    }
    if (is_due) {
        mr_task_ask(task, MR_REQUEST_HAND_OVER);
        mr_job_stop(task->running.job);
    }
    mr_kafka_tail_stop(&tail);
    mr_kafka_client_close(tail.client);
}

static bool ends_soon(mr_cluster_task *task)
{
    int64_t deadline_ns = mr_monotonic_ns() + 2 * MR_NS_PER_MS * REPEAT_MS;
    pthread_mutex_lock(&task->control.lock);
    while (!task->control.job_ended && !task->control.halting &&
           mr_cond_wait_until(&task->control.changed, &task->control.lock, deadline_ns)) {
    }
    pthread_mutex_unlock(&task->control.lock);
    return task->control.job_ended || task->control.halting;
}

void mr_task_await_last_commit(mr_cluster_task *task)
{
    mr_standby standby = { 0 };
    while (!ends_soon(task)) {
        if (!standby.producer)
            mr_standby_open(&standby, task);
        mr_standby_send(&standby, MR_HAND_OVER_KEY);
    }
    mr_standby_close(&standby);
}
