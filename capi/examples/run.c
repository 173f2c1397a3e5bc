// Runs the sample program, runtime/tests/format1/sample.ltp, twice.
//
//     cc run.c $(pkg-config --cflags --libs latite) -o run && ./run sample.ltp

#include <latite.h>
#include <stdio.h>
#include <stdlib.h>

static void check(LatiteStatus status) {
    if (status != LATITE_STATUS_OK) {
        fprintf(stderr, "error %d: %s\n", (int)status, latite_last_error());
        exit(1);
    }
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: %s sample.ltp\n", argv[0]);
        return 2;
    }
    LatiteDevice *device;
    LatiteProgram *program;
    LatiteSession *session;
    check(latite_device_open(NULL, &device));
    check(latite_program_load(device, argv[1], &program));
    check(latite_program_self_test(program));
    check(latite_session_create(program, &session));

    const LatiteSignature *signature = latite_program_signature(program, 0);
    printf("%s takes %s: %s\n", signature->name, signature->inputs[0].name, signature->inputs[0].description);

    const int64_t ids[] = {1, 6, 4};
    const size_t shape[] = {3};
    const LatiteTensor input = {.dtype = LATITE_DTYPE_I64, .rank = 1, .shape = shape, .data = ids, .bytes = sizeof ids};
    for (int run = 0; run < 2; run++) {
        LatiteTensor outputs[2];
        check(latite_session_run(session, &input, 1, outputs, 2));
        const float *total = outputs[0].data;
        printf("total %g %g %g %g; %zu large ids\n", total[0], total[1], total[2], total[3], outputs[1].shape[0]);
    }

    latite_session_free(session);
    latite_program_free(program);
    latite_device_free(device);
    return 0;
}
