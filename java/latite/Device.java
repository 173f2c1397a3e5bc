package latite;

import java.io.File;

/** An open Vulkan device, for any threads. Its programs and sessions keep working after it is closed. */
public final class Device implements AutoCloseable {
    /** How to open a device. The defaults take the best one, and write no file. */
    public static final class Options {
        private String name;
        private String pipelineCache;
        private String disable = "";
        private long timeoutMs;
        private boolean validate;
        private boolean lowPriority;

        /** A device's number, or part of its name. */
        public Options device(String name) {
            this.name = name;
            return this;
        }

        /** A folder to keep compiled pipelines in, such as an app's cache folder. */
        public Options pipelineCache(File folder) {
            pipelineCache = folder.getPath();
            return this;
        }

        /** Features to leave unused, as {@code latite devices} names them. */
        public Options disable(String... features) {
            disable = String.join(",", features);
            return this;
        }

        /** How long a run waits for each partition. 0 waits for ever. */
        public Options timeoutMs(long timeoutMs) {
            this.timeoutMs = timeoutMs;
            return this;
        }

        /** Turns on the validation layer, and makes any message an error. */
        public Options validate(boolean validate) {
            this.validate = validate;
            return this;
        }

        /** Lets other work on the GPU, such as drawing the screen, go first. */
        public Options lowPriority(boolean lowPriority) {
            this.lowPriority = lowPriority;
            return this;
        }
    }

    private final long handle;

    private Device(long handle) {
        this.handle = handle;
    }

    /** Opens a device as the {@code LATITE_} environment variables say. */
    public static Device open() {
        return new Device(Native.openFromEnvironment());
    }

    public static Device open(Options with) {
        return new Device(
                Native.open(with.name, with.pipelineCache, with.disable, with.timeoutMs, with.validate, with.lowPriority));
    }

    /** Maps, verifies and uploads a program. The file must not be changed in place while the program is in use. */
    public Program load(File file) {
        return new Program(Native.loadFile(handle, file.getPath()));
    }

    /**
     * Likewise for a program inside a larger file, as an {@code AssetFileDescriptor} describes one. The caller may close
     * the descriptor afterwards. Not on Windows.
     */
    public Program load(int descriptor, long offset, long length) {
        return new Program(Native.loadRange(handle, descriptor, offset, length));
    }

    public String getName() {
        return Native.deviceName(handle);
    }

    /** Whether the driver granted a queue of low priority. */
    public boolean hasLowPriority() {
        return Native.hasLowPriority(handle);
    }

    /** The Vulkan memory that everything on this device holds now. */
    public long getAllocatedBytes() {
        return Native.allocatedBytes(handle);
    }

    @Override
    public void close() {
        Native.close(handle);
    }
}
