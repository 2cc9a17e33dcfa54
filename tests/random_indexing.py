"""Seeded kernels whose addresses come from loops, branches, selects, shifts and swizzles.

Their indices stay small, so most accesses fall inside the memory that the test gives them.
"""

# ruff: noqa: E501

import random

SHARED_WORDS, GLOBAL_WORDS = 1 << 15, 1 << 18
FIELDS = {
    "variable": "a; b; c",
    "thread": "t; t; t; int(threadIdx.x); int(threadIdx.y); (t & 31); (t >> 5)",
    "uniform": "n; m; k; int(blockIdx.x); int(blockDim.x); {constant}; {constant}; keys[0]",
    "constant": "1; 2; 3; 4; 7; 8; 16; 31; 32; 33; 64",
    "shift": "1; 2; 3; 5",
    "leaf": "{thread}; {thread}; {variable}; {variable}; {uniform}",
    "term": "{leaf}; {leaf}; {leaf}; {leaf} * {constant}; ({leaf} << {shift}); ({leaf} >> {shift});"
    "{leaf} / {constant}; {leaf} % {constant}; ({leaf} & {constant}); ({leaf} + {leaf})",
    "index": "{term}; {term} + {term}; {term} + {term}; {term} - {term}; ({term}) ^ ({term});"
    "({term}) | ({term}); ({test} ? {term} : {term}); min({term}, {term}); max({term}, {term});"
    "({variable} & ~7) | (({variable} ^ {variable} >> 3) & 7); ({term} + {term}) & 63;"
    "({term} - {term}) >> {shift}; ({term} + {term}) / {constant}; {thread} * m; abs({term} - n);"
    "keys[{thread}]; __shfl_xor_sync(__activemask(), {variable}, 0); {term} + 32 * {uniform}",
    "relation": "<; <; <=; >; >=; ==; !=",
    "comparison": "{leaf} {relation} {leaf}; {thread} {relation} {uniform};"
    "{term} {relation} {term}; unsigned({leaf} - {uniform}) < {constant}; keys[t] & 1",
    "test": "{comparison}; {comparison}; ({comparison}) && ({comparison});"
    "({comparison}) || ({comparison}); t >= {uniform} && t < {uniform} + {constant}",
    "access": "sum += s[{index}]; s[{index}] = sum; sum += x[{index}]; y[{index}] = sum;"
    "sum += ((volatile long long*)s)[{index}]; sum += ((const char*)x)[{index}];"
    "((int4*)y)[{index}] = make_int4(sum, 1, 2, 3); atomicAdd((int*)s + ({index}), sum)",
    "unrolling": '_Pragma("unroll 1"); _Pragma("unroll 1"); _Pragma("unroll 2")',
    "start": "0; 0; {thread}; {uniform}; {thread} - m",
    "end": "n; m; {constant}; {thread}; n + ({thread} & 3)",
    "step": "1; 8; 32; blockDim.x; k",
    "jump": "break; continue; return",
}


class Kernel:
    def __init__(self, seed, block):
        self.name, self._random = f"k{seed}", random.Random(seed)
        rows = " + blockDim.x * threadIdx.y" * (block.y > 1)
        self.source = f"""
extern "C" __global__ void {self.name}(int* y, const int* x, const int* keys, int n, int m, int k) {{
  extern __shared__ int4 memory[];
  volatile int* s = (int*)memory + {SHARED_WORDS // 4};
  x += {GLOBAL_WORDS // 4}, y += {GLOBAL_WORDS // 4};
  int t = threadIdx.x{rows}, a = t, b = {self["uniform"]}, c = t * {self["constant"]}, sum = 0;
  {self._statements(0, 6)}
  y[a] = sum + s[b] + s[c];
}}
"""

    def __getitem__(self, field):
        return self._random.choice(FIELDS[field].split(";")).strip().format_map(self)

    def _statements(self, depth, count, is_in_loop=False):
        return " ".join(self._statement(depth, is_in_loop) for _ in range(count))

    def _statement(self, depth, is_in_loop):
        forms = ["{access};", "{access};", "{variable} = {index};", "if ({test}) {access};"]
        forms += ["{variable} += {constant};", "if ({test}) {variable} += {uniform};"]
        forms += ["if ({test}) {jump};"] * is_in_loop + ["if", "else", "for", "for"] * (depth < 2)
        form = self._random.choice(forms)
        if form.endswith(";"):
            return form.format_map(self)
        body = self._statements(depth + 1, self._random.randint(1, 3), is_in_loop or form == "for")
        if form == "for":
            loop = "{unrolling} for (int i = {start}; i < {end}; i += {step})".format_map(self)
            return f"{loop} {{ {self['variable']} = i; {body} }}"
        other = f" else {{ {self._statements(depth + 1, 2, is_in_loop)} }}" * (form == "else")
        return f"if ({self['test']}) {{ {body} }}{other}"
