import java.io.File;
import java.io.RandomAccessFile;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.file.Files;
import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import latite.DType;
import latite.Device;
import latite.LatiteException;
import latite.LatiteException.Kind;
import latite.Program;
import latite.Session;
import latite.Tensor;

/** Uses every method, rightly and wrongly. It takes the folder of the sample program, and one to write in. */
public final class Api {
    private static void same(Object found, Object expected) {
        if (!found.equals(expected)) {
            throw new AssertionError(found + " is not " + expected);
        }
    }

    private static void fails(Kind kind, String words, Runnable call) {
        try {
            call.run();
        } catch (LatiteException failure) {
            if (failure.getKind() != kind || !failure.getMessage().contains(words)) {
                throw new AssertionError(failure.getKind().toString(), failure);
            }
            return;
        }
        throw new AssertionError("nothing failed with " + words);
    }

    private static Map<String, Tensor> ids(long... ids) {
        return Collections.singletonMap("ids", Tensor.of(ids, ids.length));
    }

    /** As expected.txt has them: each after a space. */
    private static String values(Tensor tensor) {
        StringBuilder text = new StringBuilder();
        for (ByteBuffer data = tensor.getData(); data.hasRemaining(); ) {
            text.append(tensor.getType() == DType.F32 ? " " + data.getFloat() : " " + data.getLong());
        }
        return text.toString();
    }

    private static void givesWhatPyTorchGave(Session session, File expected) throws Exception {
        Map<String, Tensor> outputs = new HashMap<>();
        Tensor total = Tensor.allocate(DType.F32, 4);
        outputs.put("output0", total);
        for (String line : Files.readAllLines(expected.toPath())) {
            if (!line.startsWith("#")) {
                String given = line.split(" \\|")[0];
                session.run(ids(Arrays.stream(given.split(" ")).mapToLong(Long::parseLong).toArray()), outputs);
                same(given + " |" + values(total) + " |" + values(outputs.get("output1")), line);
            }
        }
    }

    private static void statesAndFeeds(Session session) {
        session.reset();
        Tensor first = session.run(ids(1, 6, 4)).get("output0");
        session.run(ids(7));
        same(values(first), " 22.0 23.5 25.0 26.5");
        session.setState("total", first);
        same(values(session.getState("total")), values(first));

        ByteBuffer bytes = ByteBuffer.allocateDirect(11).order(ByteOrder.LITTLE_ENDIAN).putLong(3, 5);
        bytes.position(3);
        Tensor readOnly = Tensor.wrap(bytes.asReadOnlyBuffer(), DType.I64, 1);
        Map<String, Tensor> outputs = new HashMap<>(Collections.singletonMap("output1", readOnly));
        session.run(Collections.singletonMap("ids", readOnly), outputs);
        same(values(readOnly) + values(outputs.get("output1")), " 5 50");

        // The ids above 3, times 10: none at first, and then 50, which is out of range.
        session.feed("output1", "ids");
        session.run(ids(0), outputs);
        same(outputs.keySet(), Collections.singleton("output0"));
        fails(Kind.INPUT, "ids", () -> session.run(Collections.emptyMap()));
        session.run(ids(5));
        fails(Kind.FAULT, "", () -> session.run(Collections.emptyMap()));
        session.reset();
        fails(Kind.INPUT, "is missing", () -> session.run(Collections.emptyMap()));
    }

