/* A ggml program that hands its graph to moec.
 *
 *   moe-example-ggml export GRAPH.ggml.json WEIGHTS.gguf [TOKENS]
 *   moe-example-ggml compare ARTIFACT TOKENS
 *
 * The first writes the graph, for every token count or for TOKENS alone, and
 * its weights. The second runs the compiled graph on the weights where they lie
 * in ggml's tensors, and prints its distance from ggml's own result. */

#include <ggml-cpu.h>
#include <gguf.h>
#include <moe/ggml-export.h>
#include <moe/moert.h>

#include <math.h>

enum { HIDDEN = 128, WIDTH = 64, EXPERTS = 8, USED = 2, MAX_TOKENS = 64 };

static struct ggml_context *memory;
static struct ggml_tensor *chooser, *left, *right, *back;

static void fail(const char *message) {
  fprintf(stderr, "error: %s\n", message);
  exit(1);
}

static void check(moe_status status) {
  if (status != MOE_OK)
    fail(moe_last_error());
}

static void fill(float *values, int64_t count, float limit) {
  static uint32_t seed = 1;
  for (int64_t i = 0; i < count; ++i) {
    seed = seed * 1664525 + 1013904223;
    values[i] = limit * ((float)(seed >> 8) / (1 << 23) - 1);
  }
}

static struct ggml_tensor *make_weight(const char *name, enum ggml_type type,
                                       int columns, int rows, int matrices) {
  static float values[EXPERTS * WIDTH * HIDDEN];
  struct ggml_tensor *weight =
      ggml_new_tensor_3d(memory, type, columns, rows, matrices);
  fill(values, ggml_nelements(weight), 0.2F);
  ggml_quantize_chunk(type, values, weight->data, 0, ggml_nrows(weight),
                      columns, NULL);
  return ggml_set_name(weight, name);
}

static struct ggml_cgraph *build_graph(int tokens) {
  struct ggml_context *c = memory;
  struct ggml_tensor *x = ggml_new_tensor_2d(c, GGML_TYPE_F32, HIDDEN, tokens);
  ggml_set_input(ggml_set_name(x, "state"));

  struct ggml_tensor *scores = ggml_soft_max(c, ggml_mul_mat(c, chooser, x));
  struct ggml_tensor *ids = ggml_argsort_top_k(c, scores, USED);
  struct ggml_tensor *shares =
      ggml_get_rows(c, ggml_reshape_3d(c, scores, 1, EXPERTS, tokens), ids);

  struct ggml_tensor *rows = ggml_reshape_3d(c, x, HIDDEN, 1, tokens);
  rows = ggml_swiglu_split(c, ggml_mul_mat_id(c, left, rows, ids),
                           ggml_mul_mat_id(c, right, rows, ids));
  rows = ggml_mul(c, ggml_mul_mat_id(c, back, rows, ids), shares);
  struct ggml_tensor *y =
      ggml_add(c, ggml_view_2d(c, rows, HIDDEN, tokens, rows->nb[2], 0),
               ggml_view_2d(c, rows, HIDDEN, tokens, rows->nb[2], rows->nb[1]));
  ggml_set_output(ggml_set_name(y, "mixed"));

  struct ggml_cgraph *graph = ggml_new_graph(c);
  ggml_build_forward_expand(graph, y);
  return graph;
}

static void export_graph(const char *path, const char *weights, int tokens) {
  const char *error =
      tokens ? moe_export_ggml_graph(path, build_graph(tokens), NULL)
             : moe_export_ggml_graph(path, build_graph(1), build_graph(2));
  if (error)
    fail(error);

  struct gguf_context *file = gguf_init_empty();
  struct ggml_tensor *all[] = {chooser, left, right, back};
  for (size_t i = 0; i < sizeof all / sizeof all[0]; ++i)
    gguf_add_tensor(file, all[i]);
  if (!gguf_write_to_file(file, weights, false))
    fail("cannot write the weights");
  gguf_free(file);
}

