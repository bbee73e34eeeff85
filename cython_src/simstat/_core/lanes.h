/* What the kernels need from the C compiler and Cython cannot spell. Defining SIMSTAT_PORTABLE
   selects the standard C that compilers without GNU extensions, such as MSVC, always get. */
#ifndef SIMSTAT_LANES_H
#define SIMSTAT_LANES_H

#if defined(__GNUC__) && !defined(SIMSTAT_PORTABLE)
/* Four doubles that arithmetic treats as one number. */
typedef double lanes __attribute__((vector_size(32), aligned(8)));
#define LANES 4
#define lane_sum(v) (((v)[0] + (v)[2]) + ((v)[1] + (v)[3]))
#define lane_zero() ((lanes){0, 0, 0, 0})
#define prefetch(address) __builtin_prefetch(address, 0, 2)
#else
typedef double lanes;
#define LANES 1
#define lane_sum(v) (v)
#define lane_zero() 0.0
#define prefetch(address) ((void)0)
#endif

/* Cython repeats a method's return type in its table of pointers, where function attributes mean
   nothing. GCC only warns about them there; clang refuses them, so its kernels have none. */
#if LANES > 1 && !defined(__clang__)
#include "clones.h"
#pragma GCC diagnostic ignored "-Wattributes"
/* A kernel absorbs all that it calls, so that its helpers share its instruction set. */
#define SIMSTAT_KERNEL __attribute__((flatten)) SIMSTAT_CLONES void
#else
#define SIMSTAT_KERNEL void
#endif

#endif
