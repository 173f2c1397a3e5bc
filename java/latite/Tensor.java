package latite;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;

/** A dense, row-major tensor of under 2 GiB, in a direct buffer. The garbage collector frees it. */
public final class Tensor {
    private final DType type;
    // The native library reads these three.
    private final String typeName;
    private final int[] shape;
    private final ByteBuffer data;

    private Tensor(DType type, int[] shape, ByteBuffer data) {
        this.type = type;
        this.typeName = type.toString();
        this.shape = shape.clone();
        this.data = data;
    }

    /** A tensor of zeros. */
    public static Tensor allocate(DType type, int... shape) {
        return new Tensor(type, shape, ByteBuffer.allocateDirect(bytes(type, shape)));
    }

    /** Shares the remaining bytes of a direct buffer, which must be exactly the tensor's, and little-endian. */
    public static Tensor wrap(ByteBuffer buffer, DType type, int... shape) {
        ByteBuffer data = buffer.slice();
        if (!data.isDirect()) {
            throw invalid("a tensor needs a direct buffer, as ByteBuffer.allocateDirect makes");
        }
        if (data.capacity() != bytes(type, shape)) {
            throw invalid(data.capacity() + " bytes do not make a tensor of type " + type + Arrays.toString(shape));
        }
        return new Tensor(type, shape, data);
    }

    /** A copy of the values, as f32. */
    public static Tensor of(float[] values, int... shape) {
        Tensor tensor = allocateFor(values.length, DType.F32, shape);
        tensor.getData().asFloatBuffer().put(values);
        return tensor;
    }

    /** A copy of the values, as i64. */
    public static Tensor of(long[] values, int... shape) {
        Tensor tensor = allocateFor(values.length, DType.I64, shape);
        tensor.getData().asLongBuffer().put(values);
        return tensor;
    }

    private static Tensor allocateFor(int count, DType type, int[] shape) {
        if (bytes(type, shape) / type.getBytes() != count) {
            throw invalid(count + " values do not make a tensor of shape " + Arrays.toString(shape));
        }
        return allocate(type, shape);
    }

    /** For the native library: {@code spare} if it can hold such a tensor, and else a new one. */
    static Tensor roomFor(Tensor spare, String typeName, int[] shape) {
        boolean suits = spare != null && spare.typeName.equals(typeName) && Arrays.equals(spare.shape, shape);
        return suits && !spare.data.isReadOnly() ? spare : allocate(DType.named(typeName), shape);
    }

    private static int bytes(DType type, int[] shape) {
        long bytes = type.getBytes();
        for (int extent : shape) {
            if (extent < 0) {
                throw invalid("the shape " + Arrays.toString(shape) + " has a negative extent");
            }
            bytes = Math.min(bytes * extent, 1L << 31);
        }
        if (bytes > Integer.MAX_VALUE) {
            throw invalid(type + Arrays.toString(shape) + " has 2 GiB or more, which no Java buffer holds");
        }
        return (int) bytes;
    }

    private static LatiteException invalid(String message) {
        return new LatiteException(LatiteException.Kind.INPUT, message);
    }

    public DType getType() {
        return type;
    }

    public int[] getShape() {
        return shape.clone();
    }

    /** A new little-endian view of its bytes, from the first. Writing to it changes the tensor. */
    public ByteBuffer getData() {
        return data.duplicate().order(ByteOrder.LITTLE_ENDIAN);
    }

    @Override
    public String toString() {
        return typeName + Arrays.toString(shape);
    }
}
