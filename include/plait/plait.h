/// plait's C interface, for C99 and later, C++ and foreign function interfaces. docs/c.md is a guide.
///
/// Errors. A function that can fail returns a status, and takes `error` last. Unless that is NULL, `*error`
/// becomes NULL on success and a plait_error on failure, even with the heap exhausted. A call that fails sets
/// its other out-parameters to NULL or zero, and leaves every object usable. No exception comes out.
///
/// Arguments. They are read during the call and not kept, unless a comment says so. A pointer may be NULL
/// where a comment allows it, where its count is 0, and for any `options`; elsewhere that is an error.
/// Strings end with a 0. One in a struct may be NULL, which is the same as "".
///
/// Ownership. There are three kinds of things to give back:
///   objects  Opaque, from plait_X_create(), and ended by plait_X_destroy(), which takes NULL too. They may
///            be destroyed in any order, once no call is using them.
///   results  Whatever comes through a `const T**`, errors too. One plait_free() ends it with all that it
///            points to. It depends on no object, and any number of threads may read it.
///   ids      Networks and allocations. They are values, and one that is stale or from another runtime is
///            an error, not a crash.
///
/// Threads. Any function may be called from any number of threads at once, but a handle serves one call at a
/// time: a second caller gets PLAIT_HANDLE_IN_USE.
///
/// Growth. Later versions only add to this interface.
///   - A struct that begins with `struct_size` may gain fields. Set that to its sizeof, and all that you do
///     not need to zero, which is the default. A library that is older than the header takes the struct as
///     long as the fields that it does not know are zero, and else gives PLAIT_UNSUPPORTED.
///   - Results may gain fields, so their lists hold pointers. Never make one yourself.
///   - The other structs, which are those that stand in arrays, never change.
///   - Lists of constants may gain values.
#ifndef PLAIT_PLAIT_H_
#define PLAIT_PLAIT_H_

#include <stddef.h>
#include <stdint.h>

#define PLAIT_VERSION_MAJOR 0
#define PLAIT_VERSION_MINOR 1
#define PLAIT_VERSION_PATCH 0

