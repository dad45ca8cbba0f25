// What an x86-64 CPU and its operating system support. The CPU is asked directly, because the
// compiler's __builtin_cpu_supports denies everything on vendors that it does not know.
#pragma once

namespace rt2 {

struct X86Features {
  // Each of these stands for all that Highway enables for that target, and for those below it.
  bool sse4 = false;
  bool avx2 = false;
  bool avx512 = false;

  bool avx_vnni = false;
  bool avx512_vnni = false;
  bool avx512_bf16 = false;
};

// Defined only on x86-64.
const X86Features& ThisCpu();

}  // namespace rt2
