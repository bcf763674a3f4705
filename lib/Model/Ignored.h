// Which names belong to an expert block, and which of those are not read on
// purpose. A name of the block that is neither read nor listed here is refused.

#ifndef MOE_LIB_MODEL_IGNORED_H
#define MOE_LIB_MODEL_IGNORED_H

#include <span>
#include <string>

#include <fnmatch.h>

namespace moe {

/// As a shell writes them.
using Patterns = std::span<const char *const>;

inline bool matches(Patterns patterns, const std::string &name) {
  for (const char *pattern : patterns)
    if (fnmatch(pattern, name.c_str(), 0) == 0)
      return true;
  return false;
}

// clang-format off

// A layer's tensors, in a GGUF and in a checkpoint.
constexpr const char *blockTensors[] = {
  "ffn*", "pre_ffw*", "post_ffw*", "exp*", "moe*", "mlp*", "router*", "shared_*",
  "block_sparse_moe*", "feed_forward*", "gate.*", "share_*"};
constexpr const char *ignoredTensors[] = {
  // The norms around the block, and the mixing of the residual.
  "ffn_norm*", "post_ffw_norm.*", "mlp_norm.*", "ffn_res_query.*",
  "ffn_res_score.*", "ffn_conv_*", "ffn_post_conv.*", "mlp_hyper_connection.*",
  "ffn_hc.*",
  // Activations are not rounded to FP8 or FP4.
  "*input_scale", "*input_global_scale", "*activation_scale",
  // The bias for image tokens.
  "exp_probs_b_vl.*",
  // It repeats what config.json implies.
  "*.weight_shape"};

/// With external routing these are the caller's: the router, the shared expert
/// and the norms of the branches.
constexpr const char *unroutedTensors[] = {
  "ffn_gate_inp*", "exp_probs_b*", "ffn_gate_tid2eid.*", "*_shexp.*",
  "pre_ffw_norm_2.*", "post_ffw_norm_[12].*"};
constexpr const char *denseTensors[] = {"ffn_gate.*", "ffn_up.*", "ffn_down.*"};

// A GGUF's keys without the architecture, and those of config.json.
constexpr const char *blockKeys[] = {
  "*expert*", "*moe*", "*route*", "*routing*", "*swiglu*", "*scoring*",
  "*score_func*", "*gating_func*", "topk*", "*top_k_prob", "norm_topk*",
  "n_group", "hidden_act*", "activation*", "mlp_*"};
constexpr const char *ignoredKeys[] = {
  // The tensors show these widths, and which layers have experts.
  "*feed_forward_length", "*intermediate_size", "expert_latent_length",
  "moe_latent_size", "moe_every_n_layers", "moe_layer*",
  "interleave_moe_layer_step", "mlp_only_layers", "mlp_layer_types", "mlp_bias",
  "expert_layer_*", "n_shared_experts", "moe_every_n_layer", "use_moe",
  "num_shared_expert", "use_mixed_mlp_moe",
  // The tensors show this too.
  "expert_dtype",
  // They serve training, or choose kernels. The router always runs in f32.
  "*_loss*", "*jitter*", "*dropout", "output_router_logits",
  "*experts_implementation", "*router_dtype", "enable_moe_fp32_combine",
  "moe_shared_expert_overlap",
  // They describe other parts of the model.
  "attention.*", "vision.*", "audio.*", "classifier.*", "decision.*", "mtp*",
  "mlp_alpha_factor", "mlp_beta_factor"};

/// llama.cpp may write these into any model, and obeys them only in some
/// architectures: see `Architecture::Feature`.
constexpr const char *llamaCppKeys[] = {
  "expert_count", "expert_used_count", "expert_shared_count",
  "expert_gating_func", "expert_weights_norm", "expert_weights_scale",
  "expert_group_count", "expert_group_used_count", "expert_group_scale",
  "experts_per_group", "swiglu_clamp", "swiglu_clamp_exp", "swiglu_clamp_shexp",
  "activation.situ_beta", "activation.situ_linear_beta", "router_hidden_size",
  "router_logit_softcapping"};

// Every key in quantization_config belongs to the block.
constexpr const char *ignoredQuantizationKeys[] = {
  // The tensors show which modules are quantised, and their types and shapes.
  "*modules*", "ignore*", "targets", "lm_head", "*block_name*", "module_name*",
  "*dtype", "data_type", "fmt", "scale_fmt", "*bits", "w_bit", "*group_size",
  "*_per_tensor", "sparsity_config", "quantization_status", "is_checkpoint_*",
  // Activations and the KV cache are not rounded.
  "activation_scheme", "*_activations", "act_*", "kv_cache*",
  // How the weights were found, and by whom.
  "damp_*", "true_sequential", "mse", "v2*", "observer*",
  "dataset", "tokenizer", "pad_token_id", "batch_size", "*samples", "*seqlen",
  "iters", "lr", "minmax_lr", "amp", "enable_*_tuning", "enable_quanted_input",
  "gradient_*", "low_*_usage", "cache_block_outputs",
  "global_compression_ratio", "model_*", "meta", "provider", "producer",
  "*version", "method", "pack_impl",
  // Which kernels another engine takes.
  "backend", "*exllama*", "use_cuda_fp16", "*fuse*", "max_input_length", "dequantize",
  "run_compressed"};

// clang-format on

} // namespace moe

#endif // MOE_LIB_MODEL_IGNORED_H