    private static void misuses(Device device, Session session) {
        fails(Kind.NO_DEVICE, "no such", () -> Device.open(new Device.Options().device("no such")));
        fails(Kind.USAGE, "warp", () -> Device.open(new Device.Options().disable("shaderFloat16", "warp")));
        fails(Kind.PROGRAM, "missing.ltp", () -> device.load(new File("missing.ltp")));
        fails(Kind.USAGE, "descriptor", () -> device.load(-1, 0, 9));
        fails(Kind.USAGE, "negative", () -> device.load(0, 0, -1));
        fails(Kind.INPUT, "back\ud83d\ude00", () -> session.select("back\ud83d\ude00"));
        fails(Kind.USAGE, "`method` is null", () -> session.select(null));
        fails(Kind.INPUT, "output0, output1", () -> session.feed("logits", "ids"));
        fails(Kind.INPUT, "no input named `past`", () -> session.feed("output0", "past"));
        fails(Kind.USAGE, "null", () -> session.run(Collections.singletonMap("ids", null)));
        for (DType type : DType.values()) {
            fails(Kind.INPUT, type + "[2, 1]", () -> session.setState("total", Tensor.allocate(type, 2, 1)));
        }
        fails(Kind.INPUT, "f32", () -> session.run(Collections.singletonMap("ids", Tensor.of(new float[] {1}, 1))));
        fails(Kind.INPUT, "direct", () -> Tensor.wrap(ByteBuffer.allocate(4), DType.F32));
        fails(Kind.INPUT, "5 bytes", () -> Tensor.wrap(ByteBuffer.allocateDirect(5), DType.F32));
        fails(Kind.INPUT, "2 values", () -> Tensor.of(new long[2], 3));
        fails(Kind.INPUT, "negative", () -> Tensor.allocate(DType.U8, -1, -1));
        fails(Kind.INPUT, "2 GiB", () -> Tensor.allocate(DType.F64, 1 << 30, 1 << 30, 1 << 30));
    }

    private static void closesWhileAnotherThreadRuns(Session session) throws Exception {
        CountDownLatch running = new CountDownLatch(1);
        CompletableFuture<Void> other = CompletableFuture.runAsync(() -> fails(Kind.USAGE, "session is closed", () -> {
            for (; ; running.countDown()) {
                session.run(ids(0));
            }
        }));
        other.whenComplete((result, failure) -> running.countDown());
        running.await();
        session.close();
        other.get();
    }

    /** From inside a larger file, as from an APK. A desktop JVM does not tell a descriptor's number. */
    private static Program loadAsAsset(Device device, File sample, File archive) throws Exception {
        try (RandomAccessFile file = new RandomAccessFile(archive, "rw")) {
            file.writeBytes("abc");
            file.write(Files.readAllBytes(sample.toPath()));
            for (File link : new File("/proc/self/fd").listFiles()) {
                if (link.getCanonicalFile().equals(archive.getCanonicalFile())) {
                    return device.load(Integer.parseInt(link.getName()), 3, sample.length());
                }
            }
            throw new AssertionError("the archive has no descriptor");
        }
    }

    public static void main(String[] arguments) throws Exception {
        File sample = new File(arguments[0], "sample.ltp"), expected = new File(arguments[0], "expected.txt");
        File cache = new File(arguments[1], "pipelines");
        try (Device device = Device.open(new Device.Options().pipelineCache(cache).lowPriority(true).timeoutMs(600_000))) {
            try (Program program = device.load(sample); Session session = program.newSession()) {
                same(program.getSignatures().toString(), "[forward[ids: i64[-1]] -> [output0: f32[4], output1: i64[-1]]]");
                program.selfTest();
                session.select(session.getSignature().getName());
                misuses(device, session);
                givesWhatPyTorchGave(session, expected);
                statesAndFeeds(session);
                closesWhileAnotherThreadRuns(program.newSession());
                same(device.getAllocatedBytes() > 0 && !device.getName().isEmpty(), true);
            }
            same(device.getAllocatedBytes(), 0L);
            same(cache.list().length, 1);
        }

        Device device = Device.open();
        Program program = loadAsAsset(device, sample, new File(arguments[1], "archive"));
        same(device.hasLowPriority(), false);
        try (Session session = program.newSession()) {
            device.close();
            program.close();
            program.close();
            fails(Kind.USAGE, "device is closed", () -> device.load(sample));
            fails(Kind.USAGE, "program is closed", program::newSession);
            givesWhatPyTorchGave(session, expected);
        }
        System.out.println("done");
    }
}
