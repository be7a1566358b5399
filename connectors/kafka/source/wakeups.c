/* How a source's readers and its watcher wake each other. */
#include "connectors/kafka/source/source.h"

void mr_kafka_reader_wake(mr_kafka_reader *reader)
{
    atomic_store(&reader->has_changes, true);
    mr_loop_wake(reader->loop);
}

void mr_kafka_watcher_wake(mr_kafka_source *source)
{
    pthread_mutex_lock(&source->lock);
    source->has_work = true;
    pthread_mutex_unlock(&source->lock);
    pthread_cond_signal(&source->changed);
}

void mr_kafka_notice_ids(mr_kafka_partition *partition, const mr_kafka_ids *ids, bool is_back)
{
    mr_kafka_source *source = partition->reader->source;
    pthread_mutex_lock(&source->lock);
    /* A broker that lags may still give the id of the topic before. */
    bool is_stale = *ids->topic && strcmp(ids->topic, partition->former_topic_id) == 0;
    bool has_changed = !is_stale && (is_back || mr_kafka_ids_differ(&partition->bookmark.ids, ids));
    if (has_changed) {
        if (*ids->cluster || strcmp(ids->topic, partition->found_ids.topic) != 0)
            partition->found_ids = *ids;
        atomic_store(&partition->may_be_replaced, true);
    }
    pthread_mutex_unlock(&source->lock);
    if (has_changed)
        mr_kafka_reader_wake(partition->reader);
}
