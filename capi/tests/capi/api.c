// Uses every function of the released header, rightly and wrongly, on the sample program. It must keep working as it is.

#define _POSIX_C_SOURCE 200809L
#include <latite.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) \
    if (!(condition)) fprintf(stderr, "line %d: %s (%s)\n", __LINE__, #condition, latite_last_error()), exit(1)
#define OK(call) EXPECT((call) == LATITE_STATUS_OK)
#define FAILS(call, status, words) EXPECT((call) == LATITE_STATUS_##status && strstr(latite_last_error(), words))

static LatiteTensor ids_of(const int64_t *ids, const size_t *count) {
    return (LatiteTensor){.dtype = LATITE_DTYPE_I64, .rank = 1, .shape = count, .data = ids, .bytes = 8 * *count};
}

static LatiteDevice *open_device(void) {
    LatiteDevice *device = (LatiteDevice *)1;
    FAILS(latite_device_open(&(LatiteOptions){.device = "no such"}, &device), NO_DEVICE, "no such");
    EXPECT(device == NULL);
    FAILS(latite_device_open(&(LatiteOptions){.disable = "warp"}, &device), USAGE, "warp");
    FAILS(latite_device_open(&(LatiteOptions){.device = "\xff"}, &device), USAGE, "UTF-8");
    FAILS(latite_device_open(NULL, NULL), USAGE, "`out` is null");
    FAILS(latite_device_from_vulkan(&(LatiteVulkan){0}, NULL, &device), USAGE, "get_instance_proc_addr");
    OK(latite_device_open(&(LatiteOptions){.validate = true, .disable = "bufferDeviceAddress, shaderFloat16"}, &device));
    EXPECT(*latite_device_name(device) && *latite_version());
    return device;
}

static LatiteProgram *load(const LatiteDevice *device, const char *path) {
    static char bytes[1 << 20];
    FILE *file = fopen(path, "rb"), *archive = tmpfile();
    size_t length = fread(bytes, 1, sizeof bytes, file);
    LatiteProgram *program;
    FAILS(latite_program_load(device, "missing.ltp", &program), PROGRAM, "missing.ltp");
    FAILS(latite_program_load(NULL, path, &program), USAGE, "`device` is null");
    FAILS(latite_program_load_bytes(device, bytes, length - 1, &program), PROGRAM, "should have");
    FAILS(latite_program_load_bytes(device, NULL, 9, &program), USAGE, "`data`");
    FAILS(latite_program_load_fd(device, -1, 0, length, &program), USAGE, "descriptor");
    OK(latite_program_load_bytes(device, bytes, length, &program));
    latite_program_free(program);
    EXPECT(latite_device_allocated_bytes(device) == 0);

    EXPECT(fputs("abc", archive) >= 0 && fwrite(bytes, 1, length, archive) == length && fflush(archive) == 0);
    OK(latite_program_load_fd(device, fileno(archive), 3, length, &program));
    EXPECT(fclose(archive) == 0 && fclose(file) == 0 && latite_device_allocated_bytes(device) > 0);
    return program;
}

int main(int argc, char **argv) {
    EXPECT(argc == 2 && *latite_last_error() == 0);
    LatiteDevice *device = open_device();
    LatiteProgram *program = load(device, argv[1]);
    const LatiteSignature *signature = latite_program_signature(program, 0);
    EXPECT(signature->input_count == 1 && signature->inputs[0].shape[0] == -1 && !latite_program_signature(program, 1));
    EXPECT(signature->outputs[0].dtype == LATITE_DTYPE_F32 && signature->outputs[0].shape[0] == 4);

    LatiteSession *session;
    OK(latite_session_create(program, &session));
    OK(latite_session_select(session, signature->name));
    FAILS(latite_session_select(session, "backward"), INPUT, "backward");
    const size_t count = 2;
    int64_t *ids = (int64_t[]){7, 2};
#ifndef RELEASED
    LatiteHostBuffer *buffer;
    FAILS(latite_host_buffer_create(device, SIZE_MAX, &buffer), OUT_OF_MEMORY, "limit");
    OK(latite_host_buffer_create(device, 16, &buffer));
    ids = memcpy(latite_host_buffer_data(buffer), ids, 16);
#endif
    LatiteTensor input = ids_of(ids, &count), wrong = ids_of((int64_t[]){8, 0}, &count), outputs[2], state;
    LatiteDeviceTensor *resident;
    OK(latite_device_tensor_create(device, &input, &resident));
    // The session keeps both alive.
    latite_program_free(program);
    latite_device_free(device);

    FAILS(latite_session_run(session, &wrong, 1, outputs, 2), FAULT, "");
    FAILS(latite_session_run(session, &input, 1, outputs, 1), USAGE, "2 tensors");
    FAILS(latite_session_run(session, NULL, 0, outputs, 2), INPUT, "takes 1");
    FAILS(latite_session_run(NULL, &input, 1, outputs, 2), USAGE, "`session` is null");
    wrong.dtype = 99;
    FAILS(latite_session_run(session, &wrong, 1, outputs, 2), USAGE, "99");
    OK(latite_session_reset(session));

    const float expected[] = {18, 19, 20, 21};
    float total[4];
    OK(latite_session_keep_on_device(session, 0, true));
    FAILS(latite_session_keep_on_device(session, 2, true), INPUT, "no output 2");
    OK(latite_session_run(session, &(LatiteTensor){.on_device = resident}, 1, outputs, 2));
    EXPECT(!outputs[0].data && outputs[0].bytes == sizeof total && outputs[0].shape[0] == 4);
    EXPECT(!outputs[1].on_device && outputs[1].bytes == 8 && *(const int64_t *)outputs[1].data == 70);
    OK(latite_session_state(session, "total", &state));
    EXPECT(state.bytes == sizeof expected && memcmp(state.data, expected, sizeof expected) == 0);
    FAILS(latite_session_set_state(session, "total", &input), INPUT, "f32[4]");
    OK(latite_session_reset(session));
    OK(latite_session_set_state(session, "total", &outputs[0]));
    OK(latite_session_state(session, "total", &state));
    EXPECT(memcmp(state.data, expected, sizeof expected) == 0);
    latite_session_free(session);

    FAILS(latite_device_tensor_read(outputs[0].on_device, total, 4), USAGE, "16 bytes");
    OK(latite_device_tensor_read(outputs[0].on_device, total, sizeof total));
    EXPECT(memcmp(total, expected, sizeof expected) == 0);
    latite_device_tensor_free(outputs[0].on_device);
    latite_device_tensor_free(resident);
#ifndef RELEASED
    latite_host_buffer_free(buffer);
#endif
    latite_session_free(NULL);
    puts("done");
    return 0;
}
