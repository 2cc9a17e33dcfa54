// The work of kernels.cu, as plain loops.
#include <math.h>

#define LOOP(name) void name(float* y, const float* x, int n)
enum { SIDE = 256 };

LOOP(saxpy) {
  for (int i = 0; i < n; i++) y[i] += 2.5f * x[i];
}

LOOP(stencil) {
  for (int i = SIDE; i < n - SIDE; i++) y[i] = x[i] - 0.25f * (x[i - 1] + x[i + 1] + x[i - SIDE] + x[i + SIDE]);
}

LOOP(filter) {
  for (int i = 0; i + 32 <= n; i++) {
    float sum = 0;
    for (int k = 0; k < 32; k++) sum += x[i + k] * x[k];
    y[i] = sum;
  }
}

LOOP(matmul) {
  for (int row = 0; row < n / SIDE; row++)
    for (int column = 0; column < SIDE; column++) {
      float sum = 0;
      for (int k = 0; k < SIDE; k++) sum += x[row * SIDE + k] * x[k * SIDE + column];
      y[row * SIDE + column] = sum;
    }
}

LOOP(total) {
  float sum = 0;
  for (int i = 0; i < n; i++) sum += x[i];
  y[0] = sum;
}

LOOP(histogram) {
  for (int i = 0; i < n; i++) ((int*)y)[(int)(x[i] * 256)]++;
}

LOOP(gelu) {
  for (int i = 0; i < n; i++) {
    float v = 4 * x[i] - 2;
    y[i] = v / (1 + expf(-1.5957691f * (v + 0.044715f * v * v * v)));
  }
}

LOOP(gravity) {
  for (int i = 0; i < n; i++) {
    float pull = 0;
    for (int j = 0; j < SIDE; j++) {
      float d = x[j] - x[i], r = 1 / sqrtf(d * d + 0.01f);
      pull += d * r * r * r;
    }
    y[i] = pull;
  }
}

LOOP(mandelbrot) {
  for (int i = 0; i < n; i++) {
    float re = 3.f * (i % SIDE) / SIDE - 2, im = (float)(i / SIDE) / (n / SIDE), a = 0, b = 0;
    int steps = 0;
    for (; steps < 100 && a * a + b * b < 4; steps++) {
      float next = a * a - b * b + re;
      b = 2 * a * b + im, a = next;
    }
    y[i] = steps;
  }
}

LOOP(hash) {
  for (int i = 0; i < n; i++) {
    unsigned h = i;
    for (int round = 0; round < 16; round++) h = (h ^ h >> 15) * 0x2c1b3c6d + round;
    y[i] = h >> 8;
  }
}
