// Loads a network and classifies four drawings:  build/samples/embed_c samples/digits/digits.onnx
#include <stdio.h>

#include <plait/plait.h>

enum { kDrawings = 4, kPixels = 64, kDigits = 10 };

// 1, 4, 7 and 0, each eight rows of eight pixels.
static const char* const drawings[kDrawings] = {
    "...##......##.....###......##......##......##......##......##...",
    "....#......##......#......##.#...##..#...######......#......#...",
    ".######......##......#......##....#####....##......#......##....",
    "...##.....####....#..#....#..##...#..##...#..#....####.....##..."};

static plait_status classify(plait_handle* handle, const char* drawing, const plait_error** error) {
  float pixels[kPixels];
  for (int i = 0; i < kPixels; ++i) {
    pixels[i] = drawing[i] == '#' ? 1.0F : 0.0F;
  }
  float scores[kDigits];
  const plait_tensor input = {.name = "image",
                              .type = PLAIT_FLOAT32,
                              .shape = {.rank = 4, .sizes = {1, 1, 8, 8}},
                              .data = pixels,
                              .byte_size = sizeof pixels};
  plait_buffer output = {
      .name = "probabilities", .type = PLAIT_FLOAT32, .data = scores, .byte_size = sizeof scores};
  const plait_status status = plait_handle_execute_into(handle, &input, 1, &output, 1, NULL, error);
  if (status == PLAIT_OK) {
    int best = 0;
    for (int digit = 1; digit < kDigits; ++digit) {
      best = scores[digit] > scores[best] ? digit : best;
    }
    printf("%d\n", best);
  }
  return status;
}

int main(int argc, char** argv) {
  const char* path = argc > 1 ? argv[1] : "samples/digits/digits.onnx";
  const plait_error* error = NULL;
  plait_runtime* runtime = NULL;
  plait_network network;
  // A handle holds all that changes during a run. Keep one for each thread, for as many runs as it makes.
  plait_handle* handle = NULL;

  int ok = plait_runtime_create(NULL, &runtime, &error) == PLAIT_OK &&
           plait_network_load(runtime, path, NULL, &network, &error) == PLAIT_OK &&
           plait_handle_create(runtime, network, &handle, &error) == PLAIT_OK;
  for (int i = 0; ok && i < kDrawings; ++i) {
    ok = classify(handle, drawings[i], &error) == PLAIT_OK;
  }
  if (!ok) {
    fprintf(stderr, "%s: %s\n", plait_status_name(error->status), error->message);
  }

  plait_free(error);
  plait_handle_destroy(handle);
  plait_runtime_destroy(runtime);
  return ok ? 0 : 1;
}
