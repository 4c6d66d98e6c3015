/* Compiles LLVM IR, as text or bitcode, at run time. */
#ifndef PROTEUS_LLVM_IR_JIT_MODULE_H
#define PROTEUS_LLVM_IR_JIT_MODULE_H

#include "detail/module.h"

namespace proteus {

class LLVMIRJitModule : public detail::Module {
  public:
    /* `target` is "host", "cuda" or "hip". */
    LLVMIRJitModule(const std::string &target, const std::string &code)
        : Module(target, code, true, {}) {}
};

} // namespace proteus

#endif
