//! The functions that differ from one of the runtime's in name alone. Their constants and structs agree, though the
//! driver's may take a context last, which their addresses make needless.

/// Each of these is `cuNAME` in the driver and `cudaNAME` in the runtime.
const TWINS: &str = "
    DeviceCanAccessPeer DeviceGetAttribute DeviceGetByPCIBusId DeviceGetDefaultMemPool DeviceGetGraphMemAttribute
    DeviceGetMemPool DeviceGetP2PAttribute DeviceGetPCIBusId DeviceGraphMemTrim DeviceSetGraphMemAttribute
    DeviceSetMemPool DriverGetVersion EventElapsedTime EventQuery EventRecord EventRecordWithFlags EventSynchronize
    FuncGetParamCount FuncGetParamInfo FuncSetAttribute FuncSetCacheConfig FuncSetSharedMemConfig
    GraphAddChildGraphNode GraphAddDependencies_v2 GraphAddEmptyNode GraphAddEventRecordNode GraphAddEventWaitNode
    GraphAddHostNode GraphAddMemAllocNode GraphAddMemFreeNode GraphAddMemsetNode GraphChildGraphNodeGetGraph
    GraphClone GraphCreate GraphDebugDotPrint GraphDestroy GraphDestroyNode GraphEventRecordNodeGetEvent
    GraphEventRecordNodeSetEvent GraphEventWaitNodeGetEvent GraphEventWaitNodeSetEvent
    GraphExecChildGraphNodeSetParams GraphExecDestroy GraphExecEventRecordNodeSetEvent GraphExecEventWaitNodeSetEvent
    GraphExecGetFlags GraphExecHostNodeSetParams GraphExecMemsetNodeSetParams GraphGetEdges_v2 GraphGetNodes
    GraphGetRootNodes GraphHostNodeGetParams GraphHostNodeSetParams GraphInstantiateWithFlags
    GraphInstantiateWithParams GraphKernelNodeGetParams GraphLaunch GraphMemAllocNodeGetParams
    GraphMemFreeNodeGetParams GraphMemsetNodeGetParams GraphMemsetNodeSetParams GraphNodeFindInClone
    GraphNodeGetContainingGraph GraphNodeGetDependencies_v2 GraphNodeGetDependentNodes_v2 GraphNodeGetEnabled
    GraphNodeGetType GraphNodeSetEnabled GraphReleaseUserObject GraphRemoveDependencies_v2 GraphRetainUserObject
    GraphUpload LaunchHostFunc LaunchHostFunc_v2 MemAdvise_v2 MemGetDefaultMemPool MemGetMemPool MemPoolCreate
    MemPoolDestroy MemPoolGetAccess MemPoolGetAttribute MemPoolSetAccess MemPoolSetAttribute MemPoolTrimTo
    MemPrefetchAsync_v2 MemRangeGetAttribute MemRangeGetAttributes MemSetMemPool OccupancyAvailableDynamicSMemPerBlock
    OccupancyMaxActiveBlocksPerMultiprocessor OccupancyMaxActiveBlocksPerMultiprocessorWithFlags ProfilerStart
    ProfilerStop StreamAddCallback StreamAttachMemAsync StreamBeginCaptureToGraph StreamCopyAttributes
    StreamEndCapture StreamGetAttribute StreamGetCaptureInfo_v2 StreamGetCaptureInfo_v3 StreamGetDevice StreamGetFlags
    StreamGetId StreamGetPriority StreamIsCapturing StreamQuery StreamSetAttribute StreamSynchronize
    StreamUpdateCaptureDependencies_v2 StreamWaitEvent ThreadExchangeStreamCaptureMode UserObjectCreate
    UserObjectRelease UserObjectRetain";

const RENAMED: &[(&str, &str)] = &[
    ("cuCtxGetCacheConfig", "cudaDeviceGetCacheConfig"),
    ("cuCtxGetDevice", "cudaGetDevice"),
    ("cuCtxGetLimit", "cudaDeviceGetLimit"),
    ("cuCtxGetSharedMemConfig", "cudaDeviceGetSharedMemConfig"),
    ("cuCtxGetStreamPriorityRange", "cudaDeviceGetStreamPriorityRange"),
    ("cuCtxSetCacheConfig", "cudaDeviceSetCacheConfig"),
    ("cuCtxSetLimit", "cudaDeviceSetLimit"),
    ("cuCtxSetSharedMemConfig", "cudaDeviceSetSharedMemConfig"),
    ("cuCtxSynchronize", "cudaDeviceSynchronize"),
    ("cuDeviceGetCount", "cudaGetDeviceCount"),
    ("cuEventElapsedTime_v2", "cudaEventElapsedTime"),
    ("cuGraphAddDependencies", "cudaGraphAddDependencies_abi12"),
    ("cuGraphExecUpdate_v2", "cudaGraphExecUpdate"),
    ("cuGraphGetEdges", "cudaGraphGetEdges_abi12"),
    ("cuGraphNodeGetDependencies", "cudaGraphNodeGetDependencies_abi12"),
    ("cuGraphNodeGetDependentNodes", "cudaGraphNodeGetDependentNodes_abi12"),
    ("cuGraphRemoveDependencies", "cudaGraphRemoveDependencies_abi12"),
    ("cuMemAdvise", "cudaMemAdvise_abi12"),
    ("cuMemAllocAsync", "cudaMallocAsync"),
    ("cuMemAllocFromPoolAsync", "cudaMallocFromPoolAsync"),
    ("cuMemGetInfo_v2", "cudaMemGetInfo"),
    ("cuMemHostGetDevicePointer_v2", "cudaHostGetDevicePointer"),
    ("cuMemHostGetFlags", "cudaHostGetFlags"),
    ("cuMemPrefetchAsync", "cudaMemPrefetchAsync_abi12"),
    ("cuStreamBeginCapture_v2", "cudaStreamBeginCapture"),
    ("cuStreamGetCaptureInfo", "cudaStreamGetCaptureInfo_abi12"),
    ("cuStreamUpdateCaptureDependencies", "cudaStreamUpdateCaptureDependencies_abi12"),
];

/// The runtime's name for each such function, by the driver's.
pub fn same() -> impl Iterator<Item = (String, String)> {
    let twins = TWINS.split_whitespace().map(|name| (format!("cu{name}"), format!("cuda{name}")));
    twins.chain(RENAMED.iter().map(|&(driver, runtime)| (driver.to_owned(), runtime.to_owned())))
}
