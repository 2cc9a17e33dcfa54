// FP32 to 8-bit integers. No PTX instruction is F2IP: ptxas fuses two cvt to s32 and the cvt.pack
// that takes them, on sm_86 and later. On sm_75 and sm_80 the same PTX stays two F2I and an I2IP.
// sass: arch sm_75+

// One float to one saturated int8 value. F2I runs at an eighth of F2IP's rate, so pack if you can.
// Cure: `pack4_s8` or `pack_s8`, with the same bits.
// sass: expect F2I.S8 == 1
// sass: forbid F2IP
// sass: equals reference.py:to_s8
__device__ int to_s8(float x) {
  int r;
  asm("cvt.rni.s8.f32 %0, %1;" : "=r"(r) : "f"(x));
  return r;
}

// The obvious way to convert two floats, and the slow one: two F2I on every arch.
// Cure: `pack_s8`, with the same bits.
// sass: expect F2I.S8 == 2
// sass: forbid F2IP
__device__ unsigned pack_s8_scalar(float hi, float lo) {
  int a, b;
  asm("cvt.rni.s8.f32 %0, %1;" : "=r"(a) : "f"(hi));
  asm("cvt.rni.s8.f32 %0, %1;" : "=r"(b) : "f"(lo));
  return (a & 255) << 8 | (b & 255);
}

// References in plain C. The PTX turns NaN into 0, which C leaves undefined.
static __device__ unsigned saturate(float whole, float low, float high) {
  return whole != whole ? 0 : int(fminf(fmaxf(whole, low), high)) & 255;
}
static __device__ unsigned s8(float whole) { return saturate(whole, -128, 127); }
static __device__ unsigned u8(float whole) { return saturate(whole, 0, 255); }
__device__ unsigned pack_u8_plain(float hi, float lo) { return u8(rintf(hi)) << 8 | u8(rintf(lo)); }
__device__ unsigned pack_s8_trunc_plain(float hi, float lo) { return s8(truncf(hi)) << 8 | s8(truncf(lo)); }
__device__ unsigned pack_u8_trunc_plain(float hi, float lo) { return u8(truncf(hi)) << 8 | u8(truncf(lo)); }
__device__ unsigned pack_s8_negated_plain(float hi, float lo) { return s8(rintf(hi)) << 8 | s8(rintf(-lo)); }
__device__ unsigned pack4_s8_plain(float x, float y, float z, float w) {
  return s8(rintf(x)) | s8(rintf(y)) << 8 | s8(rintf(z)) << 16 | s8(rintf(w)) << 24;
}
__device__ unsigned pack4_u8_trunc_plain(float4 v) {
  return u8(truncf(v.x)) | u8(truncf(v.y)) << 8 | u8(truncf(v.z)) << 16 | u8(truncf(v.w)) << 24;
}

// Two floats to two saturated int8 values, in one instruction.
// sass: expect F2IP.S8.F32 == 1 on sm_86+
// sass: forbid F2I on sm_86+
// sass: expect F2I == 2 on sm_75, sm_80
// sass: expect I2IP.S8 == 1 on sm_75, sm_80
// sass: equals pack_s8_scalar
// sass: faster pack_s8_scalar >= 4 on sm_90
__device__ unsigned pack_s8(float hi, float lo) {
  unsigned r;
  asm("{ .reg .s32 a, b;\n"
      "  cvt.rni.s32.f32 a, %1;\n"
      "  cvt.rni.s32.f32 b, %2;\n"
      "  cvt.pack.sat.s8.s32.b32 %0, a, b, 0; }"
      : "=r"(r) : "f"(hi), "f"(lo));
  return r;
}

// Two floats to two saturated uint8 values, as for pixels.
// sass: expect F2IP.U8.F32 == 1 on sm_86+
// sass: forbid F2I on sm_86+
// sass: expect F2I == 2 on sm_75, sm_80
// sass: equals pack_u8_plain
__device__ unsigned pack_u8(float hi, float lo) {
  unsigned r;
  asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, 0;" : "=r"(r) : "r"(__float2int_rn(hi)), "r"(__float2int_rn(lo)));
  return r;
}

// Rounding towards zero fuses too, which is what a C cast and round-half-away need.
// sass: expect F2IP.S8.F32.TRUNC == 1 on sm_86+
// sass: forbid F2I on sm_86+
// sass: expect F2I.TRUNC == 2 on sm_75, sm_80
// sass: equals pack_s8_trunc_plain
__device__ unsigned pack_s8_trunc(float hi, float lo) {
  unsigned r;
  asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, 0;" : "=r"(r) : "r"(__float2int_rz(hi)), "r"(__float2int_rz(lo)));
  return r;
}

// Two floats to uint8, rounding towards zero.
// sass: expect F2IP.U8.F32.TRUNC == 1 on sm_86+
// sass: forbid F2I on sm_86+
// sass: expect F2I.TRUNC == 2 on sm_75, sm_80
// sass: equals pack_u8_trunc_plain
__device__ unsigned pack_u8_trunc(float hi, float lo) {
  unsigned r;
  asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, 0;" : "=r"(r) : "r"(__float2int_rz(hi)), "r"(__float2int_rz(lo)));
  return r;
}

// Four floats to four int8 values: the last operand of cvt.pack shifts the first pair up.
// sass: expect F2IP.S8.F32 == 2 on sm_86+
// sass: forbid F2I|PRMT on sm_86+
// sass: expect F2I == 4 on sm_75, sm_80
// sass: equals pack4_s8_plain
__device__ unsigned pack4_s8(float x, float y, float z, float w) {
  unsigned r;
  asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, 0;" : "=r"(r) : "r"(__float2int_rn(w)), "r"(__float2int_rn(z)));
  asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %0;" : "+r"(r) : "r"(__float2int_rn(y)), "r"(__float2int_rn(x)));
  return r;
}

// A float4 to an RGBA pixel, rounding towards zero.
// sass: expect F2IP.U8.F32.TRUNC == 2 on sm_86+
// sass: forbid F2I|PRMT on sm_86+
// sass: expect F2I == 4 on sm_75, sm_80
// sass: equals pack4_u8_trunc_plain
__device__ unsigned pack4_u8_trunc(float4 v) {
  unsigned r;
  asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, 0;" : "=r"(r) : "r"(__float2int_rz(v.w)), "r"(__float2int_rz(v.z)));
  asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;" : "+r"(r) : "r"(__float2int_rz(v.y)), "r"(__float2int_rz(v.x)));
  return r;
}

// A trap: the minus sign is folded into F2I, which F2IP cannot do, so the fusion is lost.
// Cure: `pack_s8`, with the sign moved into an earlier product, such as the scale.
// sass: expect F2I == 2
// sass: expect I2IP.S8 == 1
// sass: forbid F2IP
// sass: equals pack_s8_negated_plain
__device__ unsigned pack_s8_negated(float hi, float lo) {
  unsigned r;
  asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, 0;" : "=r"(r) : "r"(__float2int_rn(hi)), "r"(__float2int_rn(-lo)));
  return r;
}
