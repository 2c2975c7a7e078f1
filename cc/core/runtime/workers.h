// The threads that the caller lends to the core.
#ifndef TF_PLUGIN_CC_CORE_RUNTIME_WORKERS_H_
#define TF_PLUGIN_CC_CORE_RUNTIME_WORKERS_H_

#include <cstdint>
#include <functional>

namespace tf_plugin {

struct Workers {
  using Task = std::function<void(int64_t)>;

  int count = 1;
  // Calls `task(i)` for each i below `tasks`, lowest first, and returns when all are done.
  std::function<void(int64_t tasks, const Task& task)> for_each = [](int64_t tasks,
                                                                     const Task& task) {
    for (int64_t i = 0; i < tasks; ++i) task(i);
  };
};

}  // namespace tf_plugin

#endif  // TF_PLUGIN_CC_CORE_RUNTIME_WORKERS_H_
