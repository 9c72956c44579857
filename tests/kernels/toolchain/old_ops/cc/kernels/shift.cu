__global__ void Shift(float* values) { values[threadIdx.x] += 10; }
void LaunchShift(cudaStream_t stream, float* values) { Shift<<<1, 1, 0, stream>>>(values); }