#ifdef __cplusplus
extern "C" {
#endif

typedef struct plait_runtime plait_runtime;  ///< Loads networks, and keeps them within its budgets.
typedef struct plait_handle plait_handle;    ///< All that changes while a network runs.
typedef struct plait_stop plait_stop;        ///< Cancels the calls that were given it.
typedef struct plait_pool plait_pool;        ///< Runs requests on threads of its own.
typedef struct plait_token plait_token;      ///< Stands for a request that a pool has accepted.

#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

// ---- Basics ----

/// Any value but 0 is true.
typedef int32_t plait_bool;

typedef int32_t plait_status;
enum {
  PLAIT_OK = 0,
  PLAIT_MALFORMED_MODEL = 1,   ///< The model breaks the rules of its format or of an operator.
  PLAIT_UNSUPPORTED = 2,       ///< The model is valid, but needs something that plait lacks.
  PLAIT_INVALID_ARGUMENT = 3,  ///< The caller's pointers, tensors, shapes or options do not fit.
  PLAIT_HANDLE_IN_USE = 4,     ///< Another call, or a pool's request, has the handle.
  PLAIT_OUT_OF_MEMORY = 5,
  PLAIT_BUDGET_BUSY = 6,  ///< A budget had no room in time.
  PLAIT_NEVER_FITS = 7,   ///< A budget is too small for the call alone.
  PLAIT_QUEUE_FULL = 8,
  PLAIT_CANCELLED = 9,
  PLAIT_DEADLINE = 10,
  PLAIT_DEVICE_LOST = 11,
  PLAIT_FILE_ACCESS = 12,  ///< A file could not be read or written.
  PLAIT_OVER_LIMIT = 13,   ///< The model asks for more than its plait_limits allow.
  PLAIT_INTERNAL = 14      ///< A fault in plait, in a backend or in a callback.
};

/// A result.
typedef struct plait_error {
  plait_status status;
  /// Names the file, the node, what was expected and what came. If there is no memory for that, it is the
  /// name of the status.
  const char* message;
} plait_error;

/// Ends a result. It takes NULL too.
void plait_free(const void* result);

/// The library's, such as "0.1.0". This string and the next are constants.
const char* plait_version(void);
/// "ok", "out of memory" and so on, or "unknown".
const char* plait_status_name(plait_status status);

/// Nanoseconds on the clock of deadlines, which is CLOCK_MONOTONIC.
int64_t plait_now_ns(void);

// For the fields that end in `timeout_ns` or `lifetime_ns`, where 0 is the default.
#define PLAIT_AT_ONCE INT64_C(-1)
#define PLAIT_FOREVER INT64_MAX

typedef struct plait_property {
  const char* key;
  const char* value;
} plait_property;

// ---- Tensors ----

/// Four-bit elements are packed low half first. A bool is a byte.
typedef int32_t plait_type;
enum {
  PLAIT_FLOAT32 = 0,
  PLAIT_FLOAT64 = 1,
  PLAIT_FLOAT16 = 2,
  PLAIT_BFLOAT16 = 3,
  PLAIT_BOOL = 4,
  PLAIT_INT8 = 5,
  PLAIT_INT16 = 6,
  PLAIT_INT32 = 7,
  PLAIT_INT64 = 8,
  PLAIT_UINT8 = 9,
  PLAIT_UINT16 = 10,
  PLAIT_UINT32 = 11,
  PLAIT_UINT64 = 12,
  PLAIT_INT4 = 13,
  PLAIT_UINT4 = 14
};

#define PLAIT_MAX_RANK 8
/// Stands for a size or a rank that is not fixed, where a comment allows it.
#define PLAIT_DYNAMIC INT64_C(-1)

typedef struct plait_shape {
  int64_t rank;
  int64_t sizes[PLAIT_MAX_RANK];
} plait_shape;

/// A dense row-major tensor to be read, aligned to its element size.
typedef struct plait_tensor {
  const char* name;  ///< Without one, it matches a network's input by position.
  plait_type type;
  uint32_t reserved;  ///< 0.
  plait_shape shape;
  const void* data;
  size_t byte_size;    ///< Exactly what the type and the shape take.
  const char* device;  ///< The backend in whose memory it lies, such as "cuda". NULL for the host's.
} plait_tensor;

/// The caller's memory for one output. It may be larger than needed, and overlaps no other tensor of the run.
typedef struct plait_buffer {
  const char* name;  ///< Without one, it matches a network's output by position.
  plait_type type;
  uint32_t reserved;  ///< 0.
  /// Written by the run. After a failure it is the output's shape if that was known, as it is when a buffer
  /// was too small, and else all zeros.
  plait_shape shape;
  void* data;
  size_t byte_size;
  const char* device;  ///< As in plait_tensor.
} plait_buffer;

/// A result. Its items can be the inputs of another run.
typedef struct plait_tensors {
  const plait_tensor* items;
  size_t count;
} plait_tensors;

/// In a list of these, an input that is left out takes its fixed or largest shape, or else that of its state.
typedef struct plait_input_shape {
  const char* name;   ///< Without one, it matches by position.
  plait_shape shape;  ///< For a sparse matrix: rows, columns and entries.
} plait_input_shape;

/// A constant: "f32", "i64", "bool" and so on, or "invalid".
const char* plait_type_name(plait_type type);
/// What a dense tensor takes.
plait_status plait_byte_size(plait_type type, const plait_shape* shape, size_t* bytes,
                             const plait_error** error);

// ---- The runtime ----

/// The most that a backend's memory may hold. Those that work in the host's memory share one budget.
typedef struct plait_budget {
  const char* backend;
  size_t bytes;
} plait_budget;

typedef struct plait_runtime_options {
  size_t struct_size;
  /// Told, on the loading thread, of backends passed over and of fallbacks. The message lasts for the call.
  /// The function and its context are kept, until the runtime is destroyed.
  void (*diagnostics)(void* context, const char* message);
  void* diagnostics_context;
  /// For compiled GPU kernels, and for plait_load_options::cache_weights.
  const char* cache_folder;
  /// The highest instruction set for "cpu": "avx512vbmi", "avx512vnni", "avx512", "avxvnni", "avx2",
  /// "neondot" or "portable". By default the environment variable PLAIT_ISA decides, and without that the
  /// processor.
  const char* isa;
  /// Where to look for plug-ins, before the folder of the library itself.
  const char* const* plugin_folders;
  size_t plugin_folder_count;
  /// Such as {"cuda.toolkit", "/opt/cuda"}. docs/cuda.md has the list.
  const plait_property* plugin_options;
  size_t plugin_option_count;
  const plait_budget* budgets;
  size_t budget_count;
  /// How long a call waits for room in a budget. By default a minute.
  int64_t memory_timeout_ns;
  /// How long a handle that the runtime lends out is kept unused. By default a second.
  int64_t idle_handle_lifetime_ns;
} plait_runtime_options;

plait_status plait_runtime_create(const plait_runtime_options* options, plait_runtime** runtime,
                                  const plait_error** error);
/// Its handles and pools go on working. The networks and allocations that are left go with the last of them.
void plait_runtime_destroy(plait_runtime* runtime);

/// A backend that a network could ask for, or one that was looked for and cannot be used.
typedef struct plait_device {
  const char* backend;      ///< "cpu", "ref", "cuda", "cuda:1".
  const char* description;  ///< "NVIDIA H100, compute capability 9.0".
  size_t memory_bytes;      ///< Of its own.
  const char* trouble;      ///< Why it cannot be used. NULL if it can.
} plait_device;

typedef struct plait_devices {
  const plait_device* const* items;
  size_t count;
} plait_devices;

/// This loads the plug-ins and their drivers.
plait_status plait_runtime_list_devices(plait_runtime* runtime, const plait_devices** devices,
                                        const plait_error** error);

/// What the host's memory or one device's holds. The fields are read one by one while work goes on.
typedef struct plait_memory_statistics {
  const char* backend;  ///< "cpu" for the host.
  size_t budget;        ///< SIZE_MAX if there is none.
  size_t used_bytes;    ///< The next six, and what calls have been granted but not yet taken.
  size_t weight_bytes;
  size_t loading_bytes;
  size_t working_bytes;
  size_t plan_bytes;
  size_t state_bytes;
  size_t allocation_bytes;
  size_t peak_bytes;    ///< The most that `used_bytes` has been.
  size_t pinned_bytes;  ///< Of the allocations that are being used now.
  size_t waiting;       ///< Calls in line for this memory now.

  // Of a device, and counted against no budget.
  size_t driver_bytes;   ///< All else that is in use on it: contexts, libraries, kernels, other programs.
  size_t staging_bytes;  ///< The page-locked host memory that allocated handles hold for their copies.

  // Since the runtime was created.
  uint64_t waits;
  uint64_t refusals;  ///< With PLAIT_BUDGET_BUSY or PLAIT_NEVER_FITS.
  uint64_t reclaims;  ///< Times that an idle handle gave up its working memory or its plans.
  uint64_t swaps_out;
  uint64_t swaps_in;
} plait_memory_statistics;

/// The host's first, then one for each device that has been asked for.
typedef struct plait_statistics {
  const plait_memory_statistics* const* items;
  size_t count;
} plait_statistics;

plait_status plait_runtime_get_statistics(plait_runtime* runtime, const plait_statistics** statistics,
                                          const plait_error** error);
/// Frees the memory and the plans of idle handles, and returns the free heap to the system. `freed_bytes` may
/// be NULL.
plait_status plait_runtime_trim(plait_runtime* runtime, size_t* freed_bytes, const plait_error** error);

// ---- Networks ----

/// The id of a loaded network. All zeros is none.
typedef struct plait_network {
  uint64_t id;
} plait_network;

/// How coarsely a model of f32 may be computed. Sums, inputs and outputs stay f32.
typedef int32_t plait_precision;
enum {
  PLAIT_PRECISION_FLOAT32 = 0,
  PLAIT_PRECISION_TENSOR_FLOAT32 = 1,
  PLAIT_PRECISION_FLOAT16 = 2,
  PLAIT_PRECISION_BFLOAT16 = 3
};

/// Which layers skip the zeros among their weights.
typedef int32_t plait_sparse_weights;
enum {
  PLAIT_SPARSE_WEIGHTS_AUTO = 0,  ///< Those for which the backend expects it to be faster.
  PLAIT_SPARSE_WEIGHTS_NEVER = 1,
  PLAIT_SPARSE_WEIGHTS_ALWAYS = 2  ///< All that have a zero and a kernel for it.
};

/// As many threads as this thread's affinity mask and the process's quota allow.
#define PLAIT_ALL_CPUS SIZE_MAX

/// For a field of plait_limits that is to allow none at all.
#define PLAIT_LIMIT_ZERO (SIZE_MAX - 1)

/// The most that a model may ask for, where 0 is the default. One that asks for more is refused with
/// PLAIT_OVER_LIMIT, by a message that names the limit. docs/untrusted.md has the defaults, and says what to
/// set for files from strangers.
typedef struct plait_limits {
  size_t struct_size;
  size_t rank;     ///< The axes of a tensor, up to PLAIT_MAX_RANK.
  size_t nodes;    ///< plait's own, of which one node of a file may make several.
  size_t nesting;  ///< How deep If, Loop, functions and subgraphs lie in each other.
  /// One input, constant or result: at load where its shape is known, and else when a run is planned.
  size_t tensor_bytes;
  /// All that reading makes beside the file: external data, sparse weights spelled out, and copies.
  size_t reading_bytes;
  size_t function_bytes;  ///< The nodes that the calls of ONNX functions unfold into.
  /// The work of constant folding. Passing it is no error: what is left is computed in each run.
  size_t folding_steps;
} plait_limits;

typedef struct plait_load_options {
  size_t struct_size;
  /// Each node goes to the first of these that takes it. By default "cpu".
  const char* const* backends;
  size_t backend_count;
  /// Makes it an error if none of them takes a node. By default that runs on "ref", which is slow.
  plait_bool forbid_fallback;
  plait_precision precision;
  plait_sparse_weights sparse_weights;
  /// Keeps the packed weights of a `.plait` file in the runtime's cache folder, from where later loads map
  /// them. See docs/embedding.md.
  plait_bool cache_weights;
  /// The entry point of a TFLite model that has several. By default its first.
  const char* signature;
  /// Sizes that will never change, which lets more be worked out at load. PLAIT_DYNAMIC leaves one as it is.
  const plait_input_shape* fixed_shapes;
  size_t fixed_shape_count;
  /// Bounds: a larger input is refused, and handles can reserve for these. PLAIT_DYNAMIC leaves one open.
  const plait_input_shape* max_shapes;
  size_t max_shape_count;
  /// How many threads share each workload, the caller's included, up to PLAIT_ALL_CPUS. By default 1.
  size_t threads;
  int64_t memory_timeout_ns;   ///< By default the runtime's.
  const plait_limits* limits;  ///< NULL for the defaults.
} plait_load_options;

/// Loads a `.plait`, ONNX or TFLite model, known by its content. The network does not need the file
/// afterwards.
plait_status plait_network_load(plait_runtime* runtime, const char* path, const plait_load_options* options,
                                plait_network* network, const plait_error** error);
/// The same from memory, which it does not need afterwards.
plait_status plait_network_load_bytes(plait_runtime* runtime, const void* bytes, size_t byte_size,
                                      const plait_load_options* options, plait_network* network,
                                      const plait_error** error);
/// Never waits. Handles, runs and accepted requests go on working, and the weights go with the last of them.
plait_status plait_network_unload(plait_runtime* runtime, plait_network network, const plait_error** error);

/// A sequence, an optional or a sparse matrix is several ports in a row: its elements, then its companions.
/// See docs/onnx.md and docs/sparse.md.
typedef int32_t plait_role;
enum {
  PLAIT_ROLE_TENSOR = 0,
  PLAIT_ROLE_ITEM_SHAPES = 1,
  PLAIT_ROLE_PRESENCE = 2,
  PLAIT_ROLE_COO_VALUES = 3,
  PLAIT_ROLE_CSR_VALUES = 4,
  PLAIT_ROLE_CSC_VALUES = 5,
  PLAIT_ROLE_BSR_VALUES = 6,
  PLAIT_ROLE_TWO_OF_FOUR_VALUES = 7,
  PLAIT_ROLE_SPARSE_INNER = 8,
  PLAIT_ROLE_SPARSE_OUTER = 9,
  PLAIT_ROLE_SPARSE_EXTENT = 10
};

/// What the integers of a tensor stand for: (integer - zero point) * scale.
typedef struct plait_quantization {
  const float* scales;
  const int64_t* zero_points;
  size_t count;  ///< Of each: 1 for the whole tensor, or the size of `axis`.
  int64_t axis;
} plait_quantization;

/// An input, an output or a piece of state.
typedef struct plait_port {
  const char* name;
  plait_type type;
  plait_role role;
  plait_shape shape;                       ///< Its sizes, or even its rank, may be PLAIT_DYNAMIC.
  const plait_shape* max_shape;            ///< NULL unless it was bounded at load.
  const plait_quantization* quantization;  ///< NULL unless the model says that its integers stand for reals.
} plait_port;

typedef struct plait_metadata {
  const char* key;
  const char* value;
  size_t value_size;  ///< Without the 0 at its end. It may hold others.
} plait_metadata;

typedef struct plait_network_info {
  const plait_port* const* inputs;
  size_t input_count;
  const plait_port* const* outputs;
  size_t output_count;
  const plait_port* const* state;  ///< What the model itself keeps in each handle.
  size_t state_count;
  const plait_metadata* const* metadata;  ///< Sorted by key.
  size_t metadata_count;
  const plait_property* passed_over;  ///< The backends that were asked for and cannot be used, and why.
  size_t passed_over_count;
  size_t weight_bytes;
  size_t threads;  ///< Of one run.
} plait_network_info;

plait_status plait_network_describe(plait_runtime* runtime, plait_network network,
                                    const plait_network_info** info, const plait_error** error);

typedef struct plait_shapes {
  const plait_shape* items;
  size_t count;
} plait_shapes;

/// One for each output, in order. The rank is PLAIT_DYNAMIC where a shape depends on data.
plait_status plait_network_get_output_shapes(plait_runtime* runtime, plait_network network,
                                             const plait_input_shape* inputs, size_t input_count,
                                             const plait_shapes** outputs, const plait_error** error);

/// How a converted model stores the f32 weights of its products and tables.
typedef int32_t plait_weight_format;
enum {
  PLAIT_WEIGHTS_UNCHANGED = 0,
  PLAIT_WEIGHTS_FLOAT16 = 1,
  PLAIT_WEIGHTS_INT8 = 2  ///< With a scale for each output channel.
};

typedef struct plait_convert_options {
  size_t struct_size;
  const char* signature;  ///< As in plait_load_options.
  plait_weight_format weights;
  uint32_t reserved;           ///< 0.
  const plait_limits* limits;  ///< NULL for the defaults.
} plait_convert_options;

/// Optimises a model and writes it as a `.plait` file. A failure leaves an older file of that name whole.
plait_status plait_convert(const char* source, const char* destination, const plait_convert_options* options,
                           const plait_error** error);

// ---- Deadlines and cancellation ----

plait_status plait_stop_create(plait_stop** stop, const plait_error** error);
/// Every call and request that has it, now or later, ends with PLAIT_CANCELLED unless it ends first.
plait_status plait_stop_request(plait_stop* stop, const plait_error** error);
/// Accepted requests need it no longer, and are not cancelled by this.
void plait_stop_destroy(plait_stop* stop);

/// For runs, and for the other calls that may wait for memory. The deadline and the stop are checked between
/// workloads and in each round of a loop, and they end a wait for memory or in a queue.
typedef struct plait_run_options {
  size_t struct_size;
  int64_t deadline_ns;        ///< A time of plait_now_ns(). By default there is none.
  const plait_stop* stop;     ///< May be NULL.
  int64_t memory_timeout_ns;  ///< By default the runtime's.
} plait_run_options;

// ---- Handles ----
//
// Give each concurrent execution one. A handle may move between threads, and keeps its network alive. Between
// calls the runtime may free its memory to make room in a budget, unless it is prepared for real time.

/// The new handle holds no working memory.
plait_status plait_handle_create(plait_runtime* runtime, plait_network network, plait_handle** handle,
                                 const plait_error** error);
/// No pool may have an unanswered request for it.
void plait_handle_destroy(plait_handle* handle);

/// Backends that work in the host's memory share one arena, which is listed under the first of them.
typedef struct plait_arena {
  const char* backend;
  size_t bytes;            ///< Kernel scratch included.
  size_t peak_live_bytes;  ///< The most that is in use at once, which no layout could go below.
} plait_arena;

/// Inputs and outputs are the caller's, and are not part of it. Nor is state.
typedef struct plait_memory_requirement {
  size_t total_bytes;
  const plait_arena* const* arenas;
  size_t arena_count;
  /// NULL if the sizes are exact. Otherwise the first node whose shape or course depends on data; the sizes
  /// then cover the run up to that node.
  const char* data_dependent_node;
} plait_memory_requirement;

/// What a run with these shapes needs. Takes no working memory.
plait_status plait_handle_get_required_memory(plait_handle* handle, const plait_input_shape* shapes,
                                              size_t shape_count,
                                              const plait_memory_requirement** requirement,
                                              const plait_error** error);

typedef struct plait_memory_usage {
  plait_bool is_allocated;
  size_t working_bytes;  ///< Over all backends, a caller's buffer aside.
  size_t plan_bytes;     ///< Roughly, the cached plans.
  size_t state_bytes;    ///< The state, with room for its next value.
} plait_memory_usage;

/// As of the end of the latest call. It may be called while another thread has the handle.
plait_status plait_handle_get_memory_usage(const plait_handle* handle, const plait_memory_usage** usage,
                                           const plait_error** error);

/// Takes the working memory for these shapes, after which smaller ones run without growing it. Without this
/// call, runs take what they need.
plait_status plait_handle_allocate(plait_handle* handle, const plait_input_shape* shapes, size_t shape_count,
                                   const plait_run_options* options, const plait_error** error);

#define PLAIT_MEMORY_ALIGNMENT 64

/// Works in `buffer` instead of host memory of its own, until its memory is freed or it is destroyed. The
/// buffer is aligned to PLAIT_MEMORY_ALIGNMENT. A run that needs more fails with PLAIT_OUT_OF_MEMORY.
plait_status plait_handle_use_buffer(plait_handle* handle, void* buffer, size_t byte_size,
                                     const plait_error** error);
/// Returns the working memory to the operating system or the driver. Plans and state stay, and the handle can
/// run again.
plait_status plait_handle_free_memory(plait_handle* handle, const plait_error** error);

/// Until its memory is freed, plait_handle_execute_into() with these shapes makes no allocation, system call
/// or page fault and takes no lock, unless it fails. Call it once for each set of shapes. Gives
/// PLAIT_UNSUPPORTED, naming the node, if that cannot be promised.
plait_status plait_handle_prepare_real_time(plait_handle* handle, const plait_input_shape* shapes,
                                            size_t shape_count, const plait_run_options* options,
                                            const plait_error** error);

/// Queues a backend's work on the caller's CUstream or cudaStream_t, which must last until the handle's
/// memory is freed or another is chosen. NULL is CUDA's default stream. A direct run that has no state and
/// writes all its outputs to buffers on that device then returns once it is queued.
plait_status plait_handle_use_stream(plait_handle* handle, const char* backend, void* stream,
                                     const plait_error** error);
/// Goes back to a stream of its own.
plait_status plait_handle_use_own_stream(plait_handle* handle, const char* backend,
                                         const plait_error** error);
/// Waits for queued runs, and gives the first error that the device found in them.
plait_status plait_handle_synchronize(plait_handle* handle, const plait_error** error);

// ---- State ----
//
// A run that fails leaves the state as it was.

/// An output that is an input of the handle's next run.
typedef struct plait_state_binding {
  const char* output;
  const char* input;
  const plait_shape* shape;   ///< Of the zeros that it starts from. May be NULL if the input fixes that.
  const plait_tensor* value;  ///< What it starts from instead, or NULL.
} plait_state_binding;

typedef struct plait_bytes {
  const void* data;
  size_t byte_size;
} plait_bytes;

/// Replaces the handle's bindings. Runs then neither take the bound inputs nor give the bound outputs, and
/// positions count the others.
plait_status plait_handle_bind_state(plait_handle* handle, const plait_state_binding* bindings,
                                     size_t binding_count, const plait_run_options* options,
                                     const plait_error** error);
/// Goes back to the first values. It is real-time safe on a prepared handle.
plait_status plait_handle_reset_state(plait_handle* handle, const plait_run_options* options,
                                      const plait_error** error);
/// A copy of what the next run gets for this input.
plait_status plait_handle_read_state(plait_handle* handle, const char* input, const plait_tensor** value,
                                     const plait_error** error);
plait_status plait_handle_save_state(plait_handle* handle, const plait_bytes** saved,
                                     const plait_error** error);
/// Takes what a handle of the same model, with the same inputs bound, saved on any backend or machine.
plait_status plait_handle_restore_state(plait_handle* handle, const void* saved, size_t byte_size,
                                        const plait_run_options* options, const plait_error** error);

// ---- Execution ----

/// Runs the handle's network, and returns its outputs in order.
plait_status plait_handle_execute(plait_handle* handle, const plait_tensor* inputs, size_t input_count,
                                  const plait_run_options* options, const plait_tensors** outputs,
                                  const plait_error** error);
/// Runs it into the caller's buffers, one for each output. On one CPU thread, a repeat run makes no
/// allocation and no system call, and takes no lock. After a failure the buffers hold nothing of use.
plait_status plait_handle_execute_into(plait_handle* handle, const plait_tensor* inputs, size_t input_count,
                                       plait_buffer* outputs, size_t output_count,
                                       const plait_run_options* options, const plait_error** error);

// The same on a handle that the runtime lends for the call. These allocate, and keep no state.
plait_status plait_network_execute(plait_runtime* runtime, plait_network network, const plait_tensor* inputs,
                                   size_t input_count, const plait_run_options* options,
                                   const plait_tensors** outputs, const plait_error** error);
plait_status plait_network_execute_into(plait_runtime* runtime, plait_network network,
                                        const plait_tensor* inputs, size_t input_count, plait_buffer* outputs,
                                        size_t output_count, const plait_run_options* options,
                                        const plait_error** error);

// ---- Allocations and chains ----

/// The id of an immutable tensor in a backend's memory, or of a tuple of allocations. All zeros is none.
/// Release each id that you are given once. A tensor's memory goes when no id, tuple or run has it any more.
typedef struct plait_allocation {
  uint64_t runtime;
  uint64_t number;
} plait_allocation;

/// A result. plait_free() ends the list, and does not release the ids.
typedef struct plait_allocations {
  const plait_allocation* items;
  size_t count;
} plait_allocations;

/// Copies a tensor from the host into a backend's memory.
plait_status plait_allocation_create(plait_runtime* runtime, const plait_tensor* tensor, const char* backend,
                                     const plait_run_options* options, plait_allocation* allocation,
                                     const plait_error** error);
plait_status plait_allocation_release(plait_runtime* runtime, plait_allocation allocation,
                                      const plait_error** error);
/// Copies a tensor back.
plait_status plait_allocation_read(plait_runtime* runtime, plait_allocation allocation,
                                   const plait_tensor** tensor, const plait_error** error);
/// A tensor where it lies. Until the result is freed, it is not freed, swapped out or overwritten.
plait_status plait_allocation_pin(plait_runtime* runtime, plait_allocation allocation,
                                  const plait_run_options* options, const plait_tensor** tensor,
                                  const plait_error** error);

typedef struct plait_allocation_info {
  plait_bool is_tuple;
  size_t element_count;  ///< Of a tuple. The rest describes a tensor.
  plait_type type;
  plait_bool is_swapped;  ///< It lies on the host until a run needs it.
  plait_shape shape;
  const char* backend;  ///< "cpu" for the host's memory.
} plait_allocation_info;

plait_status plait_allocation_describe(plait_runtime* runtime, plait_allocation allocation,
                                       const plait_allocation_info** info, const plait_error** error);

// These copy nothing: the new ids share the tensors of the old, which stay valid.
plait_status plait_tuple_create(plait_runtime* runtime, const plait_allocation* elements,
                                size_t element_count, plait_allocation* tuple, const plait_error** error);
plait_status plait_tuple_get(plait_runtime* runtime, plait_allocation tuple, size_t index,
                             plait_allocation* element, const plait_error** error);
/// Releases the tuple, and returns an id for each of its elements.
plait_status plait_tuple_destructure(plait_runtime* runtime, plait_allocation tuple,
                                     const plait_allocations** elements, const plait_error** error);

/// An output of a step of a chain. A sparse one stands for its four parts.
typedef struct plait_step_output {
  size_t step;
  const char* name;  ///< Not needed if the step has one output.
} plait_step_output;

/// One input of a run on allocations. Set exactly one of the last three fields.
typedef struct plait_argument {
  const char* name;  ///< Without one, it matches by position.
  /// A tuple without a name stands for its elements, and one with the name of a sparse input for its parts.
  plait_allocation allocation;
  const plait_tensor* tensor;            ///< On the host. It is read where it is.
  const plait_step_output* step_output;  ///< Of an earlier step of the chain.
} plait_argument;

/// Runs on allocations, and leaves each output as a new one on the backend that computed it.
///
/// `release_inputs` releases every id among the inputs, and lets outputs take over memory that no other id
/// shares. A call that ends before its first workload releases none, and nor does one that fails with
/// PLAIT_BUDGET_BUSY or PLAIT_NEVER_FITS. Any other releases all, whether it succeeds or not.
plait_status plait_handle_execute_allocations(plait_handle* handle, const plait_argument* inputs,
                                              size_t input_count, plait_bool release_inputs,
                                              const plait_run_options* options,
                                              const plait_allocations** outputs, const plait_error** error);

typedef struct plait_step {
  plait_network network;
  const plait_argument* inputs;
  size_t input_count;
} plait_step;

/// One run, or several that feed each other. What one passes on stays on its backend, and goes after its last
/// use.
typedef struct plait_chain {
  size_t struct_size;
  const plait_step* steps;
  size_t step_count;
  const plait_step_output* results;  ///< By default all outputs of the last step.
  size_t result_count;
  plait_bool release_inputs;  ///< As in plait_handle_execute_allocations().
  uint32_t reserved;          ///< 0.
} plait_chain;

/// Checks all the steps, and then runs them in order on handles that it borrows.
plait_status plait_chain_execute(plait_runtime* runtime, const plait_chain* chain,
                                 const plait_run_options* options, const plait_allocations** results,
                                 const plait_error** error);

// ---- Asynchronous runs ----

typedef struct plait_pool_options {
  size_t struct_size;
  size_t threads;         ///< How many requests run at once. By default PLAIT_ALL_CPUS.
  size_t queue_capacity;  ///< How many more may be accepted and waiting. By default 1024.
} plait_pool_options;

/// Its threads start when they are needed.
plait_status plait_pool_create(plait_runtime* runtime, const plait_pool_options* options, plait_pool** pool,
                               const plait_error** error);
/// Shuts it down first.
void plait_pool_destroy(plait_pool* pool);

/// Higher ones go first, but not for ever: medium is passed over at most 4 times in a row, and low 16.
typedef int32_t plait_priority;
enum { PLAIT_PRIORITY_LOW = -1, PLAIT_PRIORITY_MEDIUM = 0, PLAIT_PRIORITY_HIGH = 1 };

/// A result: how a request ended.
typedef struct plait_answer {
  plait_status status;
  const char* message;          ///< As in plait_error, or "ok".
  int64_t start_ns;             ///< When a thread took it up. For one that never ran, it is `end_ns`.
  int64_t end_ns;               ///< Both are times of plait_now_ns().
  const plait_tensor* outputs;  ///< If the request gave no buffers.
  size_t output_count;
  const plait_allocation* allocations;  ///< The results of a chain, for the receiver to release once.
  size_t allocation_count;
} plait_answer;

/// These must last until the answer: the handle, the array of buffers, all that the tensors and the buffers
/// point to, and the callback's context. The rest is copied.
typedef struct plait_request {
  size_t struct_size;

  // What to run: one of these three.
  plait_network network;     ///< On a handle that the runtime lends.
  plait_handle* handle;      ///< Its requests run one at a time, in order. Meanwhile it refuses other calls.
  const plait_chain* chain;  ///< It has neither `inputs` nor `outputs`.

  const plait_tensor* inputs;
  size_t input_count;
  plait_buffer* outputs;  ///< Without them, the answer holds the outputs.
  size_t output_count;

  /// Requests of the same pool that must be done first. It holds no thread until then, and is cancelled if
  /// one of them fails.
  plait_token* const* after;
  size_t after_count;
  const plait_run_options* options;

  /// Called once, on a thread of the pool, perhaps before plait_pool_schedule() has returned. The answer is
  /// the callback's to free, then or later. It may schedule, cancel or destroy the pool, but must not wait
  /// for a request of the pool.
  void (*callback)(void* context, const plait_answer* answer);
  void* callback_context;

  plait_priority priority;
  uint32_t reserved;  ///< 0.
} plait_request;

/// A request that is accepted gets exactly one answer. One that is refused gets none: the queue is full
/// (PLAIT_QUEUE_FULL), the pool was shut down (PLAIT_CANCELLED), or an id or a token is not known. `token`
/// may be NULL if there is a callback, and the callback if there is a token.
plait_status plait_pool_schedule(plait_pool* pool, const plait_request* request, plait_token** token,
                                 const plait_error** error);
/// Blocks until no request is left unanswered. It is an error in a callback.
plait_status plait_pool_drain(plait_pool* pool, const plait_error** error);
/// Accepts no more, cancels what is queued or running, and waits for the answers. In a callback it does not
/// wait: they follow.
plait_status plait_pool_shutdown(plait_pool* pool, const plait_error** error);

/// Blocks until the request is done, and returns the request's own status and error. It may be called again.
/// `answer` may be NULL.
plait_status plait_token_wait(const plait_token* token, const plait_answer** answer,
                              const plait_error** error);
/// Whether the request has been answered, and its callback has returned.
plait_status plait_token_is_done(const plait_token* token, plait_bool* is_done, const plait_error** error);
/// The request is answered with PLAIT_CANCELLED, unless it ends first.
plait_status plait_token_cancel(plait_token* token, const plait_error** error);
/// Neither waits nor cancels.
void plait_token_destroy(plait_token* token);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif

#ifdef __cplusplus
}  // extern "C"
#endif

#endif  // PLAIT_PLAIT_H_
