
#ifndef LATITE_H
#define LATITE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum LatiteStatus {
  LATITE_STATUS_OK = 0,
  LATITE_STATUS_USAGE = 1,
  LATITE_STATUS_PROGRAM = 2,
  LATITE_STATUS_NO_DEVICE = 3,
  LATITE_STATUS_UNSUPPORTED = 4,
  LATITE_STATUS_INPUT = 5,
  LATITE_STATUS_TOO_LARGE = 6,
  LATITE_STATUS_FAULT = 7,
  LATITE_STATUS_OUT_OF_MEMORY = 8,
  LATITE_STATUS_DEVICE_LOST = 9,
  LATITE_STATUS_TIMEOUT = 10,
  LATITE_STATUS_SELF_TEST = 11,
  LATITE_STATUS_NO_SELF_TEST = 12,
  LATITE_STATUS_CPU = 13,
  LATITE_STATUS_VULKAN = 14,
  LATITE_STATUS_INTERNAL = 15,
} LatiteStatus;

typedef enum LatiteDtype {
  LATITE_DTYPE_BOOL = 0,
  LATITE_DTYPE_I8 = 1,
  LATITE_DTYPE_U8 = 2,
  LATITE_DTYPE_I16 = 3,
  LATITE_DTYPE_U16 = 4,
  LATITE_DTYPE_I32 = 5,
  LATITE_DTYPE_U32 = 6,
  LATITE_DTYPE_I64 = 7,
  LATITE_DTYPE_U64 = 8,
  LATITE_DTYPE_F16 = 9,
  LATITE_DTYPE_BF16 = 10,
  LATITE_DTYPE_F32 = 11,
  LATITE_DTYPE_F64 = 12,
} LatiteDtype;

typedef struct LatiteDevice LatiteDevice;

typedef struct LatiteDeviceTensor LatiteDeviceTensor;

typedef struct LatiteProgram LatiteProgram;

typedef struct LatiteSession LatiteSession;

typedef struct LatiteOptions {
  const char *device;
  const char *pipeline_cache;
  const char *disable;
  uint32_t timeout_ms;
  bool validate;
} LatiteOptions;

typedef struct LatiteVulkan {
  void (*get_instance_proc_addr)(void);
  void *instance;
  void *physical_device;
  void *device;
  const char *features;
  uint32_t api_version;
  uint32_t queue_family;
  uint32_t queue_index;
  bool full_subgroups;
} LatiteVulkan;

typedef struct LatitePort {
  const char *name;
  const char *description;
  uint32_t dtype;
  size_t rank;
  const int64_t *shape;
} LatitePort;

typedef struct LatiteSignature {
  const char *name;
  size_t input_count;
  const struct LatitePort *inputs;
  size_t output_count;
  const struct LatitePort *outputs;
} LatiteSignature;

typedef struct LatiteTensor {
  uint32_t dtype;
  size_t rank;
  const size_t *shape;
  const void *data;
  size_t bytes;
  struct LatiteDeviceTensor *on_device;
} LatiteTensor;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

const char *latite_version(void);

enum LatiteStatus latite_device_open(const struct LatiteOptions *options, struct LatiteDevice **out);

enum LatiteStatus latite_device_from_vulkan(const struct LatiteVulkan *vulkan,
                                            const struct LatiteOptions *options,
                                            struct LatiteDevice **out);

const char *latite_device_name(const struct LatiteDevice *device);

uint64_t latite_device_allocated_bytes(const struct LatiteDevice *device);

void latite_device_free(struct LatiteDevice *device);

enum LatiteStatus latite_program_load(const struct LatiteDevice *device, const char *path, struct LatiteProgram **out);

enum LatiteStatus latite_program_load_bytes(const struct LatiteDevice *device,
                                            const void *data,
                                            size_t bytes,
                                            struct LatiteProgram **out);

enum LatiteStatus latite_program_load_fd(const struct LatiteDevice *device,
                                         int fd,
                                         uint64_t offset,
                                         uint64_t bytes,
                                         struct LatiteProgram **out);

const struct LatiteSignature *latite_program_signature(const struct LatiteProgram *program, size_t method);

enum LatiteStatus latite_program_self_test(const struct LatiteProgram *program);

void latite_program_free(struct LatiteProgram *program);

enum LatiteStatus latite_session_create(const struct LatiteProgram *program, struct LatiteSession **out);

enum LatiteStatus latite_session_select(struct LatiteSession *session, const char *method);

enum LatiteStatus latite_session_keep_on_device(struct LatiteSession *session, size_t output, bool keep);

enum LatiteStatus latite_session_run(struct LatiteSession *session,
                                     const struct LatiteTensor *inputs,
                                     size_t input_count,
                                     struct LatiteTensor *outputs,
                                     size_t output_count);

enum LatiteStatus latite_session_reset(struct LatiteSession *session);

enum LatiteStatus latite_session_state(struct LatiteSession *session, const char *name, struct LatiteTensor *out);

enum LatiteStatus latite_session_set_state(struct LatiteSession *session,
                                           const char *name,
                                           const struct LatiteTensor *tensor);

void latite_session_free(struct LatiteSession *session);

const char *latite_last_error(void);

enum LatiteStatus latite_device_tensor_create(const struct LatiteDevice *device,
                                              const struct LatiteTensor *tensor,
                                              struct LatiteDeviceTensor **out);

enum LatiteStatus latite_device_tensor_read(const struct LatiteDeviceTensor *tensor, void *data, size_t bytes);

void latite_device_tensor_free(struct LatiteDeviceTensor *tensor);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* LATITE_H */
