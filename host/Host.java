import java.io.*;
import java.lang.reflect.*;
import java.math.BigDecimal;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;
import java.nio.charset.StandardCharsets;
import java.sql.Timestamp;
import java.time.*;
import java.time.temporal.ChronoUnit;
import java.util.*;
import java.util.function.Function;

/** Runs users' Java and Scala scalar functions for one worker. site.h and marshal.h describe the protocol. */
public class Host {
    static final int DONE = 0, RAISED = 1, FATAL = 4, TRACEBACK_CHARACTERS = 370;
    static final String SPARK_INTERFACE = "org.apache.spark.sql.api.java.UDF";

    /** A Java class that stands for a SQL type, and how its values come from and go to the wire. */
    record Kind(Class<?> type, String sql, Function<Object, Object> read, Function<Object, Object> write) {}

    static Instant instant(Object micros) {
        return Instant.EPOCH.plus((Long) micros, ChronoUnit.MICROS);
    }

    static long micros(Instant moment) {
        return Math.addExact(Math.multiplyExact(moment.getEpochSecond(), 1_000_000L), moment.getNano() / 1000);
    }

    static final List<Kind> KINDS = List.of(
        new Kind(String.class, "string", it -> it, it -> it),
        new Kind(Boolean.class, "boolean", it -> it, it -> it),
        new Kind(byte[].class, "binary", it -> it, it -> it),
        new Kind(Byte.class, "tinyint", it -> ((Long) it).byteValue(), it -> it),
        new Kind(Short.class, "smallint", it -> ((Long) it).shortValue(), it -> it),
        new Kind(Integer.class, "int", it -> Math.toIntExact((Long) it), it -> it),
        new Kind(Long.class, "bigint", it -> it, it -> it),
        new Kind(Float.class, "float", it -> ((Double) it).floatValue(), it -> ((Float) it).doubleValue()),
        new Kind(Double.class, "double", it -> it, it -> it),
        new Kind(BigDecimal.class, "decimal(38,18)", it -> new BigDecimal((String) it), Object::toString),
        new Kind(LocalDate.class, "date", it -> LocalDate.ofEpochDay((Long) it), it -> ((LocalDate) it).toEpochDay()),
        new Kind(java.sql.Date.class, "date", it -> java.sql.Date.valueOf(LocalDate.ofEpochDay((Long) it)),
                 it -> ((java.sql.Date) it).toLocalDate().toEpochDay()),
        new Kind(Instant.class, "timestamp", Host::instant, it -> micros((Instant) it)),
        new Kind(Timestamp.class, "timestamp", it -> Timestamp.from(instant(it)), it -> micros(((Timestamp) it).toInstant())),
        new Kind(LocalDateTime.class, "timestamp_ntz", it -> LocalDateTime.ofInstant(instant(it), ZoneOffset.UTC),
                 it -> micros(((LocalDateTime) it).toInstant(ZoneOffset.UTC))));

    static Kind kindOf(Class<?> type) {
        Class<?> boxed = java.lang.invoke.MethodType.methodType(type).wrap().returnType();
        return KINDS.stream().filter(kind -> kind.type == boxed).findAny().orElseThrow(
            () -> new IllegalArgumentException("a function cannot take or give a " + type.getName()));
    }

    /** Spark is not here, so its interfaces UDF0 to UDF22 are made as they are asked for, with no method. */
    static class JarLoader extends URLClassLoader {
        JarLoader(URL[] jars) {
            super(jars, ClassLoader.getPlatformClassLoader());
        }

        protected Class<?> findClass(String name) throws ClassNotFoundException {
            if (!name.startsWith(SPARK_INTERFACE))
                return super.findClass(name);
            var bytes = new ByteArrayOutputStream();
            try (var out = new DataOutputStream(bytes)) {
                out.writeLong(0xCAFEBABE_00000034L);
                out.writeShort(5); // Two names, each followed by the class of that name.
                int index = 1;
                for (String each : List.of(name.replace('.', '/'), "java/lang/Object")) {
                    out.writeByte(1);
                    out.writeUTF(each);
                    out.writeByte(7);
                    out.writeShort(index);
                    index += 2;
                }
                for (int field : new int[] { Modifier.PUBLIC | Modifier.INTERFACE | Modifier.ABSTRACT, 2, 4, 0, 0, 0, 0 })
                    out.writeShort(field);
            } catch (IOException impossible) {
                throw new UncheckedIOException(impossible);
            }
            return defineClass(name, bytes.toByteArray(), 0, bytes.size());
        }
    }

    record Site(Object function, Method method, List<Kind> takes, Kind gives) {
        Object call(List<?> arguments) throws Exception {
            Object[] values = new Object[arguments.size()];
            for (int i = 0; i < values.length; i++)
                values[i] = arguments.get(i) == null ? null : takes.get(i).read.apply(arguments.get(i));
            Object result = method.invoke(function, values);
            return result == null ? null : gives.write.apply(result);
        }
    }

    static final List<Site> sites = new ArrayList<>();

