/* Runs a SavedModel through TensorFlow's C API, with no Python. docs/deploying.md builds it.
 *
 *   serve [-l LIBRARY]... [-i TENSOR=SHAPE]... [-o TENSOR]... MODEL < VALUES
 *
 * Tensors are named as in the model's signature, and may be float32, int32 or strings. A shape is
 * like 2,3, or empty for a scalar. VALUES has the elements of each input in turn: numbers, or a
 * string on each line. Each output is printed on a line.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tensorflow/c/c_api.h"

enum { kMostTensors = 32, kMostAxes = 8 };

static TF_Status* status;

static void require(int condition, const char* subject, const char* problem) {
  if (condition) return;
  fprintf(stderr, "serve: %s: %s\n", subject, problem);
  exit(1);
}

static void check(const char* subject) {
  require(TF_GetCode(status) == TF_OK, subject, TF_Message(status));
}

/* Takes a name such as "serve_images:0". */
static TF_Output find_tensor(TF_Graph* graph, char* name) {
  const char* op_name = strsep(&name, ":");
  const TF_Output tensor = {TF_GraphOperationByName(graph, op_name), name ? atoi(name) : 0};
  require(tensor.oper && tensor.index >= 0 && tensor.index < TF_OperationNumOutputs(tensor.oper),
          op_name, "the model has no such tensor");
  const TF_DataType dtype = TF_OperationOutputType(tensor);
  require(dtype == TF_FLOAT || dtype == TF_INT32 || dtype == TF_STRING, op_name,
          "it is not float32, int32 or string");
  return tensor;
}

static int read_string(TF_TString* string) {
  char* line;
  TF_StringInit(string);
  if (scanf(" %m[^\n]", &line) != 1) return 0;
  TF_StringCopy(string, line, strlen(line));
  free(line);
  return 1;
}

static TF_Tensor* read_tensor(TF_Output input, char* shape) {
  const char* name = TF_OperationName(input.oper);
  const TF_DataType dtype = TF_OperationOutputType(input);
  int64_t sizes[kMostAxes], count = 1;
  int rank = 0;
  for (char* end; shape && *shape; shape = end + (*end == ',')) {
    const int64_t size = strtoll(shape, &end, 10);
    require(end > shape && size >= 0 && rank < kMostAxes, name, "a shape is like 2,3");
    require(size <= INT32_MAX && (count *= size) <= INT32_MAX, name, "its shape is too large");
    sizes[rank++] = size;
  }
  const size_t width = dtype == TF_STRING ? sizeof(TF_TString) : TF_DataTypeSize(dtype);
  TF_Tensor* tensor = TF_AllocateTensor(dtype, sizes, rank, count * width);
  for (int64_t i = 0; i < count; ++i) {
    void* element = (char*)TF_TensorData(tensor) + i * width;
    const int read = dtype == TF_FLOAT   ? scanf("%f", (float*)element)
                     : dtype == TF_INT32 ? scanf("%d", (int32_t*)element)
                                         : read_string(element);
    require(read == 1, name, "a value is missing or invalid");
  }
  return tensor;
}

static void print_tensor(const TF_Tensor* tensor) {
  const void* data = TF_TensorData(tensor);
  for (int64_t i = 0; i < TF_TensorElementCount(tensor); ++i) {
    if (i > 0) putchar(' ');
    if (TF_TensorType(tensor) == TF_FLOAT) {
      printf("%.9g", ((const float*)data)[i]);
    } else if (TF_TensorType(tensor) == TF_INT32) {
      printf("%d", ((const int32_t*)data)[i]);
    } else {
      const TF_TString* string = (const TF_TString*)data + i;
      fwrite(TF_StringGetDataPointer(string), 1, TF_StringGetSize(string), stdout);
    }
  }
  putchar('\n');
}

int main(int argc, char** argv) {
  const char* usage = "[-l LIBRARY]... [-i TENSOR=SHAPE]... [-o TENSOR]... MODEL < VALUES";
  char *input_names[kMostTensors], *output_names[kMostTensors];
  int input_count = 0, output_count = 0;
  status = TF_NewStatus();
  for (int option; (option = getopt(argc, argv, "l:i:o:")) != -1;) {
    require(option != '?', "usage", usage);
    require(input_count < kMostTensors && output_count < kMostTensors, optarg, "too many tensors");
    if (option == 'i') input_names[input_count++] = optarg;
    if (option == 'o') output_names[output_count++] = optarg;
    if (option == 'l') TF_LoadLibrary(optarg, status); /* Before the model that needs its ops. */
    check(optarg);
  }
  require(optind == argc - 1, "usage", usage);

  const char *model = argv[optind], *tag = "serve";
  TF_Graph* graph = TF_NewGraph();
  TF_SessionOptions* options = TF_NewSessionOptions();
  TF_Session* session =
      TF_LoadSessionFromSavedModel(options, NULL, model, &tag, 1, graph, NULL, status);
  check(model);

  TF_Output inputs[kMostTensors], outputs[kMostTensors];
  TF_Tensor *given[kMostTensors], *results[kMostTensors];
  for (int i = 0; i < input_count; ++i) {
    char* shape = input_names[i];
    inputs[i] = find_tensor(graph, strsep(&shape, "="));
    given[i] = read_tensor(inputs[i], shape);
  }
  for (int i = 0; i < output_count; ++i) outputs[i] = find_tensor(graph, output_names[i]);

  /* A server repeats this call for each request, from any number of threads. */
  TF_SessionRun(session, NULL, inputs, given, input_count, outputs, results, output_count, NULL, 0,
                NULL, status);
  check(model);
  for (int i = 0; i < output_count; ++i) print_tensor(results[i]);

  TF_DeleteSession(session, status);
  return 0; /* The end of the process frees the rest. */
}
