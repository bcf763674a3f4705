/* Runs four tokens through a model's first MoE layer, on the CPU or the GPU.
 *
 *   moe-compile model.gguf --max-tokens 512 -o model.moe
 *   moe-example model.moe model.gguf */

#include <moe/moert.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(moe_status status) {
  if (status != MOE_OK) {
    fprintf(stderr, "error: %s\n", moe_last_error());
    exit(1);
  }
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: %s ARTIFACT MODEL\n", argv[0]);
    return 1;
  }
  const uint32_t tokens = 4;

  /* The artifact says what it takes. */
  moe_artifact *artifact;
  moe_artifact_info info = {.size = sizeof info};
  moe_tensor input = {.size = sizeof input};
  check(moe_artifact_open(argv[1], &artifact));
  check(moe_artifact_describe(artifact, &info));
  check(moe_artifact_tensor(artifact, info.layers[0], MOE_INPUT, 0, &input));
  if (strcmp(input.type, "f32") != 0 || input.rank != 2) {
    fprintf(stderr, "error: this example needs f32 activations\n");
    return 1;
  }

  /* Once: load the code, allocate the workspace and bind the weights. */
  moe_context *context;
  moe_model *model;
  moe_layer *layer;
  moe_context_options options = {.size = sizeof options, .max_tokens = tokens};
  check(moe_context_create(artifact, &options, &context));
  check(moe_model_open(argv[2], &model));
  check(moe_layer_bind_model(context, info.layers[0], model, &layer));
  moe_model_release(model);

  /* An engine has x and y on the device already. Both are [tokens, hidden]. */
  size_t hidden = input.shape[1];
  size_t bytes = tokens * input.bytes;
  float *host = malloc(bytes);
  if (!host)
    return 1;
  for (size_t i = 0; i < tokens * hidden; ++i)
    host[i] = (float)(i % 7) - 3;
  void *x, *y;
  check(moe_memory_allocate(context, bytes, &x));
  check(moe_memory_allocate(context, bytes, &y));
  check(moe_memory_write(context, x, host, bytes));

  /* For each batch. The second output, the chosen experts, is left off. */
  const void *inputs[] = {x};
  moe_run_args args = {.size = sizeof args,
                       .tokens = tokens,
                       .inputs = inputs,
                       .input_count = 1,
                       .outputs = &y,
                       .output_count = 1};
  check(moe_layer_run(layer, &args));

  check(moe_memory_read(context, host, y, bytes));
  for (size_t token = 0; token < tokens; ++token)
    printf("y[%zu][0] = %g\n", token, host[token * hidden]);

  free(host);
  moe_memory_free(context, x);
  moe_memory_free(context, y);
  moe_layer_release(layer);
  moe_context_release(context);
  moe_artifact_release(artifact);
  return 0;
}
