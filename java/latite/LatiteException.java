package latite;

/** Why a device could not be opened, or a program loaded or run. */
public final class LatiteException extends RuntimeException {
    private static final long serialVersionUID = 1;

    /** Later versions may add kinds. */
    public enum Kind {
        /** An object that was closed, a null, or an invalid setting. */
        USAGE,
        /** The file is unreadable, damaged or malformed, or has no self-test to run. */
        PROGRAM,
        /** There is no Vulkan loader, driver or matching device. */
        NO_DEVICE,
        /** The program needs something that the device, or this build, lacks. */
        UNSUPPORTED,
        /** A wrong name, type or shape, a broken bound, or a size that is too large. The session still works. */
        INPUT,
        /** The run met bad data, such as an index out of range. States may have been updated in part. */
        FAULT,
        OUT_OF_MEMORY,
        /** Close everything, and open the device again. */
        DEVICE_LOST,
        /** The session's next use, or closing it, waits for the work. */
        TIMEOUT,
        /** The device does not reproduce the program's sample outputs. */
        SELF_TEST,
        /** Any other failure of the driver, or a message from the validation layer. */
        VULKAN,
    }

    private final Kind kind;

    LatiteException(Kind kind, String message) {
        super(message);
        this.kind = kind;
    }

    /** For the native library. */
    static void raise(String kind, String message) {
        throw new LatiteException(Kind.valueOf(kind), message);
    }

    public Kind getKind() {
        return kind;
    }
}
