//go:build cuda

package cuda

// This file adds what gorgonia.org/cu lacks: launches with struct arguments and
// attributes, graphs, pinned memory, and a start that survives having no card.

/*
#cgo LDFLAGS: -lcuda -Wl,--wrap=cuInit
#cgo noescape witan_launch_all
#cgo nocallback witan_launch_all
#cgo noescape witan_replay
#cgo nocallback witan_replay
#cgo noescape witan_erase
#cgo nocallback witan_erase
#include <cuda.h>
#include <stdint.h>

// These hold the driver's handles as numbers, so that Go has no pointers to check.
typedef struct {
	uintptr_t kernel;
	unsigned x, y, threads, shared_bytes, overlap, offset;
} witan_launch;

typedef struct {
	uintptr_t graph, ready, nodes[16];
} witan_graph;

// cu ends the process from its init function if cuInit fails. The linker sends
// that call here instead, and Open reports the failure to those who need a card.
static CUresult init_result;
extern CUresult __real_cuInit(unsigned int flags) __attribute__((weak));
CUresult __wrap_cuInit(unsigned int flags) {
	init_result = __real_cuInit(flags);
	return CUDA_SUCCESS;
}
static CUresult witan_init(void) {
	cuInit(0);
	return init_result;
}

// A context belongs to a thread, and goroutines move between threads.
static CUresult enter(CUcontext context) {
	CUcontext current;
	return cuCtxGetCurrent(&current) == CUDA_SUCCESS && current == context ? CUDA_SUCCESS : cuCtxSetCurrent(context);
}

static CUresult launch(CUstream stream, const witan_launch *l, char *args) {
	CUlaunchAttribute early = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, .value.programmaticStreamSerializationAllowed = 1};
	CUlaunchConfig config = {l->x, l->y, 1, l->threads, 1, 1, l->shared_bytes, stream, &early, l->overlap};
	void *list[] = {args + l->offset};
	return cuLaunchKernelEx(&config, (CUfunction)l->kernel, list, NULL);
}

static CUresult witan_launch_all(CUcontext context, CUstream stream, const witan_launch *launches, int count, char *args) {
	CUresult result = enter(context);
	for (int i = 0; i < count && !result; i++) result = launch(stream, &launches[i], args);
	return result;
}

// Makes a graph of the launches, and does not run it. The capture turns their overlap into the graph's edges.
static CUresult witan_record(CUcontext context, CUstream stream, const witan_launch *launches, int count, char *args, witan_graph *g) {
	CUresult result = enter(context);
	if (result || (result = cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED))) return result;
	for (int i = 0; i < count && !result; i++) {
		CUstreamCaptureStatus status;
		const CUgraphNode *last;
		size_t ends = 0;
		if ((result = launch(stream, &launches[i], args))) break;
#if CUDA_VERSION >= 13000
		result = cuStreamGetCaptureInfo(stream, &status, NULL, NULL, &last, NULL, &ends);
#else
		result = cuStreamGetCaptureInfo(stream, &status, NULL, NULL, &last, &ends);
#endif
		if (!result && ends != 1) result = CUDA_ERROR_NOT_SUPPORTED;
		if (!result) g->nodes[i] = (uintptr_t)last[0];
	}
	CUgraph graph = NULL;
	CUgraphExec ready = NULL;
	CUresult ended = cuStreamEndCapture(stream, &graph);
	if (!result && !(result = ended)) result = cuGraphInstantiateWithFlags(&ready, graph, 0);
	if (result && graph) cuGraphDestroy(graph);
	g->graph = (uintptr_t)graph, g->ready = (uintptr_t)ready;
	return result;
}

static CUresult update(const witan_graph *g, const witan_launch *launches, unsigned which, char *args, int spaced) {
	CUresult result = CUDA_SUCCESS;
	for (int i = 0; which >> i && !result; i++) {
		const witan_launch *l = &launches[i];
		void *list[] = {args + spaced * l->offset};
		CUDA_KERNEL_NODE_PARAMS node = {(CUfunction)l->kernel, l->x, l->y, 1, l->threads, 1, 1, l->shared_bytes, list};
		if (which >> i & 1) result = cuGraphExecKernelNodeSetParams((CUgraphExec)g->ready, (CUgraphNode)g->nodes[i], &node);
	}
	return result;
}

// Gives the changed nodes their arguments, and runs the graph.
static CUresult witan_replay(CUcontext context, CUstream stream, const witan_graph *g, const witan_launch *launches, char *args, unsigned changed) {
	CUresult result = enter(context);
	if (!result) result = update(g, launches, changed, args, 1);
	return result ? result : cuGraphLaunch((CUgraphExec)g->ready, stream);
}

// Sets the arguments of some nodes to zero. That does not affect a run that has been launched.
static CUresult witan_erase(CUcontext context, const witan_graph *g, const witan_launch *launches, unsigned which) {
	static char zeros[4096];
	CUresult result = enter(context);
	return result ? result : update(g, launches, which, zeros, 0);
}

// A graph that still runs ends first.
static CUresult witan_forget(CUcontext context, const witan_graph *g) {
	CUresult result = enter(context);
	if (!result) result = cuGraphExecDestroy((CUgraphExec)g->ready);
	return result ? result : cuGraphDestroy((CUgraph)g->graph);
}

// Makes what follows in one stream wait for all that the other has now.
static CUresult witan_join(CUcontext context, CUstream stream, CUstream other, CUevent event) {
	CUresult result = enter(context);
	if (!result) result = cuEventRecord(event, other);
	return result ? result : cuStreamWaitEvent(stream, event, 0);
}

// Waits until a word of pinned memory is number. Watching it is quicker than asking the driver, which is left for long waits and faults.
static CUresult witan_sync(CUcontext context, CUstream stream, CUdeviceptr word, unsigned number, int looks) {
	while (looks-- > 0) {
		if (__atomic_load_n((unsigned *)word, __ATOMIC_ACQUIRE) == number) return CUDA_SUCCESS;
	}
	CUresult result = enter(context);
	return result ? result : cuStreamSynchronize(stream);
}
*/
import "C"

