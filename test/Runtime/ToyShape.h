#ifndef MOE_TEST_RUNTIME_TOYSHAPE_H
#define MOE_TEST_RUNTIME_TOYSHAPE_H

namespace toy {

constexpr int experts = 2;
constexpr int rows = 6;
constexpr int columns = 4;
constexpr int width = experts * rows;
/// `width` such rows are more than the runtime stages at once.
constexpr int longRow = 1 << 20;
constexpr int longerRow = longRow + 16;

} // namespace toy

#endif // MOE_TEST_RUNTIME_TOYSHAPE_H
