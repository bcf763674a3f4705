/* Writes a ggml graph to a .ggml.json file, which moe-compile, moe-import and
 * moe-ref read. This header is all there is to it: it needs C99 or C++, and
 * ggml's public interface. See docs/ggml.md. */

#ifndef MOE_GGML_EXPORT_H
#define MOE_GGML_EXPORT_H

#include <ggml.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Returns NULL, or a constant string that says why `path` was left as it was.
 *
 * `other` is the same graph, built for another number of tokens. Comparing the
 * two shows which dimensions follow that number, so the file serves every token
 * count. If `other` is NULL, it serves that of `graph` alone.
 *
 * No tensor's data is read, so the graphs need not be allocated. */
static inline const char *moe_export_ggml_graph(const char *path,
                                                struct ggml_cgraph *graph,
                                                struct ggml_cgraph *other);

/* The rest is private. */

struct moe_export_slot {
  const struct ggml_tensor *tensor, *twin;
  int index;
};

struct moe_export_state {
  FILE *file;
  const char *error;
  /* A hash table of the tensors that are written. */
  struct moe_export_slot *slots;
  size_t capacity;
  int count;
  int64_t tokens, twin_tokens;
};

static inline struct moe_export_slot *
moe_export_find(const struct moe_export_state *state,
                const struct ggml_tensor *tensor) {
  size_t at = (size_t)tensor / 16 % state->capacity;
  while (state->slots[at].tensor && state->slots[at].tensor != tensor)
    at = (at + 1) % state->capacity;
  return &state->slots[at];
}

static inline void moe_export_text(FILE *file, const char *key,
                                   const char *text, int lower_case) {
  fprintf(file, "\"%s\":\"", key);
  for (; *text; ++text) {
    int byte = (unsigned char)*text;
    if (byte < ' ' || byte == '"' || byte == '\\')
      fprintf(file, "\\u%04x", (unsigned)byte);
    else
      fputc(lower_case && byte >= 'A' && byte <= 'Z' ? byte - 'A' + 'a' : byte,
            file);
  }
  fputs("\",", file);
}

/* Returns whether the tensor follows the token count. */
static inline int moe_export_shape(struct moe_export_state *state,
                                   const struct ggml_tensor *tensor,
                                   const struct ggml_tensor *twin) {
  int64_t ne[4];
  size_t nb[4];
  int has_tokens = 0;
  int fits = tensor->view_offs == twin->view_offs;
  for (int axis = 0; axis < 4; ++axis) {
    ne[axis] = tensor->ne[axis];
    nb[axis] = has_tokens ? 0 : tensor->nb[axis];
    fits &= has_tokens ? ne[axis] == 1 && twin->ne[axis] == 1
                       : nb[axis] == twin->nb[axis];
    if (ne[axis] == twin->ne[axis])
      continue;
    if (state->tokens == state->twin_tokens) {
      state->tokens = ne[axis];
      state->twin_tokens = twin->ne[axis];
    }
    fits &= ne[axis] == state->tokens && twin->ne[axis] == state->twin_tokens;
    ne[axis] = -1;
    has_tokens = 1;
  }
  if (!fits)
    state->error = "something other than a tensor's slowest dimension follows "
                   "the token count; export the expert block alone, or give no "
                   "second graph";
  fprintf(state->file,
          "\"extents\":[%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64 "],"
          "\"strides\":[%zu,%zu,%zu,%zu],",
          ne[0], ne[1], ne[2], ne[3], nb[0], nb[1], nb[2], nb[3]);
  return has_tokens;
}

