// Which CPUs a worker runs on. None is ever pinned.
#pragma once

namespace rt2 {

// Moves this thread off `cpu`, if it may use at least `threads` CPUs. Linux often wakes a thread on
// the CPU of the one that woke it, above all in a virtual machine, and then takes many milliseconds
// to part them.
void LeaveCpu(int cpu, int threads);

// How many CPUs this thread or the main thread may use. What is decided once for the whole process
// must not depend on whether the thread that happens to ask is pinned.
int ProcessCpus();

// Adds the main thread's CPUs to this thread's, if it may use fewer than `threads`. A worker serves
// the whole process, and so must not stay confined like the thread that happened to start it.
void WidenAffinity(int threads);

}  // namespace rt2
