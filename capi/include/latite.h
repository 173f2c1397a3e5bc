// The C interface of the latite runtime. docs/embedding.md is its guide.
//
// A function that can fail returns a LatiteStatus, and latite_last_error() then gives the message. Every pointer must
// be valid for what its type and length say. A null one is LATITE_STATUS_USAGE, unless its description allows it.
// Strings are UTF-8 and end in a zero. Devices, programs and device tensors may be shared between threads; a session is
// for one thread at a time. Objects keep alive what they depend on, so they can be freed in any order.
//
// Define LATITE_CHAT for the chat functions, which only a library built with the `chat` feature has.

#ifndef LATITE_H
#define LATITE_H

// Generated from capi/src by cbindgen. To update: LATITE_BLESS=1 cargo test -p latite-capi header

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Later versions may add codes.
typedef enum LatiteStatus {
  LATITE_STATUS_OK = 0,
  // A null pointer, a wrong count or an invalid setting.
  LATITE_STATUS_USAGE = 1,
  // The file is unreadable, damaged or malformed.
  LATITE_STATUS_PROGRAM = 2,
  // There is no Vulkan loader, driver or matching device.
  LATITE_STATUS_NO_DEVICE = 3,
  // The program needs something that the device, or this build, lacks.
  LATITE_STATUS_UNSUPPORTED = 4,
  // A wrong name, type or shape, or a broken bound.
  LATITE_STATUS_INPUT = 5,
  // At these sizes, a tensor is too large for the device.
  LATITE_STATUS_TOO_LARGE = 6,
  // An index was out of range. States may have been updated in part.
  LATITE_STATUS_FAULT = 7,
  LATITE_STATUS_OUT_OF_MEMORY = 8,
  // Free everything, and open the device again.
  LATITE_STATUS_DEVICE_LOST = 9,
  // The session's next use, or freeing it, waits for the work.
  LATITE_STATUS_TIMEOUT = 10,
  // The device does not reproduce the program's sample outputs.
  LATITE_STATUS_SELF_TEST = 11,
  LATITE_STATUS_NO_SELF_TEST = 12,
  // A CPU segment failed.
  LATITE_STATUS_CPU = 13,
  // Any other failure of the driver, or a message from the validation layer.
  LATITE_STATUS_VULKAN = 14,
  // A bug in latite. Free the session.
  LATITE_STATUS_INTERNAL = 15,
#if defined(LATITE_CHAT)
  // A chat has no room for more tokens. Its conversation is kept.
  LATITE_STATUS_CONTEXT_FULL = 16,
#endif
} LatiteStatus;

// The values of a `dtype` field. A bool takes one byte.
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

#if defined(LATITE_CHAT)
// A conversation and its KV cache, for one thread at a time. docs/chat.md is the guide.
typedef struct LatiteChat LatiteChat;
#endif

// An open Vulkan device.
typedef struct LatiteDevice LatiteDevice;

// A tensor in a device's memory. It never changes.
typedef struct LatiteDeviceTensor LatiteDeviceTensor;

// Host memory that a device fetches by itself.
typedef struct LatiteHostBuffer LatiteHostBuffer;

// A program with its weights on a device.
typedef struct LatiteProgram LatiteProgram;

// A program's state and working memory.
typedef struct LatiteSession LatiteSession;

#if defined(LATITE_CHAT)
// How replies are drawn.
typedef struct LatiteChatSettings {
  // 0 takes the likeliest token.
  float temperature;
  // Draws from this many of the likeliest tokens. 0 means all.
  uint32_t top_k;
  // Of those, draws from the fewest that have this share of their probability.
  float top_p;
  // The most tokens in a reply. SIZE_MAX means no limit.
  size_t max_tokens;
} LatiteChatSettings;
#endif

#if defined(LATITE_CHAT)
// One turn of a conversation.
typedef struct LatiteChatMessage {
  // "system", "user" or "assistant".
  const char *role;
  const char *content;
} LatiteChatMessage;
#endif

// All zeros are the defaults.
typedef struct LatiteOptions {
  // A device's number, or part of its name. Null takes the best.
  const char *device;
  // A folder to keep compiled pipelines in. Null keeps none.
  const char *pipeline_cache;
  // Features to leave unused, between commas, as `latite devices` names them. May be null.
  const char *disable;
  // How long a run waits for each partition. 0 waits for ever.
  uint32_t timeout_ms;
  // Turns on the validation layer, and makes any message an error.
  bool validate;
} LatiteOptions;

