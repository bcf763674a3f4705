// Exports one of a few ggml graphs, and prints what ggml computes for it.
//
//   moe-test-ggml-graphs CASE
//
// It writes graph.ggml.json and weights.gguf, and prints x and then y.

#include <ggml-cpu.h>
#include <gguf.h>
#include <moe/ggml-export.h>

#include <cmath>
#include <map>
#include <string>

using Tensor = ggml_tensor *;

constexpr int hidden = 32;
constexpr int experts = 4;
static ggml_context *c;
static gguf_context *weights;

static Tensor fill(Tensor tensor) {
  static int seed = 0;
  for (int i = 0; i < ggml_nelements(tensor); ++i, ++seed)
    ggml_get_data_f32(tensor)[i] = std::sin(1.0 * seed * seed) / 2;
  return tensor;
}

static Tensor weight(const std::string &name, int rows, int matrices = 1) {
  if (Tensor known = ggml_get_tensor(c, name.c_str()))
    return known;
  Tensor tensor = ggml_new_tensor_3d(c, GGML_TYPE_F32, hidden, rows, matrices);
  gguf_add_tensor(weights, ggml_set_name(fill(tensor), name.c_str()));
  return tensor;
}

static Tensor block(const std::string &name, Tensor x) {
  int64_t tokens = x->ne[1];
  Tensor scores =
      ggml_sigmoid(c, ggml_mul_mat(c, weight(name + "r", experts), x));
  Tensor ids = ggml_top_k(c, scores, 2);
  Tensor rows = ggml_reshape_3d(c, x, hidden, 1, tokens);
  rows = ggml_mul_mat_id(c, weight(name + "u", hidden, experts), rows, ids);
  rows = ggml_mul_mat_id(c, weight(name + "d", hidden, experts),
                         ggml_relu(c, rows), ids);
  rows = ggml_mul(
      c, rows,
      ggml_get_rows(c, ggml_reshape_3d(c, scores, 1, experts, tokens), ids));
  auto slot = [&](int index) {
    return ggml_view_2d(c, rows, hidden, tokens, rows->nb[2],
                        index * rows->nb[1]);
  };
  return ggml_add(c, slot(0), slot(1));
}

static Tensor half(Tensor x, int index) {
  return ggml_view_2d(c, x, hidden / 2, x->ne[1], x->nb[1],
                      index * x->nb[1] / 2);
}

static const std::map<std::string, Tensor (*)(Tensor)> cases = {
    {"odd names", [](Tensor x) { return block("\"é\\\n[{ =", x); }},
    {"whole model",
     [](Tensor x) {
       x = ggml_add(c, x, block("b", ggml_norm(c, x, 1e-6F)));
       return ggml_add(c, x, block("a", ggml_norm(c, x, 1e-6F)));
     }},
    {"in place",
     [](Tensor x) {
       x = ggml_sqr(c, x);
       return ggml_add(c, ggml_scale_inplace(c, x, 3), x);
     }},
    {"in place beside",
     [](Tensor x) {
       x = ggml_sqr(c, x);
       return ggml_add(c, ggml_clamp(c, half(x, 0), 0, 0.1F), half(x, 1));
     }},
    {"in place through a view",
     [](Tensor x) {
       x = ggml_sqr(c, x);
       Tensor rows = ggml_reshape_3d(c, x, hidden, 1, x->ne[1]);
       rows = ggml_scale_inplace(c, rows, 3);
       return ggml_add(c, ggml_reshape(c, rows, x), x);
     }},
    {"transposed", [](Tensor x) { return ggml_cont(c, ggml_transpose(c, x)); }},
    {"other ops",
     [](Tensor x) { return x->ne[1] == 3 ? ggml_sqr(c, x) : ggml_abs(c, x); }},
    {"one name twice", [](Tensor x) {
       Tensor other = ggml_set_name(ggml_dup_tensor(c, weight("w", 1)), "w");
       return ggml_mul(c, ggml_mul(c, x, weight("w", 1)), fill(other));
     }}};

static void print(Tensor tensor) {
  for (int i = 0; i < ggml_nelements(tensor); ++i)
    printf("%.9g ", ggml_get_data_f32(tensor)[i]);
  puts("");
}

int main(int, char **argv) {
  c = ggml_init({.mem_size = 8 << 20});
  weights = gguf_init_empty();
  Tensor x = nullptr;
  auto build = [&](int tokens) {
    x = fill(ggml_new_tensor_2d(c, GGML_TYPE_F32, hidden, tokens));
    ggml_cgraph *graph = ggml_new_graph(c);
    Tensor y = cases.at(argv[1])(ggml_set_name(x, "in=/\x1b"));
    ggml_build_forward_expand(graph, ggml_set_name(y, "y"));
    return graph;
  };
  ggml_cgraph *other = build(7);
  ggml_cgraph *graph = build(3);
  const char *error = moe_export_ggml_graph("graph.ggml.json", graph, other);
  if (error) {
    fprintf(stderr, "%s\n", error);
  } else {
    gguf_write_to_file(weights, "weights.gguf", false);
    ggml_graph_compute_with_ctx(c, graph, 1);
    print(x);
    print(ggml_graph_node(graph, -1));
  }
  gguf_free(weights);
  ggml_free(c);
  return error ? 1 : 0;
}