    static Object open(List<?> description) throws Exception {
        List<URL> jars = new ArrayList<>();
        for (String path : ((String) description.get(2)).split(":")) {
            if (!new File(path).exists())
                throw new FileNotFoundException(path);
            jars.add(new File(path).toURI().toURL());
        }
        Class<?> type = new JarLoader(jars.toArray(URL[]::new)).loadClass((String) description.get(1));
        Method method = Arrays.stream(type.getMethods()).filter(it -> it.getName().equals("call") && !it.isBridge())
            .min(Comparator.comparing(it -> it.getReturnType() == Object.class))
            .orElseThrow(() -> new NoSuchMethodException(type.getName() + ".call"));
        Site site = new Site(type.getConstructor().newInstance(), method,
                             Arrays.stream(method.getParameterTypes()).map(Host::kindOf).toList(), kindOf(method.getReturnType()));
        sites.add(site);
        StringJoiner takes = new StringJoiner(",", "struct<", ">");
        for (int i = 0; i < site.takes.size(); i++)
            takes.add("a" + i + ":" + site.takes.get(i).sql);
        return List.of(sites.size() - 1, List.of(takes.toString(), site.gives.sql));
    }

    static List<Object> answer(List<?> request) {
        try {
            int site = ((Long) request.get(1)).intValue();
            List<?> payload = (List<?>) request.get(2);
            return Arrays.asList(request.get(0), DONE, site < 0 ? open(payload) : sites.get(site).call(payload));
        } catch (Exception | LinkageError caught) {
            Throwable raised = caught instanceof InvocationTargetException ? caught.getCause() : caught;
            StringBuilder trace = new StringBuilder(raised.getClass().getName());
            for (StackTraceElement frame : raised.getStackTrace())
                if (frame.getModuleName() == null && !frame.getClassName().startsWith("Host"))
                    trace.append("\n  at ").append(frame);
            trace.setLength(Math.min(trace.length(), TRACEBACK_CHARACTERS));
            int status = raised instanceof LinkageError ? FATAL : RAISED; // A missing class is no record's fault.
            return List.of(request.get(0), status, List.of(raised.toString(), trace.toString()));
        }
    }

    static Object read(ByteBuffer in) {
        byte tag = in.get();
        switch (tag) {
        case 'N': return null;
        case 'T', 'F': return tag == 'T';
        case 'g': return in.getDouble();
        case 'i': return (long) in.getInt();
        case 'l':
            long digits = in.getInt(), magnitude = 0;
            for (int i = 0; i < Math.abs(digits); i++)
                magnitude |= (long) in.getShort() << 15 * i;
            return digits < 0 ? -magnitude : magnitude;
        case 's', 'u':
            byte[] data = new byte[in.getInt()];
            in.get(data);
            return tag == 's' ? data : new String(data, StandardCharsets.UTF_8);
        default:
            List<Object> items = new ArrayList<>();
            for (int left = in.getInt(); left > 0; left--)
                items.add(read(in));
            return items;
        }
    }

    static void writeNumber(ByteArrayOutputStream out, long number, int size) {
        for (int i = 0; i < size; i++)
            out.write((int) (number >>> 8 * i));
    }

    static void write(ByteArrayOutputStream out, Object value) {
        if (value == null || value instanceof Boolean) {
            out.write(value == null ? 'N' : (Boolean) value ? 'T' : 'F');
        } else if (value instanceof Double real) {
            out.write('g');
            writeNumber(out, Double.doubleToLongBits(real), 8);
        } else if (value instanceof Number number) {
            out.write('l');
            writeNumber(out, number.longValue() < 0 ? -5 : 5, 4);
            for (int i = 0; i < 5; i++)
                writeNumber(out, Math.abs(number.longValue()) >>> 15 * i & 0x7fff, 2);
        } else if (value instanceof List<?> items) {
            out.write('(');
            writeNumber(out, items.size(), 4);
            items.forEach(item -> write(out, item));
        } else {
            byte[] data = value instanceof String text ? text.getBytes(StandardCharsets.UTF_8) : (byte[]) value;
            out.write('s');
            writeNumber(out, data.length, 4);
            out.writeBytes(data);
        }
    }

    public static void main(String[] unused) throws IOException {
        InputStream doorbell = new FileInputStream(FileDescriptor.in);
        OutputStream theirDoorbell = new FileOutputStream(FileDescriptor.in);
        FileChannel memory = new RandomAccessFile("/proc/self/fd/3", "rw").getChannel();
        ByteBuffer shared = ByteBuffer.allocate(0);
        for (byte[] rung = new byte[8]; doorbell.readNBytes(rung, 0, 8) == 8;) {
            if (ByteBuffer.wrap(rung).order(ByteOrder.LITTLE_ENDIAN).getLong() > shared.capacity())
                shared = memory.map(FileChannel.MapMode.READ_WRITE, 0, memory.size());
            var replies = new ByteArrayOutputStream();
            var answers = new java.util.ArrayList<Object>();
            long beat = System.nanoTime();
            for (Object request : (List<?>) read(shared.clear().order(ByteOrder.LITTLE_ENDIAN))) {
                answers.add(answer((List<?>) request));
                if (System.nanoTime() - beat > 100_000_000) { // So that a long batch is not taken for a hang.
                    beat = System.nanoTime();
                    theirDoorbell.write(new byte[8]);
                }
            }
            write(replies, answers);
            if (replies.size() > shared.capacity())
                shared = memory.map(FileChannel.MapMode.READ_WRITE, 0, 2L * replies.size());
            shared.put(0, replies.toByteArray());
            theirDoorbell.write(ByteBuffer.allocate(8).order(ByteOrder.LITTLE_ENDIAN).putLong(replies.size()).array());
        }
        System.exit(0);
    }
}