/* The artifact lists its weights, under the names that they have in ggml. */
static moe_layer *bind_weights(moe_artifact *artifact, moe_context *context) {
  moe_tensor weights[4];
  const moe_tensor *list[4];
  for (size_t i = 0; i < 4; ++i) {
    weights[i] = (moe_tensor){.size = sizeof weights[i]};
    check(moe_artifact_tensor(artifact, 0, MOE_WEIGHT, i, &weights[i]));
    struct ggml_tensor *tensor = ggml_get_tensor(memory, weights[i].name);
    if (!tensor || ggml_nbytes(tensor) != weights[i].bytes)
      fail("the artifact is of another graph");
    weights[i].data = tensor->data;
    list[i] = &weights[i];
  }
  moe_layer *layer;
  check(moe_layer_bind_memory(context, 0, list, 4, &layer));
  return layer;
}

static void compare(const char *path, int tokens) {
  struct ggml_cgraph *graph = build_graph(tokens);
  float *x = ggml_graph_get_tensor(graph, "state")->data;
  float *expected = ggml_graph_get_tensor(graph, "mixed")->data;
  fill(x, (int64_t)tokens * HIDDEN, 1);
  if (ggml_graph_compute_with_ctx(memory, graph, 1) != GGML_STATUS_SUCCESS)
    fail("ggml cannot compute the graph");

  moe_artifact *artifact;
  moe_context *context;
  moe_tensor input = {.size = sizeof input};
  moe_context_options options = {.size = sizeof options, .device = MOE_CPU};
  check(moe_artifact_open(path, &artifact));
  check(moe_artifact_tensor(artifact, 0, MOE_INPUT, 0, &input));
  check(moe_context_create(artifact, &options, &context));
  moe_layer *layer = bind_weights(artifact, context);

  /* A graph of fixed size runs as a batch of one. */
  uint32_t batch = input.shape[0] < 0 ? tokens : 1;
  if (batch * input.bytes != sizeof(float) * tokens * HIDDEN)
    fail("the artifact is for another token count");
  static float y[MAX_TOKENS * HIDDEN];
  const void *inputs[] = {x};
  void *outputs[] = {y};
  moe_run_args args = {.size = sizeof args,
                       .tokens = batch,
                       .inputs = inputs,
                       .input_count = 1,
                       .outputs = outputs,
                       .output_count = 1};
  check(moe_layer_run(layer, &args));

  double error = 0, size = 0;
  for (int i = 0; i < tokens * HIDDEN; ++i) {
    error += (y[i] - expected[i]) * (y[i] - expected[i]);
    size += expected[i] * expected[i];
  }
  printf("relative error %g\n", sqrt(error / size));
  moe_layer_release(layer);
  moe_context_release(context);
  moe_artifact_release(artifact);
}

static int parse_tokens(const char *text) {
  long tokens = strtol(text, NULL, 10);
  if (tokens < 1 || tokens > MAX_TOKENS)
    fail("TOKENS must be from 1 to 64");
  return (int)tokens;
}

int main(int argc, char **argv) {
  memory = ggml_init((struct ggml_init_params){.mem_size = 16 << 20});
  chooser = make_weight("chooser", GGML_TYPE_F32, HIDDEN, EXPERTS, 1);
  left = make_weight("bank/left", GGML_TYPE_Q8_0, HIDDEN, WIDTH, EXPERTS);
  right = make_weight("bank/right", GGML_TYPE_Q4_0, HIDDEN, WIDTH, EXPERTS);
  back = make_weight("bank/back", GGML_TYPE_F16, WIDTH, HIDDEN, EXPERTS);

  if ((argc == 4 || argc == 5) && strcmp(argv[1], "export") == 0)
    export_graph(argv[2], argv[3], argc == 5 ? parse_tokens(argv[4]) : 0);
  else if (argc == 4 && strcmp(argv[1], "compare") == 0)
    compare(argv[2], parse_tokens(argv[3]));
  else
    fail("give 'export GRAPH WEIGHTS [TOKENS]' or 'compare ARTIFACT TOKENS'");
  ggml_free(memory);
  return 0;
}
