package latite;

import java.util.Collections;
import java.util.List;

/** A program with its weights on a device, for any threads. They are freed once it and its sessions are closed. */
public final class Program implements AutoCloseable {
    private final long handle;
    private final List<Signature> signatures;

    Program(long handle) {
        this.handle = handle;
        Signature.Collector collector = new Signature.Collector();
        try {
            Native.describe(handle, collector);
        } catch (RuntimeException | Error failure) {
            Native.close(handle);
            throw failure;
        }
        signatures = Collections.unmodifiableList(collector.signatures);
    }

    /** One for each method. A new session runs the first. */
    public List<Signature> getSignatures() {
        return signatures;
    }

    /** Throws unless this device reproduces the sample that {@code latite lower --self-test} stored. */
    public void selfTest() {
        Native.selfTest(handle);
    }

    /** A session with its own copy of the initial state. */
    public Session newSession() {
        return new Session(Native.createSession(handle), signatures);
    }

    @Override
    public void close() {
        Native.close(handle);
    }
}
