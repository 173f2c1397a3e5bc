package latite;

import java.util.Locale;

/** An element type. A bool takes one byte. */
public enum DType {
    BOOL(1), I8(1), U8(1), I16(2), U16(2), I32(4), U32(4), I64(8), U64(8), F16(2), BF16(2), F32(4), F64(8);

    private final int bytes;

    DType(int bytes) {
        this.bytes = bytes;
    }

    static DType named(String name) {
        return valueOf(name.toUpperCase(Locale.ROOT));
    }

    public int getBytes() {
        return bytes;
    }

    /** As latite writes it, such as {@code f32}. */
    @Override
    public String toString() {
        return name().toLowerCase(Locale.ROOT);
    }
}
