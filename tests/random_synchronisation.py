"""Seeded kernels that use shared memory correctly, until one of their safeguards is taken away.

A kernel is a few stages on one array. `@right|wrong@` in a stage marks a safeguard: a barrier, a
wait, a fence, an atomic or a bound. Whether its loss matters is for the sanitizer to say.
"""

# ruff: noqa: E501

import random
import re

HEADER = r"""
#pragma nv_diag_suppress declared_but_not_referenced, set_but_not_used
#define PTX(...) asm volatile(__VA_ARGS__ : "memory")
#define SMEM(p) "r"((unsigned)__cvta_generic_to_shared(p))
#define ROLLED _Pragma("unroll 1")
#define DEVICE __device__ __forceinline__
DEVICE void copy(int* to, const int* from) { PTX("cp.async.ca.shared.global [%0], [%1], 4;" ::SMEM(to), "l"(from)); }
DEVICE void commit() { PTX("cp.async.commit_group;" ::); }
template <int N> DEVICE void await() { PTX("cp.async.wait_group %0;" ::"n"(N)); }
DEVICE void meet(int name, int count) { PTX("bar.sync %0, %1;" ::"r"(name), "r"(count)); }
DEVICE void signal(int name, int count) { PTX("bar.arrive %0, %1;" ::"r"(name), "r"(count)); }
#if __CUDA_ARCH__ >= 900
DEVICE void init(void* b, int count) { PTX("mbarrier.init.shared.b64 [%0], %1;" ::SMEM(b), "r"(count)); }
DEVICE void arrive(void* b) { PTX("mbarrier.arrive.shared.b64 _, [%0];" ::SMEM(b)); }
DEVICE void wait(void* b, int parity) { PTX("{.reg .pred p; L: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra L;}" ::SMEM(b), "r"(parity)); }
DEVICE void fence() { PTX("fence.proxy.async;" ::); }
DEVICE void fetch(int* to, const int* from, int bytes, void* b) {
  PTX("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::SMEM(b), "r"(bytes));
  PTX("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::SMEM(to), "l"(from), "r"(bytes), SMEM(b));
}
DEVICE void send(int* to, int* from, int bytes) { PTX("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2; cp.async.bulk.commit_group;" ::"l"(to), SMEM(from), "r"(bytes)); }
template <int N> DEVICE void sent() { PTX("cp.async.bulk.wait_group %0;" ::"n"(N)); }
DEVICE void cluster_sync() { PTX("barrier.cluster.arrive; barrier.cluster.wait;" ::); }
DEVICE int* other(int* p) { return (int*)__cluster_map_shared_rank(p, __clusterRelativeBlockRank() ^ 1); }
DEVICE void multiply(float* d, int* s) {
  unsigned long long tile = __cvta_generic_to_shared(s) >> 4 | 8 << 16 | 8ull << 32;
  PTX("wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%0,%1,%2,%3}, %4, %4, 0, 1, 1, 0, 0; wgmma.commit_group.sync.aligned;"
      : "=f"(d[0]), "=f"(d[1]), "=f"(d[2]), "=f"(d[3]) : "l"(tile));
}
DEVICE void multiplied(float* d) { PTX("wgmma.wait_group.sync.aligned 0;" : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) :); }
#endif
"""
SYNC = "@__syncthreads();|@"
# B is the number of threads, and `s` has 4 * B words. `r` counts the trips of the loop around.
FIELDS = {
    "own": "t; t; B - 1 - t; t ^ 1; t ^ 32; (t + {small}) % B; t * 5 % B; t % 8 * (B / 8) + t / 8",
    "place": "{own}; {own}; {own}; 2 * t; B + ({own}); r % 2 * B + t; t + {small}",
    "read": "{own}; {own}; {place}; t / 2; t / 32; 0; B - 1; t + 1; {key}; n % B",
    "key": "keys[at] & (B - 1); (unsigned char)keys[at] % B; keys[at] & 15",
    "if": "; ; ; ; if ({test})",
    "test": "t < n; at < n; t < 32; t % 32 == 0; t >= {small} && t < n; keys[at] & 1; m > 1; t % 2",
    "small": "1; 2; 3; 8; 17",
    "value": "x[at + r * B + {small}]; a + x[at + {small}]; a * 3 + t",
    "trips": "m; m; 2; 3; 4; 20",
    "for": "ROLLED for; ROLLED for; for",
    "atomic": "atomicAdd; atomicMax; atomicOr",
    "leader": "t == 0; t == 0; t == B - 1; t == 32",
}
STAGES = {
    "exchange": [
        "{if} s[{place}] = {value}; SYNC {if} a += s[{read}]; SYNC",
        "{if} s[{place}] = {value}; SYNC {for} (int j = 0; j < {trips}; j++) a += s[j] * t; SYNC",
        "{for} (int j = t; j < 3 * B; j += B) s[j] = x[j + r]; SYNC a += s[{read}]; SYNC",
        "{for} (int j = t; j < min(n, 2 * B); j += B) s[j] = x[j + r]; SYNC a += s[{read}]; SYNC",
        "int v = s[{read}]; SYNC s[{place}] = v + {value}; SYNC",
        "if ({leader}) s[{small}] = {value}; SYNC a += s[t % 32]; SYNC",
        "s[t] = {value}; @__syncwarp();|@ a += s[t ^ {small}]; SYNC",
    ],
    "algorithm": [
        "s[t] = {value}; SYNC {for} (int d = B / 2; d; d /= 2) {{ if (t < d) s[t] += s[t + d]; SYNC }}"
        " a += s[0]; SYNC",
        "s[t] = {value}; SYNC {for} (int d = 1; d < B; d *= 2) {{ int v = t >= d ? s[t - d] : 0;"
        " SYNC s[t] += v; SYNC }} a += s[t]; SYNC",
        "int v = {value}; for (int d = 16; d; d /= 2) v += __shfl_down_sync(~0u, v, d);"
        " if (t % 32 == 0) s[t / 32] = v; SYNC if (t < B / 32) a += s[t]; SYNC",
        "if ({leader}) s[0] = keys[r]; SYNC if (s[0] & 1) s[B + ({own})] = {value}; SYNC"
        " a += s[B + t]; SYNC",
        "s[t] = keys[at]; SYNC if (s[{own}] & 2) a += s[B + t]; SYNC s[B + ({own})] = a + t; SYNC",
    ],
    "atomic": [
        "s[t] = 0; SYNC {if} {atomic}(&s[{key}], {value}); SYNC a += s[{own}]; SYNC",
        "if ({leader}) s[0] = 0; SYNC {if} @atomicAdd(s, x[at])|*s += x[at]@; SYNC a += s[0]; SYNC",
        "if (t == 0) s[B] = 0; SYNC if ({test}) s[atomicAdd(s + B, 1)] = x[at]; SYNC"
        " if (t < s[B]) a += s[t]; SYNC",
        "s[t] = 0; SYNC {for} (int j = t; j < n; j += B) atomicAdd(&s[keys[j] & 31], 1); SYNC"
        " if (t < 32) a += s[t]; SYNC",
    ],
    "barrier": [
        "if (t < 32) {{ s[t] = {value}; signal(1, 64); }} else if (t < 64) {{"
        " @meet(1, 64); a += s[t % 32];|a += s[t % 32]; meet(1, 64);@ }} SYNC",
        "s[t] = {value}; @meet(1 + t / 64, 64);|@ a += s[t ^ 32 ^ {small}]; SYNC",
        "{for} (int j = 0; j < {trips}; j++) if (t < 32) {{ s[t] = x[j * 32 + t]; signal(1, B);"
        " @meet(2, B);|signal(2, B);@ }} else {{ meet(1, B); a += s[t % 32]; meet(2, B); }} SYNC",
        "s[t] = {value}; @|if ({test})@ __syncthreads(); a += s[{own}]; y[at + 2 * B] = a; SYNC",
        "ROLLED for (int j = @0|t@; j < n; j += B) {{ s[t] = x[j]; __syncthreads();"
        " a += s[{own}]; SYNC }}",
    ],
    "bounds": [
        "s[3 * B + t] = {value}; SYNC @if (t < B - 1)|@ a += s[3 * B + t + 1]; SYNC",
        "{for} (int j = t; j @<|<=@ 4 * B; j += B) s[j] = x[j + r]; SYNC a += s[{read}]; SYNC",
        "{if} s[t * @4|5@] = {value}; SYNC a += s[{read}]; SYNC",
        "{if} ((int2*)(s + @2|1@))[t] = make_int2(a, {value}); SYNC a += s[{read}]; SYNC",
    ],
    "copy": [
        "{if} copy(&s[{place}], x + at); @commit();|@ @await<0>();|@ SYNC a += s[{read}]; SYNC",
        "copy(s + t, x + t); commit(); {for} (int j = 0; j < {trips}; j++) {{"
        " copy(s + (j + 1) % 2 * B + t, x + j * B + t); commit(); await<@1|2@>(); SYNC"
        " a += s[j % 2 * B + ({own})]; SYNC }} await<0>(); SYNC",
    ],
    "bulk": [
        "fence(); SYNC if ({leader}) fetch(s, x + r * B, 4 * B, bars); @wait(bars, phase);"
        " a += s[t ^ 32];|a += s[t ^ 32]; wait(bars, phase);@ phase ^= 1; SYNC",
        "fence(); SYNC if (t == 0) fetch(s, x + r * B, 4 * B, bars); @|if (t < 32)@"
        " wait(bars, phase); a += s[{own}]; phase ^= 1; SYNC",
        "s[{own}] = {value}; @fence();|@ SYNC if ({leader}) {{ send(y + 4 * B + at - t, s, 4 * B);"
        " @sent<0>();|@ }} SYNC",
        "s[t] = {value}; arrive(bars + 1); @wait(bars + 1, turn); a += s[t ^ 32];|a += s[t ^ 32];"
        " wait(bars + 1, turn);@ turn ^= 1; SYNC",
    ],
    "pipeline": [
        "fence(); SYNC if (t == 0) {{ ROLLED for (int j = 0; j < TRIPS; j++, step++) {{ @if (step > 1)"
        " wait(bars + 4 + step % 2, step / 2 % 2 ^ 1);|@ fetch(s + step % 2 * B, x + j * B, 4 * B,"
        " bars + 2 + step % 2); }} }} else if (t >= 32) {{ ROLLED for (int j = 0; j < TRIPS; j++,"
        " step++) {{ wait(bars + 2 + step % 2, @step / 2 % 2|1@); @a += s[step % 2 * B + t];"
        " arrive(bars + 4 + step % 2);|arrive(bars + 4 + step % 2); a += s[step % 2 * B + t];@ }} }} SYNC",
        "fence(); SYNC if (t == 0) fetch(s, x, 4 * B, bars + 6 + step % 2); ROLLED for (int j = 0; j < {trips}; j++,"
        " step++) {{ if (t == 0) fetch(s + (j + 1) % 2 * B, x + j * B, 4 * B, bars + 7 - step % 2);"
        " @wait(bars + 6 + step % 2, step / 2 % 2);|@ a += s[j % 2 * B + ({own})]; SYNC }}"
        " wait(bars + 6 + step % 2, step / 2 % 2); step++; SYNC",
    ],
    "wgmma": [
        "s[{own}] = {value}; @fence();|@ SYNC float d[4]; multiply(d, s); @multiplied(d);"
        " __syncthreads(); s[t] = t;|__syncthreads(); s[t] = t; multiplied(d);@ a += d[0]; SYNC",
    ],
    "cluster": [
        "s[{own}] = {value}; @cluster_sync();|__syncthreads();@ a += other(s)[{own}];"
        " @cluster_sync();|__syncthreads();@",
        "s[t] = 0; @cluster_sync();|__syncthreads();@ {if} atomicAdd(other(s) + ({own}), x[at]);"
        " @cluster_sync();|__syncthreads();@ a += s[{own}]; cluster_sync();",
        "@cluster_sync();|@ other(s)[{own}] = {value}; @cluster_sync();|@ a += s[t]; SYNC",
    ],
}
INITIALISATION = " ".join(
    f"init(bars + {number}, {count});"
    for number, count in enumerate([1, "B", 1, 1, "B - 32", "B - 32", 1, 1])
)
FROM_SM_90 = ("bulk", "pipeline", "wgmma", "cluster")
# These count on every thread, so none may return early.
FOR_ALL_THREADS = re.compile(r"shfl|syncwarp|meet|bars|send|multiply|cluster")
SAFEGUARD = re.compile(r"@(.*?)\|(.*?)@")


