import static java.time.Duration.ofSeconds;

import com.fasterxml.jackson.annotation.JsonIgnoreProperties;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.databind.ObjectWriter;
import java.io.IOException;
import java.math.BigDecimal;
import java.util.HashMap;
import java.util.Locale;
import java.util.Map;
import org.apache.kafka.common.errors.SerializationException;
import org.apache.kafka.common.serialization.*;
import org.apache.kafka.streams.*;
import org.apache.kafka.streams.kstream.*;
import org.apache.kafka.streams.processor.api.ContextualFixedKeyProcessor;
import org.apache.kafka.streams.processor.api.FixedKeyRecord;
import org.apache.kafka.streams.state.*;

/**
 * StreamsRunner BROKERS FROM TO DIRECTORY WORKLOAD: one workload in Kafka Streams, given every advantage. Its stores are
 * in memory, it trusts the records' keys and so never repartitions, and it takes event time from Kafka's timestamp.
 */
public class StreamsRunner {
    @JsonIgnoreProperties(ignoreUnknown = true)
    public record Payment(long id, String card, String merchant, BigDecimal amount, String ts) {}

    public record Taxed(long id, String card, String merchant, BigDecimal gross, String ts) {}
    public record Sum(String card, long n, BigDecimal total, long id) {}
    public record Count(long n, long id) {}
    public record WindowCount(String card, long since, long n, long id) {}
    public record First(long id, String card, BigDecimal amount, String ts) {}
    public record Pair(long id, String card, BigDecimal total) {}

    static class Json<T> implements Serializer<T>, Deserializer<T> {
        final ObjectReader reader;
        final ObjectWriter writer;

        Json(Class<T> type) {
            ObjectMapper mapper = new ObjectMapper();
            reader = mapper.readerFor(type);
            writer = mapper.writerFor(type);
        }

        static <T> Serde<T> of(Class<T> type) {
            return Serdes.serdeFrom(new Json<>(type), new Json<>(type));
        }

        public byte[] serialize(String topic, T value) {
            try {
                return value == null ? null : writer.writeValueAsBytes(value);
            } catch (IOException cause) {
                throw new SerializationException(cause);
            }
        }

        public T deserialize(String topic, byte[] text) {
            try {
                return text == null ? null : reader.readValue(text);
            } catch (IOException cause) {
                throw new SerializationException(cause);
            }
        }

        public void configure(Map<String, ?> settings, boolean isKey) {}
        public void close() {}
    }

    static class Dedup extends ContextualFixedKeyProcessor<String, Payment, First> {
        WindowStore<Long, Boolean> seen;

        public void process(FixedKeyRecord<String, Payment> record) {
            if (seen == null)
                seen = context().getStateStore("seen");
            Payment payment = record.value();
            long second = record.timestamp() / 1000 * 1000;
            try (var earlier = seen.fetch(payment.id, second - 5000, second)) {
                if (earlier.hasNext())
                    return;
            }
            seen.put(payment.id, true, second);
            context().forward(record.withValue(new First(payment.id, payment.card, payment.amount, payment.ts)));
        }
    }

    static WindowBytesStoreSupplier windows(String name, int keptSeconds, int sizeSeconds, boolean duplicates) {
        return Stores.inMemoryWindowStore(name, ofSeconds(keptSeconds), ofSeconds(sizeSeconds), duplicates);
    }

    static <T> void write(KStream<String, T> rows, Class<T> type, String topic) {
        rows.to(topic, Produced.with(Serdes.String(), Json.of(type)));
    }

    static Topology plan(String workload, String from, String to) {
        StreamsBuilder builder = new StreamsBuilder();
        Serde<Payment> asPayment = Json.of(Payment.class);
        KStream<String, Payment> payments = builder.stream(from, Consumed.with(Serdes.String(), asPayment));
        BigDecimal rate = new BigDecimal("1.1");
        switch (workload) {
        case "transform" -> write(
            payments.filter((card, it) -> it.amount.signum() == 1).mapValues(
                it -> new Taxed(it.id, it.card, it.merchant.toUpperCase(Locale.ROOT), rate.multiply(it.amount), it.ts)),
            Taxed.class, to);
        case "aggregate" -> write(
            payments.groupByKey().aggregate(
                () -> new Sum(null, 0, BigDecimal.ZERO, 0),
                (card, it, sum) -> new Sum(card, sum.n + 1, sum.total.add(it.amount), Math.max(sum.id, it.id)),
                Materialized.<String, Sum>as(Stores.inMemoryKeyValueStore("sums")).withValueSerde(Json.of(Sum.class)))
                .toStream(),
            Sum.class, to);
        case "window" -> write(
            payments.groupByKey().windowedBy(TimeWindows.ofSizeAndGrace(ofSeconds(60), ofSeconds(5))).aggregate(
                () -> new Count(0, 0), (card, it, count) -> new Count(count.n + 1, Math.max(count.id, it.id)),
                Materialized.<String, Count>as(windows("counts", 65, 60, false)).withValueSerde(Json.of(Count.class)))
                .toStream()
                .map((group, count) -> KeyValue.pair(
                    group.key(), new WindowCount(group.key(), group.window().start(), count.n, count.id))),
            WindowCount.class, to);
        case "dedup" -> {
            builder.addStateStore(Stores.windowStoreBuilder(windows("seen", 6, 1, false), Serdes.Long(), Serdes.Boolean()));
            write(payments.processValues(Dedup::new, "seen"), First.class, to);
        }
        case "join" -> write(
            payments.filter((card, it) -> it.id % 2 == 0).join(
                payments.filter((card, it) -> it.id % 2 == 1), (a, b) -> new Pair(b.id, b.card, a.amount.add(b.amount)),
                JoinWindows.ofTimeDifferenceAndGrace(ofSeconds(1), ofSeconds(5)).before(ofSeconds(0)),
                StreamJoined.with(Serdes.String(), asPayment, asPayment)
                    .withThisStoreSupplier(windows("left", 6, 1, true))
                    .withOtherStoreSupplier(windows("right", 6, 1, true))),
            Pair.class, to);
        default -> throw new IllegalArgumentException(workload);
        }
        return builder.build();
    }

    public static void main(String[] arguments) {
        Map<String, Object> settings = new HashMap<>();
        settings.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, arguments[0]);
        settings.put(StreamsConfig.APPLICATION_ID_CONFIG, arguments[2]);
        settings.put(StreamsConfig.STATE_DIR_CONFIG, arguments[3]);
        settings.put(StreamsConfig.NUM_STREAM_THREADS_CONFIG, 2);
        settings.put(StreamsConfig.COMMIT_INTERVAL_MS_CONFIG, 1000);
        settings.put(StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, 0);
        settings.put(StreamsConfig.producerPrefix("linger.ms"), 0);
        settings.put(StreamsConfig.producerPrefix("batch.size"), 256 << 10);
        // The race freezes each system while the others take their turn.
        settings.put(StreamsConfig.consumerPrefix("session.timeout.ms"), 1_800_000);
        settings.put(StreamsConfig.consumerPrefix("max.poll.interval.ms"), 1_800_000);
        new KafkaStreams(plan(arguments[4], arguments[1], arguments[2]), new StreamsConfig(settings)).start();
    }
}
