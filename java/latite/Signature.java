package latite;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;

/** What a method takes and gives. */
public final class Signature {
    /** An input or an output. */
    public static final class Port {
        private final String name;
        private final DType type;
        private final int[] shape;

        private Port(String name, DType type, int[] shape) {
            this.name = name;
            this.type = type;
            this.shape = shape;
        }

        public String getName() {
            return name;
        }

        public DType getType() {
            return type;
        }

        /** An extent that varies is -1. */
        public int[] getShape() {
            return shape.clone();
        }

        @Override
        public String toString() {
            return name + ": " + type + Arrays.toString(shape);
        }
    }

    /** The native library tells it of each method's ports, and then of the method. */
    static final class Collector {
        final List<Signature> signatures = new ArrayList<>();
        private List<Port> inputs = new ArrayList<>();
        private List<Port> outputs = new ArrayList<>();

        void port(boolean isInput, String name, String type, int[] shape) {
            (isInput ? inputs : outputs).add(new Port(name, DType.named(type), shape));
        }

        void method(String name) {
            signatures.add(new Signature(name, inputs, outputs));
            inputs = new ArrayList<>();
            outputs = new ArrayList<>();
        }
    }

    private final String name;
    private final List<Port> inputs;
    private final List<Port> outputs;

    private Signature(String name, List<Port> inputs, List<Port> outputs) {
        this.name = name;
        this.inputs = Collections.unmodifiableList(inputs);
        this.outputs = Collections.unmodifiableList(outputs);
    }

    public String getName() {
        return name;
    }

    public List<Port> getInputs() {
        return inputs;
    }

    public List<Port> getOutputs() {
        return outputs;
    }

    @Override
    public String toString() {
        return name + inputs + " -> " + outputs;
    }
}
