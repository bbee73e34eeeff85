/* What the simplex needs from the C compiler and Cython cannot spell. */
#ifndef SIMSTAT_LANES_H
#define SIMSTAT_LANES_H
#include "clones.h"
#ifdef __GNUC__
/* Four doubles that arithmetic treats as one number. */
typedef double lanes __attribute__((vector_size(32), aligned(8)));
#define LANES 4
#define lane_sum(v) (((v)[0] + (v)[2]) + ((v)[1] + (v)[3]))
#define lane_zero() ((lanes){0, 0, 0, 0})
/* A kernel absorbs all that it calls, so that its helpers share its instruction set. */
#define SIMSTAT_KERNEL __attribute__((flatten)) SIMSTAT_CLONES void
/* Cython repeats a method's return type in its table of pointers, where attributes mean nothing. */
#pragma GCC diagnostic ignored "-Wattributes"
#else
typedef double lanes;
#define LANES 1
#define lane_sum(v) (v)
#define lane_zero() 0.0
#define SIMSTAT_KERNEL void
#endif
#endif
