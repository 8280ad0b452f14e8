// The product's kernels, compiled for the CPU.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace sim {

struct Kernel {
    std::string name;
    std::vector<bool> is_pointer;  // of each argument
    std::function<void(const uint64_t*)> body;
};

const std::map<std::string, Kernel>& kernels();

// Runs one block after another. Within a block, each thread runs alone up to its next barrier, so a missing
// barrier gives a wrong answer every time. False if the threads of a block did not all reach a barrier.
bool run_grid(const Kernel& kernel, unsigned blocks, const uint64_t* arguments);

}  // namespace sim
