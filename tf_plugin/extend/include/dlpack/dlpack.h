/* The types of the DLPack standard that the functions of a c_op need. It is plain C. If DLPack's
 * own header is on the include path, the compiler takes that instead; the layouts are the same. */
#ifndef DLPACK_DLPACK_H_
#define DLPACK_DLPACK_H_

#include <stddef.h>
#include <stdint.h>

typedef enum { kDLCPU = 1 } DLDeviceType;

typedef struct {
  DLDeviceType device_type; /* Always kDLCPU. */
  int32_t device_id;
} DLDevice;

typedef enum {
  kDLInt = 0,
  kDLUInt = 1,
  kDLFloat = 2,
  kDLBfloat = 4,
  kDLComplex = 5,
  kDLBool = 6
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

#endif /* DLPACK_DLPACK_H_ */
