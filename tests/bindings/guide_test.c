// Runs the code of docs/c.md on the digits model.
#include "guide.h"

#define CHECK(condition)                                              \
  do {                                                                \
    if (!(condition)) {                                               \
      fprintf(stderr, "line %d: not so: %s\n", __LINE__, #condition); \
      return 1;                                                       \
    }                                                                 \
  } while (0)

enum { kPixels = 64, kDigits = 10 };

static int is_a_one(const plait_tensor* scores) {
  return scores->byte_size == kDigits * sizeof(float) && ((const float*)scores->data)[1] > 0.5F;
}

int main(int argc, char** argv) {
  CHECK(argc == 2);
  const char* one = "...##......##.....###......##......##......##......##......##...";
  float pixels[kPixels];
  for (int i = 0; i < kPixels; ++i) {
    pixels[i] = one[i] == '#' ? 1.0F : 0.0F;
  }
  const plait_tensor image = {
      .type = PLAIT_FLOAT32, .shape = {4, {1, 1, 8, 8}}, .data = pixels, .byte_size = sizeof pixels};

  plait_runtime* runtime = NULL;
  CHECK(create_runtime(&runtime, NULL) == PLAIT_OK);
  plait_network network;
  CHECK(!load(runtime, "absent.onnx", &network));
  CHECK(load_upload(runtime, argv[1], &network, NULL) == PLAIT_OK);
  CHECK(load(runtime, argv[1], &network));
  CHECK(print_inputs(runtime, network, NULL) == PLAIT_OK);

  plait_handle* handle = NULL;
  CHECK(plait_handle_create(runtime, network, &handle, NULL) == PLAIT_OK);
  const plait_tensors* outputs = NULL;
  CHECK(run_within(handle, &image, 0, &outputs, NULL) == PLAIT_DEADLINE);
  CHECK(run_within(handle, &image, 600000, &outputs, NULL) == PLAIT_OK);
  CHECK(is_a_one(&outputs->items[0]));
  plait_free(outputs);
  plait_handle_destroy(handle);

  plait_pool* pool = NULL;
  CHECK(plait_pool_create(runtime, NULL, &pool, NULL) == PLAIT_OK);
  const plait_answer* answer = NULL;
  CHECK(run_in_pool(pool, network, &image, &answer, NULL) == PLAIT_OK);
  CHECK(is_a_one(&answer->outputs[0]));
  plait_free(answer);
  plait_pool_destroy(pool);
  plait_runtime_destroy(runtime);
  return 0;
}
