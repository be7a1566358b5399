import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.from_json;

import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.streaming.Trigger;
import org.apache.spark.sql.types.StructType;

/** SparkRunner BROKERS FROM TO DIRECTORY WORKLOAD COLUMNS SQL: one workload in Spark's real-time mode. */
public class SparkRunner {
    static SparkSession session() {
        var builder = SparkSession.builder().master("local[8]"); // In this mode, every task of every stage needs a slot.
        String[] settings = {
            "spark.sql.shuffle.partitions=2",
            "spark.shuffle.streaming.networkBufferMaxWaitTimeMs=1",
            "spark.sql.streaming.realTimeMode.allowlistCheck=false", // Deduplication within a watermark is not on it.
            "spark.driver.bindAddress=127.0.0.1",
            "spark.driver.host=127.0.0.1",
            "spark.ui.enabled=false",
            "spark.log.level=WARN",
            "spark.network.timeout=1h", // The race freezes each system while the others take their turn.
        };
        for (String setting : settings)
            builder.config(setting.split("=")[0], setting.split("=")[1]);
        return builder.getOrCreate();
    }

    public static void main(String[] arguments) throws Exception {
        String brokers = arguments[0], workload = arguments[4];
        SparkSession spark = session();
        Dataset<Row> records = spark.readStream()
                                   .format("kafka")
                                   .option("kafka.bootstrap.servers", brokers)
                                   .option("startingOffsets", "earliest")
                                   .option("subscribe", arguments[1])
                                   .load();
        Dataset<Row> payments =
            records.select(from_json(col("value").cast("string"), StructType.fromDDL(arguments[5])).as("payment"))
                .select("payment.*");
        payments.createTempView("payments");
        Dataset<Row> results = workload.equals("dedup") ? payments.select("id", "card", "amount", "ts")
                                                              .withWatermark("ts", "5 seconds")
                                                              .dropDuplicatesWithinWatermark("id")
                                                        : spark.sql(arguments[6]);
        results.selectExpr("to_json(struct(*)) AS value", "card AS key")
            .writeStream()
            .trigger(Trigger.RealTime("5 minutes")) // Its default, and how often it checkpoints.
            .outputMode("update")
            .option("checkpointLocation", arguments[3])
            .format("kafka")
            .option("kafka.bootstrap.servers", brokers)
            .option("kafka.batch.size", 256 << 10)
            .option("kafka.linger.ms", 0)
            .option("topic", arguments[2])
            .start()
            .awaitTermination();
    }
}
