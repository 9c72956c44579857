#ifndef CUBE_H_
#define CUBE_H_

template <class Device>
struct Cube {
  void operator()(const Device& device, int size, const float* x, float* y);
};

#endif
