import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;

/**
 * Runs each argument as Flink SQL, on two slots and heap state, which is Flink's fastest. `SET name=value` is a setting.
 * After each job that ends, it prints the CPU seconds that the process spent on running it, planning left out.
 */
public class FlinkRunner {
    static double cpuSeconds() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toMillis() / 1e3;
    }

    public static void main(String[] statements) throws Exception {
        Configuration settings = new Configuration();
        settings.setString("parallelism.default", "2");
        settings.setString("pipeline.object-reuse", "true");
        settings.setString("rest.bind-address", "127.0.0.1");
        settings.setString("jobmanager.bind-host", "127.0.0.1");
        settings.setString("taskmanager.bind-host", "127.0.0.1");
        // The race freezes each system while the others take their turn.
        settings.setString("heartbeat.timeout", "3600000");
        settings.setString("execution.checkpointing.timeout", "1h");
        settings.setString("pekko.ask.timeout", "1h");
        TableEnvironment tables = TableEnvironment.create(settings);
        for (String statement : statements) {
            if (statement.startsWith("SET ")) {
                String[] parts = statement.substring("SET ".length()).split("=", 2);
                tables.getConfig().set(parts[0], parts[1]);
                continue;
            }
            var result = tables.executeSql(statement);
            if (result.getJobClient().isPresent()) {
                double before = cpuSeconds();
                result.await();
                System.out.println(cpuSeconds() - before);
            }
        }
    }
}