class Kernel:
    def __init__(self, seed, block, sm):
        self.name, self._random = f"k{seed}", random.Random(seed)
        choose, chance = self._random.choice, self._random.random
        topics = [topic for topic in STAGES if sm >= 90 or topic not in FROM_SM_90]
        if block.threads % 128:
            topics = [topic for topic in topics if topic != "wgmma"]
        self.topic = choose(topics)
        stages = [
            self._stage(self.topic),
            *(self._stage("exchange") for _ in range(choose([0, 1]))),
        ]
        self._random.shuffle(stages)
        body = "\n  ".join(stages)
        if chance() < 0.4:
            body = "{for} (; r < {trips}; r++) {{\n  ".format_map(self) + body + "\n  }"
        start = "for (int j = 0; j < 4; j++) s[j * B + t] = j;"
        if "bars" in body:
            start += " if (t == 0) { " + INITIALISATION + " fence(); }"
        start += " __syncthreads();"
        if not FOR_ALL_THREADS.search(body) and chance() < 0.25:
            start += f" if ({choose(['at >= n', 't >= n', 't >= B - 8'])}) return;"
        x, y, _ = block
        self.is_clustered = "cluster" in body
        self.source = f"""
extern "C" __global__ void {self.name}(int* y, const int* x, const int* keys, int n, int m) {{
  constexpr int B = {x * y};
  __shared__ alignas(16) int s[4 * B];{" __shared__ long long bars[8];" * ("bars" in body)}
  int t = threadIdx.x{f" + {x} * threadIdx.y" * (y > 1)}, at = blockIdx.x * B + t;
  int a = 0, r = 0, phase = 0, turn = 0, step = 0;
  {start}
  {self._with_a_loss(body)}
  y[at] = a + s[t];
}}
"""

    def __getitem__(self, field):
        return self._random.choice(FIELDS[field].split(";")).strip().format_map(self)

    def _stage(self, topic):
        text = self._random.choice(STAGES[topic]).format_map(self)
        return "{ " + text.replace("SYNC", SYNC).replace("TRIPS", self["trips"]) + " }"

    def _with_a_loss(self, body):
        starts = [match.start() for match in SAFEGUARD.finditer(body)]
        lost = self._random.choice(starts) if self._random.random() < 0.85 else None
        self.has_a_loss = lost is not None
        return SAFEGUARD.sub(lambda m: f"/* lost */ {m[2]}" if m.start() == lost else m[1], body)
