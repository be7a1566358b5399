/* Membership of a consumer group. */
#include <stdio.h>

#include "base/log.h"
#include "connectors/kafka/librdkafka/handle.h"

enum { LEAVE_MS = 3000, POLL_MS = 10 };

bool mr_kafka_member_join(mr_kafka_member *member, const mr_table *table, int64_t session_timeout_us, bool cooperative,
                          mr_error *err)
{
    char session_ms[24];
    snprintf(session_ms, sizeof session_ms, "%" PRId64, MR_MIN(MR_MAX(session_timeout_us / MR_US_PER_MS, 1), 3600000));
    member->cooperative = cooperative;
    const mr_kafka_default defaults[] = {
        { "group.id", member->group },
        { "client.id", member->name },
        { "partition.assignment.strategy", member->cooperative ? "cooperative-sticky" : "range" },
        { "session.timeout.ms", session_ms },
        { "max.poll.interval.ms", "3600000" },
        { "heartbeat.interval.ms", "100" }, /* Heartbeat responses announce rebalances. */
        { "enable.auto.commit", "false" },
        { 0 },
    };
    if (!(member->client = mr_kafka_client_open(table, MR_KAFKA_CONSUMER, defaults, MR_KAFKA_ANY_CPU, err)))
        return false;
    member->client->group_events = rd_kafka_queue_get_consumer(member->client->handle);
    rd_kafka_topic_partition_list_t *topics = rd_kafka_topic_partition_list_new(1);
    rd_kafka_topic_partition_list_add(topics, member->topic, RD_KAFKA_PARTITION_UA);
    mr_kafka_code code = rd_kafka_subscribe(member->client->handle, topics);
    rd_kafka_topic_partition_list_destroy(topics);
    if (!code)
        return true;
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "could not join Kafka group \"%s\"", member->group);
    return mr_error_cause(err, "%s.", rd_kafka_err2str(code));
}

/* librdkafka is assigned no partitions, so that it fetches nothing. It still tracks the group's assignment. */
static void rebalance(mr_kafka_member *member, rd_kafka_event_t *event)
{
    rd_kafka_t *handle = member->client->handle;
    bool gains = rd_kafka_event_error(event) == RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
    bool is_lost = !gains && rd_kafka_assignment_lost(handle);
    member->was_lost |= is_lost;
    if (is_lost || (gains && !member->cooperative))
        memset(member->assigned, 0, member->partition_count * sizeof *member->assigned);
    const rd_kafka_topic_partition_list_t *changed = rd_kafka_event_topic_partition_list(event);
    for (int i = 0; (gains || member->cooperative) && i < changed->cnt; i++)
        if ((uint32_t)changed->elems[i].partition < member->partition_count)
            member->assigned[changed->elems[i].partition] = gains;

    rd_kafka_topic_partition_list_t *none = rd_kafka_topic_partition_list_new(0);
    if (member->cooperative)
        rd_kafka_error_destroy((gains ? rd_kafka_incremental_assign : rd_kafka_incremental_unassign)(handle, none));
    else
        rd_kafka_assign(handle, gains ? none : NULL);
    rd_kafka_topic_partition_list_destroy(none);
}

/* False for an error that trying again will not cure. */
static bool take_error(mr_kafka_member *member, rd_kafka_event_t *event, mr_error *err)
{
    mr_error_set(err, MR_FAULT_EXTERNAL, MR_NO_SPAN, "could not join Kafka group \"%s\"", member->group);
    mr_error_cause(err, "%s.", rd_kafka_event_error_string(event));
    switch (rd_kafka_event_error(event)) {
    case RD_KAFKA_RESP_ERR_GROUP_AUTHORIZATION_FAILED:
        return mr_error_hint(err, "Grant this user Read on the group.");
    case RD_KAFKA_RESP_ERR_INVALID_SESSION_TIMEOUT:
        return mr_error_hint(err, "Keep cluster.sessionTimeout within the broker's group.min.session.timeout.ms and "
                                  "group.max.session.timeout.ms.");
    case RD_KAFKA_RESP_ERR_INCONSISTENT_GROUP_PROTOCOL:
        return mr_error_hint(err, "Its members rebalance in another way. Give them all the same cluster.rebalance.");
    case RD_KAFKA_RESP_ERR__FATAL:
        return false;
    default:
        if (mr_kafka_outage_should_warn(&member->trouble))
            mr_log_warning(MR_WARNING_OUTAGE, err);
        return true;
    }
}

bool mr_kafka_member_poll(mr_kafka_member *member, int timeout_ms, mr_error *err)
{
    mr_kafka_client_poll(member->client);
    rd_kafka_event_t *event = rd_kafka_queue_poll(member->client->group_events, timeout_ms);
    bool ok = true;
    if (rd_kafka_event_type(event) == RD_KAFKA_EVENT_REBALANCE)
        rebalance(member, event);
    else if (rd_kafka_event_type(event) == RD_KAFKA_EVENT_ERROR)
        ok = take_error(member, event, err);
    rd_kafka_event_destroy(event);
    return ok;
}

void mr_kafka_member_leave(mr_kafka_member *member)
{
    if (!member->client)
        return;
    rd_kafka_t *handle = member->client->handle;
    rd_kafka_error_t *error = rd_kafka_consumer_close_queue(handle, member->client->group_events);
    int64_t deadline_ns = mr_monotonic_ns() + LEAVE_MS * MR_NS_PER_MS;
    mr_error ignored;
    while (!error && !rd_kafka_consumer_closed(handle) && mr_monotonic_ns() < deadline_ns &&
           mr_kafka_member_poll(member, POLL_MS, &ignored)) {
    }
    rd_kafka_error_destroy(error);
    rd_kafka_queue_destroy(member->client->group_events);
    mr_kafka_client_close(member->client);
    member->client = NULL;
}

static void ask_members(rd_kafka_t *handle, void *group, rd_kafka_AdminOptions_t *options, rd_kafka_queue_t *replies)
{
    rd_kafka_DescribeConsumerGroups(handle, &(const char *){ group }, 1, options, replies);
}

int mr_kafka_describe_group(const mr_kafka_member *member, mr_kafka_client *client, mr_arena *arena,
                            const char **owners)
{
    rd_kafka_event_t *reply =
        mr_rdkafka_admin(client, RD_KAFKA_ADMIN_OP_DESCRIBECONSUMERGROUPS, -1, ask_members, (void *)member->group);
    size_t group_count = 0;
    const rd_kafka_ConsumerGroupDescription_t **groups =
        rd_kafka_event_error(reply) ? NULL : rd_kafka_DescribeConsumerGroups_result_groups(reply, &group_count);
    int count = group_count && !rd_kafka_ConsumerGroupDescription_error(groups[0])
                    ? (int)rd_kafka_ConsumerGroupDescription_member_count(groups[0])
                    : -1;
    for (int i = 0; i < count; i++) {
        const rd_kafka_MemberDescription_t *other = rd_kafka_ConsumerGroupDescription_member(groups[0], (size_t)i);
        const rd_kafka_topic_partition_list_t *own =
            rd_kafka_MemberAssignment_partitions(rd_kafka_MemberDescription_assignment(other));
        for (int k = 0; own && k < own->cnt; k++)
            if ((uint32_t)own->elems[k].partition < member->partition_count)
                owners[own->elems[k].partition] =
                    mr_arena_string(arena, mr_bytes_of(rd_kafka_MemberDescription_client_id(other)));
    }
    rd_kafka_event_destroy(reply);
    return count;
}
