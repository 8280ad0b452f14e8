// libhiprtc.so. It compiles nothing, to save seconds in each test: its "code" names the target and the kernels.
#include <hip/hiprtc.h>

#include <cstring>

#include "machine.h"

struct _hiprtcProgram {
    std::string code, log;
};

static hiprtcResult size_of(const std::string& text, size_t* size) {
    return hiprtcResult(sim::put(text.size() + 1, size));
}

static hiprtcResult copy_of(const std::string& text, char* out) {
    return hiprtcResult(sim::put(text, out, text.size() + 1));
}

const char* hiprtcGetErrorString(hiprtcResult) { return "HIPRTC_ERROR_COMPILATION"; }

// Releases differ in which pointers are const, so these two do not use the header's prototypes.
extern "C" hiprtcResult create(hiprtcProgram* program) asm("hiprtcCreateProgram");
hiprtcResult create(hiprtcProgram* program) { return hiprtcResult(sim::put(new _hiprtcProgram, program)); }

extern "C" hiprtcResult compile(hiprtcProgram program, int, const char** options) asm("hiprtcCompileProgram");
hiprtcResult compile(hiprtcProgram program, int, const char** options) {
    const std::string arch = strchr(options[0], '=') + 1;
    if (sim::text("compiler") == "crashing") abort();
    if (sim::text("compiler") == "failing") {
        program->log = "error: invalid target ID '" + arch + "'";
        return HIPRTC_ERROR_COMPILATION;
    }
#define ENTRY(name) " " #name ".kd"
    program->code = "amdgcn-amd-amdhsa--" + arch +
#include "entries.inc"
        ;
    return HIPRTC_SUCCESS;
}

hiprtcResult hiprtcGetProgramLogSize(hiprtcProgram program, size_t* size) { return size_of(program->log, size); }
hiprtcResult hiprtcGetProgramLog(hiprtcProgram program, char* log) { return copy_of(program->log, log); }
hiprtcResult hiprtcGetCodeSize(hiprtcProgram program, size_t* size) { return size_of(program->code, size); }
hiprtcResult hiprtcGetCode(hiprtcProgram program, char* code) { return copy_of(program->code, code); }

hiprtcResult hiprtcDestroyProgram(hiprtcProgram* program) {
    delete *program;
    return HIPRTC_SUCCESS;
}