/* Writes a tensor once, after its sources, and returns its index. */
static inline int moe_export_tensor(struct moe_export_state *state,
                                    const struct ggml_tensor *tensor,
                                    const struct ggml_tensor *twin) {
  struct moe_export_slot *slot = moe_export_find(state, tensor);
  if (!twin || (slot->tensor && slot->twin != twin) ||
      strcmp(ggml_op_desc(tensor), ggml_op_desc(twin)) != 0 ||
      tensor->type != twin->type ||
      memcmp(tensor->op_params, twin->op_params, 4 * sizeof(int32_t)) != 0)
    state->error = "the two graphs differ in more than their token count";
  if (state->error || slot->tensor)
    return slot->index;

  int sources[GGML_MAX_SRC];
  int source_count = 0;
  for (int i = 0; i < GGML_MAX_SRC; ++i)
    if (tensor->src[i] && tensor->src[i] != tensor)
      sources[source_count++] =
          moe_export_tensor(state, tensor->src[i], twin->src[i]);
  if ((size_t)state->count >= state->capacity / 2)
    state->error = "the graph lacks nodes that its results depend on";
  if (state->error)
    return 0;

  FILE *file = state->file;
  fputs(state->count ? ",\n {" : "[{", file);
  moe_export_text(file, "op", ggml_op_desc(tensor), 1);
  moe_export_text(file, "type", ggml_type_name(tensor->type), 1);
  int is_weight = !moe_export_shape(state, tensor, twin) &&
                  tensor->op == GGML_OP_NONE &&
                  !(tensor->flags & GGML_TENSOR_FLAG_INPUT);
  if (tensor->name[0] || is_weight)
    moe_export_text(file, is_weight ? "weight" : "name", tensor->name, 0);
  if (tensor->flags & GGML_TENSOR_FLAG_OUTPUT)
    fputs("\"output\":true,", file);
  if (tensor->view_src)
    fprintf(file, "\"view_offset\":%zu,", tensor->view_offs);
  if (tensor->op != GGML_OP_NONE) {
    const int32_t *p = tensor->op_params;
    fprintf(file, "\"parameters\":[%d,%d,%d,%d],\"sources\":[", (int)p[0],
            (int)p[1], (int)p[2], (int)p[3]);
    for (int i = 0; i < source_count; ++i)
      fprintf(file, "%s%d", i ? "," : "", sources[i]);
    fputs("],", file);
  } else if (tensor->view_src && tensor->view_src->op != GGML_OP_NONE) {
    state->error = "ggml_view_tensor hides where a value comes from; use "
                   "ggml_view_4d";
  }
  fprintf(file, "\"contiguous\":%s}",
          ggml_is_contiguous(tensor) && ggml_is_contiguous(twin) ? "true"
                                                                 : "false");

  /* The sources may have taken the slot. */
  slot = moe_export_find(state, tensor);
  slot->tensor = tensor;
  slot->twin = twin;
  return slot->index = state->count++;
}

static inline const char *moe_export_ggml_graph(const char *path,
                                                struct ggml_cgraph *graph,
                                                struct ggml_cgraph *other) {
  if (!path || !graph || ggml_graph_n_nodes(graph) == 0)
    return "there is no path, or the graph has no nodes";
  int nodes = ggml_graph_n_nodes(graph);
  if (other && ggml_graph_n_nodes(other) != nodes)
    return "the two graphs differ in more than their token count";

  struct moe_export_state state;
  memset(&state, 0, sizeof state);
  state.capacity = (size_t)(nodes + 1) * (GGML_MAX_SRC + 1) * 2 + 1;
  state.slots =
      (struct moe_export_slot *)calloc(state.capacity, sizeof *state.slots);
  size_t size = strlen(path) + sizeof ".partial";
  char *partial = (char *)malloc(size);
  if (state.slots && partial) {
    snprintf(partial, size, "%s.partial", path);
    state.file = fopen(partial, "wbx");
  }
  if (!state.file) {
    state.error =
        "cannot create PATH.partial, in which the file is written first";
  } else {
    for (int i = 0; i < nodes; ++i)
      moe_export_tensor(&state, ggml_graph_node(graph, i),
                        ggml_graph_node(other ? other : graph, i));
    if (!state.error && other && state.tokens == state.twin_tokens)
      state.error = "the two graphs have the same token count";
    fputs("]\n", state.file);
    int failed = ferror(state.file);
    failed |= fclose(state.file);
    if (!state.error && (failed || rename(partial, path) != 0))
      state.error = "cannot write the file";
    if (state.error)
      remove(partial);
  }
  free(partial);
  free(state.slots);
  return state.error;
}

#endif /* MOE_GGML_EXPORT_H */
