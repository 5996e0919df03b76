// Exclusive or, by a network of two dense layers. It is plain NNAPI but for the error message.
#include <android/NeuralNetworks.h>
#include <stdio.h>
#include <stdlib.h>

static void Check(int result) {
  if (result == ANEURALNETWORKS_NO_ERROR) return;
  fprintf(stderr, "%s\n", TroupeNnapi_getLastError());
  exit(1);
}

// Operands are numbered in the order in which they are added. `value` is null for a variable.
static uint32_t AddOperand(ANeuralNetworksModel* model, int32_t code, uint32_t rank,
                           const uint32_t* sizes, const void* value, size_t bytes) {
  static uint32_t count = 0;
  Check(ANeuralNetworksModel_addOperand(model, &(ANeuralNetworksOperandType){code, rank, sizes}));
  if (value != NULL) Check(ANeuralNetworksModel_setOperandValue(model, count, value, bytes));
  return count++;
}

// relu(x * weights + bias), for four rows of two numbers.
static uint32_t AddLayer(ANeuralNetworksModel* model, uint32_t x, uint32_t units,
                         const float* weights, const float* bias) {
  const int32_t floats = ANEURALNETWORKS_TENSOR_FLOAT32;
  const int32_t relu = ANEURALNETWORKS_FUSED_RELU;
  uint32_t inputs[4] = {x};
  inputs[1] =
      AddOperand(model, floats, 2, (uint32_t[]){units, 2}, weights, sizeof(float[units][2]));
  inputs[2] = AddOperand(model, floats, 1, &units, bias, sizeof(float[units]));
  inputs[3] = AddOperand(model, ANEURALNETWORKS_INT32, 0, NULL, &relu, sizeof(relu));
  const uint32_t y = AddOperand(model, floats, 2, (uint32_t[]){4, units}, NULL, 0);
  Check(
      ANeuralNetworksModel_addOperation(model, ANEURALNETWORKS_FULLY_CONNECTED, 4, inputs, 1, &y));
  return y;
}

int main(void) {
  ANeuralNetworksModel* model;
  Check(ANeuralNetworksModel_create(&model));
  const uint32_t x =
      AddOperand(model, ANEURALNETWORKS_TENSOR_FLOAT32, 2, (uint32_t[]){4, 2}, NULL, 0);
  const uint32_t hidden = AddLayer(model, x, 2, (float[]){1, 1, 1, 1}, (float[]){0, -1});
  const uint32_t y = AddLayer(model, hidden, 1, (float[]){1, -2}, (float[]){0});
  Check(ANeuralNetworksModel_identifyInputsAndOutputs(model, 1, &x, 1, &y));
  Check(ANeuralNetworksModel_finish(model));

  ANeuralNetworksCompilation* compilation;
  Check(ANeuralNetworksCompilation_create(model, &compilation));
  Check(ANeuralNetworksCompilation_finish(compilation));

  const float pairs[4][2] = {{0, 0}, {0, 1}, {1, 0}, {1, 1}};
  float answers[4];
  ANeuralNetworksExecution* execution;
  Check(ANeuralNetworksExecution_create(compilation, &execution));
  Check(ANeuralNetworksExecution_setInput(execution, 0, NULL, pairs, sizeof(pairs)));
  Check(ANeuralNetworksExecution_setOutput(execution, 0, NULL, answers, sizeof(answers)));
  Check(ANeuralNetworksExecution_compute(execution));
  for (int i = 0; i < 4; ++i) printf("%g xor %g = %g\n", pairs[i][0], pairs[i][1], answers[i]);

  ANeuralNetworksExecution_free(execution);
  ANeuralNetworksCompilation_free(compilation);
  ANeuralNetworksModel_free(model);
  return 0;
}
