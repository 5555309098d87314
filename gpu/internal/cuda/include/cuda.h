/* gorgonia.org/cu calls five functions whose signatures changed in CUDA 13. `make
 * cuda` puts this file first on the include path, to give it the old ones, which
 * the driver still exports. */
#include_next <cuda.h>

#if CUDA_VERSION >= 13000 && !defined(WITAN_CUDA_12_SIGNATURES)
#define WITAN_CUDA_12_SIGNATURES

#undef cuCtxCreate
#undef cuMemAdvise
#undef cuMemPrefetchAsync
#undef cuGraphAddDependencies
#undef cuGraphGetEdges
#define cuCtxCreate cuCtxCreate_v2

CUresult cuCtxCreate_v2(CUcontext *context, unsigned int flags, CUdevice device);
CUresult cuMemAdvise(CUdeviceptr memory, size_t bytes, CUmem_advise advice, CUdevice device);
CUresult cuMemPrefetchAsync(CUdeviceptr memory, size_t bytes, CUdevice device, CUstream stream);
CUresult cuGraphAddDependencies(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to, size_t count);
CUresult cuGraphGetEdges(CUgraph graph, CUgraphNode *from, CUgraphNode *to, size_t *count);

#endif