// A Vulkan device that the app created, and how.
typedef struct LatiteVulkan {
  // Its `PFN_vkGetInstanceProcAddr`, cast.
  void (*get_instance_proc_addr)(void);
  // `VkInstance`.
  void *instance;
  // `VkPhysicalDevice`.
  void *physical_device;
  // `VkDevice`.
  void *device;
  // The features that the app enabled, between commas, as `latite devices` names them. May be null.
  const char *features;
  // The `apiVersion` that the instance was created with.
  uint32_t api_version;
  // A queue that can compute. No other thread may use it during a call into this library.
  uint32_t queue_family;
  uint32_t queue_index;
  // Whether the app enabled `subgroupSizeControl` and `computeFullSubgroups`.
  bool full_subgroups;
} LatiteVulkan;

// An input or an output of a method.
typedef struct LatitePort {
  const char *name;
  // For people, such as "f32[batch, 1000]".
  const char *description;
  // A LatiteDtype.
  uint32_t dtype;
  size_t rank;
  // -1 for an extent that varies.
  const int64_t *shape;
} LatitePort;

// What a method takes and gives.
typedef struct LatiteSignature {
  const char *name;
  size_t input_count;
  const struct LatitePort *inputs;
  size_t output_count;
  const struct LatitePort *outputs;
} LatiteSignature;

// A dense, row-major tensor. It owns nothing but `on_device`.
typedef struct LatiteTensor {
  // A LatiteDtype.
  uint32_t dtype;
  size_t rank;
  const size_t *shape;
  // As an input, it needs no alignment.
  const void *data;
  size_t bytes;
  // If it is not null, the tensor is this one, and an input's other fields are ignored.
  struct LatiteDeviceTensor *on_device;
} LatiteTensor;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The library's version, such as "0.1.0".
const char *latite_version(void);

#if defined(LATITE_CHAT)
// An empty conversation with a program from `latite export`.
enum LatiteStatus latite_chat_create(const struct LatiteProgram *program, struct LatiteChat **out);
#endif

#if defined(LATITE_CHAT)
// Fills `out` with the settings, which begin as the model's publisher chose them.
enum LatiteStatus latite_chat_settings(const struct LatiteChat *chat, struct LatiteChatSettings *out);
#endif

#if defined(LATITE_CHAT)
enum LatiteStatus latite_chat_set_settings(struct LatiteChat *chat, const struct LatiteChatSettings *settings);
#endif

#if defined(LATITE_CHAT)
// Makes the draws from here on repeatable.
enum LatiteStatus latite_chat_seed(struct LatiteChat *chat, uint64_t seed);
#endif

#if defined(LATITE_CHAT)
// Adds a user's message, and begins the reply. On an error the conversation is as it was.
enum LatiteStatus latite_chat_send(struct LatiteChat *chat, const char *message);
#endif

#if defined(LATITE_CHAT)
// Runs at most one step of the model. `*out` is then the reply's next piece of whole characters, which may be empty
// and lasts until the chat's next use; or null, if the reply has ended. To interrupt the reply, stop calling.
enum LatiteStatus latite_chat_next(struct LatiteChat *chat, const char **out);
#endif

#if defined(LATITE_CHAT)
// Fills `out` with a message, which lasts until the chat's next use. Past the last one, its fields are null.
enum LatiteStatus latite_chat_message(struct LatiteChat *chat, size_t index, struct LatiteChatMessage *out);
#endif

#if defined(LATITE_CHAT)
// Adds a message that gets no reply, such as the system's.
enum LatiteStatus latite_chat_add(struct LatiteChat *chat, const char *role, const char *content);
#endif

#if defined(LATITE_CHAT)
// Keeps the first `count` messages, which stay cached.
enum LatiteStatus latite_chat_truncate(struct LatiteChat *chat, size_t count);
#endif

#if defined(LATITE_CHAT)
// `chat` may be null.
void latite_chat_free(struct LatiteChat *chat);
#endif

// Opens a device. With null `options`, the LATITE_ environment variables apply.
enum LatiteStatus latite_device_open(const struct LatiteOptions *options, struct LatiteDevice **out);

// Like `latite_device_open`, for work that should yield to others on the GPU, such as drawing the screen. It asks for
// a queue of low priority, keeps submissions short, and never polls.
enum LatiteStatus latite_device_open_low_priority(const struct LatiteOptions *options, struct LatiteDevice **out);

// Whether the driver granted a queue of low priority. False for a null device.
bool latite_device_has_low_priority(const struct LatiteDevice *device);

// Runs on the app's own device, which must outlive all that is made from the result. `options` may be null.
enum LatiteStatus latite_device_from_vulkan(const struct LatiteVulkan *vulkan,
                                            const struct LatiteOptions *options,
                                            struct LatiteDevice **out);

