package latite;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** A program's state and working memory. Threads that share one take turns. */
public final class Session implements AutoCloseable {
    private final long handle;
    private final List<Signature> signatures;
    private Signature signature;

    Session(long handle, List<Signature> signatures) {
        this.handle = handle;
        this.signatures = signatures;
        signature = signatures.get(0);
    }

    /** The selected method's. */
    public synchronized Signature getSignature() {
        return signature;
    }

    /** Chooses the method that later runs take. */
    public synchronized void select(String method) {
        Native.select(handle, method);
        signature = signatures.stream().filter(it -> it.getName().equals(method)).findFirst().get();
    }

    /** Blocks until the run is done, and gives new tensors, in the signature's order. Leave the inputs alone meanwhile. */
    public Map<String, Tensor> run(Map<String, Tensor> inputs) {
        Map<String, Tensor> outputs = new LinkedHashMap<>();
        run(inputs, outputs);
        return outputs;
    }

    /**
     * Puts each output in {@code outputs}. A tensor that is there already, with the right type and shape, is overwritten
     * in place, so a loop that keeps the map allocates no buffer.
     */
    public synchronized void run(Map<String, Tensor> inputs, Map<String, Tensor> outputs) {
        List<String> names = new ArrayList<>(inputs.keySet());
        List<Signature.Port> ports = signature.getOutputs();
        Tensor[] given = names.stream().map(inputs::get).toArray(Tensor[]::new);
        Tensor[] results = ports.stream().map(port -> outputs.get(port.getName())).toArray(Tensor[]::new);
        Native.run(handle, names.toArray(new String[0]), given, results);
        for (int index = 0; index < results.length; index++) {
            Tensor result = results[index];
            outputs.compute(ports.get(index).getName(), (name, earlier) -> result);
        }
    }

    /**
     * Keeps an output of the selected method on the device, as an input of the later runs that leave that input out.
     * Runs then no longer give the output.
     */
    public void feed(String output, String input) {
        Native.feed(handle, output, input);
    }

    /** Puts every state back as it was when the session began, and forgets the tensors that were fed. */
    public void reset() {
        Native.reset(handle);
    }

    /** A copy of a state, in the type in which it is stored. */
    public Tensor getState(String name) {
        return Native.state(handle, name);
    }

    /** Replaces a state with a tensor of the type that {@link #getState} gives. */
    public void setState(String name, Tensor tensor) {
        Native.setState(handle, name, tensor);
    }

    /** A run on another thread finishes first, and then frees the session. */
    @Override
    public void close() {
        Native.close(handle);
    }
}
