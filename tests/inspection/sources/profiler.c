/* An NVTX injection library, written against NVIDIA's header. It prints the ranges that it gets. */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>

static int push(const char *text) { return printf("push %s\n", text), fflush(stdout); }
static int pop(void) { return puts("pop"), fflush(stdout); }

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t exported) {
    const NvtxExportTableCallbacks *callbacks = exported(NVTX_ETID_CALLBACKS);
    const NvtxExportTableVersionInfo *version = exported(NVTX_ETID_VERSIONINFO);
    if (callbacks->struct_size != sizeof *callbacks || version->struct_size != sizeof *version ||
        version->version != NVTX_VERSION)
        return 0;
    version->SetInjectionNvtxVersion(NVTX_VERSION);
    NvtxFunctionTable table;
    unsigned size;
    if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size)) return 0;
    for (unsigned id = 1; id < size; id++) *table[id] = NULL;
    if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size) ||
        size != NVTX_CBID_CORE_SIZE)
        return 0;
    *table[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)push;
    *table[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)pop;
    return 1;
}
