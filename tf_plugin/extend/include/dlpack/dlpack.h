/* The names of version 1.3 of the DLPack standard, in plain C. If DLPack's own header is on the
 * include path, the compiler takes that instead; the layouts are the same. The comments say what
 * holds for the tensors that a c_op is given. */
#ifndef DLPACK_DLPACK_H_
#define DLPACK_DLPACK_H_

#include <stddef.h>
#include <stdint.h>

#define DLPACK_MAJOR_VERSION 1
#define DLPACK_MINOR_VERSION 3
#define DLPACK_DLL

#ifdef __cplusplus
#define DLPACK_EXTERN_C extern "C"
#else
#define DLPACK_EXTERN_C
#endif

typedef enum {
  kDLCPU = 1,
  kDLCUDA,
  kDLCUDAHost,
  kDLOpenCL,
  kDLVulkan = 7,
  kDLMetal,
  kDLVPI,
  kDLROCM,
  kDLROCMHost,
  kDLExtDev,
  kDLCUDAManaged,
  kDLOneAPI,
  kDLWebGPU,
  kDLHexagon,
  kDLMAIA,
  kDLTrn,
  kDLTPU,
  kDLTPUHost
} DLDeviceType;

typedef struct {
  DLDeviceType device_type; /* Always kDLCPU. */
  int32_t device_id;
} DLDevice;

typedef enum {
  kDLInt,
  kDLUInt,
  kDLFloat,
  kDLOpaqueHandle,
  kDLBfloat,
  kDLComplex,
  kDLBool,
  kDLFloat8_e3m4,
  kDLFloat8_e4m3,
  kDLFloat8_e4m3b11fnuz,
  kDLFloat8_e4m3fn,
  kDLFloat8_e4m3fnuz,
  kDLFloat8_e5m2,
  kDLFloat8_e5m2fnuz,
  kDLFloat8_e8m0fnu,
  kDLFloat6_e2m3fn,
  kDLFloat6_e3m2fn,
  kDLFloat4_e2m1fn,
  kDLBcomplex
} DLDataTypeCode;

typedef struct {
  uint8_t code;   /* A DLDataTypeCode. */
  uint8_t bits;   /* Of one element. */
  uint16_t lanes; /* Always 1. */
} DLDataType;

typedef struct {
  void* data; /* The elements, row by row with no gaps. It may be NULL if there are none. */
  DLDevice device;
  int32_t ndim;
  DLDataType dtype;
  int64_t* shape;
  int64_t* strides;     /* In elements, not bytes. */
  uint64_t byte_offset; /* Always 0. */
} DLTensor;

/* The rest is for libraries that hand tensors to each other. A c_op is given none of it. */

#define DLPACK_FLAG_BITMASK_READ_ONLY 1UL
#define DLPACK_FLAG_BITMASK_IS_COPIED 2UL
#define DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED 4UL

typedef struct {
  uint32_t major, minor;
} DLPackVersion;

typedef struct DLManagedTensor {
  DLTensor dl_tensor;
  void* manager_ctx;
  void (*deleter)(struct DLManagedTensor*);
} DLManagedTensor;

typedef struct DLManagedTensorVersioned {
  DLPackVersion version;
  void* manager_ctx;
  void (*deleter)(struct DLManagedTensorVersioned*);
  uint64_t flags;
  DLTensor dl_tensor;
} DLManagedTensorVersioned;

typedef int (*DLPackManagedTensorAllocator)(DLTensor*, DLManagedTensorVersioned**, void*,
                                            void (*)(void*, const char*, const char*));
typedef int (*DLPackManagedTensorFromPyObjectNoSync)(void*, DLManagedTensorVersioned**);
typedef int (*DLPackManagedTensorToPyObjectNoSync)(DLManagedTensorVersioned*, void**);
typedef int (*DLPackDLTensorFromPyObjectNoSync)(void*, DLTensor*);
typedef int (*DLPackCurrentWorkStream)(DLDeviceType, int32_t, void**);

typedef struct DLPackExchangeAPIHeader {
  DLPackVersion version;
  struct DLPackExchangeAPIHeader* prev_api;
} DLPackExchangeAPIHeader;

typedef struct DLPackExchangeAPI {
  DLPackExchangeAPIHeader header;
  DLPackManagedTensorAllocator managed_tensor_allocator;
  DLPackManagedTensorFromPyObjectNoSync managed_tensor_from_py_object_no_sync;
  DLPackManagedTensorToPyObjectNoSync managed_tensor_to_py_object_no_sync;
  DLPackDLTensorFromPyObjectNoSync dltensor_from_py_object_no_sync;
  DLPackCurrentWorkStream current_work_stream;
} DLPackExchangeAPI;

#endif /* DLPACK_DLPACK_H_ */
