#include "vulkan/Pipelines.h"

namespace moe::vulkan {

Pipelines::~Pipelines() {
  if (gpu.isInherited())
    return;
  (void)gpu.finish();
  for (VkPipeline pipeline : pipelines)
    gpu.api.vkDestroyPipeline(gpu.device, pipeline, nullptr);
  gpu.api.vkDestroyPipelineLayout(gpu.device, layout, nullptr);
}

Status Pipelines::createLayout() {
  VkPushConstantRange range{VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(Parameters)};
  VkPipelineLayoutCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
      .pushConstantRangeCount = 1,
      .pPushConstantRanges = &range};
  return check(
      gpu.api.vkCreatePipelineLayout(gpu.device, &info, nullptr, &layout),
      "load the artifact's GPU code");
}

/// Codes and scales are often subnormal f16. A driver that cannot promise to
/// keep those must not be asked to.
static Words withoutDenormPreserve(std::span<const uint32_t> module) {
  constexpr size_t headerWords = 5;
  constexpr uint32_t opCapability = 2 << 16 | 17;
  constexpr uint32_t opExecutionMode = 4 << 16 | 16;
  constexpr uint32_t capability = 4464;
  constexpr uint32_t mode = 4459;
  Words kept;
  for (size_t count = headerWords; count && count <= module.size();
       count = module.empty() ? 0 : module[0] >> 16) {
    if (!(module[0] == opCapability && module[1] == capability) &&
        !(module[0] == opExecutionMode && module[2] == mode))
      kept.insert(kept.end(), module.begin(), module.begin() + count);
    module = module.subspan(count);
  }
  return kept;
}

Status Pipelines::add(Words module, const char *name, uint32_t threads,
                      const Target &target) {
  if (!layout)
    MOE_TRY(createLayout());
  if (!gpu.adapter.v12.shaderDenormPreserveFloat16)
    module = withoutDenormPreserve(module);
  VkShaderModuleCreateInfo code{.sType =
                                    VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                .codeSize = module.size() * sizeof(uint32_t),
                                .pCode = module.data()};
  VkShaderModule shader = nullptr;
  MOE_TRY(
      check(gpu.api.vkCreateShaderModule(gpu.device, &code, nullptr, &shader),
            "load kernel ", name));

  uint32_t lanes = gpu.adapter.chooseSubgroupSize(target);
  VkPipelineShaderStageRequiredSubgroupSizeCreateInfo size{
      .sType =
          VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
      .requiredSubgroupSize = lanes};
  VkComputePipelineCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .pNext = lanes ? &size : nullptr,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = shader,
                .pName = name},
      .layout = layout};
  if (threads % (lanes ? lanes : gpu.adapter.v13.maxSubgroupSize) == 0)
    info.stage.flags =
        VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
  VkResult result = gpu.api.vkCreateComputePipelines(
      gpu.device, nullptr, 1, &info, nullptr, &pipelines.emplace_back());
  gpu.api.vkDestroyShaderModule(gpu.device, shader, nullptr);
  return check(result, "compile kernel ", name);
}

void Pipelines::record(VkCommandBuffer commands, uint32_t kernel,
                       const Parameters &parameters) const {
  const Api &api = gpu.api;
  awaitWrites(api, commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
              VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT);
  api.vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                        pipelines[kernel]);
  api.vkCmdPushConstants(commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
                         sizeof parameters, &parameters);
  uint32_t widest = gpu.adapter.v10.limits.maxComputeWorkGroupCount[0];
  uint32_t rows = (parameters.blocks - 1) / widest + 1;
  api.vkCmdDispatch(commands, (parameters.blocks - 1) / rows + 1, rows, 1);
}

} // namespace moe::vulkan
