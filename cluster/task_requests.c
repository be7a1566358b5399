/* What other threads ask of a task. The task's own thread acts on it, in task.c. */
#include "base/stop.h"
#include "cluster/member.h"

void mr_task_ask(mr_cluster_task *task, mr_task_request request)
{
    mr_task_control *control = &task->control;
    pthread_mutex_lock(&control->lock);
    if (request > control->request) {
        if (request == MR_REQUEST_HALT) /* First, so that a halt is never taken for a hand-over. */
            mr_stop_set(&control->halting);
        if (request >= MR_REQUEST_HAND_OVER)
            mr_stop_set(&control->stopping);
        control->request = request;
        pthread_cond_broadcast(&control->changed);
    }
    pthread_mutex_unlock(&control->lock);
}

void mr_task_revoke(mr_cluster_task *task)
{
    if (!task->ownership.revoked_ns)
        task->ownership.revoked_ns = mr_monotonic_ns();
    bool has_state = task->cluster->routes->changelog_topic && task->phase != MR_TASK_RESTORING;
    mr_task_ask(task, has_state ? MR_REQUEST_REVOKE : MR_REQUEST_HAND_OVER);
}

void mr_task_reinstate(mr_cluster_task *task)
{
    pthread_mutex_lock(&task->control.lock);
    if (task->control.request == MR_REQUEST_REVOKE)
        task->control.request = MR_REQUEST_RUN;
    pthread_mutex_unlock(&task->control.lock);
    task->ownership.revoked_ns = 0;
}