import (
	"errors"
	"fmt"
	"unsafe"

	"gorgonia.org/cu"

	"github.com/witan-fhe/witan/gpu/internal/kernels"
)

// handle extracts the driver's handle from cu's wrapper, whose only field it is.
func handle[H any, W cu.CUContext | cu.Stream | cu.Event | cu.Function](wrapper W) H {
	return *(*H)(unsafe.Pointer(&wrapper))
}

func describe(result C.CUresult) error {
	if result == C.CUDA_SUCCESS {
		return nil
	}
	var text *C.char
	if C.cuGetErrorString(result, &text) != C.CUDA_SUCCESS {
		return fmt.Errorf("CUDA error %d", int(result))
	}
	return fmt.Errorf("%s (CUDA error %d)", C.GoString(text), int(result))
}

func initialize() error {
	result := C.witan_init()
	if result == C.CUDA_ERROR_STUB_LIBRARY {
		return errors.New("libcuda is the toolkit's stub, not a driver")
	}
	return describe(result)
}

// pin allocates host memory that kernels reach at the same address.
func pin(bytes int64) (kernels.Memory, error) {
	var p unsafe.Pointer
	if result := C.cuMemHostAlloc(&p, C.size_t(bytes), C.CU_MEMHOSTALLOC_DEVICEMAP); result == C.CUDA_ERROR_OUT_OF_MEMORY {
		return kernels.Memory{}, kernels.ErrNoMemory
	} else if result != C.CUDA_SUCCESS {
		return kernels.Memory{}, describe(result)
	}
	return kernels.Memory{Address: kernels.Address(uintptr(p)), Size: bytes, Host: unsafe.Slice((*byte)(p), bytes)}, nil
}

// nativeLaunch is a launch whose arguments are at an offset in a list of bytes.
type nativeLaunch = C.witan_launch

// nativeGraph has room for maxNodes launches.
type nativeGraph = C.witan_graph

const maxNodes = len(nativeGraph{}.nodes)

func (d *driver) native(l kernels.Launch, offset int) nativeLaunch {
	overlap := C.uint(0)
	if d.overlap && !l.Fence {
		overlap = 1
	}
	return nativeLaunch{
		kernel: handle[C.uintptr_t](d.functions[l.Kernel]), x: C.uint(l.X), y: C.uint(l.Y), threads: C.uint(l.Threads),
		shared_bytes: C.uint(8 * l.SharedWords), overlap: overlap, offset: C.uint(offset),
	}
}

func (d *driver) handles(l *lane) (C.CUcontext, C.CUstream) {
	return handle[C.CUcontext](d.context), handle[C.CUstream](l.stream)
}

func chars(b []byte) *C.char { return (*C.char)(unsafe.Pointer(&b[0])) }

func (d *driver) launchAll(l *lane, launches []nativeLaunch, args []byte) error {
	context, stream := d.handles(l)
	return describe(C.witan_launch_all(context, stream, &launches[0], C.int(len(launches)), chars(args)))
}

func (d *driver) record(launches []nativeLaunch, args []byte) (*nativeGraph, error) {
	context, stream := d.handles(&d.main)
	g := new(nativeGraph)
	return g, describe(C.witan_record(context, stream, &launches[0], C.int(len(launches)), chars(args), g))
}

// replay takes a bit for each launch that has changed.
func (d *driver) replay(l *lane, g *nativeGraph, launches []nativeLaunch, args []byte, changed uint32) error {
	context, stream := d.handles(l)
	return describe(C.witan_replay(context, stream, g, &launches[0], chars(args), C.uint(changed)))
}

// erase takes a bit for each launch whose arguments are to go.
func (d *driver) erase(g *nativeGraph, launches []nativeLaunch, which uint32) error {
	context, _ := d.handles(&d.main)
	return describe(C.witan_erase(context, g, &launches[0], C.uint(which)))
}

func (d *driver) forget(g *nativeGraph) error {
	context, _ := d.handles(&d.main)
	return describe(C.witan_forget(context, g))
}

// waitForSide makes the main stream's further work wait for the other's.
func (d *driver) waitForSide() error {
	context, stream := d.handles(&d.main)
	return describe(C.witan_join(context, stream, handle[C.CUstream](d.side.stream), handle[C.CUevent](d.joined)))
}

// await waits for the end of a lane's work. With watch, it looks out for the last signal for about a millisecond first.
func (d *driver) await(l *lane, watch bool) error {
	context, stream := d.handles(l)
	looks := C.int(0)
	if watch {
		looks = 1 << 21
	}
	return describe(C.witan_sync(context, stream, C.CUdeviceptr(l.signal.Host), C.uint(l.signals), looks))
}