// It lasts as long as `device`. "" for a null device.
const char *latite_device_name(const struct LatiteDevice *device);

// The Vulkan memory that everything on this device holds now. 0 for a null device.
uint64_t latite_device_allocated_bytes(const struct LatiteDevice *device);

// `device` may be null.
void latite_device_free(struct LatiteDevice *device);

// Maps, verifies and uploads a .ltp file. It must not be changed in place while the program or a session of it lives.
enum LatiteStatus latite_program_load(const struct LatiteDevice *device, const char *path, struct LatiteProgram **out);

// Loads a copy of a program that is in memory. The copy stays, beside the weights on the device.
enum LatiteStatus latite_program_load_bytes(const struct LatiteDevice *device,
                                            const void *data,
                                            size_t bytes,
                                            struct LatiteProgram **out);

// Loads a program that is in memory, with no copy. The bytes must stay valid and unchanged until the program and all
// its sessions are freed. They need no alignment.
enum LatiteStatus latite_program_load_in_place(const struct LatiteDevice *device,
                                               const void *data,
                                               size_t bytes,
                                               struct LatiteProgram **out);

// Maps a program that lies inside a larger file, as `AAsset_openFileDescriptor64` describes one. The caller may close
// `fd` afterwards. On Windows this is LATITE_STATUS_UNSUPPORTED.
enum LatiteStatus latite_program_load_fd(const struct LatiteDevice *device,
                                         int fd,
                                         uint64_t offset,
                                         uint64_t bytes,
                                         struct LatiteProgram **out);

// The signature of a method, or null past the last. There is always a method 0. It lasts as long as `program`.
const struct LatiteSignature *latite_program_signature(const struct LatiteProgram *program, size_t method);

// Says whether this device reproduces the sample outputs that the program carries.
enum LatiteStatus latite_program_self_test(const struct LatiteProgram *program);

// `program` may be null.
void latite_program_free(struct LatiteProgram *program);

// A session with its own copy of the initial state. It runs method 0 until another is selected.
enum LatiteStatus latite_session_create(const struct LatiteProgram *program, struct LatiteSession **out);

// Chooses the method that later calls run.
enum LatiteStatus latite_session_select(struct LatiteSession *session, const char *method);

// Chooses whether an output of the selected method stays on the device.
enum LatiteStatus latite_session_keep_on_device(struct LatiteSession *session, size_t output, bool keep);

// Runs the selected method, and on success fills `outputs`. Both arrays follow its signature.
//
// An output's `shape` and `data` point into the session, and last until its next use. They must not be an input of that
// use: copy them, or keep the output on the device. One that is kept there has a null `data`, and an `on_device` that
// the caller must free.
enum LatiteStatus latite_session_run(struct LatiteSession *session,
                                     const struct LatiteTensor *inputs,
                                     size_t input_count,
                                     struct LatiteTensor *outputs,
                                     size_t output_count);

// Puts every state back as it was when the session began.
enum LatiteStatus latite_session_reset(struct LatiteSession *session);

// Copies a state to the host. `out` points into the session, and lasts until its next use.
enum LatiteStatus latite_session_state(struct LatiteSession *session, const char *name, struct LatiteTensor *out);

// Replaces a state with a tensor of the type that `latite_session_state` gives.
enum LatiteStatus latite_session_set_state(struct LatiteSession *session,
                                           const char *name,
                                           const struct LatiteTensor *tensor);

// Waits for a run that timed out. `session` may be null.
void latite_session_free(struct LatiteSession *session);

// The message of this thread's last failure, or "". It lasts until the thread's next failure.
const char *latite_last_error(void);

// Copies a tensor to the device.
enum LatiteStatus latite_device_tensor_create(const struct LatiteDevice *device,
                                              const struct LatiteTensor *tensor,
                                              struct LatiteDeviceTensor **out);

// Copies a device tensor to `data`. `bytes` must be its size.
enum LatiteStatus latite_device_tensor_read(const struct LatiteDeviceTensor *tensor, void *data, size_t bytes);

// `tensor` may be null.
void latite_device_tensor_free(struct LatiteDeviceTensor *tensor);

// Allocates zeroed memory to fill with inputs. An input whose `data` lies in it, at a multiple of 256 bytes from its
// start, reaches the device with no copy on the host.
enum LatiteStatus latite_host_buffer_create(const struct LatiteDevice *device,
                                            size_t bytes,
                                            struct LatiteHostBuffer **out);

// The buffer's first byte, or null if `buffer` is.
void *latite_host_buffer_data(struct LatiteHostBuffer *buffer);

// `buffer` may be null.
void latite_host_buffer_free(struct LatiteHostBuffer *buffer);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* LATITE_H */
