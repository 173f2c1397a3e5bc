package latite;

/** The functions of the native library. A handle that was closed is refused, not followed. */
final class Native {
    static {
        System.loadLibrary("latite_java");
    }

    private Native() {}

    static native void close(long handle);

    static native long openFromEnvironment();

    static native long open(
            String name, String pipelineCache, String disable, long timeoutMs, boolean validate, boolean lowPriority);

    static native String deviceName(long device);

    static native boolean hasLowPriority(long device);

    static native long allocatedBytes(long device);

    static native long loadFile(long device, String path);

    static native long loadRange(long device, int descriptor, long offset, long length);

    static native void describe(long program, Signature.Collector collector);

    static native void selfTest(long program);

    static native long createSession(long program);

    static native void select(long session, String method);

    static native void feed(long session, String output, String input);

    static native void run(long session, String[] names, Tensor[] inputs, Tensor[] outputs);

    static native void reset(long session);

    static native Tensor state(long session, String name);

    static native void setState(long session, String name, Tensor tensor);
}
